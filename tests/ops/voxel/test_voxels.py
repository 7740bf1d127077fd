import doctest
from itertools import pairwise

import numpy as np
import pytest
from support import CLOUD_KINDS, FLOATS, assert_same, golden, make_cloud, random_splits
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
each_kind = pytest.mark.parametrize("kind", CLOUD_KINDS)


@golden("voxelize")
def test_voxelize_golden(given, wanted):
    got = ops.voxelize(**given)
    assert_same(got, [wanted[name] for name in got._fields])


@each_dtype
@each_kind
def test_voxelize(kind, dtype):
    rng = np.random.default_rng(0)
    for count in 1, 15, 16, 17, 70, 3000:
        points = make_cloud(rng, kind, count, dtype)
        low, high = np.quantile(points, [0.1, 0.9], axis=0, method="nearest")
        points[rng.integers(0, count, 3), [0, 1, 2]] = np.nan, np.inf, -np.inf
        for size in [1, 1, 1], [0.1, 3, 0.7]:
            check_voxelize(points, [0, count], size, low, high)
            splits = random_splits(rng, count, 6)
            for limits in (), (2, 9), (0, 3), (1, 0):
                check_voxelize(points, splits, size, low, [np.inf] * 3, *limits)


@each_dtype
@pytest.mark.parametrize("dims", range(1, 9))
def test_voxelize_on_any_axes_of_any_length(dims, dtype):
    rng = np.random.default_rng(dims)
    for values in [0, 1, 2], [0, 1, 70000], [0, 2**30, 2**31 - 128]:
        points = rng.choice(values, (700, dims)).astype(dtype)
        check_voxelize(points, [0, 20, 700], [1] * dims, [0] * dims, [1e30] * dims)


def test_voxelize_a_cloud_that_is_cut_into_parts():
    rng = np.random.default_rng(0)
    points = make_cloud(rng, "uniform", 400000, np.float32)
    check_voxelize(points, [0, 900, 399000, 400000], [0.6] * 3, [0] * 3, [73] * 3, 2, 280000)


def test_voxelize_millions_of_points():
    points = (np.arange(2_200_000) * 1021 % 65536).astype("f4")[:, None]
    got = ops.voxelize(points, None, [1], [0], [65535])
    assert_same(got.voxel_coords[:, 0], np.arange(65536, dtype="i4"))


def test_items_stay_apart_when_cells_need_several_keys():
    points = np.array([[0.0] * 3, [2**30] * 3, [2**30] * 3])
    check_voxelize(points, [0, 2, 3], [1] * 3, [0] * 3, [np.inf] * 3)


def test_voxelize_edges():
    check_voxelize(np.zeros((0, 3), "f4"), [0, 0, 0], [1] * 3, [0] * 3, [1] * 3)
    check_voxelize(np.zeros((0, 3), "f4"), [0], [1] * 3, [0] * 3, [1] * 3)
    at_max = ops.voxelize([[4, 5], [0, 5], [4, 6]], None, [2, 1], [0, 5], [4, 5])
    assert at_max.voxel_coords.tolist() == [[0, 0], [2, 0]]
    # The second point has no cell on one axis, but is out of range on the other.
    check_voxelize(np.array([[1, 1], [1e30, -1]]), [0, 2], [1, 1], [0, 0], [np.inf] * 2)


@golden("voxel_pooling")
def test_pooling_golden(given, wanted):
    got = ops.voxel_pooling(**given)
    assert_same_rows(got, [wanted[name] for name in got._fields])


@golden("voxel_pooling_grad")
def test_pooling_gradient_golden(given, wanted):
    assert_close(ops.voxel_pooling_grad(**given), wanted["out"])


@each_dtype
@each_kind
@pytest.mark.parametrize(
    "functions",
    [("average", "max"), ("center", "nearest_neighbor"), ("nearest_neighbor", "average")],
)
def test_pooling_and_its_gradient(kind, dtype, functions):
    rng = np.random.default_rng(0)
    positions = make_cloud(rng, kind, 200, dtype) - dtype(2)
    for channels, feature_dtype in (1, "f8"), (5, "f4"), (83, "f4"), (3, "i4"), (37, "i8"):
        features = rng.integers(-9, 3, (200, channels)).astype(feature_dtype)
        gradient = rng.normal(size=features.shape).astype(feature_dtype)
        *wanted, back = plain_pooling(positions, features, 2, *functions, gradient)
        assert_same_rows(ops.voxel_pooling(positions, features, 2, *functions), wanted)
        if features.dtype.kind == "f":
            order = rng.permutation(len(wanted[0]))
            pooled = wanted[0][order], gradient[order]
            assert_close(ops.voxel_pooling_grad(positions, features, 2, *pooled, *functions), back)


