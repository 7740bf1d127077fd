import numpy as np
import pytest
from support import FLOATS, assert_same
from support.scan_reference import MAP

from open3dlike import OpError, ops, simulate_sweep

pytestmark = pytest.mark.kernels


def land(side=60.0, count=12000, slope=(0, 0), seed=0):
    """A plane with its middle at the origin."""
    xy = np.random.default_rng(seed).uniform(-side / 2, side / 2, (count, 2))
    return np.column_stack([xy, xy @ slope])


def raise_block(points, center, width, height):
    """Puts a roof in place of the ground, and returns the true heights."""
    heights = height * (abs(points[:, :2] - center) < np.divide(width, 2)).all(axis=1)
    points[:, 2] += heights
    return heights


def town(side=150.0, count=14000):
    """Hills with houses, trees and noise, rounded as a survey is."""
    points, rng = land(side, count), np.random.default_rng(4)
    points[:, 2] = 4 * np.sin(points[:, 0] / 21) * np.cos(points[:, 1] / 33)
    for _ in range(int(side**2 / 900)):
        center, width = rng.uniform(-side / 2, side / 2, 2), rng.uniform(3, 30, 2)
        raise_block(points, center, width, rng.uniform(0.5, 9))
    points[:, 2] += rng.normal(0, 0.04, count) + (rng.random(count) < 0.1) * rng.uniform(
        0, 9, count
    )
    return points.round(2)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("slope", [(0, 0), (0.05, -0.08), (0.2, 0)])
def test_buildings_and_cars_on_a_slope(slope, dtype):
    points = land(slope=slope)
    wanted = raise_block(points, (-9, -9), 17, 7.0) + raise_block(points, (15, 10), (4, 2), 1.5)
    heights = ops.height_above_ground(points.astype(dtype))
    assert heights.dtype == dtype
    np.testing.assert_allclose(heights, wanted, atol=0.05)
    assert_same(ops.classify_ground(points.astype(dtype)), wanted == 0)


@pytest.mark.parametrize("count", [1500, 20000])
@pytest.mark.parametrize("slope", [(0.6, 0), (0, -1), (2, 0), (1.4, 1.4)])
def test_a_steep_plane_is_ground_up_to_its_edges(slope, count):
    points = land(count=count, slope=slope)
    np.testing.assert_allclose(ops.height_above_ground(points), 0, atol=0.03)
    assert ops.classify_ground(points).all()


@pytest.mark.parametrize("count", [1500, 5000, 40000])
@pytest.mark.parametrize("across", [(1, 0), (0.8, 0.6)])
def test_a_ridge_is_ground(across, count):
    points = land(count=count)
    points[:, 2] = -0.6 * abs(points[:, :2] @ across)
    assert ops.classify_ground(points).all()
    assert ops.height_above_ground(points).max() < 0.6


def test_hills_are_ground():
    points = land()
    points[:, 2] = 3 * np.sin(points[:, 0] / 8) * np.cos(points[:, 1] / 11)
    np.testing.assert_allclose(ops.height_above_ground(points), 0, atol=0.1)


@pytest.mark.parametrize("turn", [1, 0.8 + 0.6j])
@pytest.mark.parametrize("width", [22, 40, 80])
def test_wide_roofs(width, turn):
    points = land(130.0, 12000)
    wanted = raise_block(points, (0, 0), width, 10.0)
    xy = (points[:, 0] + 1j * points[:, 1]) * turn
    heights = ops.height_above_ground(np.column_stack([xy.real, xy.imag, points[:, 2]]))
    np.testing.assert_allclose(heights, wanted, atol=1e-9)


def test_a_terrace_at_the_edge_is_ground_but_a_roof_there_is_not():
    points = land(160.0, 20000)
    raise_block(points, (80, 0), (70, 999), 6.0)
    wanted = raise_block(points, (-80, 0), (30, 40), 6.0)
    assert np.mean(ops.classify_ground(points) != (wanted == 0)) < 0.001


def test_the_benches_of_a_quarry_are_ground():
    points = land(240.0, 12000)
    x, y, _ = points.T
    benches = (150 - np.hypot(0.8 * x, y) - 6 * np.sin(x / 17) - 5 * np.cos(y / 13)) / 22
    points[:, 2] = 8 * (np.floor(benches) + np.minimum(benches % 1 * 8, 1))
    assert ops.classify_ground(points).mean() > 0.97


