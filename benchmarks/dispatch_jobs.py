"""What dispatch adds to a tiny call. These targets are differences, so they stand in the remark."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from job import Job
from measure import best_times

import open3dlike

VALUES, SPLITS = np.arange(8, dtype=np.float32), np.array([0, 3, 8])


def added_time(call, base, limit, base_name):
    slower, faster = best_times([call, base], repeat=2000, seconds=1)
    text = (
        f"adds {(slower - faster) * 1e9:.0f} ns to {base_name} (target: under {limit * 1e9:.0f} ns)"
    )
    return text if slower - faster < limit else f"**{text} (missed)**"


def target(values, row_splits):
    return None


def op_with_targets(count):
    """From a copy of the library, so that no other job meets the targets. Also gives a match."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(open3dlike.get_library_dir()) / "libopen3dlike_ops.so"
        op = open3dlike.load_library(shutil.copy(library, folder)).reduce_subarrays_sum
    classes = [type("Values", (), {}) for _ in range(count)]
    for cls in classes:
        op.register(values=cls, row_splits=cls | np.ndarray)(target)
    return op, classes[-1]() if classes else None


def plain_call(count):
    return partial(op_with_targets(count)[0], VALUES, SPLITS)


def dispatched_call(count):
    return partial(*op_with_targets(count), SPLITS)


JOBS = [
    Job(
        "dispatch, ndarrays past 100 targets",
        lambda: 100,
        plain_call,
        1,
        repeat=20000,
        remark=lambda count, _: added_time(plain_call(count), plain_call(0), 10e-9, "no targets"),
    ),
    Job(
        "dispatch, to one of 5 targets",
        lambda: 5,
        dispatched_call,
        1,
        repeat=20000,
        remark=lambda count, _: added_time(
            dispatched_call(count), partial(target, None, SPLITS), 150e-9, "the target alone"
        ),
    ),
]