@each_dtype
def test_a_mean_stays_among_its_points(dtype):
    rng = np.random.default_rng(0)
    corners = rng.permutation(3000)[:, None] * np.array([0.1, -0.1, 0.3], dtype)
    points = np.repeat(corners.astype(dtype), rng.integers(1, 30, 3000), axis=0)
    pooled = ops.voxel_pooling(points, points[:, :0], 0.01).pooled_positions
    assert_same(np.unique(pooled, axis=0), np.unique(points, axis=0))
    big = np.finfo(dtype).max / 4
    vast = np.array([[0, 0, 0], *[[big, 0, 0]] * 7], dtype)
    assert_close(ops.voxel_pooling(vast, vast, big * 2)[0], np.array([[big / 8 * 7, 0, 0]], dtype))


@pytest.mark.parametrize("feature_fn", ["average", "max", "nearest_neighbor"])
def test_pooling_one_crowded_voxel(feature_fn):
    rng = np.random.default_rng(0)
    positions, features = rng.random((2, 300000, 3), "f4") * np.float32(0.9)
    gradient = np.ones((1, 3), "f4")
    *wanted, back = plain_pooling(positions, features, 1, "average", feature_fn, gradient)
    assert_same_rows(ops.voxel_pooling(positions, features, 1, feature_fn=feature_fn), wanted)
    got = ops.voxel_pooling_grad(positions, features, 1, wanted[0], gradient, feature_fn=feature_fn)
    assert_same(got, back)


def test_pooling_edges():
    together = np.zeros((3, 3))
    for dtype in "i4", "i8":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        features = np.array([[most, least, -1], [most, least, -1], [most - 1, least + 1, 0]], dtype)
        assert ops.voxel_pooling(together, features, 1)[1].tolist() == [[most - 1, least + 1, 0]]
    features = [[np.nan, 1, 1, -4], [1, np.nan, 2, -2], [2, 2, np.nan, -3]]
    got = ops.voxel_pooling(together, features, 1, feature_fn="max").pooled_features
    assert_same(got, np.array([[np.nan, np.nan, np.nan, -2]]))
    nothing = np.zeros((0, 3), "f4"), np.zeros((0, 2))
    assert_same(ops.voxel_pooling(*nothing, 1), nothing)
    assert_same(ops.voxel_pooling_grad(*nothing, 1, *nothing), nothing[1])


def test_centers_that_round_into_other_cells_still_get_their_gradients():
    points = np.float32(849000) + np.arange(300, dtype="f4").reshape(100, 3)
    pooled = ops.voxel_pooling(points, points, 0.07, "center")
    assert_same(ops.voxel_pooling_grad(points, points, 0.07, *pooled, "center"), points)


@golden("subsample")
def test_subsample_golden(given, wanted):
    got = contrib.subsample(**given)
    names = [name for name in ("out", "points", "features", "classes") if name in wanted]
    assert type(got) is (np.ndarray if "out" in wanted else tuple)
    assert_same_rows([got] if "out" in wanted else got, [wanted[name] for name in names])


@golden("subsample_batch")
def test_subsample_batch_golden(given, wanted):
    points, lengths, *rest = contrib.subsample_batch(**given)
    assert_same(lengths, wanted["batches"])
    names = [name for name in ("points", "features", "classes") if name in wanted]
    for start, stop in pairwise([0, *np.cumsum(lengths)]):
        assert_same_rows(
            [each[start:stop] for each in (points, *rest)],
            [wanted[name][start:stop] for name in names],
        )


@each_dtype
@each_kind
@pytest.mark.parametrize("limit", [None, 7])
def test_subsample_batch(kind, dtype, limit):
    rng = np.random.default_rng(0)
    lengths = np.array([130, 0, 1, 5, 170], "i4")
    points, features = make_cloud(rng, kind, 306, dtype), rng.random((306, 4), "f4")
    for classes in rng.integers(0, 3, 306, "u1") * 100, rng.integers(-2, 2, 306) * 2**40:
        got, new_lengths, *rest = contrib.subsample_batch(
            points, lengths, features, classes, 1.7, max_p=limit or -1
        )
        before, after = (pairwise([0, *np.cumsum(each)]) for each in (lengths, new_lengths))
        for old, new in zip(before, after, strict=True):
            item = [each[slice(*old)] for each in (points, features, classes)]
            wanted = plain_subsample(*item, 1.7, limit)
            assert_same_rows([each[slice(*new)] for each in (got, *rest)], wanted)


