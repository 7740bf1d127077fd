import numpy as np
from support import random_splits

from open3dlike import ops


def results(dtype):
    rng = np.random.default_rng(0)
    values, index = rng.random(300000, dtype), rng.integers(0, 5000, 300000)
    splits = random_splits(rng, 300000, 20000)
    yield from ops.invert_neighbors_list(5000, index, splits, values)
    yield ops.ragged_to_dense(values, splits, 19, -1)