@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
def test_a_road_between_ditches(shift):
    points = land(30.0, 9000)
    points[:, 2] = wanted = -0.7 * (abs(abs(points[:, 0] - shift) - 3.9) < 0.4)
    assert np.quantile(abs(ops.height_above_ground(points) - wanted), 0.995) < 1e-9
    assert ops.classify_ground(points).all()


def test_the_size_and_the_slope_decide_what_is_an_object():
    points = land()
    wanted = raise_block(points, (0, 0), 12, 2.0)
    np.testing.assert_allclose(ops.height_above_ground(points, 1, 12), wanted, atol=1e-9)
    for size, slope in (7, 0.12), (0, 0.12), (12, 0.5):
        level = -ops.height_above_ground(points, 1, size, slope, queries=[[0, 0]])
        np.testing.assert_allclose(level, 2)


@pytest.mark.parametrize(("cell", "count"), [(0.4, 30000), (0.1, 9000), (0.002, 3000)])
def test_small_cells_leave_no_seams(cell, count):
    points = land(120.0, count)
    centers = [(x, y) for x in (-26, 0, 25.6, 51.2) for y in (-25.6, 0, 40)]
    wanted = sum(raise_block(points, center, 11, 5.0) for center in centers)
    np.testing.assert_allclose(ops.height_above_ground(points, cell), wanted, atol=1e-9)


def test_stray_low_points_do_not_pull_the_terrain_down():
    points, rng = land(slope=(0.05, -0.08)), np.random.default_rng(1)
    wanted = np.zeros(len(points))
    wanted[:150] = -rng.uniform(1.5, 20, 150)
    points[:, 2] += wanted
    np.testing.assert_allclose(ops.height_above_ground(points), wanted, atol=0.05)
    assert_same(ops.classify_ground(points), wanted == 0)


def test_a_clump_of_low_points_is_no_ground():
    points, rng = land(100.0, 8000), np.random.default_rng(1)
    points[:150] = rng.normal([9, 0, -20], [4, 4, 3], (150, 3))
    np.testing.assert_allclose(ops.height_above_ground(points), points[:, 2], atol=1e-9)


@pytest.mark.parametrize("depth", [0.5, 2])
def test_reflections_under_a_street(depth):
    sweep, rng = simulate_sweep(), np.random.default_rng(0)
    heights, true_heights = ops.height_above_ground(sweep), sweep[:, 2] + 1.73
    assert np.mean((heights < 0.2) != (true_heights < 0.2)) < 0.01
    road, above = sweep[true_heights < 0.05], sweep[(true_heights > 0.3) & (abs(sweep[:, 1]) < 7)]
    cars = ops.fit_boxes(above, ops.dbscan(above, 0.5, 10).labels)
    under_cars = (cars[:, :2] + rng.uniform(-1, 1, (25, len(cars), 2)) * [2, 0.8]).reshape(-1, 2)
    for places in rng.choice(road, 100)[:, :2], under_cars:
        strays = np.insert(places, 2, -1.73 - depth, axis=1).astype(np.float32)
        heights = ops.height_above_ground(np.vstack([sweep, strays]))[: len(sweep)]
        assert np.mean(heights[true_heights < 0.05] >= 0.2) < 0.01


def test_a_few_returns_from_a_forest_floor_are_ground():
    points, rng = land(), np.random.default_rng(2)
    points[300:, 2] = rng.uniform(5, 25, len(points) - 300)
    np.testing.assert_allclose(ops.height_above_ground(points), points[:, 2], atol=1e-9)


def test_a_tile_with_the_stated_halo_has_the_same_heights():
    points = np.vstack([np.add(town(100.0, 5000), [x, 0, x / 50]) for x in range(-400, 500, 100)])
    size = 30
    halo, wanted = 3 * size + 280, ops.height_above_ground(points, 1, size)
    taken = abs(points[:, 0] - 7.3) < 20 + halo
    inner = abs(points[:, 0] - 7.3) < 20
    assert not taken.all()
    assert_same(ops.height_above_ground(points[taken], 1, size)[inner[taken]], wanted[inner])


def test_the_place_the_order_and_far_strays_change_nothing():
    points, rng = town(), np.random.default_rng(3)
    wanted, order = ops.height_above_ground(points), rng.permutation(len(points))
    for shift in MAP, [48, -80, 7000]:
        np.testing.assert_allclose(ops.height_above_ground(points + shift), wanted, atol=1e-5)
    assert_same(ops.height_above_ground(points[order]), wanted[order])
    for stray in [-1e6, -1e6, -1e6], [1e6, 3, 0], [30, -1e6, 50]:
        assert_same(ops.height_above_ground(np.vstack([stray, points])), np.append(0.0, wanted))