def test_subsample_edges():
    assert contrib.subsample(np.zeros((4, 3)), classes=[1, 1, 1, 7])[1].tolist() == [1]
    assert_same(contrib.subsample(np.zeros((0, 3), "f4")), np.zeros((0, 3), "f4"))
    assert_same(
        contrib.subsample_batch(np.zeros((0, 3)), []), [np.zeros((0, 3)), np.zeros(0, "i8")]
    )
    # Rounding puts the origin above such a point, which is then in cell -1.
    size, below = np.float32(0.1), np.nextafter(np.arange(1, 99, dtype="f4") / 10, np.float32(0))
    low = below[np.floor(below * (1 / size)) * size > below][0]
    assert len(contrib.subsample(np.array([[low, 0, 0], [low + 0.01, 0, 0]], "f4"))) == 2


@each_dtype
@each_kind
@pytest.mark.parametrize("pick", ["first", "center", "random"])
def test_voxel_sample(kind, dtype, pick):
    rng = np.random.default_rng(0)
    for count in 0, 1, 33, 700:
        points = make_cloud(rng, kind, count, dtype) - dtype(3)
        check_sample(points, 2, [0, count], pick)
        check_sample(points, [0.3, 4, 1], random_splits(rng, count, 7), pick)
    for dims in 1, 2, 5, 8:
        check_sample(rng.integers(-3, 3, (300, dims)).astype(dtype), 2, [0, 300], pick)


@pytest.mark.parametrize("dims", [2, 3])
def test_sampling_a_cloud_that_is_cut_into_parts(dims):
    points = np.random.default_rng(0).integers(-300, 300, (400000, dims)) // [1, 1, 200][:dims]
    keys = (points + 300) @ 600 ** np.arange(dims)
    _, first, inverse, counts = np.unique(keys, True, True, True)
    got = ops.voxel_sample(np.vstack([points[:5], points]), 1, [0, 5, 400005])
    assert_same(got.indices[5:] - 5, np.sort(first))
    assert_same(got.indices[got.inverse[5:]] - 5, first[inverse])
    assert_same(got.counts[got.inverse[5:]], counts[inverse])


def test_random_picks_are_fair_and_depend_on_the_seed_alone():
    points = np.repeat(np.arange(4000.0), 4)[:, None] * [1, 0, 0]
    picks = [ops.voxel_sample(points, 1, None, "random", seed).indices for seed in (0, 1)]
    assert np.abs(np.bincount(picks[0] % 4 * 4 + picks[1] % 4) - 250).max() < 70
    batch = ops.voxel_sample(np.vstack([points[:1], points]), 1, [0, 1, 16001], "random", 1)
    assert_same(batch.indices[1:] - 1, picks[1])


def test_a_sparse_grid():
    points = np.array([[0, 0, 0], [2000, 2000, 2000]], "f4")
    assert len(ops.voxelize(points, None, [0.01] * 3, [0] * 3, [1e10] * 3).voxel_coords) == 2
    assert_same_rows(ops.voxel_pooling(points, points, 0.01), [points, points])
    assert_same_rows([contrib.subsample(points, sampleDl=0.01)], [points])


def test_the_examples_of_contrib():
    for function in contrib.subsample, contrib.subsample_batch:
        [example] = doctest.DocTestFinder().find(function)
        assert doctest.DocTestRunner().run(example).failed == 0


