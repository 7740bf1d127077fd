"""furthest_point_sampling, ball_query and three_nn, against exhaustive NumPy."""

import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, golden, make_cloud
from support.polls import count_polls

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
every_cloud = pytest.mark.parametrize("kind", CLOUD_KINDS)
every_float = pytest.mark.parametrize("dtype", FLOATS)


def make_batch(rng, kind, items, count, dtype):
    return np.stack([make_cloud(rng, kind, count, dtype) for _ in range(items)])


def squared_distances(queries, points):
    """(B, Q, N), rounded as the ops round."""
    with np.errstate(over="ignore", invalid="ignore"):
        x, y, z = (queries[:, :, None, axis] - points[:, None, :, axis] for axis in range(3))
        return x * x + y * y + z * z


def plain_furthest(points, count):
    picks = np.zeros((len(points), count), np.int32)
    nearest = np.full(points.shape[:2], np.inf, points.dtype)
    for step in range(1, count):
        last = points[np.arange(len(points)), picks[:, step - 1], None]
        nearest = np.minimum(nearest, squared_distances(last, points)[:, 0])
        picks[:, step] = nearest.argmax(axis=1)
    return picks


def plain_balls(xyz, center, radius, count):
    rows = np.zeros((*center.shape[:2], count), np.int32)
    inside = squared_distances(center, xyz) < xyz.dtype.type(radius) ** 2
    for place in np.ndindex(center.shape[:2]):
        found = np.flatnonzero(inside[place])[:count]
        rows[place] = found[0] if len(found) else 0
        rows[place][: len(found)] = found
    return rows


def plain_three_nn(queries, points):
    distances = squared_distances(queries, points)
    order = np.argsort(distances, axis=2, kind="stable")[..., :3]
    spare = [(0, 0), (0, 0), (0, 3 - order.shape[2])]
    nearest = np.take_along_axis(distances, order, axis=2)
    return (
        np.pad(nearest, spare, constant_values=np.finfo(np.float32).max),
        np.pad(order, spare).astype(np.int32),
    )


@golden("furthest_point_sampling")
def test_recorded_samples(given, wanted):
    assert_same(ops.furthest_point_sampling(**given), wanted["out"])


@golden("ball_query")
def test_recorded_balls(given, wanted):
    assert_same(ops.ball_query(**given), wanted["out"])


@golden("three_nn")
def test_recorded_three_nn(given, wanted):
    dist, idx = ops.three_nn(**given)
    assert_same(idx, wanted["idx"])
    np.testing.assert_allclose(dist, wanted["dist"], rtol=1e-5)


@every_cloud
@every_float
def test_samples(kind, dtype):
    rng = np.random.default_rng(1)
    for items, count, wanted in (3, 1, 2), (2, 17, 30), (3, 700, 720), (1, 9000, 700), (2, 5000, 9):
        points = make_batch(rng, kind, items, count, dtype)
        assert_same(ops.furthest_point_sampling(points, wanted), plain_furthest(points, wanted))


@every_float
def test_samples_of_skewed_and_overflowing_coordinates(dtype):
    rng = np.random.default_rng(2)
    points = (2.0 ** rng.integers(0, 101, (1, 2000, 3)) * rng.choice([-1, 1], 3)).astype(dtype)
    assert_same(ops.furthest_point_sampling(points, 600), plain_furthest(points, 600))


def test_a_pile_of_duplicates_has_two_samples():
    points = np.zeros((1, 300_000, 3), np.float32)
    points[0, 200_000:] = 1
    picks = ops.furthest_point_sampling(points, 300_000)
    assert picks[0, 1] == 200_000
    assert np.count_nonzero(picks) == 1


@every_cloud
@every_float
def test_balls(kind, dtype):
    rng = np.random.default_rng(3)
    for items, count, centers in (2, 1, 3), (3, 70, 20), (1, 4500, 9), (2, 2500, 140):
        xyz = make_batch(rng, kind, items, count, dtype)
        center = xyz[:, rng.integers(0, count, centers)] + rng.integers(0, 2, (centers, 3))
        center = center.astype(dtype)
        for radius, length in (0, 2), (1, 1), (2, 16), (3.5, 40), (7, 150), (np.inf, 5):
            wanted = plain_balls(xyz, center, radius, length)
            assert_same(ops.ball_query(xyz, center, radius, length), wanted)


@every_float
def test_balls_in_a_sorted_cloud_with_missing_returns(dtype):
    rng = np.random.default_rng(4)
    xyz = np.sort(make_batch(rng, "uniform", 2, 3000, dtype), axis=1)
    center = xyz[:, ::20].copy()
    xyz[0, [5, 2000], 1], xyz[1, [0, 2500], 2] = np.nan, np.inf
    center[0, 3, 0], center[1, 7, 2] = np.nan, np.inf
    for radius in 0.2, 6, np.inf:
        assert_same(ops.ball_query(xyz, center, radius, 20), plain_balls(xyz, center, radius, 20))


