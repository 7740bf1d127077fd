"""What the jobs on scans share."""

from functools import partial
from importlib import import_module

from job import MILLIONS, Job, scan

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


def thinned_job(name, prepare, target, peers, large=MILLIONS // 4, **options):
    return Job(name, lambda: thin(lidar()), prepare, target, peers, True, large=large, **options)
