"""Sampling, grouping and interpolation. The input is a cloud, or a batch of them."""

from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, open3d_op, rng, scan

from open3dlike import Index, ops

SAMPLES = 4096
GAP = 0.25


def some_lidar(count=16384):
    return rng().permutation(scan("lidar"))[:count]


def centres_of(points):
    """A quarter of the points, so 4,096 of 16k. Of millions, any quarter is quicker to make."""
    if len(points) > 200_000:
        return points[::4].copy()
    return points[ops.furthest_point_sampling(points[None], len(points) // 4)[0]]


def as_batch(points):
    return points.reshape(-1, *points.shape[-2:])


def gaps(points, picks):
    """How far each pick is from the earlier ones."""
    picked = points[np.asarray(picks, np.int64)].astype(np.float64)
    return [((picked[:i] - picked[i]) ** 2).sum(axis=1).min() for i in range(1, len(picked))]


def check_samples(given, ours, theirs):
    """Rounding may swap two picks that are equally far, so compare how far they are."""
    for points, *picks in zip(as_batch(given), ours, np.reshape(theirs, ours.shape), strict=True):
        np.testing.assert_allclose(*(gaps(points, each) for each in picks), rtol=1e-2)


def fpsample_buckets(height, points):
    from fpsample import bucket_fps_kdline_sampling

    return partial(bucket_fps_kdline_sampling, points, SAMPLES, height, 0)


def check_coverage(points, ours, theirs):
    """fpsample starts at a point of its own choice, so compare the largest gap that is left."""
    both = (points[picks.ravel()] for picks in (ours, theirs))
    left = [ops.knn_search(each, points, 1, return_distances=True)[2].max() for each in both]
    np.testing.assert_allclose(*left, rtol=0.05)


def sampling_job(label, make_input, count, target):
    def open3d(given):
        call = open3d_op("furthest_point_sampling", as_batch(given), count)
        return lambda: call().numpy()

    peers = [Peer("Open3D", open3d, check_samples)]
    if count == SAMPLES:
        peers += [
            Peer(f"fpsample h={height}", partial(fpsample_buckets, height), check_coverage, 3)
            for height in (5, 7)
        ]
    return Job(
        f"furthest_point_sampling to {count:,}, {label}",
        make_input,
        lambda given: partial(ops.furthest_point_sampling, as_batch(given), count),
        target,
        peers,
        stress=label == "lidar",
        threaded=count != SAMPLES,
    )


def poisson_disk(points):
    from point_cloud_utils import downsample_point_cloud_poisson_disk

    return partial(downsample_point_cloud_poisson_disk, points, GAP, random_seed=1)


def check_spacing(points, ours, theirs):
    """The picks differ, but both are about as many, and ours keep the gap and cover the cloud."""
    picked = Index(points[ours.indices])
    assert picked.knn(points[ours.indices], 2).distances[:, 1].min() > GAP
    assert picked.knn(points, 1).distances.max() <= GAP
    np.testing.assert_allclose(len(ours.indices), len(theirs), rtol=0.25)


def ball_arguments(points):
    return points[None], centres_of(points)[None], 0.5, 32


def three_nn_arguments(points):
    return points[None], centres_of(points)[None]


def pykdtree_three_nn(points):
    from pykdtree.kdtree import KDTree

    centres = centres_of(points)
    return lambda: KDTree(centres).query(points, 3, sqr_dists=True)


def check_close(_, ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-4, atol=1e-5)


def check_first(given, ours, theirs):
    check_close(given, ours[0].ravel(), np.ravel(np.asarray(theirs[0])))


def interpolation_arguments(is_gradient, points):
    distances, idx = ops.three_nn(*three_nn_arguments(points))
    weights = 1 / (distances + np.float32(1e-8))
    weights /= weights.sum(axis=2, keepdims=True)
    centres = len(points) // 4
    if is_gradient:
        return rng().random((1, 128, len(points)), np.float32), idx, weights, centres
    return rng().random((1, 128, centres), np.float32), idx, weights


def grid_arguments(points):
    coords = (points - points.min(axis=0)) / np.ptp(points, axis=0) * 31
    return 32, False, coords.T[None].copy(), rng().random((1, 64, 32, 32, 32), np.float32)


def torch_grid_sample(points):
    import torch

    *_, coords, grid = grid_arguments(points)
    places = torch.from_numpy(coords[0, ::-1].T / np.float32(15.5) - 1).contiguous()
    sample = partial(torch.nn.functional.grid_sample, align_corners=True)
    return lambda: [sample(torch.from_numpy(grid), places[None, None, None])]


def op_job(name, label, make_arguments, target, check=None, peers=(), large=MILLIONS):
    if check:
        peers = [
            *peers,
            Peer("Open3D", lambda given: open3d_op(name, *make_arguments(given)), check),
        ]
    return Job(
        f"{name}, {label}",
        some_lidar,
        lambda given: partial(getattr(ops, name), *make_arguments(given)),
        target,
        list(peers),
        stress=True,
        large=large,
    )


JOBS = [
    sampling_job("16k", some_lidar, SAMPLES, 50),
    sampling_job("lidar", partial(scan, "lidar"), SAMPLES, 50),
    sampling_job("32 x 1,024", lambda: some_lidar(32 * 1024).reshape(32, -1, 3), 512, 5),
    Job(
        "furthest_points until the gap is 0.25, lidar",
        partial(scan, "lidar"),
        lambda points: partial(ops.furthest_points, points, min_distance=GAP),
        30,
        [Peer("point-cloud-utils' Poisson disk", poisson_disk, check_spacing)],
        stress=True,
        large=MILLIONS,
        threaded=False,
    ),
    op_job("ball_query", "r=0.5, 32 samples, centres in 16k", ball_arguments, 15, check_close),
    op_job(
        "three_nn",
        "16k in centres",
        three_nn_arguments,
        2.5,
        check_first,
        [Peer("pykdtree", pykdtree_three_nn, check_first)],
    ),
    op_job(
        "three_interpolate",
        "C=128",
        partial(interpolation_arguments, False),
        5,
        check_close,
        large=MILLIONS // 4,
    ),
    op_job(
        "three_interpolate_grad",
        "C=128",
        partial(interpolation_arguments, True),
        1.5,
        check_close,
        large=MILLIONS // 4,
    ),
    op_job(
        "trilinear_devoxelize_forward",
        "r=32, C=64, 16k",
        grid_arguments,
        3,
        peers=[Peer("torch grid_sample", torch_grid_sample, check_first)],
        large=MILLIONS // 2,
    ),
]
