"""The example pipelines, whole, on our ops and on Open3D's."""

import importlib
import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from job import Job, Peer, open3d_op, scan, whole_scan

import open3dlike

EXAMPLES = Path(__file__).parents[1] / "examples"
KPCONV = runpy.run_path(str(EXAMPLES / "kpconv_pyramid.py"))
PILLARS = runpy.run_path(str(EXAMPLES / "pointpillars.py"))


class Open3DOps:
    """Open3D's ops on NumPy arrays, which go in and out without copies."""

    def __getattr__(self, name):
        def call(*arguments):
            result = open3d_op(name, *arguments)()
            return (
                [each.numpy() for each in result] if isinstance(result, tuple) else result.numpy()
            )

        return call


def on_open3d(pipeline, given):
    contrib = importlib.import_module("open3d.ml.contrib")
    return pipeline(SimpleNamespace(ops=Open3DOps(), contrib=contrib), given)


def pyramid(cell, library, points):
    lengths = np.array([len(points)], np.int32)
    return partial(KPCONV["build_pyramid"], points, lengths, cell, library=library)


def check_pyramid(_, ours, theirs):
    """Orders are free, and rounding moves a few points across borders, so compare counts."""

    def counts(levels):
        return [(len(each.points), (each.neighbors < len(each.points)).sum()) for each in levels]

    np.testing.assert_allclose(counts(ours), counts(theirs), rtol=0.01)


def pillars(library, points):
    proposals = PILLARS["stand_in_for_the_network"](*PILLARS["make_pillars"](points))
    return lambda: (
        *PILLARS["make_pillars"](points, library),
        PILLARS["pick_boxes"](*proposals, library=library),
    )


def check_pillars(_, ours, theirs):
    """Open3D misplaces points on the range's upper faces, and may order equal scores otherwise."""
    for our_part, their_part in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(len(our_part), len(their_part), rtol=0.05)
    np.testing.assert_allclose(ours[0].sum(axis=(0, 1)), theirs[0].sum(axis=(0, 1)), rtol=0.01)


def pipeline_job(name, make_input, pipeline, check):
    peer = Peer("Open3D", partial(on_open3d, pipeline), check)
    return Job(f"pipeline: {name}", make_input, partial(pipeline, open3dlike), 1, [peer])


JOBS = [
    *(
        pipeline_job(
            f"KPConv pyramid, {name}", partial(scan, name), partial(pyramid, cell), check_pyramid
        )
        for name, cell in [("lidar", 0.06), ("indoor", 0.01)]
    ),
    pipeline_job("PointPillars, lidar", partial(whole_scan, "lidar"), pillars, check_pillars),
]
