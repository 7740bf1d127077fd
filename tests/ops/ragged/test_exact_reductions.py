"""Sums and means at the ends of their dtypes, against Python's integers and fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, assert_same

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]


def by_splits(values, reduce):
    return ops.segment_reduce(values, [0, 0, len(values)], reduce).values[1]


def by_index(values, reduce):
    return ops.scatter_reduce(values, np.ones(len(values), "i4"), 2, reduce).values[1]


def by_subarrays(values, _):
    return np.concatenate([ops.reduce_subarrays_sum(each, [0, len(each)]) for each in values.T])


def by_voxel(values, reduce):
    assert reduce == "mean"
    return ops.voxel_pooling(np.zeros((len(values), 3)), values, 1).pooled_features[0]


each_route = pytest.mark.parametrize("route", [by_splits, by_index])
each_sum = pytest.mark.parametrize("route", [by_splits, by_index, by_subarrays])
each_mean = pytest.mark.parametrize("route", [by_splits, by_index, by_voxel])


def extremes(rng, dtype, shape):
    least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    return rng.choice(np.array([least, least + 1, 0, 1, most - 1, most], dtype), shape)


@each_sum
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_sums_are_right_or_refused(route, dtype):
    rng = np.random.default_rng(0)
    limits = np.iinfo("i4" if dtype == "i4" else "i8")
    for shape in [
        (1, 1),
        (2, 1),
        (3, 1),
        (5, 1),
        (2, 2),
        (70, 1),
        (3, 70),
        (40000, 2),
        (70000, 1),
    ] * 3:
        values = extremes(rng, dtype, shape)
        sums = values.astype(object).sum(axis=0)
        if all(limits.min <= each <= limits.max for each in sums):
            assert_same(route(values, "sum"), sums.astype(limits.dtype))
        else:
            with pytest.raises(OpError, match=f"values has a sum that does not fit {limits.dtype}"):
                route(values, "sum")


@each_sum
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize(("half", "channels"), [(2, 70), (3000, 70), (2, 1), (70000, 1)])
def test_only_the_total_must_fit(route, dtype, half, channels):
    most = np.iinfo(dtype).max
    values = np.repeat(np.array([most, -most, 7], dtype), [half, half, 1])[:, None]
    assert_same(route(np.tile(values, channels), "sum"), np.full(channels, 7, dtype))


@each_mean
@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_mean_of_integers_has_its_fraction(route, dtype):
    keeps_dtype = route is by_voxel and dtype in ("i4", "i8")  # as in Open3D
    wanted = np.array([1], dtype) if keeps_dtype else np.array([1.5])
    assert_same(route(np.array([[1], [2]], dtype), "mean"), wanted)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_voxels_integer_mean_is_exact(dtype):
    rng = np.random.default_rng(0)
    for shape in (1, 9), (2, 1), (3, 70), (5000, 3):
        values = extremes(rng, dtype, shape)
        wanted = [int(Fraction(each, len(values))) for each in values.astype(object).sum(axis=0)]
        assert by_voxel(values, "mean").tolist() == wanted


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2"])
def test_narrow_integers_are_summed_in_int64(dtype):
    most = 1 if dtype == "?" else np.iinfo(dtype).max
    values, wanted = np.full(70000, most, dtype), np.array([70000 * most])
    assert_same(ops.reduce_subarrays_sum(values, [0, 70000]), wanted)
    assert_same([by_splits(values[:, None], "sum"), by_index(values[:, None], "sum")], [wanted] * 2)


@each_mean
def test_the_mean_of_booleans(route):
    assert_same(route(np.array([[True], [True], [False]]), "mean"), np.array([2 / 3]))


@each_mean
@pytest.mark.parametrize("channels", [1, 5])
def test_a_float32_mean_is_within_three_ulps(route, channels):
    rng = np.random.default_rng(0)
    for count in 2, 7, 64, 1000, 4096, 4097, 200000:
        shape = count, channels
        first_large = np.vstack([np.ones(channels), np.full((count - 1, channels), 2.0**-24)])
        for values in np.full(shape, -0.1), 250000 + rng.random(shape), first_large:
            values = values.astype("f4")
            wanted = np.array([math.fsum(each) / count for each in values.T.tolist()])
            assert (
                abs(route(values, "mean") - wanted) <= 3 * abs(np.spacing(wanted.astype("f4")))
            ).all()


@each_route
@pytest.mark.parametrize("channels", [1, 5])
def test_a_long_float64_sum_stays_accurate(route, channels):
    np.testing.assert_allclose(route(np.full((200000, channels), 0.1), "sum"), 20000, rtol=1e-14)


def test_one_long_float64_sum_among_short_ones():
    sums = ops.scatter_reduce(np.full(200000, 0.1), np.zeros(200000, int), 9000).values
    np.testing.assert_allclose(sums, np.eye(1, 9000)[0] * 20000, rtol=1e-14)


@each_route
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("half", [2, 3000])
@pytest.mark.parametrize(
    "channels", [slice(None), slice(0, 2), slice(2, 6), slice(0, 1), slice(1, 2)]
)
def test_sums_overflow_only_if_the_true_one_does(route, dtype, half, channels):
    big, tiny = dtype(2.0 ** (np.finfo(dtype).maxexp - 1)), np.finfo(dtype).smallest_subnormal
    rows = np.array(
        [[big, big, np.inf, np.inf, np.nan, tiny], [big, -big, -big, -np.inf, 1, tiny]], dtype
    )
    values = np.repeat(rows, half, axis=0)[:, channels]
    means = np.array([big, 0, np.inf, np.nan, np.nan, tiny], dtype)
    sums = np.array([np.inf, 0, np.inf, np.nan, np.nan, tiny * dtype(2 * half)], dtype)
    assert_same(route(values, "mean"), means[channels])
    assert_same(route(values, "sum"), sums[channels])


@pytest.mark.parametrize("order", ["scan", "backward", "random"])
def test_an_index_with_more_segments_than_fit_the_cache(order):
    """Chunks with ranges of their own; or, in no order, a sort in two steps."""
    rng, count, size = np.random.default_rng(0), 1_100_000, 400_000
    index = (np.arange(count) // 3 + rng.integers(0, 999, count)).astype("i4")
    if order == "backward":  # with ranges so wide that chunks merge
        count = 600_000
        index = (np.arange(count)[::-1] // 3 + rng.integers(0, 150_000, count)).astype("i4")
    if order == "random":
        index = rng.integers(0, size, count, "i4")
    values = rng.integers(1, 9, count).astype("f4")
    assert_same(
        ops.scatter_reduce(values, index, size).values,
        np.bincount(index, values, size).astype("f4"),
    )
    counts = ops.scatter_reduce(np.ones(count, "i8"), index, size).values
    assert_same(counts, np.bincount(index, minlength=size))
    first = np.full(size, -1)
    first[index[::-1]] = np.arange(count)[::-1]
    zeros = np.zeros(count, "f4") * rng.choice(np.float32([-1, 1]), count)
    for dtype in FLOATS:
        assert_same(ops.scatter_reduce(zeros.astype(dtype), index, size, "max").arg, first)
    rows, splits, _ = ops.invert_neighbors_list(size, index, np.arange(count + 1), [])
    assert_same(np.diff(splits), np.bincount(index, minlength=size))
    assert (np.diff(index[rows].astype("i8") * count + rows) > 0).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [1, 4, 70])
@pytest.mark.parametrize("reduce", ["min", "max"])
def test_lenient_extremes(dtype, channels, reduce):
    rng, sign = np.random.default_rng(0), 1 if reduce == "max" else -1
    lengths = [3, 0, 1, 1, 2, 90, 5000, 5000, 1]
    splits, count = np.cumsum([0, *lengths]), sum(lengths)
    values = rng.choice(np.array([np.nan, -np.inf, -2, -1], dtype), (count, channels))
    values[splits[6] : splits[7] + 600] = rng.choice([np.nan, -np.inf], (5600, channels))
    wanted, arg = np.zeros((9, channels), dtype), np.full((9, channels), count)
    for segment in np.flatnonzero(lengths):
        rows = np.fmax(values[splits[segment] : splits[segment + 1]], -np.inf)
        won = rows.max(axis=0) > -np.inf
        wanted[segment, won] = sign * rows.max(axis=0)[won]
        arg[segment, won] = splits[segment] + rows.argmax(axis=0)[won]
    index = np.repeat(np.arange(9), lengths)
    assert_same(ops.segment_reduce(sign * values, splits, reduce, lenient=True), (wanted, arg))
    assert_same(ops.scatter_reduce(sign * values, index, 9, reduce, lenient=True), (wanted, arg))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [1, 7, 16, 83])
def test_softmax_and_its_derivatives(dtype, channels):
    rng = np.random.default_rng(0)
    index = rng.integers(0, 20, 300) * 2
    x, g, h = (rng.normal(size=(3, 300, channels)) * [[[30]], [[1]], [[1]]]).astype(dtype)
    x[:3] = np.array([-np.inf, 1e30, np.nan])[:, None]
    same = index[:, None] == index

    def per_group(reduction, values):
        return np.array([reduction(values[row], axis=0) for row in same])

    def assert_near(got, wanted, atol):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, wanted, rtol=8 * np.finfo(dtype).eps, atol=atol)

    powers = np.exp(x - per_group(np.max, x), dtype="f8")
    y = ops._internal.scatter_softmax(x, index, 40)
    assert_near(y, powers / per_group(np.sum, powers), 2 * np.finfo(dtype).tiny)
    assert_same(ops._internal.scatter_softmax(x, index << 25, 2**31 - 1), y)
    centered, atol = g - per_group(np.sum, g * y), 50 * np.finfo(dtype).eps
    assert_near(ops._internal.scatter_softmax_grad(g, y, index, 40), y * centered, atol)
    second = h * centered - g * per_group(np.sum, h * y)
    assert_near(ops._internal.scatter_softmax_grad_grad(h, g, y, index, 40), second, atol)
