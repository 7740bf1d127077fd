"""Poses: time, and the quality of the results on the real scans."""

from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from job import DATA, MILLIONS, Job, Peer, rng, scan
from report import judged
from scan_tools import VOXEL, legacy_cloud, lidar, thin, thinned_job

import open3dlike
from open3dlike import ops


def rigid(rotation, shift=(0, 0, 0)):
    return np.block([[rotation, np.reshape(shift, (3, 1))], [np.zeros((1, 3)), 1]])


def yaw(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def apply(transform, points):
    return (points @ transform[:3, :3].T + transform[:3, 3]).astype(points.dtype)


def pose_error(ours, theirs):
    """The distance, and the angle in degrees."""
    cosine = (np.trace(ours[:3, :3] @ theirs[:3, :3].T) - 1) / 2
    return np.linalg.norm(ours[:3, 3] - theirs[:3, 3]), np.degrees(np.arccos(min(cosine, 1)))


def two_sweeps(degrees=0):
    """The next sweep, turned, and the one before."""
    if DATA:
        following = np.load(Path(DATA) / "lidar_sweep_next.npy")[:, :3]
    else:
        following = apply(rigid(yaw(-0.18), [-0.685, 0, 0]), lidar()[::-1])
    return apply(rigid(yaw(degrees)), following), lidar()


def register(source, target):
    return ops.icp(thin(source), thin(target), 1.0).transform


def on_small_gicp(sweeps):
    align, (source, target) = import_module("small_gicp").align, (x.astype(float) for x in sweeps)
    return lambda: align(target, source, downsampling_resolution=VOXEL).T_target_source


def check_pose(_, ours, theirs):
    distance, angle = pose_error(ours, theirs)
    assert distance < 0.02 and angle < 0.05, (distance, angle)


def pose_remark(sweeps, _):
    try:
        distance, angle = pose_error(register(*sweeps), on_small_gicp(sweeps)())
    except ImportError:
        return "no pose"
    return f"poses differ by {distance * 100:.1f} cm (2) and {angle:.3f}° (0.05)"


def align_on_open3d(sweeps):
    """Open3D's tutorial on global registration, with features on the grid that ours are on."""
    cell = 2 * VOXEL
    open3d, clouds = import_module("open3d"), list(map(legacy_cloud, sweeps))
    steps, near = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid
    checks = [
        steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        steps.CorrespondenceCheckerBasedOnDistance(1.5 * cell),
    ]

    def call():
        open3d.utility.random.seed(0)
        thinned = [cloud.voxel_down_sample(VOXEL) for cloud in clouds]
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


def check_alignment(_, ours, theirs):
    distance, angle = pose_error(ours.transform, theirs)
    assert distance < 0.1 and angle < 0.2, (distance, angle)


def half_overlapping_rooms():
    """Two parts of the room with no point in common, each of which covers half of the other."""
    room = rng().permutation(scan("indoor"))
    low, high = np.percentile(room[:, 0], [100 / 3, 200 / 3])
    first, second = room[::2], room[1::2]
    return first[first[:, 0] < high], second[second[:, 0] > low]


def recoveries(make_clouds, voxel_size, tries=50):
    """A remark: how many random motions `align` undoes, between nearly aligned clouds."""

    def remark(*_):
        source, target = clouds = make_clouds()
        wanted = apply(open3dlike.align(*clouds, voxel_size, initial=np.eye(4)).transform, source)
        random, recovered = rng(), 0
        for _ in range(tries):
            q, r = np.linalg.qr(random.normal(size=(3, 3)))
            q *= np.sign(np.diag(r))
            turned = apply(rigid(q * np.linalg.det(q), random.normal(0, 5, 3)), source)
            moved = apply(open3dlike.align(turned, target, voxel_size).transform, turned)
            recovered += np.linalg.norm(moved - wanted, axis=1).mean() < voxel_size / 2
        return judged(f"{recovered} of {tries} random rotations (49)", recovered >= tries - 1)

    return remark


def onto_a_shifted_copy(points):
    return partial(ops.icp, points, points + np.float32([0.3, 0.1, 0]), 1.0, max_iterations=3)


def between_matches(points):
    target = apply(rigid(yaw(30)), points)
    target[::2] = target[::2][::-1]
    return partial(ops.fit_transform, points, target, 0.1)


JOBS = [
    thinned_job(
        "icp, three steps, lidar in 0.25 voxels", onto_a_shifted_copy, 1, [], memory_limit=2 * 64
    ),  # It has two clouds.
    thinned_job("fit_transform, half of the matches wrong", between_matches, 1, [], MILLIONS),
    Job(
        "icp: voxels, normals and GICP of two sweeps",
        two_sweeps,
        lambda sweeps: partial(register, *sweeps),
        4,
        [Peer("small_gicp", on_small_gicp, check_pose)],
        remark=pose_remark,
    ),
    Job(
        "align, two sweeps, one turned by 120°",
        partial(two_sweeps, 120),
        lambda sweeps: partial(open3dlike.align, *sweeps, VOXEL),
        5,
        [Peer("Open3D", align_on_open3d, check_alignment)],
        remark=recoveries(two_sweeps, VOXEL),
    ),
    Job(
        "align, halves of a room",
        half_overlapping_rooms,
        lambda clouds: partial(open3dlike.align, *clouds, 0.025),
        1,
        remark=recoveries(half_overlapping_rooms, 0.025),
    ),
]
