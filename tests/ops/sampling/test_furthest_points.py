"""furthest_points and its padded form, against exhaustive NumPy."""

import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, make_cloud, random_splits

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
every_float = pytest.mark.parametrize("dtype", FLOATS)
padded_furthest_points = ops._internal.padded_furthest_points


def plain_item(points, count, min_distance, start):
    nearest = np.where(np.isfinite(points).all(axis=1), np.inf, -1).astype(points.dtype)
    picks, distances = [], []
    while len(picks) < count and (nearest >= 0).any():
        pick = (
            nearest.argmax() if picks else (np.roll(nearest, -start).argmax() + start) % len(points)
        )
        if picks and np.sqrt(nearest[pick]) <= points.dtype.type(min_distance):
            break
        picks.append(pick)
        distances.append(np.sqrt(nearest[pick]))
        nearest = np.fmin(nearest, sum((points - points[pick]).T ** 2))
        nearest[pick] = -1
    return np.array(picks, np.int64), np.array(distances, points.dtype)


def plain(points, splits, counts=np.inf, min_distance=-1, starts=0):
    items = [
        plain_item(points[begin:end], count, min_distance, start)
        for begin, end, count, start in np.broadcast(splits[:-1], splits[1:], counts, starts)
    ]
    return (
        np.concatenate([picks + begin for (picks, _), begin in zip(items, splits, strict=False)]),
        np.cumsum([0] + [len(picks) for picks, _ in items]),
        np.concatenate([distances for _, distances in items]),
    )


@every_float
@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_a_batch_with_counts_starts_and_a_least_distance(kind, dtype):
    rng = np.random.default_rng(0)
    points, splits = make_cloud(rng, kind, 1500, dtype), np.array([0, 1, 1, 40, 500, 1500])
    counts, starts = [3, 2, 0, 470, 99], [0, 7, 38, 459, 11]
    got = ops.furthest_points(points, counts, start=starts, row_splits=splits)
    assert_same(got, plain(points, splits, counts, starts=starts))
    got = ops.furthest_points(points, min_distance=2, row_splits=splits)
    assert_same(got, plain(points, splits, min_distance=2))
    got = ops.furthest_points(points, 70, min_distance=0, row_splits=splits)
    assert_same(got, plain(points, splits, 70, 0))


@every_float
@pytest.mark.parametrize("dims", [1, 2, 4, 7, 64])
def test_any_dimension(dims, dtype):
    rng = np.random.default_rng(dims)
    points = np.round(rng.normal(size=(4000 // min(dims, 5), dims)) * 8).astype(dtype)
    assert_same(ops.furthest_points(points, 300), plain(points, [0, len(points)], 300))


@every_float
def test_missing_rows_are_never_picked(dtype):
    rng = np.random.default_rng(1)
    points, splits = make_cloud(rng, "duplicates", 700, dtype), np.array([0, 3, 9, 700])
    points[:3], points[7:9, 0], points[9::5, 1] = np.nan, np.inf, np.nan
    got = ops.furthest_points(points, 700, start=[1, 4, 5], row_splits=splits, nan_policy="omit")
    assert_same(got, plain(points, splits, starts=[1, 4, 5]))


def test_the_padded_form_repeats_the_first_row():
    rng = np.random.default_rng(2)
    points, splits = make_cloud(rng, "duplicates", 300, np.float32), random_splits(rng, 300, 4)
    points[::7] = np.nan
    indices, picked, _ = ops.furthest_points(
        points, min_distance=0, start=1, row_splits=splits, nan_policy="omit"
    )
    wanted = np.repeat(splits[:-1], 50).reshape(4, 50)
    for row, picks in zip(wanted, np.split(indices, picked[1:-1]), strict=True):
        row[: len(picks)] = picks
    assert_same(padded_furthest_points(points, 50, 1, splits), wanted.ravel())


def test_many_picks_are_written_in_pieces():
    points = np.arange(90_000.0)[:, None]
    got = ops.furthest_points(points, 9, row_splits=np.arange(0, 90_001, 3))
    assert_same(got.indices, (np.arange(0, 90_000, 3)[:, None] + [0, 2, 1]).ravel())
    assert_same(got.distances, np.tile([np.inf, 2, 1], 30_000))


def test_nothing_there():
    wanted = np.zeros(0, np.int64), np.zeros(2, np.int64), np.zeros(0)
    assert_same(ops.furthest_points(np.zeros((0, 3)), 5), wanted)
    assert_same(ops.furthest_points(np.zeros((4, 3)), 0), wanted)
    assert ops.furthest_points(np.zeros((4, 3)), 2**62).indices.tolist() == [0, 1, 2, 3]


CLOUD = np.ones((4, 3))


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (CLOUD, {}, "count.*min_distance"),
        (CLOUD, {"count": -1}, "count must be >= 0"),
        (CLOUD, {"count": [1, 2]}, "invalid shape.*count"),
        (CLOUD, {"min_distance": np.nan}, "min_distance must be >= 0"),
        (CLOUD, {"count": 1, "start": 4}, "start must be below the 4 points"),
        (CLOUD * np.nan, {"count": 1}, "points must be finite"),
    ],
)
def test_bad_input(points, options, message):
    with pytest.raises(OpError, match=message):
        ops.furthest_points(points, **options)


def test_an_empty_item_cannot_be_padded():
    with pytest.raises(OpError, match="empty item 1"):
        padded_furthest_points(CLOUD, 2, 0, [0, 4, 4])