TWO, ONES, ZEROS = np.array([[0, 0, 0], [5, 5, 5]], "f4"), [1] * 3, [0] * 3
NAN, INF = [0, np.nan, 0], [np.inf] * 3


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.voxelize, (TWO, [0, 1], ONES, ZEROS, ONES), "row_splits must end at N"),
        (ops.voxelize, (TWO, None, ZEROS, ZEROS, ONES), "voxel_size must be finite and > 0"),
        (ops.voxelize, (TWO, None, [1e-40] * 3, ZEROS, ONES), "voxel_size must have a finite"),
        (ops.voxelize, (TWO, None, [1e-9] * 3, ZEROS, INF), r"points\[1\] .* does not fit int32"),
        (ops.voxelize, (TWO, None, ONES, NAN, ONES), "points_range_min must be finite"),
        (ops.voxelize, (TWO, None, ONES, ZEROS, NAN), r"points_range_max must .* nan .* \[1\]"),
        (ops.voxelize, (TWO, None, ONES, ONES, ZEROS), "points_range_max must be >="),
        (ops.voxelize, (TWO, None, ONES, ZEROS, ONES, -1), "max_points_per_voxel must be >= 0"),
        (ops.voxelize, (TWO, None, [1], ZEROS, ONES), "voxel_size has invalid shape"),
        (ops.voxelize, (np.ones((1, 9)), None, *[[1] * 9] * 3), "invalid shape.*D <= 8"),
        (ops.voxel_pooling, ([NAN], [[1]], 1), "positions must be finite"),
        (ops.voxel_pooling, (TWO, TWO, 1e-60), "voxel_size must be finite and > 0"),
        (ops.voxel_pooling, (-TWO, TWO, 1e-16), r"positions\[1\] .* beyond 2\^53"),
        (ops.voxel_pooling, (TWO, TWO[:1], 1), "features has invalid shape"),
        (ops.voxel_pooling, (TWO, TWO, 1, "max"), "position_fn must be one of"),
        (ops.voxel_pooling, (TWO, TWO, 1, "center", "center"), "feature_fn must be one of"),
        (ops.voxel_pooling_grad, (TWO, TWO, 1, TWO[:1], TWO[:1]), "1 rows for 2 cells"),
        (ops.voxel_pooling_grad, (TWO, TWO, 1, TWO * 2, TWO), "row 1 lies in an empty cell"),
        (ops.voxel_pooling_grad, (TWO, TWO, 1, TWO * 0, TWO), "row 1 lies in the cell of an"),
        (ops.voxel_pooling_grad, (TWO, TWO, 1, TWO * 1e20, TWO), r"pooled_positions\[1\] .* 2\^53"),
        (ops.voxel_sample, ([NAN], 1), "points must be finite.*nan_policy"),
        (ops.voxel_sample, (TWO, [1, 0, 1]), "voxel_size must be finite and > 0"),
        (ops.voxel_sample, (TWO, [1, 1]), "voxel_size has invalid shape"),
        (ops.voxel_sample, (TWO, 1e-16), r"points\[1\] .* beyond 2\^53"),
        (ops.voxel_sample, (TWO, 1, None, "last"), "pick must be one of"),
        (contrib.subsample, ([NAN],), "points must be finite"),
        (contrib.subsample, (TWO, None, None, 0), "sampleDl must be finite and > 0"),
        (contrib.subsample, (TWO * 1e9,), r"points\[1\] .* does not fit int32.*sampleDl"),
        (contrib.subsample, (TWO, None, [0.5, 1]), "classes must have an integer dtype"),
        (contrib.subsample_batch, (TWO, [1]), "batches must sum to N, got 1"),
        (contrib.subsample_batch, (TWO, [3, -1]), "batches must be >= 0"),
        (contrib.subsample_batch, (TWO, [2], None, None, 1, "voxelcenters"), "method must be"),
    ],
)
def test_errors(op, arguments, message):
    with pytest.raises(OpError, match=message):
        op(*arguments)


@pytest.mark.parametrize("position_fn", ["average", "nearest_neighbor", "center"])
@pytest.mark.parametrize("feature_fn", ["average", "nearest_neighbor", "max"])
@pytest.mark.parametrize("origin", [0, 1e10])
def test_pooling_leaves_out_missing_points(position_fn, feature_fn, origin):
    rng, options = np.random.default_rng(0), (position_fn, feature_fn)
    points, values = rng.normal(origin, 2, (300, 3)), rng.normal(size=300)
    kept = rng.random(300) < 0.8
    points[~kept, rng.integers(0, 3, (~kept).sum())] = rng.choice([np.nan, np.inf], (~kept).sum())
    clean = ops.voxel_pooling(points[kept], values[kept, None], 1, *options)
    got = ops.voxel_pooling(points, values, 1, *options, nan_policy="omit")
    assert_same(got, (clean[0], clean[1][:, 0]))
    alone = ops.voxel_pooling(points, None, 1, *options, nan_policy="omit")
    assert_same(alone, (clean[0], clean[1][:, :0]))

    wanted = np.zeros(300)
    wanted[kept] = ops.voxel_pooling_grad(points[kept], values[kept], 1, *got, *options)
    gradient = ops.voxel_pooling_grad(points, values, 1, *got, *options, nan_policy="omit")
    assert_same(gradient, wanted)
    with pytest.raises(OpError, match="nan_policy"):
        ops.voxel_pooling(points, values, 1)
