"""Planes and terrain: time, and the quality of the results on the real scans."""

import contextlib
import os
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from job import DATA, MILLIONS, Job, Peer, scan
from report import judged
from scan_tools import legacy_cloud, lidar, of, tensor_cloud

from open3dlike import ops


def plane_on_open3d(points):
    import_module("open3d").utility.random.seed(0)
    return partial(legacy_cloud(points).segment_plane, 0.2, 3, 1000)


def plane_on_open3d_tensors(points):
    import_module("open3d").utility.random.seed(0)
    return partial(tensor_cloud(points).segment_plane, 0.2, 3, 1000)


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


JOBS = [
    Job(
        "fit_plane, lidar",
        lidar,
        of(ops.fit_plane, 0.2),
        40,
        [
            Peer("Open3D", plane_on_open3d, check_plane),
            Peer("Open3D on tensors", plane_on_open3d_tensors, check_plane),
        ],
        stress=True,
        large=MILLIONS,
    ),
    Job(
        "height_above_ground, lidar",
        lidar,
        of(ops.height_above_ground),
        2.5,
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
]
