import numpy as np
import pytest
from support import FLOATS, assert_same

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
every_float = pytest.mark.parametrize("dtype", FLOATS)


def least_area(points):
    """The best rectangle has a side through two of the points."""
    xy = points[:, 0].astype(float) + 1j * points[:, 1].astype(float)
    turns = np.exp(-1j * np.angle(xy[:, None] - xy)).reshape(-1, 1)
    turned = (xy - xy[0]) * turns
    return (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()


def make_group(rng, kind):
    count = rng.integers(1, 40)
    xy = rng.normal(size=count) * 3 + 1j * rng.normal(size=count)
    xy = {
        "blob": xy,
        "ellipse": 3 * np.cos(xy.real) + 1j * np.sin(xy.real),
        "lattice": np.round(xy),
        "line": xy.real,
        "sliver": xy.real + 1e-6j * xy.imag,
        "pile": xy * 0,
    }[kind] * rng.choice([1, 1j, np.exp(1j * rng.uniform(0, 7))])
    return np.column_stack([xy.real, xy.imag, rng.normal(size=count) * rng.integers(2)])


def assert_each_member_is_found(points, labels, boxes):
    indices, splits = ops.points_in_boxes(points, boxes)
    owners = np.repeat(np.arange(len(boxes)), np.diff(splits))
    assert_same(np.sort(indices[labels[indices] == owners]), np.flatnonzero(labels >= 0))


@every_float
@pytest.mark.parametrize("place", [0, 849000])
@pytest.mark.parametrize("kind", ["blob", "ellipse", "lattice", "line", "sliver", "pile"])
def test_boxes_are_least_and_hold_their_members(kind, place, dtype):
    rng = np.random.default_rng(0)
    groups = [(make_group(rng, kind) + rng.normal(size=3) + place).astype(dtype) for _ in range(60)]
    order = rng.permutation(sum(map(len, groups)))
    points = np.concatenate(groups)[order]
    labels = np.repeat(np.arange(60), list(map(len, groups)))[order]
    assert_each_member_is_found(points, labels, ops.fit_boxes(points, labels))
    boxes = ops.fit_boxes(points, labels, criterion="area")
    assert (boxes.dtype, boxes.shape) == (dtype, (60, 7))
    assert_each_member_is_found(points, labels, boxes)
    assert_each_member_is_found(points.astype(float), labels, boxes)
    _, _, _, length, width, height, yaw = boxes.astype(float).T
    assert (length >= width).all() and (yaw >= -np.pi / 2).all() and (yaw < np.pi / 2).all()
    slack = np.finfo(dtype).eps * (2 * place + 5000)
    assert (length * width - list(map(least_area, groups)) <= slack * (length + width)).all()
    np.testing.assert_allclose(height, [np.ptp(group[:, 2]) for group in groups], atol=slack)


@every_float
@pytest.mark.parametrize("place", [0, 3000])
@pytest.mark.parametrize("count", [20, 60, 2000])
def test_a_car_seen_from_a_corner_gets_the_yaw_of_its_sides(count, place, dtype):
    rng = np.random.default_rng(count)
    walked, yaws = rng.uniform(-1.8, 4.2, (40, count)), rng.uniform(-1.5, 1.5, (40, 1))
    walked[:, :2] = -1.8, 4.2
    corner = np.where(walked < 0, 1j * walked, walked) + 0.15 * (1 - 1j) * np.exp(-9 * walked**2)
    xy = (corner + rng.normal(0, 0.01, walked.shape)) * np.exp(1j * yaws)
    points = np.stack([xy.real, xy.imag, rng.random(xy.shape)], axis=2).reshape(-1, 3) + place
    points, labels = points.astype(dtype), np.repeat(np.arange(40), count)
    boxes, least = (ops.fit_boxes(points, labels, criterion=each) for each in ("sides", "area"))
    assert_each_member_is_found(points, labels, boxes)
    assert np.mean(abs(boxes[:, 6:] - yaws) < np.radians(2)) >= (0.7 if count < 30 else 1)
    assert np.mean(abs(least[:, 6:] - yaws) < np.radians(5)) < 0.2
    np.testing.assert_allclose(np.median(boxes[:, 3:5], axis=0), [4.2, 1.8], atol=0.15)


@pytest.mark.parametrize("count", [5, 15, 40, 900])
def test_a_blob_keeps_the_box_of_least_area(count):
    points = np.random.default_rng(0).normal(size=(50 * count, 3)) * [1.5, 1, 1]
    labels = np.arange(len(points)) % 50
    same = ops.fit_boxes(points, labels) == ops.fit_boxes(points, labels, criterion="area")
    assert same.all(axis=1).mean() >= 0.96


@every_float
def test_a_large_hull(dtype):
    angles = np.random.default_rng(1).uniform(0, 2 * np.pi, 50_000)
    xy = (5 * np.cos(angles) + 2j * np.sin(angles)) * np.exp(0.7j)
    points, labels = (
        np.column_stack([xy.real, xy.imag, angles * 0]).astype(dtype),
        np.zeros(50_000, int),
    )
    boxes = ops.fit_boxes(points, labels)
    np.testing.assert_allclose(boxes, [[0, 0, 0, 10, 4, 0, 0.7]], atol=2e-3)
    assert_each_member_is_found(points, labels, boxes)


@pytest.mark.parametrize("exponent", [-900, 900])
def test_the_scale_changes_nothing(exponent):
    rng = np.random.default_rng(2)
    points, labels = rng.normal(size=(300, 3)), rng.integers(0, 5, 300)
    scale = np.array([2.0**exponent] * 6 + [1])
    assert_same(ops.fit_boxes(points * scale[0], labels), ops.fit_boxes(points, labels) * scale)


def test_two_points_in_float32():
    points, labels = np.float32([[0, 0, 0.1], [1, 1, 0.7]]), np.zeros(2, int)
    assert_each_member_is_found(points, labels, ops.fit_boxes(points, labels))


def test_skipped_labels_missing_rows_and_the_count():
    points = [[0, 0, 0], [4, 0, 0], [np.nan, 0, 0], [4, 2, 1], [0, 2, 1], [9, 9, 9], [0, 0, np.inf]]
    wanted = np.zeros((5, 7))
    wanted[1] = 2, 1, 0.5, 4, 2, 1, 0
    labels = [1, 1, 1, 1, 1, -7, 3]
    assert_same(ops.fit_boxes(points, labels, nan_policy="omit"), wanted[:4])
    assert_same(ops.fit_boxes(points, labels, count=5, nan_policy="omit"), wanted)
    assert ops.fit_boxes(np.zeros((0, 3)), []).shape == (0, 7)
    assert ops.fit_boxes([[1, 2, 3]], [-1]).shape == (0, 7)


@pytest.mark.parametrize(
    ("points", "labels", "options", "message"),
    [
        ([[0, np.nan, 0]], [0], {}, "points must be finite"),
        ([[0, 0, 0]], [0, 0], {}, "labels has invalid shape"),
        ([[0, 0, 0]], [0], {"criterion": "pca"}, "criterion"),
        ([[0, 0, 0]], [0.5], {}, "labels"),
        ([[0, 0, 0]], [2], {"count": 2}, "labels must be < count"),
        ([[0, 0, 0]], [2**40], {}, "labels must be below"),
        ([[0, 0, 0]], [-1], {"count": -1}, "count must be"),
    ],
)
def test_bad_input(points, labels, options, message):
    with pytest.raises(OpError, match=message):
        ops.fit_boxes(points, labels, **options)
