"""Cell edges, map coordinates, far outliers, missing points and piles, against exact references."""

from decimal import Decimal

import numpy as np
import pytest
from support import FLOATS, assert_same, random_splits
from support.voxel_reference import (
    assert_close,
    assert_same_rows,
    check_sample,
    check_voxelize,
    plain_pooling,
    plain_subsample,
)

from open3dlike import OpError, contrib, ops

pytestmark = pytest.mark.kernels
each_dtype = pytest.mark.parametrize("dtype", FLOATS)


def with_neighbors(values):
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


def survey(rng, count, dtype):
    return (np.round(rng.random((count, 3)), 2) * [0.2, 0.2, 0.02] + [6e5, 5.4e6, 400]).astype(
        dtype
    )


@each_dtype
def test_sampling_divides_in_doubles_at_every_edge(dtype):
    rng = np.random.default_rng(0)
    cells = np.concatenate([np.arange(-60, 60), rng.integers(-(2**31) + 999, 2**31 - 999, 200)])
    sizes = with_neighbors(np.array([0.1, 0.05, 0.002, 0.3, 1, 2, 3, 7, 10, 49, 1 / 3, 2 / 3]))
    tiny = np.arange(-30, 30) * np.finfo(dtype).smallest_subnormal
    for size in *sizes, *rng.uniform(0.01, 100, 40), *[1e-200, 1e200] * (dtype == np.float64):
        points = np.append(with_neighbors((cells * size).astype(dtype)), tiny.astype(dtype))[
            :, None
        ]
        got = ops.voxel_sample(points, size)
        assert_same(got.coords[got.inverse], np.floor(points.astype("f8") / size).astype("i8"))


@each_dtype
@pytest.mark.parametrize("pick", ["first", "center", "random"])
def test_sampling_map_coordinates(dtype, pick):
    rng = np.random.default_rng(0)
    points = survey(rng, 900, dtype) * rng.choice([-1, 1], (900, 1)).astype(dtype)
    for size in 0.1, 0.002, 1e-9:
        check_sample(points, size, random_splits(rng, 900, 3), pick)
    ends = np.array([2**31, -(2**31), 2**31 - 128, 0, 2**32, 2**53, -(2**53), 2**32], dtype)
    check_sample(np.tile(ends[:, None], 8), 1, [0, 8], pick)


def test_a_far_point_does_not_change_random_picks():
    points = np.random.default_rng(0).uniform(-3, 3, (500, 3))
    near, far = (np.vstack([points, [last] * 3]) for last in (9, 1e12))
    assert_same(*(ops.voxel_sample(each, 1, pick="random").indices for each in (near, far)))


@each_dtype
@pytest.mark.parametrize(
    "functions",
    [("average", "max"), ("nearest_neighbor", "average"), ("center", "nearest_neighbor")],
)
def test_pooling_map_coordinates(dtype, functions):
    rng = np.random.default_rng(0)
    points = np.repeat(survey(rng, 150, dtype), 2, axis=0)
    features, gradient = rng.random((2, 300, 2))
    positions, rows, back = plain_pooling(points, features, 0.002, *functions, gradient)
    got = ops.voxel_pooling(points, features, 0.002, *functions)
    assert_close(got.pooled_positions, positions)
    assert_close(got.pooled_features, rows)
    pooled = got.pooled_positions, gradient[: len(rows)]
    assert_close(ops.voxel_pooling_grad(points, features, 0.002, *pooled, *functions), back)


