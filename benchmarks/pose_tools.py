"""What the jobs on poses and the table of their quality share."""

import runpy
from importlib import import_module
from pathlib import Path

import numpy as np
from job import rng
from scan_tools import legacy_cloud


def rigid(rotation, shift=(0, 0, 0)):
    return np.block([[rotation, np.reshape(shift, (3, 1))], [np.zeros((1, 3)), 1]])


def yaw(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def random_pose(random, spread):
    q, r = np.linalg.qr(random.normal(size=(3, 3)))
    q *= np.sign(np.diag(r))
    return rigid(q * np.linalg.det(q), random.normal(0, spread, 3))


def apply(transform, points):
    return (points @ transform[:3, :3].T + transform[:3, 3]).astype(points.dtype)


def pose_error(ours, theirs):
    """The distance, and the angle in degrees."""
    cosine = (np.trace(ours[:3, :3] @ theirs[:3, :3].T) - 1) / 2
    return np.linalg.norm(ours[:3, 3] - theirs[:3, 3]), np.degrees(np.arccos(min(cosine, 1)))


def overlapping_parts(points, share, axis=0):
    """Two parts of a scan with no point in common, each of which covers that share of the other."""
    points, part = rng().permutation(points), 1 / (2 - share)
    low, high = np.quantile(points[:, axis], [1 - part, part])
    first, second = points[::2], points[1::2]
    return first[first[:, axis] < high], second[second[:, axis] > low]


def example_odometry():
    return runpy.run_path(str(Path(__file__).parents[1] / "examples/odometry.py"))["Odometry"]


def align_on_open3d(scans, voxel_size):
    """Open3D's tutorial on global registration, with features on cells of two voxels."""
    cell = 2 * voxel_size
    open3d, clouds = import_module("open3d"), list(map(legacy_cloud, scans))
    steps, near = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid
    checks = [
        steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        steps.CorrespondenceCheckerBasedOnDistance(1.5 * cell),
    ]

    def call():
        open3d.utility.random.seed(0)
        thinned = [cloud.voxel_down_sample(voxel_size) for cloud in clouds]
        keys = [cloud.voxel_down_sample(cell) for cloud in thinned]
        for cloud in *keys, thinned[1]:
            cloud.estimate_normals(near(2 * cell, 30))
        features = [steps.compute_fpfh_feature(cloud, near(5 * cell, 100)) for cloud in keys]
        start = steps.registration_ransac_based_on_feature_matching(
            *keys, *features, False, 1.5 * cell, checkers=checks
        ).transformation
        to_planes = steps.TransformationEstimationPointToPlane()
        return steps.registration_icp(*thinned, cell, start, to_planes).transformation

    return call


def align_on_kiss_matcher(scans, cell, voxel_size, max_distance):
    """Then small_gicp refines. It also thins for the matcher, whose binding copies row by row."""
    matcher, gicp = import_module("kiss_matcher"), import_module("small_gicp")
    scans = [scan.astype(float) for scan in scans]
    settings = matcher.KISSMatcherConfig(
        cell, use_voxel_sampling=False, enable_noise_bound_clamping=False
    )

    def thinned(points, size):
        return gicp.voxelgrid_sampling(points, size).points()[:, :3]

    def call():
        source, target = (thinned(scan, voxel_size) for scan in scans)
        keys = [thinned(scan, cell).astype(np.float32) for scan in (source, target)]
        start = matcher.KISSMatcher(settings).estimate(*keys)
        return gicp.align(
            target,
            source,
            rigid(start.rotation, start.translation),
            downsampling_resolution=voxel_size,
            max_correspondence_distance=max_distance,
        ).T_target_source

    return call
