"""The rules that all ops on scans follow, and inputs that have stalled other libraries."""

import numpy as np
import pytest
from support import FLOATS, assert_same
from support.polls import POLL_WORK, count_polls
from support.scan_reference import MAP, hills

import open3dlike
from open3dlike import OpError, ops

POINTS, NORMALS = hills(np.random.default_rng(0), 1500)


def up(points):
    return np.tile(np.array([0, 0, 1], points.dtype), (len(points), 1))


#: The call of each op that has a result for each row, and that result for a row that is left out.
BY_ROW = {
    "statistical_inliers": (lambda p, n, **o: ops.statistical_inliers(p, 6, 1, **o), False),
    "radius_inliers": (lambda p, n, **o: ops.radius_inliers(p, 0.3, 3, **o), False),
    "height_above_ground": (lambda p, n, **o: ops.height_above_ground(p, 0.5, 3, **o), np.nan),
    "classify_ground": (lambda p, n, **o: ops.classify_ground(p, 0.5, tolerance=0.1, **o), False),
    "dbscan": (lambda p, n, **o: ops.dbscan(p, 0.3, 3, **o).labels, -1),
    "fit_plane": (lambda p, n, **o: ops.fit_plane(p, 0.2, **o).inliers, False),
    "fit_transform": (lambda p, n, **o: ops.fit_transform(p, 1.1 * p, 0.3, **o).inliers, False),
    "orient_normals": (ops.orient_normals, np.nan),
    "fpfh": (lambda p, n, **o: ops.fpfh(p, n, 0.6, 12, **o), np.nan),
}


@pytest.mark.parametrize("name", BY_ROW)
def test_rows_that_are_not_finite(name):
    call, missing = BY_ROW[name]
    points, is_bad = POINTS.copy(), np.arange(len(POINTS)) % 5 == 0
    points[is_bad, np.arange(300) % 3] = np.resize([np.nan, np.inf, -np.inf, np.nan], 300)
    with pytest.raises(OpError, match=f"{name}: (points|source) must be finite.*nan_policy"):
        call(points, NORMALS)
    result = call(points, NORMALS, nan_policy="omit")
    np.testing.assert_array_equal(result[is_bad], missing)
    np.testing.assert_allclose(result[~is_bad], call(POINTS[~is_bad], NORMALS[~is_bad]), atol=1e-9)
    np.testing.assert_array_equal(call(points[is_bad], NORMALS[is_bad], nan_policy="omit"), missing)


def test_icp_leaves_out_rows_that_are_not_finite():
    padded = np.vstack([np.full((40, 3), np.nan), POINTS, [[np.inf, 0, 0]]])
    wanted = ops.icp(POINTS, POINTS[::-1] + 0.05, 1)
    assert_same(ops.icp(padded, padded[::-1] + 0.05, 1, nan_policy="omit"), wanted)


@pytest.mark.parametrize("name", sorted(BY_ROW.keys() - {"fit_plane", "fit_transform", "dbscan"}))
def test_batch_items_are_kept_apart(name):
    call, splits = BY_ROW[name][0], [0, 0, 700, 701, 701, 710, 1500]
    items = zip(np.split(POINTS, splits), np.split(NORMALS, splits), strict=True)
    wanted = np.concatenate([call(*item) for item in items])
    np.testing.assert_allclose(call(POINTS, NORMALS, row_splits=splits), wanted, atol=1e-9)


@pytest.mark.parametrize("name", BY_ROW)
def test_map_coordinates(name):
    call = BY_ROW[name][0]
    np.testing.assert_allclose(call(POINTS + MAP, NORMALS), call(POINTS, NORMALS), atol=1e-4)


SHAPES = {
    "empty": np.zeros((0, 3)),
    "one point": np.array([[1, 2, 3]]),
    "a pile": np.full((70, 3), 5),
    "a line": np.arange(70)[:, None] * [1, 0, 0],
    "a plane": np.indices((9, 8, 1)).reshape(3, -1).T,
}


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_degenerate_clouds(shape, dtype):
    points = SHAPES[shape].astype(dtype)
    count, everywhere = len(points), np.ones(len(points), bool)
    assert_same(ops.statistical_inliers(points, 2), everywhere)
    assert_same(ops.radius_inliers(points, 1, 2), everywhere & (count > 1))
    assert_same(ops.height_above_ground(points), np.zeros(count, dtype))
    assert ops.dbscan(points, 1).sizes.tolist() == ([count] if count else [])
    plane, inliers = ops.fit_plane(points, 0)
    np.testing.assert_array_equal(plane, [0, 0, 1, 0] if shape == "a plane" else [np.nan] * 4)
    assert_same(inliers, everywhere & (shape == "a plane"))
    assert_same(ops.orient_normals(points, -up(points)), up(points))
    peak = {"one point": 0, "a pile": 100}.get(shape, 200) * (np.arange(33) % 11 == 5)
    np.testing.assert_allclose(
        ops.fpfh(points, up(points), 1), np.tile(peak, (count, 1)), rtol=1e-6
    )

    shifted, wanted = points + dtype([0, 0, 0.25]), np.eye(4)
    wanted[2, 3] = 0.25 if count else 0
    for threshold in None, 0.01:
        transform, inliers = ops.fit_transform(points, shifted, threshold, iterations=99)
        np.testing.assert_allclose(transform, wanted, atol=1e-12)
        assert_same(inliers, everywhere)
    np.testing.assert_allclose(
        ops.icp(points, shifted, 1, method="point").transform, wanted, atol=1e-7
    )
    has_normals = shape == "a plane"
    assert ops.icp(points, shifted, 1).fitness == has_normals
    assert (open3dlike.align(points, shifted, 0.5).fitness > 0) == has_normals