@each_dtype
@pytest.mark.parametrize("pick", ["first", "center", "random"])
@pytest.mark.parametrize(("count", "size"), [(500, 1), (500, 1e-10), (270000, 0.1)])
def test_sampling_omits_missing_points(dtype, pick, count, size):
    rng = np.random.default_rng(0)
    points = np.round(rng.uniform(-3, 3, (count, 3)), 1).astype(dtype)
    missing = rng.integers(0, count, count // 3)
    points[missing, rng.integers(0, 3, len(missing))] = rng.choice(
        [np.nan, np.inf, -np.inf], len(missing)
    )
    points[0] = 1e30, np.nan, 0
    kept, splits = np.flatnonzero(np.isfinite(points).all(axis=1)), [0, 1, 70, count]
    got = ops.voxel_sample(points, size, splits, pick, nan_policy="omit")
    clean = ops.voxel_sample(points[kept], size, np.searchsorted(kept, splits), pick)
    inverse = np.full(count, -1)
    inverse[kept] = clean.inverse
    assert_same(got, (kept[clean.indices], inverse, *clean[2:]))


@each_dtype
def test_no_point_below_the_maximum_is_in_its_cell(dtype):
    rng, rounded_up = np.random.default_rng(0), 0
    grids = [("-39.68", "0.16", 496), ("0", "0.16", 432), ("-75.2", "0.1", 1504), ("-3", "4", 1)]
    for low, size, cells in rng.integers([-9000, 1, 1], [900, 50, 2000], (300, 3)).tolist():
        grids.append((Decimal(low) / 100, Decimal(size) / 100, cells))
    # The lower end of these is rounded more coarsely than the upper.
    grids += [(Decimal(-102400 - step) / 100, Decimal("0.07"), 20) for step in range(1, 100)]
    for low, size, cells in grids:
        high = Decimal(low) + cells * Decimal(size)
        low, size, high = (np.array([float(each)], dtype) for each in (low, size, high))
        points = np.array([np.nextafter(high, -np.inf), high])
        formula = np.floor((points[:, 0] - low) * (1 / size))
        rounded_up += formula[0] == cells
        got = ops.voxelize(points, [0, 1, 2], size, low, high).voxel_coords[:, 0]
        assert got.tolist() == [min(formula[0], cells - 1), formula[1]]
    assert rounded_up > 20
    # A last cell that the range covers only in part is a cell like the others.
    check_voxelize(np.array([[2.005], [1.99]], dtype), [0, 2], [1], [0], [2.01])


@pytest.mark.parametrize("outlier", [-1e5, -1e6, -3e7])
def test_subsample_with_a_far_origin(outlier):
    rng = np.random.default_rng(0)
    points, labels = rng.random((600, 3), "f4") / 8, rng.integers(0, 3, 600)
    points[7, 1] = outlier
    wanted = plain_subsample(points.astype("f8"), points, labels, float(np.float32(0.02)))
    got = contrib.subsample(points, points, labels, 0.02)
    assert_same_rows(got, [wanted[0].astype("f4"), *wanted[1:]])


@each_dtype
def test_subsample_keeps_its_formula_on_a_map(dtype):
    rng = np.random.default_rng(0)
    points = survey(rng, 300, "f8") + rng.integers(0, 30, (300, 3)) * [0.1, 0.1, 0.01]
    points, labels = points.astype(dtype), np.arange(300)
    got, wanted = (
        each(points, points, labels, 0.3) for each in (contrib.subsample, plain_subsample)
    )
    assert_same(np.sort(got[2]), np.sort(wanted[2]))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8"])
def test_labels_at_their_extremes(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    labels = np.array([most, least, most, least, most, least, most], dtype)
    points = np.repeat([[0.0, 0, 0], [1, 0, 0]], [4, 3], axis=0)
    assert_same(contrib.subsample(points, classes=labels)[1], np.array([least, most], dtype))


@pytest.mark.parametrize("side", [3, 40, 3000])
def test_large_clouds_with_a_pile(side):
    """From one block of cells to many."""
    rng = np.random.default_rng(0)
    cells = rng.integers(0, side, (300000, 3))
    cells[::3] = 1
    _, first, inverse, counts = np.unique(cells @ side ** np.arange(3), True, True, True)
    got = ops.voxel_sample(cells, 1)
    assert_same(got.indices, np.sort(first))
    assert_same(got.indices[got.inverse], first[inverse])
    assert_same(got.counts[got.inverse], counts[inverse])


def plain_generator(points, size, low, high, max_voxels, max_points, empty_mean):
    size, low, high = (np.array(each, "f4") for each in (size, low, high))
    cells = np.floor((points[:, : len(size)] - low) / size)
    inside = ((cells >= 0) & (cells < np.floor((high - low) / size + 0.5))).all(axis=1)
    members, ids = {}, np.full(len(points), -1)
    for point in np.flatnonzero(inside):
        cell = tuple(cells[point, ::-1])
        if cell in members or len(members) < max_voxels:
            members.setdefault(cell, []).append(point)
    voxels = np.zeros((len(members), max_points, points.shape[1]), "f4")
    for voxel, rows in enumerate(members.values()):
        ids[rows], kept = voxel, points[rows[:max_points]]
        if empty_mean and max_points:
            voxels[voxel] = kept.mean(axis=0, dtype="f8")
        voxels[voxel, : len(kept)] = kept
    counts = np.array([min(len(rows), max_points) for rows in members.values()], "i4")
    return voxels, np.array(list(members), "i4").reshape(-1, len(size)), counts, ids


@pytest.mark.parametrize(("dims", "features"), [(1, 1), (2, 5), (3, 3), (3, 4), (4, 4)])
def test_the_voxel_generator(dims, features):
    rng = np.random.default_rng(0)
    edges = with_neighbors(np.arange(-4, 9, dtype="f4") * np.float32(0.1))
    points = rng.choice(edges, (1500, features))
    points[::50, 0] = np.nan
    for high in 0.5, 0.54, 0.56, -0.3:
        for options in (10**6, 3, True), (5, 2, False), (0, 2, True), (9, 0, True):
            grid = [0.1] * dims, [-0.3] * dims, [high] * dims
            got = ops._internal.generate_voxels(points, *grid, *options)
            assert_same(got, plain_generator(points, *grid, *options))
    with pytest.raises(OpError, match="must hold 0 to 2"):
        ops._internal.generate_voxels(points, [1], [0], [-3], 1, 1)


@pytest.mark.parametrize("dims", [1, 2, 3, 8])
def test_a_dense_scan_with_runs_of_equal_cells(dims):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 2, (900, dims)) + rng.integers(0, 40, (900, 1))
    points = np.repeat(cells, rng.choice([1, 2, 7, 16, 17, 40], 900), axis=0).astype("f4")
    for size in 1, 2.0**-40:
        check_sample(points, size, [0, 5003, len(points)], "first")