@pytest.mark.parametrize("unit", [0.01, 3.28084, 1000])
def test_the_unit_changes_nothing(unit):
    points = town()
    heights = ops.height_above_ground(points * unit, unit, 84 * unit)
    np.testing.assert_allclose(heights / unit, ops.height_above_ground(points), atol=1e-5)
    assert_same(ops.classify_ground(points * unit, unit, 84 * unit), ops.classify_ground(points))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_given_tolerance_holds_on_both_sides(dtype):
    points = town().astype(dtype)
    points[:50, 2] -= 1
    heights = ops.height_above_ground(points)
    for tolerance in 0, 0.2, np.inf:
        assert_same(ops.classify_ground(points, tolerance=tolerance), abs(heights) <= tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
def test_queries(dtype):
    points = town().astype(dtype)
    wanted = ops.height_above_ground(points)
    assert_same(ops.height_above_ground(points, queries=points[::-7]), wanted[::-7])
    levels = -ops.height_above_ground(points, queries=points[:, :2])
    np.testing.assert_allclose(points[:, 2] - levels, wanted, atol=1e-5)


def test_the_terrain_spans_gaps_and_goes_on_beyond_the_data():
    points, grid = land(100.0, slope=(0.1, -0.3)), np.mgrid[-55:56, -55:56].reshape(2, -1).T
    points = points[np.hypot(*points[:, :2].T) > 30]
    levels = -ops.height_above_ground(points, queries=grid)
    np.testing.assert_allclose(levels, grid @ [0.1, -0.3], atol=0.1)
    assert np.isfinite(ops.height_above_ground(points, queries=[[1e7, -3e6]])).all()


def test_the_terrain_runs_through_known_ground():
    points = town()
    cells = np.floor(points[:, :2] + 1e-6)
    ground = np.isin(range(len(points)), np.unique(cells, axis=0, return_index=True)[1][::3])
    assert not ops.height_above_ground(points, ground=ground)[ground].any()

    points = land(slope=(0.2, 0.1))
    is_roof = raise_block(points, (0, 0), 20, 10.0) > 0
    heights = ops.height_above_ground(points, ground=is_roof)
    np.testing.assert_allclose(heights[is_roof], 0, atol=1e-3)
    np.testing.assert_allclose(heights[~is_roof], -10, atol=1)  # A plane levels off with distance.
    level = ops.height_above_ground(points, ground=is_roof, queries=[[0, 0]])
    np.testing.assert_allclose(level, -10, atol=1e-3)


def test_items_with_queries_and_without_ground():
    points = np.vstack([np.add(land(9.0, 100), [0, 0, level]) for level in (1, 2, 3)])
    queries, ground = np.zeros((6, 2)), np.arange(300) < 200
    queries[2, 0] = np.nan
    heights = ops.height_above_ground(
        points,
        ground=ground,
        queries=queries,
        row_splits=[0, 100, 100, 200, 300],
        queries_row_splits=[0, 1, 2, 5, 6],
        nan_policy="omit",
    )
    np.testing.assert_array_equal(heights, [-1, np.nan, np.nan, -2, -2, np.nan])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": [[0, 0, 0], [1, 0, 0], [0, 1e12, 0]]}, r"points\[2\] is at x = 0, y = 1e\+12"),
        ({"points": [[-1e12, 0, 0], [1, 0, 0], [0, 1, 0]]}, r"points\[0\] is at"),
        ({"cell_size": 1e-12}, r"points\[0\].*raise cell_size from 1e-12"),
        ({"queries": [[0, 0], [1e30, 0]]}, r"queries\[1\] is at"),
        ({"queries": [[0, np.nan]]}, "queries must be finite"),
        ({"queries": [[0, 0, 0, 0]]}, "queries has invalid shape"),
        ({"queries": [[0, 0]], "row_splits": [0, 1, 3]}, "queries_row_splits"),
        ({"queries_row_splits": [0, 3]}, "queries_row_splits"),
        ({"ground": [True]}, "ground has invalid shape"),
        ({"ground": [2, 1, 2]}, "ground"),
        ({"cell_size": 0}, "cell_size must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((OpError, TypeError), match=message):
        ops.height_above_ground(**{"points": np.eye(3), **options})
