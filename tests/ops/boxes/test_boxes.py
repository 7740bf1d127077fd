from functools import partial

import numpy as np
import pytest
from support import FLOATS, assert_same, golden
from support.box_reference import (
    as_camera,
    as_centres,
    as_corners,
    as_roi,
    depth_inside,
    exact_iou,
    greedy,
    iou,
    make_boxes,
)
from support.polls import POLL_WORK, count_polls

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)
iou_bev_cpu, iou_3d_cpu = ops._internal.iou_bev_cpu, ops._internal.iou_3d_cpu
CAR = np.array([[0, 0, 0, 4, 2, 1, 0.0]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@golden("iou_bev_cpu")
def test_golden_iou_bev(given, wanted):
    np.testing.assert_allclose(iou_bev_cpu(**given), wanted["out"], atol=1e-4)


@golden("iou_3d_cpu")
def test_golden_iou_3d(given, wanted):
    np.testing.assert_allclose(iou_3d_cpu(**given), wanted["out"], atol=1e-4)


@golden("nms")
def test_golden_nms(given, wanted):
    assert_same(ops.nms(**given), wanted["out"])


@golden("roi_pool")
def test_golden_roi_pool(given, wanted):
    assert_same(ops.roi_pool(**given), (wanted["features"], wanted["flags"]))


@each_float
@pytest.mark.parametrize("mode", ["3d", "bev"])
def test_iou_agrees_with_polygon_clipping(rng, mode, dtype):
    a, b = make_boxes(rng, 37, dtype, 4), make_boxes(rng, 43, dtype, 4)
    a[3, 3], a[4, 4], a[5, 5], b[6, 3:5], b[7, 5] = 0, -1, 0, -2, -1
    wanted = np.array([[iou(p, q, mode) for q in b] for p in a])
    other_layout = (
        iou_3d_cpu(as_camera(a), as_camera(b))
        if mode == "3d"
        else iou_bev_cpu(as_centres(a), as_centres(b))
    )
    for got in ops.box_iou(a, b, mode), other_layout:
        assert got.dtype == dtype
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6 if dtype == np.float32 else 1e-12)
        assert_same(got == 0, wanted == 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40000), (40000, 1), (333, 217), (9, 8)])
def test_the_matrix_holds_the_aligned_pairs(rng, shape):
    a, b = (make_boxes(rng, count, np.float32, 3) for count in shape)
    pairs = np.repeat(a, len(b), axis=0), np.tile(b, (len(a), 1))
    assert_same(ops.box_iou(a, b), ops.box_iou(*pairs, aligned=True).reshape(shape))


@each_float
@pytest.mark.parametrize("place", [0, 5000, 849000])
def test_identical_boxes(place, dtype):
    boxes = np.tile([place, -place, place, 4.5, 1.9, 1.5, 0], (4001, 1)).astype(dtype)
    boxes[:, 6] = np.linspace(-2 * np.pi, 2 * np.pi, len(boxes))
    turned = boxes.copy()
    turned[:, 6] += np.pi
    assert (ops.box_iou(boxes, boxes, aligned=True) == 1).all()
    got = ops.box_iou(boxes, turned, aligned=True)
    assert ((got > 1 - 1e-5) & (got <= 1)).all()
    for trio in np.stack([boxes, boxes, turned], axis=1)[::20]:
        assert ops.box_nms(trio, [1, 2, 1], 0.999).tolist() == [1]
        assert ops.nms(as_corners(trio), [1, 2, 1], 0.999).tolist() == [1]


