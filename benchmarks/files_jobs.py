"""Reading each format, beside the library under it, which must also arrive at an (N, 3) array."""

import functools
import importlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from job import MILLIONS, Job, Peer, scan
from measure import working_bytes
from report import judged

import open3dlike


@functools.cache
def folder():
    return tempfile.TemporaryDirectory()


def make_file(name, count):
    """The survey side by side with itself, with the attributes that such a file usually has."""
    survey = scan("aerial").round(2)
    copy, row = np.divmod(np.arange(count), len(survey))
    points = survey[row]
    points[:, 0] += copy * 2000
    intensity = (row * 7919 % 4096).astype(np.uint16)
    if name.endswith(("las", "laz")):
        cloud = open3dlike.Cloud(points, intensity=intensity, gps_time=row * 1e-5)
        cloud.metadata["scales"] = 0.01
    elif name.endswith("csv"):
        cloud = open3dlike.Cloud(points.round(2), intensity=intensity)
    else:
        cloud = open3dlike.Cloud(np.float32(points - survey[0]), intensity=np.float32(intensity))
    path = Path(folder().name) / name
    open3dlike.write(path, cloud)
    if name.startswith("compressed"):
        pypcd4 = importlib.import_module("pypcd4")
        pypcd4.PointCloud.from_path(path).save(path, pypcd4.Encoding.BINARY_COMPRESSED)
    return path


def with_laspy(path):
    laspy = importlib.import_module("laspy")
    return lambda: laspy.read(path).xyz


def with_trimesh(path):
    load_ply = importlib.import_module("trimesh.exchange.ply").load_ply

    def load():
        with path.open("rb") as file:
            return load_ply(file, skip_materials=True)["vertices"]

    return load


def with_pypcd4(path):
    pypcd4 = importlib.import_module("pypcd4")
    return lambda: pypcd4.PointCloud.from_path(path).numpy("xyz")


def with_fromfile(path):
    return lambda: np.fromfile(path, "<f4").reshape(-1, 4)[:, :3].copy()


def with_loadtxt(path):
    return lambda: np.loadtxt(path, delimiter=",", skiprows=1)[:, :3].copy()


def check_points(_, ours, theirs):
    np.testing.assert_array_equal(ours.points, theirs)


def peak_memory(path, _):
    sizes = []

    def read():
        cloud = open3dlike.read(path)
        arrays = [cloud.points, *cloud.attributes.values()]
        sizes.extend(each.nbytes for each in arrays)
        return arrays

    ratio = 1 + working_bytes(read) / sum(sizes)
    return f"peak memory {judged(f'{ratio:.2f}x', ratio <= 2)} the result (target: 2x)"


JOBS = [
    Job(
        f"read: {title}, {count:,} points",
        partial(make_file, name, count),
        lambda path: partial(open3dlike.read, path),
        1 / 1.3,
        [Peer(library, prepare, check_points)],
        threaded=False,
        remark=peak_memory,
    )
    for title, name, library, prepare in [
        ("LAS", "a.las", "laspy", with_laspy),
        ("LAZ", "a.laz", "laspy", with_laspy),
        ("PLY", "a.ply", "trimesh", with_trimesh),
        ("PCD", "a.pcd", "pypcd4", with_pypcd4),
        ("compressed PCD", "compressed.pcd", "pypcd4", with_pypcd4),
        ("KITTI", "a.bin", "NumPy", with_fromfile),
        ("CSV", "a.csv", "NumPy", with_loadtxt),
    ]
    for count in (110_000, MILLIONS)
]
