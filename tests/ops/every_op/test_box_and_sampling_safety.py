"""The box and sampling ops poll for cancellation, and survive a racing writer."""

import numpy as np
import pytest
from support import run_python
from support.polls import POLL_WORK, count_polls

from open3dlike import ops

internal = ops._internal
CAR = np.float32([[0, 0, 0, 4, 2, 1, 0]])


def uniform(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_ranking_polls_in_each_pass():
    count = 4 * POLL_WORK
    scores = np.arange(count, dtype=np.float32) % 9 + 1
    assert count_polls(ops.box_nms, CAR.repeat(count, 0), scores, 1).serial >= 3 * 4


def test_suppression_polls_while_it_passes_over_suppressed_boxes():
    count = POLL_WORK - 1
    assert count_polls(ops.box_nms, CAR.repeat(count, 0), np.zeros(count), 0.5).serial >= 7


def test_suppression_polls_while_it_clips():
    """They overlap too little, but nothing short of clipping shows that."""
    boxes = CAR.repeat(1500, 0)
    boxes[:, 6] = 0.7 + uniform(1500) / 9
    assert (
        count_polls(ops.box_nms, boxes, uniform(1500), 0.9999999).serial >= 1500**2 / 2 / POLL_WORK
    )


def test_suppression_polls_while_it_makes_envelopes():
    def polls(most):
        return count_polls(ops.box_nms, boxes, -np.arange(len(boxes)), 0.5, max_output=most).serial

    boxes = np.tile([0, 0, 0, 1e5, 1e-3, 1, np.pi / 4], (4 * POLL_WORK, 1))
    boxes[:, 0] = np.arange(len(boxes)) / 100
    # The first five each look at all boxes, and the sixth makes the envelopes.
    assert polls(6) - polls(5) >= 3


def test_points_in_boxes_polls_while_it_scans():
    points = np.zeros((2 * 16 * POLL_WORK, 3), np.float32)
    assert count_polls(ops.points_in_boxes, points, CAR).loops[-1].polls >= 1


@pytest.mark.parametrize(("points", "samples"), [(1, 20_000), (20_000, 20_000)])
def test_roi_pool_polls_while_it_copies(points, samples):
    arguments = np.zeros((1, points, 3), "f4"), np.float32([[[0, 1, 0, 2, 2, 2, 0]]])
    polls = count_polls(ops.roi_pool, *arguments, np.zeros((1, points, 125), "f4"), samples)
    assert polls.loops[-1].polls >= samples * 128 // 16 // POLL_WORK


def test_roi_cells_polls_while_it_writes():
    points = np.zeros((3 * POLL_WORK, 3), np.float32)
    assert count_polls(internal.roi_cells, points, CAR, 0, 1, 1, 1, 9).serial >= 3


def test_a_hull_polls():
    angles = uniform(POLL_WORK).astype(float) * 2 * np.pi
    circle = np.column_stack([np.cos(angles), np.sin(angles), angles])
    assert count_polls(ops.fit_boxes, circle, np.zeros(POLL_WORK, int)).total >= 8


def test_furthest_points_polls_while_it_builds_and_while_it_picks():
    def polls(points, count):
        return count_polls(
            ops.furthest_points, points, count, min_distance=1e9 * (count > 9999)
        ).serial

    assert polls(uniform(20_000, 3), 20_000) >= 2
    # In so many dimensions, each pick visits all points, at most 16 in a step.
    assert polls(uniform(2000, 64), 500) >= 500 * 2000 * 64 / 16 / POLL_WORK / 2


def test_balls_poll_while_they_filter_scan_and_pad():
    def last_loops(*arguments):
        return count_polls(ops.ball_query, *arguments).loops[-2:]

    points = uniform(1, 400_000, 3)
    assert last_loops(points, points[:, [0] * 5], 1e-9, 2)[0].polls >= 2
    assert last_loops(points, points[:, :1], 1e-9, 2)[0].polls >= 2
    assert last_loops(points[:, :1], points[:, :1], 1, 1_000_000)[1].polls >= 3


def test_voxel_query_polls_while_it_scans_and_pads():
    points, grid, cells = uniform(1, 3), np.full((1, 4, 200, 200), -1, np.int32), [[0, 0, 0, 0]]
    assert count_polls(internal.voxel_query, points, grid, points, cells, 200, 1, 1).total >= 4
    assert (
        count_polls(internal.voxel_query, points, grid, points, cells, 0, 1, 4 * POLL_WORK).total
        >= 4
    )


@pytest.mark.parametrize(("channels", "points", "nodes"), [(1, 3, 0), (16, 3, 0), (16, 0.5, 3)])
def test_interpolation_polls(channels, points, nodes):
    """The sizes are in polls."""
    wanted, points, nodes = int(points) + nodes, int(points * 65536) + 1, nodes * 65536 + 1
    idx, weights = np.zeros((1, points, 3), np.int32), np.zeros((1, points, 3), np.float32)
    features, gradient = (np.zeros((1, channels, length), "f4") for length in (nodes, points))
    loops = count_polls(ops.three_interpolate, features, idx, weights).loops
    assert sum(loop.pieces for loop in loops) >= 8 * wanted
    assert count_polls(ops.three_interpolate_grad, gradient, idx, weights, nodes).total >= wanted


def test_a_racing_writer_gives_undefined_values_but_no_crash():
    code = """
        import contextlib, sys, threading, numpy as np
        from open3dlike import OpError, ops
        rng = np.random.default_rng(0)
        boxes = (rng.random((3000, 7)) * 7).astype("f4")
        points, labels = boxes[:, :3].copy(), rng.integers(0, 9, 3000)
        grid, cells = rng.integers(-1, 9, (1, 9, 9, 9), "i4"), np.zeros((3000, 4), "i4")
        features, coords = np.ones((1, 8, 8, 8, 8), "f4"), points.reshape(1, 3, -1)
        idx = rng.integers(0, 8, (1, 3000, 3), "i4")
        victims = [boxes, points, labels, grid, cells, idx]
        victims = [(each, each.ravel()[-99:].copy()) for each in victims]
        def write():
            while not done.is_set():
                for real, integer in (np.nan, -(2**30)), (3e38, 2**30), (-np.inf, 9):
                    for array, _ in victims:
                        array.reshape(-1)[-99:] = real if array.dtype.kind == "f" else integer
                    for array, clean in victims:
                        array.reshape(-1)[-99:] = clean
        calls = [
            lambda: ops.furthest_point_sampling(points[None], 2000),
            lambda: ops.furthest_points(points, 3000, nan_policy="omit"),
            lambda: ops._internal.padded_furthest_points(points, 3000),
            lambda: ops.ball_query(points[None], points[None], 1, 9),
            lambda: ops.three_nn(points[None], points[None]),
            lambda: ops.three_interpolate(np.ones((1, 64, 8), "f4"), idx, points[None]),
            lambda: ops.trilinear_devoxelize_forward(8, True, coords, features),
            lambda: ops._internal.voxel_query(points, grid, points, cells, 2, 1, 9),
            lambda: ops.box_nms(boxes, boxes[:, 0], 0.5, labels),
            lambda: ops.box_iou(boxes[-200:], boxes[-200:]),
            lambda: ops.points_in_boxes(points, boxes[-99:], nan_policy="omit"),
            lambda: ops.roi_pool(points[None], boxes[None, -99:], points[None], 9),
            lambda: ops._internal.roi_cells(points, boxes[-99:], 0, 3, 3, 3, 9),
            lambda: ops.fit_boxes(points, labels, count=9, nan_policy="omit"),
        ]
        sys.setswitchinterval(1e-4)
        done = threading.Event()
        threading.Thread(target=write, daemon=True).start()
        for call in calls * 25:
            with contextlib.suppress(OpError):
                call()
        done.set()
    """
    run_python(code, OPEN3DLIKE_NUM_THREADS="1")
