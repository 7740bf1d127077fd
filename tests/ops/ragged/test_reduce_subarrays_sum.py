import math

import numpy as np
import pytest
from support import FLOATS, assert_same, golden, random_splits

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def check(values, splits):
    got = ops.reduce_subarrays_sum(values, splits)
    rows = np.split(values, splits)[1:-1]
    if values.dtype.kind == "i":
        assert_same(got, np.array([row.sum(dtype=values.dtype) for row in rows], values.dtype))
    else:
        error = np.abs(got - np.array([math.fsum(row.tolist()) for row in rows]))
        tolerance = 1e-5 if values.dtype == np.float32 else 1e-12
        assert got.dtype == values.dtype
        assert (error <= tolerance * np.array([np.abs(row).sum() for row in rows])).all()


def random_values(rng, count, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(1, 2, count).astype(dtype)
    return rng.integers(np.iinfo(dtype).min >> 20, np.iinfo(dtype).max >> 20, count, dtype)


@golden("reduce_subarrays_sum")
def test_golden(given, wanted):
    got = ops.reduce_subarrays_sum(**given)
    assert (got.dtype, got.shape) == (wanted["out"].dtype, wanted["out"].shape)
    np.testing.assert_allclose(got, wanted["out"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64])
def test_rows_of_every_length(dtype):
    rng = np.random.default_rng(0)
    for length in range(1, 70):
        check(random_values(rng, length, dtype), [0, length // 3, length])
    lengths = rng.permutation([*range(140), 1023, 1025, 5000, 65536, 65537, 65537, 300000])
    splits = np.cumsum([7, *lengths])
    check(random_values(rng, splits[-1] + 5, dtype), splits)
    check(random_values(rng, 200000, dtype), random_splits(rng, 200000, 30000))


def test_a_long_row_stays_accurate():
    count = 2**24 + 2**20
    assert ops.reduce_subarrays_sum(np.ones(count, np.float32), [0, count]).tolist() == [count]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("pairs", [2, 70000])
def test_a_sum_overflows_only_if_the_true_one_does(dtype, pairs):
    big = np.finfo(dtype).max
    values = np.array([*[big, -big] * pairs, big, big, big, -np.inf], dtype)
    got = ops.reduce_subarrays_sum(values, [0, 2 * pairs + 1, 2 * pairs + 3, 2 * pairs + 4])
    assert_same(got, np.array([big, np.inf, -np.inf], dtype))


def test_nan_stays_in_its_row():
    values = np.array([1, np.nan, 2, np.inf, *range(40)], np.float32)
    got = ops.reduce_subarrays_sum(values, [0, 1, 2, 3, 4, 44])
    assert_same(got, np.array([1, np.nan, 2, np.inf, 780], np.float32))


def test_no_values_give_no_sums_whatever_the_splits():
    assert_same(ops.reduce_subarrays_sum(np.zeros(0, "f4"), [5, -1, 9]), np.zeros(0, "f4"))
    assert_same(ops.reduce_subarrays_sum(np.ones(3, "f4"), [2]), np.zeros(0, "f4"))


@pytest.mark.parametrize(
    ("values", "splits", "message"),
    [
        ([[1, 2]], [0, 1], "values has invalid shape"),
        ([1, 2], [0, 3], "row_splits must end at or before V, got 3, where V = 2"),
        ([1, 2], [-1, 2], "row_splits must start at or after 0, got -1"),
        ([1, 2], [0, 2, 1], r"row_splits must not decrease, got 2 and then 1 at \[2\]"),
        ([1, 2], [0, 2**63 - 1, -(2**63), 2], "row_splits must not decrease"),
    ],
)
def test_errors(values, splits, message):
    with pytest.raises(OpError, match=message):
        ops.reduce_subarrays_sum(values, splits)