@each_float
@pytest.mark.parametrize("place", [0, 5000])
@pytest.mark.parametrize("width", [2, 1e-3, 1e-7])
def test_thin_and_nearly_aligned_boxes_against_exact_arithmetic(rng, width, place, dtype):
    a = make_boxes(rng, 60, float)
    a[:, :2] += place
    a[:, 4] = width
    a[::3, 6] = rng.integers(-4, 5, 20) * np.pi / 2
    b = a.copy()
    along = np.stack([np.cos(a[:, 6]), np.sin(a[:, 6])], axis=1)
    b[:, :2] += along * a[:, 3:4] * rng.choice([0, 0, 0.3, 1], (60, 1))
    b[:, :2] += along[:, ::-1] * [-1, 1] * width * rng.choice([0, 0, 0.5, 1], (60, 1))
    b[:, 6] += rng.choice([0, 1e-16, 1e-9, width / 9, np.pi, np.pi / 2], 60)
    a, b = a.astype(dtype), b.astype(dtype)
    wanted = [exact_iou(*pair) for pair in zip(a, b, strict=True)]
    for got in ops.box_iou(a, b, aligned=True), ops.box_iou(b, a).diagonal():
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6)


@each_float
def test_touching_boxes_give_zero_and_the_threshold_itself_keeps(dtype):
    shifts = [[4, 0, 0], [0, -2, 0], [4, 2, 0], [0, 0, 1], [4, 1, 0]]
    others = (CAR + np.pad(shifts, [(0, 0), (0, 4)])).astype(dtype)
    assert not ops.box_iou(CAR.astype(dtype), others).any()
    halves = np.array([[0, 0, 3, 2, 0], [1, 0, 4, 2, 0], [4, 0, 7, 2, 0]], dtype)
    assert ops.nms(halves, [3, 2, 1], 0.5).tolist() == [0, 1, 2]
    assert ops.nms(halves, [3, 2, 1], np.nextafter(dtype(0.5), dtype(0))).tolist() == [0, 2]
    assert ops.nms(halves, [1, 3, 2], 0).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("dtype", "exponent"), [(np.float32, 120), (np.float32, -110), (float, 1020), (float, -1000)]
)
def test_the_scale_changes_nothing(rng, dtype, exponent):
    boxes, scores = make_boxes(rng, 90, dtype), rng.random(90)
    scaled = boxes.copy()
    scaled[:, :6] *= dtype(2.0**exponent)
    np.testing.assert_allclose(ops.box_iou(scaled, scaled), ops.box_iou(boxes, boxes), atol=1e-12)
    assert_same(ops.box_nms(scaled, scores, 0.2), ops.box_nms(boxes, scores, 0.2))
    assert_same(
        ops.points_in_boxes(scaled[:, :3], scaled), ops.points_in_boxes(boxes[:, :3], boxes)
    )


