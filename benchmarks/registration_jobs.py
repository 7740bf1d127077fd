"""Poses and maps. quality_poses.py counts how often the poses are right."""

import itertools
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from job import DATA, MILLIONS, Job, Peer, rng, scan
from measure import best_times, show_time
from pose_tools import (
    align_on_kiss_matcher,
    align_on_open3d,
    apply,
    example_odometry,
    overlapping_parts,
    pose_error,
    random_pose,
    rigid,
    yaw,
)
from report import judged
from scan_tools import VOXEL, lidar, thin, thinned_job

import open3dlike
from open3dlike import ops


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


def align_from_a_start(source, target):
    found = open3dlike.align(source, target, VOXEL, initial=np.eye(4))
    assert found.converged
    return found.transform


def pose_remark(find_pose):
    def remark(sweeps, _):
        try:
            distance, angle = pose_error(find_pose(*sweeps), on_small_gicp(sweeps)())
        except ImportError:
            return "no pose"
        return f"poses differ by {distance * 100:.1f} cm (2) and {angle:.3f}° (0.05)"

    return remark


def confidence_remark(scans, seconds):
    [whole] = best_times([partial(ops.icp, *scans, 1.0)], seconds=0.3)
    return judged(f"{seconds / whole:.0%} of icp's time (15%)", seconds <= 0.15 * whole)


def check_alignment(sweeps, ours, theirs):
    assert ours.converged
    check_rough_pose(sweeps, ours.transform, theirs)


def half_overlapping_rooms():
    return overlapping_parts(scan("indoor"), 0.5)


def recoveries(make_clouds, voxel_size, tries=50):
    """A remark: how many random motions `align` undoes, between nearly aligned clouds."""

    def remark(*_):
        source, target = clouds = make_clouds()
        wanted = apply(open3dlike.align(*clouds, voxel_size, initial=np.eye(4)).transform, source)
        random, recovered = rng(), 0
        for _ in range(tries):
            turned = apply(random_pose(random, 5), source)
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


def scan_and_map(count=1_000_000):
    """The next sweep in voxels of 1, and copies of the thinned sweep side by side."""
    following, sweep = two_sweeps()
    sweep = thin(sweep)
    places = 200 * np.indices((7, 7, 1), np.float32).reshape(3, -1).T
    return thin(following, 1.0), (places[:, None] + sweep).reshape(-1, 3)[:count]


def map_of(points):
    world = open3dlike.VoxelMap(VOXEL)
    world.insert(points)
    return world


def onto_kept(keep):
    def prepare(given):
        call = partial(ops.icp, given[0], keep(given[1]), 1.0)
        return lambda: call().transform

    return prepare


def onto_small_gicps_tree(given):
    """The scan comes as points, so its covariances are part of the job. The map's are kept."""
    gicp, points = import_module("small_gicp"), given[0].astype(float)
    world = gicp.PointCloud(given[1].astype(float))
    tree = gicp.KdTree(world)
    gicp.estimate_covariances(world, tree, 10)

    def call():
        source = gicp.PointCloud(points)
        gicp.estimate_covariances(source, num_neighbors=10)
        return gicp.align(world, source, tree).T_target_source

    return call


def map_remark(given, _):
    source, points = given
    small, large, heights = map_of(points[: len(points) // 32]), map_of(points), itertools.count(99)

    def after_a_change():
        large.insert([[0, 0, next(heights)]])
        ops.icp(source, large, 1.0)

    times = best_times([partial(ops.icp, source, small, 1.0), after_a_change], seconds=0.3)
    return "{} onto a map of 1/32 the size; {} when the map has just changed".format(
        *map(show_time, times)
    )


def into_small_gicps_map(points):
    """Its fastest kind of map, at a size of voxel at which that keeps about as many points."""
    gicp = import_module("small_gicp")
    cloud = gicp.PointCloud(points.astype(float))
    return lambda: gicp.IncrementalVoxelMap(1.0).insert(cloud)


def follow_two_sweeps(sweeps):
    start = example_odometry()

    def call():
        odometry = start(VOXEL)
        for sweep in reversed(sweeps):
            odometry.add(sweep)
        return odometry.pose

    return call


def follow_on_kiss_icp(sweeps):
    settings = import_module("kiss_icp.config").load_config(None)
    settings.data.deskew, settings.registration.max_num_threads = False, 1
    start, sweeps = import_module("kiss_icp.kiss_icp").KissICP, [x.astype(float) for x in sweeps]

    def call():
        odometry = start(settings)
        for sweep in reversed(sweeps):
            odometry.register_frame(sweep, np.empty(0))
        return odometry.last_pose

    return call


def check_rough_pose(_, ours, theirs):
    distance, angle = pose_error(ours, theirs)
    assert distance < 0.1 and angle < 0.2, (distance, angle)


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
        remark=pose_remark(register),
    ),
    Job(
        "align from a start, two sweeps, with the confidence",
        two_sweeps,
        lambda sweeps: partial(align_from_a_start, *sweeps),
        4,
        [Peer("small_gicp", on_small_gicp, check_pose)],
        remark=pose_remark(align_from_a_start),
    ),
    Job(
        "pose_confidence, two sweeps in 0.25 voxels",
        lambda: list(map(thin, two_sweeps())),
        lambda scans: partial(ops.pose_confidence, *scans, ops.icp(*scans, 1.0).transform),
        1,
        remark=confidence_remark,
    ),
    Job(
        "align, two sweeps, one turned by 120°",
        partial(two_sweeps, 120),
        lambda sweeps: partial(open3dlike.align, *sweeps, VOXEL),
        5,
        [
            Peer("Open3D", partial(align_on_open3d, voxel_size=VOXEL), check_alignment),
            # Of the sizes from 1 to 3, these are the fastest, and still give the pose.
            Peer(
                "KISS-Matcher and small_gicp",
                partial(align_on_kiss_matcher, cell=3.0, voxel_size=0.75, max_distance=1.0),
                check_alignment,
                2,
            ),
        ],
        remark=recoveries(two_sweeps, VOXEL),
    ),
    Job(
        "align, halves of a room",
        half_overlapping_rooms,
        lambda clouds: partial(open3dlike.align, *clouds, 0.025),
        1,
        remark=recoveries(half_overlapping_rooms, 0.025),
    ),
    Job(
        "icp, 4,000 points onto a VoxelMap of a million",
        scan_and_map,
        onto_kept(map_of),
        2,
        [Peer("small_gicp", onto_small_gicps_tree, check_pose)],
        remark=map_remark,
    ),
    Job(
        "icp, 4,000 points onto an Index of a million",
        scan_and_map,
        onto_kept(open3dlike.Index),
        2,
        [Peer("small_gicp", onto_small_gicps_tree, check_pose)],
    ),
    Job(
        "VoxelMap.insert, lidar in 0.25 voxels into a new map",
        lambda: thin(lidar()),
        lambda points: partial(map_of, points),
        1,
        [Peer("small_gicp", into_small_gicps_map, None)],
        threaded=False,
    ),
    Job(
        "odometry, the first two sweeps",
        two_sweeps,
        follow_two_sweeps,
        1,
        [Peer("KISS-ICP", follow_on_kiss_icp, check_rough_pose)],
    ),
]
