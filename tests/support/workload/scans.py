import numpy as np

from open3dlike import ops
from support.scan_reference import hills


def results(dtype):
    rng = np.random.default_rng(0)
    points, normals = (each.astype(dtype) for each in hills(rng, 18000, 60.0))
    yield ops.statistical_inliers(points, 4)
    yield ops.radius_inliers(points, 0.6, 4)
    yield from ops.dbscan(points, 0.6, 4)
    yield from ops.dbscan_with_cores(points, 0.6, 4, metric="L1")
    yield ops.height_above_ground(points, 0.4)
    is_ground = ops.classify_ground(points, 0.4)
    yield is_ground
    yield ops.height_above_ground(points, ground=is_ground, queries=points[:, :2] * 1.5)
    yield from ops.fit_plane(points, 0.3, iterations=300)
    few, splits = points[:, 0] < 8, [0, 900, np.count_nonzero(points[:, 0] < 8)]
    yield ops.orient_normals(points[few], normals[few], row_splits=splits)
    yield ops.fpfh(points[few], normals[few], 1.2, 12, row_splits=splits)
