"""References and memory stay flat over many calls, failing ones included."""

import contextlib
import gc
import os
import platform
import sys

import numpy as np
import pytest
from support import bytes_in_malloc, needs_linux, run_python
from test_inputs import OnlyArray, OnlyDLPack

from open3dlike import OpError, ops
from open3dlike.shapes import result_types

POINTS = np.random.default_rng(0).random((600, 4))[:, :3]
SWAPPED, MASKED = POINTS.astype(">f8"), np.ma.masked_greater(POINTS, 0.5)
TEXT = "".join(["L", "1"])
CALLS = {
    "search": lambda *_: ops.knn_search(POINTS, SWAPPED, 3, metric=TEXT, ignore_query_point=True),
    "radius": lambda *_: ops.fixed_radius_search(OnlyDLPack(POINTS), OnlyArray(POINTS), 0.1),
    "types": lambda *_: result_types(ops.knn_search, POINTS, SWAPPED, 3, metric=TEXT),
    "named": lambda *_: ops.knn_search.named(TEXT)(POINTS[:9], SWAPPED[:9], 1),
    "lists": lambda *_: ops.reduce_subarrays_sum([1.5, 2], (0, 2)),
    "binding": lambda *_: ops.knn_search(POINTS, points=POINTS),
    "late_type": lambda *_: ops.knn_search(OnlyDLPack(POINTS), SWAPPED, np.array(1), metric=5),
    "bad_dtype": lambda *_: ops.knn_search(POINTS, POINTS, 1, index_dtype=TEXT),
    "ragged": lambda *_: ops.knn_search(SWAPPED, [[1], [2, 3]], 1),
    "masked": lambda *_: ops.knn_search(POINTS, MASKED, 1),
    "contents": lambda *_: ops.radius_search(POINTS, SWAPPED, -POINTS[:, 0]),
    "scalars": lambda every_type, _: every_type.echo(text=TEXT, words=[TEXT], reals=POINTS[0]),
    "partial_list": lambda every_type, _: every_type.split(POINTS[:, 0], [400, 400]),
    "handle": lambda every_type, _: every_type.look_up(every_type.make_table(POINTS[:, 0]), 1),
    "task_fails": lambda _, probes: probes.misbehave("task_fails"),
    "broken_result": lambda _, probes: probes.misbehave("twice"),
    "scratch": lambda _, probes: probes.misbehave("scratch"),
}
# How the calls that must fail do so. Any other error would mean that the path was never taken.
FAILURES = {
    "binding": (TypeError, "multiple values"),
    "late_type": (TypeError, "metric must be a str"),
    "bad_dtype": (OpError, "index_dtype is not a dtype"),
    "ragged": (OpError, "queries cannot be read"),
    "masked": (OpError, "queries has masked entries"),
    "contents": (OpError, "radii must be >= 0"),
    "partial_list": (OpError, "lengths must sum"),
    "task_fails": (TypeError, "piece 77"),
    "broken_result": (RuntimeError, "the op gave 2 values"),
    "scratch": (MemoryError, "working memory"),
}


@pytest.mark.parametrize("name", CALLS)
def test_nothing_leaks(name, every_type, probes):
    watched = [POINTS, SWAPPED, MASKED, TEXT, ops.knn_search, ops.return_types.knn_search]
    watched += [np.dtype("f8"), np.dtype("i4"), np.dtype("i8")]

    error, message = FAILURES.get(name, ((), None))
    if error:
        with pytest.raises(error, match=message):
            CALLS[name](every_type, probes)

    def measure(repeats):
        for _ in range(repeats):
            with contextlib.suppress(error):
                CALLS[name](every_type, probes)
        gc.collect()
        return [*map(sys.getrefcount, watched)], sys.getallocatedblocks(), bytes_in_malloc()

    measure(100)
    references, blocks, heap = measure(0)
    references_after, blocks_after, heap_after = measure(
        int(os.environ.get("LEAK_TEST_CALLS", 1000))
    )
    assert references_after == references
    assert blocks_after - blocks < 500
    assert heap_after - heap < 30_000


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or "LD_PRELOAD" in os.environ, reason="about glibc's malloc"
)
@needs_linux
def test_a_new_process_does_not_map_its_pages_again_for_each_call(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # A Dask cluster leaves it set.
    code = """
        import resource, numpy as np
        from open3dlike import ops
        points = np.random.default_rng(0).random((100_000, 3), np.float32)
        for _ in range(10):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            ops.voxel_sample(points, 0.01)
            print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    first, *later = map(int, run_python(code).stdout.split())
    assert min(later) < first / 10
