from itertools import pairwise

import numpy as np
import pytest
from support import assert_same

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def plain_pairs(coords, size, stride, padding, submanifold, splits):
    size, stride, padding = (np.full(3, each, np.int64) for each in (size, stride, padding))
    outputs, out_splits, rows = [], [0], []
    for start, stop in pairwise(splits):
        found = {}
        for number, cell in enumerate(np.ndindex(*size)):
            moved = coords[start:stop] + (size // 2 if submanifold else padding) - cell
            for point in np.flatnonzero((moved % stride == 0).all(axis=1)):
                output = tuple((moved[point] // stride).tolist())
                found.setdefault(output, []).append((start + point, number))
        item = list(map(tuple, coords[start:stop].tolist())) if submanifold else sorted(found)
        outputs += item
        out_splits.append(len(outputs))
        rows += [found[output] for output in item]
    pairs = np.array([pair for row in rows for pair in row], "i4").reshape(-1, 2)
    out_coords = np.array(outputs, coords.dtype).reshape(-1, 3)
    return out_coords, np.array(out_splits), *pairs.T, np.cumsum([0, *map(len, rows)])


def check(*arguments):
    assert_same(ops.sparse_conv_neighbors(*arguments), plain_pairs(*arguments))


def distinct(rng, count, side):
    return np.column_stack(np.unravel_index(rng.permutation(side**3)[:count], [side] * 3)) - 3


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize(
    "kernel",
    [
        (3, 1, 0, True),
        (1, 1, 0, True),
        ((5, 1, 3), 1, (2, 0, 1), True),
        (3, 1, 0, False),
        (3, 2, 1, False),
        (2, 2, 0, False),
        ((1, 2, 4), (3, 1, 2), (0, 5, 1), False),
    ],
)
def test_pairs(kernel, dtype):
    rng = np.random.default_rng(0)
    items = [distinct(rng, *each) for each in [(0, 1), (120, 5), (0, 1), (1, 2), (90, 14), (0, 1)]]
    coords = np.concatenate(items).astype(dtype)
    check(coords, *kernel, np.cumsum([0, *map(len, items)]))
    check(coords[:0], *kernel, [0, 0])
    check(coords[:0], *kernel, [0])


def test_many_pieces():
    coords = distinct(np.random.default_rng(0), 1500, 30)
    check(coords, (7, 5, 5), 1, 0, True, [0, 400, 1500])


def test_a_wide_kernel_on_few_inputs():
    coords = distinct(np.random.default_rng(0), 150, 40)
    check(coords, (9, 21, 15), 1, 0, True, [0, 150])
    check(coords, (9, 21, 15), (4, 9, 7), 3, False, [0, 30, 150])


def test_the_ends_of_the_grid_are_not_neighbours():
    ends = [-(2**31), 1 - 2**31, 0, 2**31 - 2, 2**31 - 1]
    coords = np.stack(np.meshgrid(ends, ends, ends), axis=-1).reshape(-1, 3)
    check(coords, 3, 1, 0, True, [0, 125])
    check(coords, 3, 2, 1, False, [0, 125])
    check(coords, 2, 2**31 - 1, 2**31 - 1, False, [0, 125])


def test_with_sparse_conv_it_is_a_dense_convolution():
    rng = np.random.default_rng(0)
    coords = distinct(rng, 60, 6) + 3
    features, filters = rng.normal(size=(60, 2)), rng.normal(size=(3, 2, 4, 2, 5))
    out_coords, _, index, cells, splits = ops.sparse_conv_neighbors(coords, (3, 2, 4), 2, 1, False)
    grid = np.zeros((20, 20, 20, 2))
    grid[tuple(coords.T + 5)] = features
    windows = np.lib.stride_tricks.sliding_window_view(grid, (3, 2, 4), (0, 1, 2))
    wanted = np.einsum("nixyz,xyzio->no", windows[tuple(out_coords.T * 2 - 1 + 5)], filters)
    got = ops.sparse_conv(filters, features, None, index, cells, None, splits)
    np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 1, 1], [0, 0, 0], [1, 1, 1]], 3), "coords must be distinct .* rows 0 and 2"),
        (([[0.5, 0, 0]], 3), "coords must have an integer dtype"),
        (([[0, 0]], 3), "coords has invalid shape"),
        (([[2**31, 0, 0]], 3), "coords must be in"),
        (([[0, -(2**31), 0]], 3, 1, 0, False), "coords has -2147483648 in column 1"),
        (([[0, 0, 0]], 0), r"kernel_size\[0\] must be in"),
        (([[0, 0, 0]], [3, 3]), "kernel_size must have 3 items"),
        (([[0, 0, 0]], [3, 2, 3]), "kernel_size must be odd with submanifold=True, got 2"),
        (([[0, 0, 0]], 3, 2), "stride must be 1 with submanifold=True, got 2"),
        (([[0, 0, 0]], 3, 1, 2), "padding must be 0 or kernel_size // 2"),
        (([[0, 0, 0]], 3, 0, 0, False), r"stride\[0\] must be in"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(OpError, match=message):
        ops.sparse_conv_neighbors(*arguments)
