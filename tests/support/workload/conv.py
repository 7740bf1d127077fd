import numpy as np

from support.conv_reference import all_passes, random_case

CASES = [
    ("sparse_conv", (24, 40), 30000),
    ("sparse_conv_transpose", (40, 1), 2000),
    ("continuous_conv", (3, 17), 2000),
    ("continuous_conv_transpose", (24, 40), 12000),
]


def results(dtype):
    rng = np.random.default_rng(0)
    for name, channels, pairs in CASES:
        sizes = pairs // 15, pairs // 10, pairs
        given, gradient = random_case(rng, name, dtype, (2, 2, 2, *channels), *sizes, weighted=True)
        yield from all_passes(name, given | {"normalize": True}, gradient)
