"""From a raw scan to objects and poses: time, and the quality of the results on the real scans."""

import contextlib
import os
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from job import DATA, MILLIONS, Job, Peer, rng, scan
from report import judged

import open3dlike
from open3dlike import ops

VOXEL = 0.25
lidar = partial(scan, "lidar")


def of(op, *args, **options):
    return lambda points: partial(op, points, *args, **options)


def thin(points, size=VOXEL):
    return points.take(ops.voxel_sample(points, size).indices, axis=0)


def legacy_cloud(points, normals=None):
    open3d = import_module("open3d")
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))
    if normals is not None:
        cloud.normals = open3d.utility.Vector3dVector(normals.astype(float))
    return cloud


def tensor_cloud(points):
    return import_module("open3d").t.geometry.PointCloud(points)


def check_mask(_, ours, theirs):
    assert np.mean(ours != theirs[1].numpy()) < 1e-4


def cleaning_job(name, op, method, arguments, target):
    def on_open3d(points):
        return partial(getattr(tensor_cloud(points), method), *arguments[1])

    peers = [Peer("Open3D", on_open3d, check_mask)]
    return Job(name, lidar, of(op, *arguments[0]), target, peers, stress=True, large=MILLIONS)


def check_partition(_, ours, theirs):
    """The package numbers clusters, and places border points, in its own way."""
    labels, is_core = theirs
    assert np.mean((ours.labels < 0) != (labels < 0)) < 1e-4
    pairs = np.unique(np.stack([ours.labels, labels])[:, is_core], axis=1)
    assert pairs.shape[1] == len(ours.sizes) == labels.max() + 1


def dbscan_job(name, make_input, radius, with_scikit_learn=False, **options):
    def on_package(points):
        return partial(import_module("dbscan").DBSCAN, points.astype(float), radius, 10)

    def on_scikit_learn(points):
        method = import_module("sklearn.cluster").DBSCAN(radius, min_samples=10)
        return partial(method.fit_predict, points)

    def check_labels(_, ours, theirs):
        np.testing.assert_array_equal(ours.labels, theirs)

    peers = [Peer("dbscan", on_package, check_partition)]
    peers += [Peer("scikit-learn", on_scikit_learn, check_labels)] if with_scikit_learn else []
    return Job(f"dbscan, {name}", make_input, of(ops.dbscan, radius, 10), 4, peers, **options)


def plane_on_open3d(points):
    import_module("open3d").utility.random.seed(0)
    return partial(legacy_cloud(points).segment_plane, 0.2, 3, 1000)


def check_plane(_, ours, theirs):
    assert ours.inliers.sum() >= 0.99 * len(theirs[1])


