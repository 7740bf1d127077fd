import numpy as np

from open3dlike import contrib, ops


def results(dtype):
    rng = np.random.default_rng(0)
    points = rng.random((280000, 3), dtype) * 60
    some, labels = points[:140000], rng.integers(0, 4, 140000)
    yield from ops.voxelize(points, None, [0.9] * 3, [0] * 3, [59.5] * 3, 2)
    pooled = ops.voxel_pooling(some, some, 3, "nearest_neighbor", "max")
    yield from pooled
    yield ops.voxel_pooling_grad(some, some, 3, *pooled, "nearest_neighbor", "max")
    yield ops._internal.voxel_pooling_positions_grad(some, 3, *pooled)
    yield from contrib.subsample_batch(some, [70000, 0, 70000], some, labels, 4, max_p=3000)
    voxels = ops.voxel_sample(points, 3, pick="random")
    yield from voxels
    yield from ops.sparse_conv_neighbors(voxels.coords, 3)
    yield (means := contrib.subsample(some, sampleDl=5))
    yield ops._internal.subsample_grad(some, means, 5)
    yield from ops._internal.generate_voxels(some, [2] * 3, [0] * 3, [55] * 3, 20000, 4, True)