@each_float
@pytest.mark.parametrize("threshold", [-np.inf, -0.1, 0, 0.1, 0.5, 0.9, 1, np.inf])
@pytest.mark.parametrize(("count", "spread"), [(1, 1), (70, 2), (700, 1), (900, 40)])
def test_nms_is_greedy(rng, count, spread, threshold, dtype):
    boxes = make_boxes(rng, count, dtype, spread)
    boxes[:, :6] = np.round(boxes[:, :6] * 8) / 8  # so that the corners are exact
    boxes[5::31, 3:5] *= 20
    boxes[7::29, 4] = 0
    boxes[count // 2 :: 9] = boxes[0]
    scores = rng.choice([-np.inf, -0.0, 0.0, np.inf, *rng.normal(size=40)], count).astype(dtype)
    labels = rng.choice([-(2**62), -1, 0, 256], count)
    ious = ops.box_iou(boxes, boxes, "bev")
    wanted = greedy(ious, scores, threshold)
    assert_same(ops.box_nms(boxes, scores, threshold), wanted)
    assert_same(ops.nms(as_corners(boxes), scores, threshold), wanted)
    wanted = greedy(ious, scores, threshold, labels)
    for most in None, 0, 3, 2**62:
        assert_same(ops.box_nms(boxes, scores, threshold, labels, most), wanted[:most])


@each_float
@pytest.mark.parametrize("count", [33, 5000, 140_000])
def test_nms_ranks_by_every_bit_of_the_scores_and_labels(rng, count, dtype):
    boxes = np.repeat(CAR, count, axis=0)
    scores = rng.choice([-1, 1, 1e-30], count) * (1 + rng.integers(9, size=count) * 2.0**-52)
    scores = np.where(rng.random(count) < 0.5, scores, rng.normal(size=count)).astype(dtype)
    ranking = np.argsort(-scores, kind="stable")
    assert_same(ops.box_nms(boxes, scores, 1), ranking)
    labels = rng.choice(rng.integers(-(2**63), 2**63, 20), count) ^ rng.integers(2, size=count)
    best_of_each = np.sort(np.unique(labels[ranking], return_index=True)[1])
    assert_same(ops.box_nms(boxes, scores, -1, labels), ranking[best_of_each])


def test_nms_of_many_boxes_is_not_quadratic():
    boxes = np.repeat(CAR, 50000, axis=0)
    scores = np.zeros(len(boxes))
    assert ops.box_nms(boxes, scores, 0.5).tolist() == [0]
    assert_same(ops.box_nms(boxes, scores, 0.5, np.arange(len(boxes))), np.arange(len(boxes)))
    boxes[:, 0] = np.arange(len(boxes)) // 2 * 5
    assert_same(ops.box_nms(boxes, scores, 0.5), np.arange(0, len(boxes), 2))


def slivers(rng, count, kind):
    steps, turn = rng.permutation(count) * 0.02, np.full(count, np.pi / 4)
    x, y, yaw = {
        "parallel": (steps, -steps, turn),
        "crossing": (steps, steps[::-1], turn * rng.choice([-1, 1], count)),
        "star": (0 * steps, 0 * steps, steps / steps.max() * np.pi),
    }[kind]
    sizes = rng.uniform([400, 0.01], [500, 0.03], (count, 2))
    return np.column_stack([x, y, 0 * x, sizes, 1 + 0 * x, yaw])


@each_float
@pytest.mark.parametrize("kind", ["parallel", "crossing", "star"])
def test_nms_of_slivers_is_greedy(rng, kind, dtype):
    boxes = np.tile(slivers(rng, 300, kind), (2, 1))
    boxes[300:, :2] += (
        rng.normal(size=(300, 1))
        * 99
        * np.column_stack([np.cos(boxes[300:, 6]), np.sin(boxes[300:, 6])])
    )
    boxes[::5, 3:5], boxes[::5, 6] = boxes[::5, 4:2:-1].copy(), boxes[::5, 6] + np.pi / 2
    boxes, scores, labels = boxes.astype(dtype), rng.random(600), rng.integers(0, 9, 600) // 8
    ious = ops.box_iou(boxes, boxes, "bev")
    for threshold in 0, 3e-5, 1e-3, 0.4:
        wanted = greedy(ious, scores, threshold, labels)
        assert_same(ops.box_nms(boxes, scores, threshold, labels), wanted)


def test_a_box_inside_another_is_suppressed_right_up_to_the_threshold():
    for areas in [1, 0.5001], [0.5001, 1]:
        boxes = CAR * np.column_stack([np.ones((2, 3)), areas, np.ones((2, 3))])
        assert ops.box_nms(boxes, [2, 1], 0.5).tolist() == [0]


@pytest.mark.parametrize("kind", ["parallel", "crossing", "star", "pile"])
def test_the_work_of_nms_is_not_quadratic(rng, kind):
    """It polls after so many boxes have been looked at."""
    count = 20_000
    boxes = make_boxes(rng, count, float, 150) if kind == "pile" else slivers(rng, count, kind)
    boxes[: count // 3, :2] *= kind != "pile"
    polls = count_polls(ops.box_nms, boxes, rng.random(count), 0.9)
    assert polls.serial * POLL_WORK < count**2 / 10


def test_crossing_slivers_are_suppressed_right_up_to_the_threshold(rng):
    """The others come first, so that the search is going by envelopes."""
    cross = np.array([[1e4, 0, 0, 100, 0.01, 1, 0.7]] + [[1e4, 0, 0, 1, 0.01, 1, -0.8]] * 200)
    boxes = np.vstack([slivers(rng, 300, "parallel"), cross])
    threshold = ops.box_iou(cross[:1], cross[1:2]).item() * 0.99
    assert ops.box_nms(boxes, -np.arange(501), threshold)[-1] == 300


def test_suppressed_boxes_are_not_looked_at_again(rng):
    """Turned squares share the bounds of the pile, but too little of its area or each other's."""
    boxes = np.tile([0, 0, 0, 2, 2, 1, 0.0], (50_000, 1))
    boxes[-300:, 6] = np.linspace(0.1, 1.4, 300)
    assert count_polls(ops.box_nms, boxes, -np.arange(50_000), 0.999).serial < 60


def test_scores_in_a_column():
    assert ops.nms(as_corners(CAR[[0, 0]]), [[1], [2]], 0.5).tolist() == [1]
    assert ops.box_nms(CAR[[0, 0]], [[1], [2]], 0.5).tolist() == [1]


def clear_of_faces(rng, count, boxes):
    points = rng.uniform([-9, -9, -2], [9, 9, 2], (count, 3)).astype(boxes.dtype)
    points[(abs(depth_inside(points, boxes)) < 1e-4).any(axis=0)] = 99
    return points


@each_float
@pytest.mark.parametrize(("count", "box_count"), [(1, 1), (33, 5), (3000, 200), (70000, 3)])
def test_points_in_boxes(rng, count, box_count, dtype):
    boxes = make_boxes(rng, box_count, dtype)
    boxes[1:2, 3:6] = 50
    boxes[4::9, 4] = -1
    points = clear_of_faces(rng, count, boxes)
    inside = depth_inside(points, boxes) > 0
    wanted = np.nonzero(inside)[1], np.append(0, inside.sum(axis=1).cumsum())
    assert_same(ops.points_in_boxes(points, boxes), wanted)


@each_float
@pytest.mark.parametrize("margin", [0.5, -0.25])
def test_a_margin_moves_each_face_and_missing_points_are_in_no_box(rng, margin, dtype):
    boxes = make_boxes(rng, 90, dtype)
    boxes[0, 3:6] = 0
    grown = boxes + np.array([0, 0, 0, 2, 2, 2, 0], dtype) * dtype(margin)
    points = clear_of_faces(rng, 3000, grown)
    points[9] = boxes[0, :3]
    points[::10, 0], points[1::10, 2] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        inside = depth_inside(points, grown) > 0
    wanted = np.nonzero(inside)[1], np.append(0, inside.sum(axis=1).cumsum())
    assert_same(ops.points_in_boxes(points, boxes, margin=margin, nan_policy="omit"), wanted)


def test_many_boxes_among_many_points(rng):
    """Each holds two neighbours on a line. They are so many that they are visited by place."""
    places, chosen = rng.permutation(300_000), rng.integers(0, 299_999, 70_000)
    points = (places[:, None] * [1, 0, 0]).astype(np.float32)
    boxes = (chosen[:, None] * np.eye(7)[0] + [0.5, 0, 0, 1, 1, 1, 0]).astype(np.float32)
    wanted = np.sort(places.argsort()[chosen[:, None] + [0, 1]], axis=1)
    assert_same(ops.points_in_boxes(points, boxes), (wanted.ravel(), np.arange(70_001) * 2))


def test_nodes_that_a_box_covers_from_above_are_still_tested_for_height(rng):
    points, boxes = rng.random((2000, 3)), np.tile([0, 0, 0, 9, 9, 1, 0.3], (50, 1))
    assert_same(
        ops.points_in_boxes(points, boxes).indices, np.tile(np.flatnonzero(points[:, 2] <= 0.5), 50)
    )


@each_float
def test_the_sides_of_a_region_of_interest_are_outside(dtype):
    points = np.array([[[2, 0, 0], [0, -1, 0], [1.999, 0.999, 0.5]]], dtype)
    assert ops._internal.points_in_rois(points, CAR[None].astype(dtype), 0).indices.tolist() == [2]


def test_many_regions_of_interest_with_one_missing():
    points = np.arange(70_000.0)[:, None] * [1, 0, 0]
    boxes = np.column_stack([points, np.ones((70_000, 3)), points[:, 1]])
    assert len(ops._internal.roi_cells(points, boxes, 0, 1, 1, 1, 9).cells) == 70_000
    boxes[-1, 0] = boxes[0, 0] = np.nan
    assert_same(ops._internal.roi_cells(points, boxes, 0, 1, 1, 1, 9).cells, np.arange(1, 69_999))


def test_too_many_points_in_boxes_are_refused_before_all_are_counted():
    points, boxes = np.zeros((4_000_000, 3), np.float32), np.tile(CAR.astype("f4"), (60_000, 1))
    with pytest.raises(MemoryError):
        ops.points_in_boxes(points, boxes)


@each_float
@pytest.mark.parametrize("place", [0, 849000])
def test_faces_are_inside_but_a_flat_box_is_empty(place, dtype):
    points = (np.indices((9, 9, 9)).reshape(3, -1).T - 4 + place).astype(dtype)
    boxes = np.array([[place] * 3 + [4, 2, height, 0] for height in (6, 0)], dtype)
    assert ops.points_in_boxes(points, boxes).row_splits.tolist() == [0, 105, 105]


@each_float
@pytest.mark.parametrize(
    ("count", "channels", "samples"), [(5, 0, 1), (900, 3, 7), (900, 33, 500), (5000, 1, 40)]
)
def test_roi_pool(rng, count, channels, samples, dtype):
    boxes = make_boxes(rng, 3 * 20, dtype).reshape(3, 20, 7)
    boxes[:, 0, 3:6], boxes[:, 1, 0], boxes[:, 2, 5] = 40, 500, 0
    points = np.stack([clear_of_faces(rng, count, item) for item in boxes])
    inside = np.stack([depth_inside(*item) > 0 for item in zip(points, boxes, strict=True)])
    points[0, 1, 2], points[1, 3, 0], points[2] = np.nan, np.inf, np.nan
    inside &= np.isfinite(points).all(axis=2)[:, None]
    xyz, features = points[..., [0, 2, 1]], rng.random((3, count, channels)).astype(dtype)
    rows = np.concatenate([xyz, features], axis=2)
    wanted = np.zeros((3, 20, samples, 3 + channels), dtype)
    for item, box in np.argwhere(inside.any(axis=2)):
        wanted[item, box] = rows[item, np.resize(np.flatnonzero(inside[item, box]), samples)]
    got = ops.roi_pool(xyz, np.stack([as_roi(item) for item in boxes]), features, samples)
    assert_same(got, (wanted, (~inside.any(axis=2)).astype(np.int32)))


def test_nothing_there():
    none, no_indices = np.zeros((0, 7)), np.zeros(0, np.int64)
    assert ops.box_iou(none, CAR).shape == (0, 1)
    assert ops.box_iou(CAR, none).shape == (1, 0)
    assert ops.box_iou(none, none, aligned=True).shape == (0,)
    assert_same(ops.box_nms(none, [], 0.5, labels=[]), no_indices)
    assert_same(ops.points_in_boxes(none[:, :3], CAR), (no_indices, np.array([0, 0])))
    assert_same(ops.points_in_boxes(CAR[:, :3], none), (no_indices, np.array([0])))
    assert_same(ops.box_nms([], [], 0.5), no_indices)
    assert_same(ops.nms([], [], 0.5), no_indices)
    assert ops.box_iou([], CAR).shape == (0, 1)
    assert_same(ops.points_in_boxes([], []), (no_indices, np.array([0])))
    for items, points, boxes in (0, 2, 2), (2, 0, 2), (2, 2, 0):
        shapes = (items, points, 3), (items, boxes, 7), (items, points, 1)
        wanted = np.zeros((items, boxes, 5, 4)), np.ones((items, boxes), np.int32)
        assert_same(ops.roi_pool(*map(np.ones, shapes), 5), wanted)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.box_iou, (CAR, CAR * np.nan), "boxes_b.*finite"),
        (ops.box_iou, (CAR[:, :5], CAR), "boxes_a.*invalid shape"),
        (ops.box_iou, (CAR, CAR, "2d"), "mode"),
        (ops.box_iou, (CAR, CAR[[0, 0]], "3d", True), "boxes_b.*invalid shape"),
        (iou_bev_cpu, (CAR, CAR), "boxes_a.*invalid shape"),
        (iou_3d_cpu, (CAR + np.inf, CAR), "boxes_a.*finite"),
        (ops.nms, (CAR[:, :5], [np.nan], 0.5), "scores.*nan"),
        (ops.nms, (CAR[:, :5], [1], np.nan), "nms_overlap_thresh.*nan"),
        (ops.nms, (CAR[:, :5], [1, 2], 0.5), "scores.*invalid shape"),
        (ops.box_nms, (CAR + np.inf, [1], 0.5), "boxes.*finite"),
        (ops.box_nms, (CAR, [1], 0.5, [0.5]), "labels"),
        (ops.box_nms, (CAR, [1], 0.5, [1, 2]), "labels.*invalid shape"),
        (ops.box_nms, (CAR, [1], 0.5, None, -1), "max_output"),
        (ops.points_in_boxes, ([[0, np.nan, 0]], CAR), "points.*finite"),
        (partial(ops.points_in_boxes, margin=np.nan), (CAR[:, :3], CAR), "margin.*finite"),
        (ops.roi_pool, ([[[0, 0, 0]]], [CAR], [[[1]]], 0), "sampled_pts_num"),
        (ops.roi_pool, ([[[0, 0, 0]]], [CAR * np.nan], [[[1]]], 1), "boxes3d.*finite"),
        (ops.roi_pool, ([[[0, 0, 0]]], [CAR], [[[1], [2]]], 1), "pts_feature.*invalid shape"),
    ],
)
def test_bad_input(op, arguments, message):
    with pytest.raises(OpError, match=message):
        op(*arguments)


