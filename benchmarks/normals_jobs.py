"""Oriented normals and features."""

from functools import partial
from importlib import import_module

import numpy as np
from job import Peer
from scan_tools import legacy_cloud, tensor_cloud, thinned_job

import open3dlike
from open3dlike import ops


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


JOBS = [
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
]
