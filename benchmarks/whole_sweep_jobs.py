"""From a raw sweep to objects and a pose."""

from functools import partial
from importlib import import_module

import numpy as np
from ground_jobs import patchwork
from job import Job, Peer
from registration_jobs import check_pose, register, two_sweeps
from scan_tools import VOXEL, tensor_cloud

from open3dlike import ops


def whole_job(sweeps):
    sweep, previous = sweeps
    clean = sweep.compress(ops.statistical_inliers(sweep), axis=0)
    above = clean.compress(ops.height_above_ground(clean) >= 0.2, axis=0)
    boxes = ops.fit_boxes(above, ops.dbscan(above, 0.5, 10).labels)
    return boxes, register(clean, previous)


def whole_job_on_peers(sweeps):
    """The fastest peer for each step. The boxes lie along each cluster's main direction, which is
    less work than the boxes that we fit, and faster than any package that gives those."""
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


JOBS = [
    Job(
        "whole sweep: clean, ground, clusters, boxes, pose",
        two_sweeps,
        lambda sweeps: partial(whole_job, sweeps),
        4,
        [Peer("the fastest peer of each step", whole_job_on_peers, check_whole_job)],
        remark=lambda _, seconds: f"{seconds / 0.1:.0%} of the 0.1 s between two sweeps",
    ),
]