def test_a_box_holds_both_points_in_float32():
    points = np.float32([[0, 0, 0.1], [1, 1, 0.7]])
    assert ops.points_in_boxes(points, ops.fit_boxes(points, [0, 0]))[0].tolist() == [0, 1]


def work(op, *args, **options):
    """The kernels poll after a fixed amount of work, so this grows as their time does."""
    polls = count_polls(op, *args, **options)
    return polls.total + sum(loop.pieces for loop in polls.loops)


def test_a_wide_radius_costs_dbscan_no_more():
    points = hills(np.random.default_rng(0), 60000)[0]
    assert work(ops.dbscan, points, 3, 10) <= work(ops.dbscan, points, 0.08, 10)
    assert work(ops.dbscan, points, 3, 2000) <= 2 * work(ops.dbscan, points, 0.08, 10)


def test_dbscan_stores_no_neighbours():
    points = np.random.default_rng(0).random((400_000, 3), np.float32)  # Over 10^11 pairs.
    assert ops.dbscan(points, 1, 10).sizes.tolist() == [400_000]


def test_coplanar_points_cost_orienting_no_more():
    points, normals = hills(np.random.default_rng(0), 20000)
    clean = work(ops.orient_normals, points, normals)
    points[:5000, 2], normals[:5000] = 9, [0, 0, -1]
    assert work(ops.orient_normals, points, normals) <= 1.2 * clean


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (ops.statistical_inliers, lambda p: [p]),
        (ops.radius_inliers, lambda p: [p, 0.2, 16]),
        (ops.radius_inliers, lambda p: [p, 0.2, 7000]),
        (ops.dbscan, lambda p: [p, 0.2, 10]),
        (ops.height_above_ground, lambda p: [p]),
        (ops.fit_plane, lambda p: [p, 0.1]),
        (ops.orient_normals, lambda p: [p, up(p)]),
        (ops.fpfh, lambda p: [p, up(p), 0.3]),
        (ops.icp, lambda p: [p, p, 0.5]),
    ],
)
def test_a_pile_of_missing_returns_costs_at_most_twice(op, arguments):
    points = hills(np.random.default_rng(0), 20000)[0].astype(np.float32)
    points -= points[0]
    clean = work(op, *arguments(points))
    points[np.arange(20000) % 10 < 3] = 0
    assert work(op, *arguments(points)) <= 2 * clean


def test_a_stray_point_costs_the_ground_no_more():
    points = hills(np.random.default_rng(0), 20000, 300.0)[0]
    clean = work(ops.height_above_ground, points)
    assert work(ops.height_above_ground, np.vstack([points, [1e6, 1e6, 0]])) <= 1.2 * clean


def test_long_loops_poll():
    rng = np.random.default_rng(0)
    wide = rng.random((1000, 48))  # No box rules anything out, so each pair is looked at.
    steps = 1000 * 1000 * 48 // 3 // POLL_WORK
    assert count_polls(ops.dbscan, wide, 1.5).in_loops >= steps // 256
    assert count_polls(ops.dbscan, wide, 1.5, 2).in_loops >= steps // 32
    assert count_polls(ops.fpfh, POINTS, NORMALS, 9, 1000).in_loops >= 1500 * 1000 // 2 // POLL_WORK
    line = np.arange(3000)[:, None] * [1.0, 0, 0]
    assert count_polls(ops.fit_plane, line, 1, iterations=10**5).serial >= 10**5 >> 13
    assert count_polls(ops.icp, POINTS, POINTS + 0.1, 1, tolerance=0).serial >= 30
    missing = np.full((4 * POLL_WORK, 3), np.nan)
    assert count_polls(ops.fit_plane, missing, 1, nan_policy="omit").serial >= 4
    assert count_polls(ops.height_above_ground, missing, nan_policy="omit").serial >= 4


def test_endless_iterations_end():
    assert np.isnan(ops.fit_plane(np.ones((9, 3)), 1, iterations=2**62).plane).all()
    found = ops.icp(POINTS[:20], POINTS[20:40], 9, max_iterations=2**62, tolerance=0)
    assert 1000 <= found.iterations < 9000 and not found.converged