@contextlib.contextmanager
def silence():
    """Patchwork++ prints from C++, which would break the table."""
    saved = os.dup(1)
    with open(os.devnull, "w") as sink:
        os.dup2(sink.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def patchwork():
    """A function from points to their ground rows."""
    package = import_module("pypatchworkpp")
    parameters = package.Parameters()
    parameters.enable_RNR = False  # It needs reflectances.
    with silence():
        method = package.patchworkpp(parameters)

    def find_ground(points):
        method.estimateGround(points)
        return method.getGroundIndices()

    return find_ground


def ground_iou(points, _):
    try:
        theirs = np.isin(np.arange(len(points)), patchwork()(points))
    except ImportError:
        return "no IoU"
    ours = ops.height_above_ground(points) < 0.2
    iou = (ours & theirs).sum() / (ours | theirs).sum()
    return judged(f"IoU {iou:.3f} (0.93)", iou >= 0.93)


def survey_quality(points, _):
    if not DATA:
        return "no labels"
    is_ground = np.load(Path(DATA) / "aerial_survey_ground.npy")
    found, local = ops.height_above_ground(points, 3.3, 60) < 1, points - points.min(axis=0)
    surface = import_module("scipy.interpolate").LinearNDInterpolator
    is_high = local[:, 2] - surface(local[is_ground, :2], local[is_ground, 2])(local[:, :2]) > 3
    kept, wrong = found[is_ground].mean(), found[is_high].mean()
    text = f"finds {kept:.2%} of the labelled ground (99%), {wrong:.1%} of the high points (4%)"
    return judged(text, kept >= 0.99 and wrong < 0.04)


def normals_of(points):
    return ops.eigen_features(points, k=20, viewpoint=[0, 0, 0]).normals


def fpfh_on_open3d(points):
    open3d, cloud = import_module("open3d"), tensor_cloud(points)
    cloud.point.normals = open3d.core.Tensor(normals_of(points))
    return partial(open3d.t.pipelines.registration.compute_fpfh_feature, cloud, 100, 1.25)


def check_features(_, ours, theirs):
    """Rounding moves a few pairs across the edge of a bin."""
    assert np.mean(np.abs(ours - theirs.numpy()) > 0.1) < 0.01


def orient_on_open3d(points):
    cloud = legacy_cloud(points, normals_of(points))
    return lambda: (cloud.orient_normals_consistent_tangent_plane(15), np.asarray(cloud.normals))[1]


def check_orientations(points, ours, theirs):
    """The two graphs differ, so compare how well neighbours agree."""
    near = open3dlike.Index(points).knn(points, 6).indices

    def agreement(normals):
        return np.mean(np.einsum("ij,ikj->ik", normals, normals[near]) > 0)

    assert agreement(ours) > agreement(theirs) - 0.005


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


def whole_job(sweeps):
    sweep, previous = sweeps
    clean = sweep.compress(ops.statistical_inliers(sweep), axis=0)
    above = clean.compress(ops.height_above_ground(clean) >= 0.2, axis=0)
    boxes = ops.fit_boxes(above, ops.dbscan(above, 0.5, 10).labels)
    return boxes, register(clean, previous)


def whole_job_on_peers(sweeps):
    """The fastest peer for each step. The boxes lie along each cluster's main direction, which is
    less than the least-area boxes that we fit, and faster than any package that gives those."""
    sweep, previous = tensor_cloud(sweeps[0]), sweeps[1].astype(float)
    find_ground, dbscan, gicp = patchwork(), import_module("dbscan"), import_module("small_gicp")

    def box(xy):
        turned = xy @ np.linalg.eigh(np.cov(xy.T))[1]
        return turned.min(axis=0), turned.max(axis=0)

    def call():
        clean = sweep.remove_statistical_outliers(20, 2.0)[0].point.positions.numpy()
        above = np.delete(clean, find_ground(clean), axis=0).astype(float)
        labels = dbscan.DBSCAN(above, 0.5, 10)[0]
        order = np.argsort(labels)
        groups = np.split(above[order, :2], np.searchsorted(labels[order], range(labels.max() + 1)))
        pose = gicp.align(previous, clean.astype(float), downsampling_resolution=VOXEL)
        return list(map(box, groups[1:])), pose.T_target_source

    return call


def check_whole_job(sweeps, ours, theirs):
    check_pose(sweeps, ours[1], theirs[1])
    np.testing.assert_allclose(len(ours[0]), len(theirs[0]), rtol=0.25)


def onto_a_shifted_copy(points):
    return partial(ops.icp, points, points + np.float32([0.3, 0.1, 0]), 1.0, max_iterations=3)


def between_matches(points):
    target = apply(rigid(yaw(30)), points)
    target[::2] = target[::2][::-1]
    return partial(ops.fit_transform, points, target, 0.1)


def thinned_job(name, prepare, target, peers, large=MILLIONS // 4, **options):
    return Job(name, lambda: thin(lidar()), prepare, target, peers, True, large=large, **options)


JOBS = [
    cleaning_job(
        "statistical_inliers, k=20, lidar",
        ops.statistical_inliers,
        "remove_statistical_outliers",
        [(20, 2.0), (20, 2.0)],
        6,
    ),
    cleaning_job(
        "radius_inliers, 0.5, 16, lidar",
        ops.radius_inliers,
        "remove_radius_outliers",
        [(0.5, 16), (16, 0.5)],
        40,
    ),
    dbscan_job("lidar above the ground", lambda: lidar()[lidar()[:, 2] > -1.4], 0.5, True),
    dbscan_job("lidar", lidar, 0.5, stress=True, large=MILLIONS),
    dbscan_job("indoor", partial(scan, "indoor"), 0.02),
    Job(
        "fit_plane, lidar",
        lidar,
        of(ops.fit_plane, 0.2),
        40,
        [Peer("Open3D", plane_on_open3d, check_plane)],
        stress=True,
        large=MILLIONS,
    ),
    Job(
        "height_above_ground, lidar",
        lidar,
        of(ops.height_above_ground),
        5,
        [Peer("Patchwork++", lambda points: partial(patchwork(), points), None)],
        stress=True,
        large=MILLIONS,
        remark=ground_iou,
    ),
    Job(
        "height_above_ground, aerial",
        partial(scan, "aerial"),
        of(ops.height_above_ground, 3.3, 60),
        1,
        remark=survey_quality,
    ),
    thinned_job(
        "fpfh, lidar in 0.25 voxels",
        lambda points: partial(ops.fpfh, points, normals_of(points), 1.25),
        6,
        [Peer("Open3D", fpfh_on_open3d, check_features)],
    ),
    thinned_job(
        "orient_normals, lidar in 0.25 voxels",
        lambda points: partial(ops.orient_normals, points, normals_of(points)),
        30,
        [Peer("Open3D", orient_on_open3d, check_orientations)],
    ),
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
    Job(
        "whole sweep: clean, ground, clusters, boxes, pose",
        two_sweeps,
        lambda sweeps: partial(whole_job, sweeps),
        4,
        [Peer("the fastest mix", whole_job_on_peers, check_whole_job)],
        remark=lambda _, seconds: f"{seconds / 0.1:.0%} of the 0.1 s between two sweeps",
    ),
]
