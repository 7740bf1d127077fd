import numpy as np
import pytest
from support import FLOATS, assert_same, random_splits

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
each_reducer = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])


def plain_reduce(values, index, size, reduce, gradient, fill):
    flat = values.reshape(len(values), np.prod(values.shape[1:], dtype=int))
    results, arg = np.full((size, flat.shape[1]), float(fill)), np.full((size, flat.shape[1]), -1)
    back, channels = np.zeros_like(flat), np.arange(flat.shape[1])
    for segment in np.unique(index[index >= 0]):
        members, share = np.flatnonzero(index == segment), gradient[segment].ravel()
        if reduce in ("sum", "mean"):
            count = len(members) if reduce == "mean" else 1
            results[segment] = flat[members].sum(axis=0, dtype="f8") / count
            back[members] = share / values.dtype.type(count)
        else:
            arg[segment] = members[getattr(flat[members], f"arg{reduce}")(axis=0)]
            results[segment] = flat[arg[segment], channels]
            back[arg[segment], channels] = share
    shape = (size, *values.shape[1:])
    arg = arg.reshape(shape) if reduce in ("min", "max") else np.zeros(0, np.int64)
    dtype = "f8" if reduce == "mean" and values.dtype.kind == "i" else values.dtype
    return results.astype(dtype).reshape(shape), arg, back.reshape(values.shape)


def check(rng, splits, row_shape, dtype, reduce):
    """Small whole numbers, so that sums are exact and extremes tie."""
    size, count = len(splits) - 1, splits[-1]
    values = rng.integers(-99, 60, (count, *row_shape)).astype(dtype)
    gradient = rng.normal(size=(size, *row_shape)).astype(dtype)
    index, floats = np.repeat(np.arange(size), np.diff(splits)), values.dtype.kind == "f"
    fill = int(rng.choice([0, -7]))

    *wanted, back = plain_reduce(values, index, size, reduce, gradient, fill)
    assert_same(ops.segment_reduce(values, splits, reduce, fill=fill), wanted)
    if floats:
        assert_same(ops.segment_reduce_grad(gradient, splits, wanted[1], count, reduce), back)

    index = rng.permutation(index).astype(rng.choice(["i4", "i8"]))
    index[rng.random(count) < rng.choice([0, 0.2])] = -1
    *wanted, back = plain_reduce(values, index, size, reduce, gradient, fill)
    assert_same(ops.scatter_reduce(values, index, size, reduce, fill=fill), wanted)
    if floats:
        assert_same(ops.scatter_reduce_grad(gradient, index, wanted[1], reduce), back)


@each_reducer
@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64])
def test_rows_of_every_width(dtype, reduce):
    rng = np.random.default_rng(0)
    for row_shape in (), (0,), (2, 3), *((c,) for c in (2, 3, 4, 8, 15, 16, 17, 32, 64, 67, 147)):
        check(rng, np.cumsum([0, 3, 0, 1, 64, 65, 2, 200, 0]), row_shape, dtype, reduce)
    for splits in [0], [0, 0, 0]:
        check(rng, splits, (), dtype, reduce)
        check(rng, splits, (3,), dtype, reduce)


@each_reducer
@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64])
def test_single_values_in_segments_of_every_length(dtype, reduce):
    rng = np.random.default_rng(0)
    for _ in range(4):
        check(rng, np.cumsum([0, *rng.permutation(70), 4096, 9000]), (), dtype, reduce)


def test_our_own_labels_and_a_fill_of_nan():
    points = np.array([[0, 0, 1.0], [0, 0, 2], [9, 9, 9], [np.nan] * 3])
    labels, sizes = ops.dbscan(points, 1.5, min_points=2, nan_policy="omit")
    means = ops.scatter_reduce(points, labels, len(sizes) + 1, "mean", fill=np.nan).values
    assert_same(means, np.array([[0, 0, 1.5], [np.nan] * 3]))
    assert_same(ops.scatter_reduce([1.0], [-1], 0).values, np.zeros(0))
    assert_same(ops.scatter_reduce_grad(np.zeros(0), [-1], None), np.zeros(1))
    most = 2**63 - 1
    assert ops.segment_reduce([5], [0, 0, 1], "min", fill=most).values.tolist() == [most, 5]
    for fill in np.nan, 0.5:
        with pytest.raises(OpError, match="fill"):
            ops.segment_reduce([5], [0, 0, 1], "max", fill=fill)


@each_reducer
@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_long_segments_and_many(dtype, reduce):
    rng = np.random.default_rng(0)
    check(rng, np.cumsum([0, 4096, 4097, 5, 45000, 0, 9]), (50,), dtype, reduce)
    check(rng, random_splits(rng, 30000, 200), (), dtype, reduce)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 100, 5000])
@pytest.mark.parametrize("row_shape", [(), (5,)])
def test_the_first_nan_wins_and_stays_in_its_segment(dtype, length, row_shape):
    values = np.zeros((length + 2, *row_shape), dtype)
    values[[1, length - 1]], values[length], values[-1] = np.nan, -np.inf, np.inf
    for reduce in "min", "max":
        got = ops.segment_reduce(values, [0, length, length + 1, length + 2], reduce)
        assert_same(ops.scatter_reduce(values, [0] * length + [1, 2], 3, reduce), got)
        assert_same(got.values, values[[1, -2, -1]])
        assert ([1, length, length + 1] == got.arg.T).all()


def test_negative_maxima_and_the_ends_of_integers():
    got = ops.segment_reduce([-4.0, -2, -7], [0, 2, 2, 3], "max")
    assert [each.tolist() for each in got] == [[-2, 0, -7], [1, -1, 2]]
    ends = np.array([2**63 - 1, -(2**63), 2**63 - 1, 2**63 - 1])
    wanted = {"min": -(2**63), "max": 2**63 - 1}
    for reduce, value in wanted.items():
        assert ops.scatter_reduce(ends, [0] * 4, 1, reduce).values.tolist() == [value]


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.segment_reduce, ([1.0, 2], [0, 1]), "row_splits must end at V"),
        (ops.segment_reduce, (1.0, [0, 1]), "values has invalid shape"),
        (ops.segment_reduce, ([1.0], [0, 1], "prod"), "reduce must be one of"),
        (ops.scatter_reduce, ([1.0], [2], 2), r"index must be in \[-1, size\), got 2"),
        (ops.scatter_reduce, ([1.0], [-2], 2), "index must be in"),
        (ops.scatter_reduce, ([1.0], [0, 0], 2), "index has invalid shape"),
        (ops.scatter_reduce, ([], [], -1), "size must be in"),
        (ops.segment_reduce_grad, ([1.0], [0, 2], None, 3), "row_splits must end at num_values"),
        (ops.segment_reduce_grad, ([1.0], [0, 2], [], 2, "max"), r"requires given\(arg\)"),
        (ops.scatter_reduce_grad, ([1.0], [0, 0], [3], "max"), "arg must be in"),
        (ops.scatter_reduce_grad, ([1.0], [1], None), "index must be in"),
    ],
)
def test_errors(op, arguments, message):
    with pytest.raises(OpError, match=message):
        op(*arguments)