def test_balls_over_a_late_pile_of_duplicates_take_its_first():
    xyz = np.zeros((1, 200_000, 3), np.float32)
    xyz[0, :100_000, 0] = 5
    rows = ops.ball_query(xyz, xyz[:, 100_000:], 1, 4)
    assert (rows == 100_000 + np.arange(4)).all()


@every_float
@pytest.mark.parametrize("centers", [40, 140])
def test_balls_in_several_chunks_with_a_scattered_pile(centers, dtype):
    rng = np.random.default_rng(6)
    xyz = make_batch(rng, "lattice", 2, 9000, dtype)
    xyz[:, rng.random(9000) < 0.4] = 5
    center = xyz[:, :centers] + dtype(0.5)
    for radius, length in (1, 3), (3, 50), (30, 4200):
        wanted = plain_balls(xyz, center, radius, length)
        assert_same(ops.ball_query(xyz, center, radius, length), wanted)


@pytest.mark.parametrize("k", [1, 2, 4, 8, 16])
def test_a_point_that_skips_itself_still_gets_a_full_row(k):
    pile = np.zeros((200, 3))
    edges = ops._internal.search_edges(pile, pile, k, 1, keep="first", same_index="skip")
    wanted = [np.delete(np.arange(200), point)[:k] for point in range(200)]
    assert_same(edges[0], np.concatenate(wanted))


def test_centres_just_out_of_reach_of_a_pile_do_not_each_scan_it():
    around = np.random.default_rng(7).normal(size=(1, 20_000, 3))
    around *= 1.001 / np.linalg.norm(around, axis=2, keepdims=True)
    assert count_polls(ops.ball_query, np.zeros((1, 50_000, 3)), around, 1, 8).total < 300


@every_cloud
@every_float
def test_three_nn(kind, dtype):
    rng = np.random.default_rng(5)
    for items, queries, count in (2, 5, 0), (1, 5, 1), (3, 40, 2), (1, 33, 3), (3, 200, 300):
        query_pts = make_batch(rng, kind, items, queries, dtype)
        data_pts = make_batch(rng, kind, items, count, dtype)
        assert_same(ops.three_nn(query_pts, data_pts), plain_three_nn(query_pts, data_pts))


def test_nothing_there():
    cloud, empty, no_items = np.ones((2, 4, 3)), np.ones((2, 0, 3)), np.ones((0, 0, 3))
    assert ops.furthest_point_sampling(empty, 0).shape == (2, 0)
    assert ops.furthest_point_sampling(no_items, 5).shape == (0, 5)
    assert_same(ops.ball_query(empty, cloud, 1, 2), np.zeros((2, 4, 2), np.int32))
    assert ops.ball_query(cloud, empty, 1, 2).shape == (2, 0, 2)
    assert ops.ball_query(cloud, cloud, 1, 0).shape == (2, 4, 0)
    assert ops.three_nn(empty, cloud).idx.shape == (2, 0, 3)


CLOUD = np.ones((2, 4, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.furthest_point_sampling, (CLOUD[0], 2), "points has invalid shape"),
        (ops.furthest_point_sampling, (CLOUD * np.nan, 2), "points must be finite"),
        (ops.furthest_point_sampling, (CLOUD, -1), "sample_size must be >= 0"),
        (ops.furthest_point_sampling, (CLOUD[:, :0], 1), "N > 0 or sample_size == 0"),
        (ops.ball_query, (CLOUD, CLOUD[:1], 1, 2), "center has invalid shape"),
        (ops.ball_query, (CLOUD, CLOUD, -1, 2), "radius must be >= 0"),
        (ops.ball_query, (CLOUD, CLOUD, np.nan, 2), "radius must be >= 0"),
        (ops.ball_query, (CLOUD, CLOUD, 1, -2), "nsample must be >= 0"),
        (ops.three_nn, (CLOUD, CLOUD[..., :2]), "data_pts has invalid shape"),
        (ops.three_nn, (CLOUD * np.inf, CLOUD), "query_pts must be finite"),
    ],
)
def test_bad_input(op, arguments, message):
    with pytest.raises(OpError, match=message):
        op(*arguments)


def test_an_oversized_result_is_refused():
    with pytest.raises(MemoryError):
        ops.furthest_point_sampling(CLOUD, 2**62)
    with pytest.raises(MemoryError):
        ops.ball_query(CLOUD, CLOUD, 1, 2**50)
