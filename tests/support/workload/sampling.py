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
    coords, grid = rng.random((2, 3, 9000), dtype) * 7, rng.random((2, 20, 8, 8, 8), dtype)
    yield from (found := ops.trilinear_devoxelize_forward(8, True, coords, grid))
    yield ops.trilinear_devoxelize_backward(*found, 8)
