import numpy as np
from conv_reference import all_passes, random_case


def results(dtype):
    rng = np.random.default_rng(0)
    for name, pairs in ("sparse_conv", 40000), ("continuous_conv_transpose", 15000):
        given, gradient = random_case(rng, name, dtype, (2, 2, 2, 24, 40), 2000, 3000, pairs, True)
        yield from all_passes(name, given | {"normalize": True}, gradient)
