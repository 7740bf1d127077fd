import numpy as np

from open3dlike import ops
from support import make_cloud


def results(dtype):
    rng = np.random.default_rng(0)
    clouds = np.stack([make_cloud(rng, kind, 9000, dtype) for kind in ("lattice", "clusters")])
    yield ops.furthest_point_sampling(clouds, 1000)
    yield ops.ball_query(clouds, clouds[:, ::5], 2, 16)
    distances, idx = ops.three_nn(clouds, clouds[:, ::9])
    yield idx
    yield (blended := ops.three_interpolate(rng.random((2, 20, 1000), dtype), idx, distances))
    yield ops.three_interpolate_grad(blended, idx, distances, 1000)
    yield ops._internal.three_interpolate_weights_grad(blended[..., :1000], idx, blended)
    coords, grid = rng.random((2, 3, 9000), dtype) * 7, rng.random((2, 20, 8, 8, 8), dtype)
    yield from (found := ops.trilinear_devoxelize_forward(8, True, coords, grid))
    yield ops.trilinear_devoxelize_backward(*found, 8)
    yield ops._internal.trilinear_devoxelize_grad(found[0], coords, 8)
    points, splits = clouds.reshape(-1, 3), [0, 9000, 9000, 18000]
    yield from ops.furthest_points(points[:, :2], min_distance=1, row_splits=splits)
    yield ops._internal.padded_furthest_points(points, [300, 0, 200], 5, splits)
    voxels, cells = rng.integers(-9000, 9000, (2, 9, 9, 20)), rng.integers(0, 2, (1500, 4))
    points = points.astype(np.float32)
    yield ops._internal.voxel_query(points, voxels, points[:1500], cells, [3, 4, 9], 7, 8)
