"""Voxels. The input is a cloud."""

import importlib
from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, one_item, open3d_op, rng, scan

from open3dlike import contrib, ops


def pillars(points):
    grid = np.array([[0.16, 0.16, 4], [0, -39.68, -3], [69.12, 39.68, 1]], np.float32)
    return points, one_item(points), *grid, 32


def cubes(size, points):
    """The range holds the whole cloud, but for an outlier."""
    low, high = np.sort(points, axis=0)[[0, -2]]
    grid = np.array([[size] * 3, np.floor(low), np.ceil(high) + 1], np.float32)
    return points, one_item(points), *grid


def check_voxelize(_, ours, theirs):
    for our_array, their_array in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(our_array, their_array.numpy())


def voxelize_job(label, arguments, target, is_main=False):
    peer = Peer("Open3D", lambda points: open3d_op("voxelize", *arguments(points)), check_voxelize)
    return Job(
        f"voxelize, lidar in {label}",
        partial(scan, "lidar"),
        lambda points: partial(ops.voxelize, *arguments(points)),
        target,
        [peer],
        stress=is_main,
        large=MILLIONS * is_main,
    )


def check_rows(ours, theirs):
    """The rows are in free order, so pair each with the nearest."""
    ours, theirs = np.hstack(ours), np.hstack(theirs)
    _, order = importlib.import_module("scipy.spatial").KDTree(theirs).query(ours)
    assert len(set(order)) == len(ours) == len(theirs)
    np.testing.assert_allclose(ours, theirs[order], rtol=1e-5, atol=1e-5)


def pooling(points):
    return points, rng().random((len(points), 4), np.float32), 0.05


def pooling_job(name, target):
    peer = Peer(
        "Open3D",
        lambda points: open3d_op("voxel_pooling", *pooling(points)),
        lambda _, ours, theirs: check_rows(ours, [each.numpy() for each in theirs]),
    )
    return Job(
        f"voxel_pooling 0.05, C=4, {name}",
        partial(scan, name),
        lambda points: partial(ops.voxel_pooling, *pooling(points)),
        target,
        [peer],
        stress=name == "lidar",
        large=MILLIONS * (name == "lidar"),
    )


def open3d_subsample(points):
    return partial(importlib.import_module("open3d.ml.contrib").subsample, points, sampleDl=0.06)


def small_gicp_means(points):
    gicp = importlib.import_module("small_gicp")
    return partial(gicp.voxelgrid_sampling, gicp.PointCloud(points.astype(float)), 0.06)


def check_means(_, ours, theirs):
    """Rounding puts a few points in another cell, and on a lattice many."""
    gaps = ops.nearest_neighbors(theirs.points()[:, :3], ours, 1).distances
    assert abs(len(ours) / theirs.size() - 1) < 0.01 and np.median(gaps) < 1e-3


def subsample_job(name, target):
    return Job(
        f"subsample 0.06, {name}",
        partial(scan, name),
        lambda points: partial(contrib.subsample, points, sampleDl=0.06),
        target,
        [
            Peer("Open3D", open3d_subsample, lambda _, ours, theirs: check_rows([ours], [theirs])),
            Peer("small_gicp", small_gicp_means, check_means, 2.5),
        ],
        stress=name == "lidar",
        large=MILLIONS * (name == "lidar"),
    )


def unique_keys(points):
    cells = np.floor(np.divide(points, 0.05, dtype="f8")).astype(np.int64) + 2**20
    keys = cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]
    return np.unique(keys, return_index=True, return_inverse=True)


def check_sample(_, ours, theirs):
    np.testing.assert_array_equal(ours.indices[ours.inverse], theirs[1][theirs[2]])


def sample_job(name):
    return Job(
        f"voxel_sample 0.05, {name}",
        partial(scan, name),
        lambda points: partial(ops.voxel_sample, points, 0.05),
        8,
        [Peer("np.unique", lambda points: partial(unique_keys, points), check_sample)],
        stress=name == "lidar",
        large=MILLIONS * (name == "lidar"),
    )


def pairing(points):
    return partial(ops.sparse_conv_neighbors, ops.voxel_sample(points, 0.05).coords.astype("i4"), 3)


def convolution(points):
    coords, _, index, cells, splits = pairing(points)()
    filters, features = (rng().random(shape, "f4") for shape in [(27, 32, 32), (len(coords), 32)])
    return partial(ops.sparse_conv, filters, features, None, index, cells, None, splits)


JOBS = [
    voxelize_job("pillars", pillars, 4),
    voxelize_job("0.05 cubes", partial(cubes, 0.05), 4),
    voxelize_job("0.06 cubes", partial(cubes, 0.06), 6, is_main=True),
    *(
        job(*each)
        for job in (pooling_job, subsample_job)
        for each in [("lidar", 5), ("indoor", 1.5)]
    ),
    sample_job("lidar"),
    sample_job("indoor"),
    Job(
        "sparse_conv_neighbors 3x3x3, lidar",
        partial(scan, "lidar"),
        pairing,
        1,
        [Peer("our sparse_conv 32 to 32", convolution, None)],
        stress=True,
        large=MILLIONS,
        memory_limit=64 + 16 * 3,  # A point has about 3 pairs.
    ),
]
