"""Outliers and clusters."""

from functools import partial
from importlib import import_module

import numpy as np
from job import MILLIONS, Job, Peer, scan
from scan_tools import lidar, of, tensor_cloud

from open3dlike import ops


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
]