def test_a_result_too_large_is_refused():
    with pytest.raises(MemoryError):
        ops.roi_pool([[[0, 0, 0]]], [CAR], [[[1]]], 2**62)


@pytest.mark.parametrize("threshold", [0.02, 0.3, 0.51, 0.7, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["cars", "any size", "nested", "slivers"])
def test_suppression_in_a_pile(threshold, kind):
    """Most pairs overlap, so the tests that spare a clip decide here."""
    rng, count = np.random.default_rng(0), 700
    boxes = np.tile([5000, -7000, 0, 4.5, 1e-3 if kind == "slivers" else 1.9, 1, 0.7], (count, 1))
    spread = (1 - threshold) * rng.uniform(-2, 2, (count, 7))
    if kind == "nested":  # They share an end, where the rule of the centres is tight.
        boxes[:, 3] *= np.exp(3 * spread[:, 0])
        boxes[:, :2] += boxes[:, 3:4] / 2 * [np.cos(0.7), np.sin(0.7)]
    else:
        boxes += spread * [1, 1, 0, 0, 0, 0, 1] * boxes[0, 4]
    if kind == "any size":
        boxes[:, 3:5] *= np.exp(spread[:, 3:5])
    boxes[::3] = boxes[::3, [0, 1, 2, 4, 3, 5, 6]] + [0, 0, 0, 0, 0, 0, np.pi / 2]
    suppresses, wanted = ops.box_iou(boxes, boxes, "bev") > threshold, []
    for row in range(count):
        if not suppresses[wanted, row].any():
            wanted.append(row)
    assert ops.box_nms(boxes, -np.arange(count), threshold).tolist() == wanted
