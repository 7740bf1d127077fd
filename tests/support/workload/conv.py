import numpy as np

from open3dlike import ops
from support.conv_reference import all_passes, further_gradients, random_case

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
        yield from further_gradients(name, given | {"normalize": True}, gradient).values()
    yield from grid_results(rng, dtype)


def grid_results(rng, dtype):
    internal, shape, ones = ops._internal, [40, 50, 60], [1, 1, 1]
    indices = rng.integers(0, [2, *shape], (20000, 4), np.int32)
    yield from ops.sparse_conv_neighbors(np.unique(indices[:, 1:], axis=0), 3, 2, 1, False)
    yield from internal.grid_pairs(
        indices, shape, shape, [3] * 3, ones, ones, [1, 2, 1], 2, "submanifold"
    )
    pile = np.zeros((40000, 2), np.int32)
    yield from internal.grid_pairs(pile, [1], [1], [3], [1], [0], [1], 1, "submanifold")
    far, most = indices[:300] << 24, [2**31 - 1] * 3
    yield from internal.grid_pairs(far, most, most, [2] * 3, ones, ones, ones, 2**25, "transposed")
    _, *pairs = internal.grid_pairs(
        indices, shape, shape, [2] * 3, [2] * 3, ones, ones, 2, "strided"
    )
    yield from internal.group_sites(indices // 3)
    yield from internal.site_pairs(indices - 9, indices[::2] // 2 * 2, [3, 2, 1], [1, 3, 1])
    yield from internal.site_pairs(indices, indices, [3, 5, 3], ones, cross=True)
    weight, features = rng.random((20, 8, 5), dtype), rng.random((20000, 5), dtype)
    index, cells, splits = pairs
    arguments = weight, features, None, index, cells, None, splits
    yield (out := ops.sparse_conv(*arguments, outputs_first=True))
    yield ops.sparse_conv_backprop_filter(*arguments, out, outputs_first=True)
    yield ops.sparse_conv_backprop_input(*arguments, out, outputs_first=True)
    yield (out := internal.max_pool(features, index, splits))
    yield internal.max_pool_grad(features, index, splits, out)
    yield (out := internal.pointwise_conv(matrix := rng.random((5, 150), dtype), features))
    yield internal.pointwise_conv_backprop_filter(matrix, features, out)
    yield internal.pointwise_conv_backprop_input(matrix, out)
