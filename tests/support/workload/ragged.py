import numpy as np

from open3dlike import ops
from support import random_splits


def results(dtype):
    rng = np.random.default_rng(0)
    values, index = rng.random(300000, dtype), rng.integers(0, 5000, 300000)
    splits = random_splits(rng, 300000, 20000)
    yield from ops.invert_neighbors_list(5000, index, splits, values)
    yield ops.ragged_to_dense(values, splits, 19, -1)
    rows = values.reshape(-1, 2)
    for reduce in "mean", "max":
        reduced = ops.scatter_reduce(rows, index[::2], 5000, reduce)
        yield from reduced
        yield ops.scatter_reduce_grad(reduced.values, index[::2], reduced.arg, reduce)
        yield from ops.segment_reduce(values, [0, 3, 290000, 300000], reduce)
        yield ops.segment_reduce_grad(rows[:2], [0, 9, 140000], [[0, 1], [9, 99]], 140000, reduce)
        yield from ops.scatter_reduce(values, index - 1, 6000, reduce, fill=7, lenient=True)
        yield from ops.segment_reduce(values, splits, reduce, fill=7, lenient=True)
    yield ops._internal.reduce_subarrays_sum_grad(values[:2], [5, 9, 290000], 300000)
    yield ops.scatter_reduce(values, index, 5000).values
    some, groups = values[:40000], index[:40000]
    yield ops._internal.scatter_softmax(some, groups, 5000)
    yield ops._internal.scatter_softmax_grad(some, some, groups, 5000)
    yield ops._internal.scatter_softmax_grad_grad(some, some, some, groups, 5000)
