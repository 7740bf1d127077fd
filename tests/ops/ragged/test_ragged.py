from itertools import pairwise

import numpy as np
import pytest
from support import assert_same, golden, random_splits

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
DTYPES = ["u1", "i1", "i2", "i4", "i8", "f4", "f8"]


@golden("invert_neighbors_list")
def test_invert_golden(given, wanted):
    got = ops.invert_neighbors_list(**given)
    assert_same(got, [wanted[name] for name in got._fields])


def check_inversion(rng, points, rows, entries, index_dtype, dtype, item_shape):
    index = rng.integers(0, points, entries, index_dtype)
    splits = random_splits(rng, entries, rows)
    attributes = rng.integers(0, 100, (entries, *item_shape)).astype(dtype)
    order = np.argsort(index, kind="stable")
    wanted = [
        np.repeat(np.arange(rows, dtype=index_dtype), np.diff(splits))[order],
        np.searchsorted(index[order], np.arange(points + 1)),
    ]
    for given, moved in (attributes, attributes[order]), (attributes[:0], attributes[:0]):
        assert_same(ops.invert_neighbors_list(points, index, splits, given), [*wanted, moved])


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
def test_invert_is_a_stable_sort(index_dtype):
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        for item_shape in (), (2, 3), (0,):
            check_inversion(rng, 40, 70, 150, index_dtype, dtype, item_shape)
    check_inversion(rng, 5, 3, 0, index_dtype, "f4", ())
    check_inversion(rng, 3000, 7, 600000, index_dtype, "f4", ())


@pytest.mark.parametrize(("index_dtype", "dtype"), [("i4", "u1"), ("i8", "i2")])
def test_invert_a_long_shuffled_list(index_dtype, dtype):
    check_inversion(np.random.default_rng(0), 50001, 70000, 1_100_000, index_dtype, dtype, ())


def test_invert_nothing():
    assert_same(
        ops.invert_neighbors_list(0, [], [0], []),
        [np.zeros(0, "i8"), np.zeros(1, "i8"), np.zeros(0)],
    )
    for points in 2**50, 2**63 - 1:
        with pytest.raises(MemoryError):
            ops.invert_neighbors_list(points, [], [0], [])


@golden("ragged_to_dense")
def test_dense_golden(given, wanted):
    assert_same(ops.ragged_to_dense(**given), wanted["out"])


def check_dense(values, splits, columns, default):
    wanted = np.full((len(splits) - 1, columns, *values.shape[1:]), default, values.dtype)
    for row, (start, stop) in zip(wanted, pairwise(splits), strict=True):
        row[: stop - start] = values[start:stop][:columns]
    assert_same(ops.ragged_to_dense(values, splits, columns, default), wanted)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dense_rows_of_every_length(dtype):
    rng = np.random.default_rng(0)
    for item_shape in (), (3,), (2, 5), (0,):
        values = rng.integers(0, 100, (900, *item_shape)).astype(dtype)
        for columns in 0, 1, 3, 16, 17, 33, 128, 1025:
            splits = random_splits(rng, 900, 60)
            check_dense(values, splits, columns, 101)
            check_dense(values, splits[3:-3], columns, rng.integers(101, 127, item_shape))
        check_dense(values[:0], [0, 0, 0], 2, 5)
        check_dense(values, [4], 2, 5)


def test_dense_results_of_many_pieces():
    rng = np.random.default_rng(0)
    values = rng.random(400000)
    check_dense(values, random_splits(rng, 400000, 5000), 77, np.nan)
    check_dense(values, [0, 5, 390000], 300000, -1)
    with pytest.raises(MemoryError):
        ops.ragged_to_dense(values, [0, 1, 2], 2**62, 0)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("invert_neighbors_list", (2, [2], [0, 1], []), r"inp_neighbors_index must be in \[0, num"),
        ("invert_neighbors_list", (2, [-1], [0, 1], []), "inp_neighbors_index must be in"),
        ("invert_neighbors_list", (-1, [], [0], []), "num_points must be >= 0"),
        ("invert_neighbors_list", (2, [0], [0, 2], []), "inp_neighbors_row_splits must end at E"),
        ("invert_neighbors_list", (2, [0], [0, 1], [1, 2]), "invalid shape.*neighbors_attributes"),
        ("ragged_to_dense", ([1, 2], [0, 3], 1, 0), "row_splits must end at or before V"),
        ("ragged_to_dense", ([1, 2], [0, 2], -1, 0), "out_col_size must be >= 0"),
        ("ragged_to_dense", ([[1, 2]], [0, 1], 1, [1, 2, 3]), "default_value has invalid shape"),
        ("ragged_to_dense", (np.ones(2, "u1"), [0, 2], 1, -1), "default_value .* do not fit"),
        ("ragged_to_dense", ([1, 2], [0, 2], 1, 0.5), "default_value"),
        ("ragged_to_dense", (np.ones([1] * 32), [0, 1], 1, 0), "values has invalid shape"),
    ],
)
def test_errors(op, arguments, message):
    with pytest.raises(OpError, match=message):
        getattr(ops, op)(*arguments)
