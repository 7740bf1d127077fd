import numpy as np
import pytest
from support import FLOATS, assert_same
from support.scan_reference import MAP, unit

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def plane_among_clutter(rng, normal, count, clutter):
    points = rng.uniform(-10, 10, (count + clutter, 3))
    offsets = points[:count] @ normal - 2 - rng.normal(0, 0.01, count)
    points[:count] -= offsets[:, None] * normal
    return rng.permutation(points)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("count", "clutter"), [(40, 20), (900, 2000), (9000, 30000)])
def test_fit_plane(count, clutter, dtype):
    rng = np.random.default_rng(count)
    normal = unit(rng.normal(size=3))
    points = plane_among_clutter(rng, normal, count, clutter).astype(dtype)
    plane, inliers = ops.fit_plane(points, 0.05)
    np.testing.assert_allclose(
        plane, np.sign(normal[2]) * np.append(normal, -2), atol=0.04 / count**0.5
    )
    assert abs(np.linalg.norm(plane[:3]) - 1) < 1e-15
    assert_same(inliers, abs(points @ plane[:3] + plane[3]) <= 0.05)
    assert inliers.sum() >= count


def test_fit_plane_refines_by_least_squares_also_on_a_map():
    points = plane_among_clutter(np.random.default_rng(0), unit(np.array([1, 2, 2])), 503, 0)
    wanted = abs(np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][2])
    for shift in 0, MAP:
        plane, inliers = ops.fit_plane(points + shift, 0.2)
        np.testing.assert_allclose(plane[:3], wanted, atol=1e-9)
        assert inliers.all() and abs(np.mean((points + shift) @ plane[:3] + plane[3])) < 1e-7


def test_walls_do_not_lift_a_thin_floor():
    rng = np.random.default_rng(0)
    points = rng.random((20000, 3)) * [5, 5, 1]
    points[:10000, 2] = rng.normal(0, 0.003, 10000)
    points[10000:, 0] = rng.choice([0, 5], 10000)
    np.testing.assert_allclose(ops.fit_plane(points, 0.05).plane, [0, 0, 1, 0], atol=0.003)


def test_a_road_with_kerbs_keeps_the_largest_consensus():
    rng = np.random.default_rng(0)
    points = rng.random((20000, 3)) * [50, 50, 0]
    points[:, 2] = rng.choice([0, 0.15, 0.3], 20000, p=[0.7, 0.2, 0.1])
    plane, inliers = ops.fit_plane(points, 0.2)
    assert inliers.mean() > 0.99
    assert_same(inliers, abs(points @ plane[:3] + plane[3]) <= 0.2)


def test_fit_plane_tells_two_nearly_equal_planes_apart():
    points = np.random.default_rng(0).random((40000, 3))
    points[:, 2] = np.arange(40000) >= 19950
    for seed in range(6):
        assert ops.fit_plane(points, 1e-3, seed=seed).plane.tolist() == [0, 0, 1, -1]


def test_an_axis_admits_only_some_normals():
    points = np.random.default_rng(0).random((900, 3))
    points[:600, 0], points[600:, 2] = -3, 0
    assert ops.fit_plane(points, 1e-3).plane.tolist() == [1, 0, 0, 3]
    found = ops.fit_plane(points, 1e-6, axis=[0, 0, -2], max_angle=0.1)
    assert found.plane.tolist() == [0, 0, 1, 0] and found.inliers.sum() == 300
    none = ops.fit_plane(points[:600], 1e-3, axis=[0, 0, 1], max_angle=1.5)
    assert np.isnan(none.plane).all() and not none.inliers.any()
    for options, message in [
        ({"axis": [0, 0, 0], "max_angle": 1}, "axis must not be zero"),
        ({"axis": [0, 0, 1], "max_angle": 15}, "radians"),
        ({"axis": [0, 0, 1]}, "max_angle"),
    ]:
        with pytest.raises(OpError, match=message):
            ops.fit_plane(points, 0.1, **options)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_line_has_no_plane_but_one_more_point_gives_it(dtype):
    line = (np.linspace(0, 7, 50000)[:, None] * [0.3, 0.7, 1.1] + 5).astype(dtype)
    assert np.isnan(ops.fit_plane(line, 0.1).plane).all()
    line[0] += [3, 0, 0]
    assert ops.fit_plane(line, 1e-3, iterations=20).inliers.all()
    assert ops.fit_plane(np.eye(3, dtype=dtype), 1e-6, iterations=1).inliers.all()


def test_each_iteration_tries_three_distinct_points():
    corners = np.vstack([np.eye(3), [0, 0, 0]])
    found = [ops.fit_plane(corners, 1e-6, iterations=1, seed=seed).inliers for seed in range(40)]
    assert {tuple(each) for each in found} == {tuple(each) for each in ~np.eye(4, dtype=bool)}


def test_a_plane_among_rows_that_are_nearly_all_missing():
    points = np.full((50000, 3), np.nan)
    points[7:12] = [[0, 0, 1], [1, 0, 1], [0, 1, 1], [3, 5, 1], [0.4, 0.3, 9]]
    plane, inliers = ops.fit_plane(points, 0.01, nan_policy="omit")
    assert plane.tolist() == [0, 0, 1, -1] and np.flatnonzero(inliers).tolist() == [7, 8, 9, 10]
