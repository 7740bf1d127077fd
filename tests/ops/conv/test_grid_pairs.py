"""The pair builder on grids with bounds, against every (input, cell) tried in plain NumPy."""

import numpy as np
import pytest
from support import assert_same

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
grid_pairs = ops._internal.grid_pairs


def as_lists(rows):
    pairs = np.array([pair for row in rows for pair in row], "i4").reshape(-1, 2)
    return *pairs.T, np.cumsum([0, *map(len, rows)])


def plain_strided(indices, out_shape, size, stride, padding, dilation, transposed):
    found, coords = {}, indices[:, 1:].astype("i8")
    for number, cell in enumerate(np.ndindex(*size)):
        moved = coords + padding - cell * dilation
        outputs = coords * stride - padding + cell * dilation if transposed else moved // stride
        meets = (outputs >= 0) & (outputs < out_shape) & (transposed | (moved % stride == 0))
        for row in np.flatnonzero(meets.all(axis=1)):
            found.setdefault((indices[row, 0], *outputs[row]), []).append((row, number))
    sites = sorted(found)
    return np.array(sites, "i4").reshape(-1, indices.shape[1]), *as_lists([found[s] for s in sites])


def plain_submanifold(indices, size, dilation, shape=np.inf):
    sites, cells = list(map(tuple, indices.tolist())), list(np.ndindex(*size))
    first = {site: row for row, site in reversed(list(enumerate(sites)))}
    rows = [[(row, len(cells) // 2)] for row in range(len(sites))]
    for number, cell in enumerate(cells[: len(cells) // 2]):
        targets = indices - np.append(0, (cell - size // 2) * dilation)
        for row, target in enumerate(map(first.get, map(tuple, targets.tolist()))):
            if target is not None and (indices[target, 1:] < shape).all():
                rows[target].append((row, number))
                rows[row].append((target, len(cells) - 1 - number))
    return indices[:0], *as_lists([sorted(row, key=lambda pair: pair[::-1]) for row in rows])


def random_sites(rng, shape, count, copies):
    indices = rng.integers(0, [3, *shape], (count, 1 + len(shape)), np.int32)
    return indices if copies else rng.permutation(np.unique(indices, axis=0))


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
@pytest.mark.parametrize("copies", [False, True])
def test_submanifold(dims, copies):
    rng = np.random.default_rng(dims)
    for count in 0, 1, 30, 200, 200, 200:
        shape = rng.integers(1, [0, 90, 30, 9, 6][dims], dims)
        size, dilation = rng.choice([1, 3, 3, 5], dims), rng.choice([1, 1, 2, 3], dims)
        indices = random_sites(rng, shape, count, copies)
        got = grid_pairs(indices, shape, shape, size, shape, shape, dilation, 3, "submanifold")
        assert_same(got, plain_submanifold(indices, size, dilation))
        shape -= 1  # Now some sites lie beyond it.
        got = grid_pairs(indices, shape, shape, size, size, size, dilation, 3, "submanifold")
        assert_same(got, plain_submanifold(indices, size, dilation, shape))


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["strided", "transposed"])
def test_strided_and_transposed(dims, kind):
    rng = np.random.default_rng(dims)
    for count in 0, 1, *[60] * 8:
        shape, out_shape = rng.integers(3, 12, (2, dims))
        size, stride, padding, dilation = rng.integers(
            [1, 1, 0, 1], [8 - dims, 5, 3, 5], (dims, 4)
        ).T
        indices = random_sites(rng, shape, count, True)
        kernel = out_shape, size, stride, padding, dilation
        got = grid_pairs(indices, shape, *kernel, 3, kind)
        assert_same(got, plain_strided(indices, *kernel, kind == "transposed"))


def test_the_largest_grid():
    rng = np.random.default_rng(0)
    most, ones = np.full(4, 2**31 - 1), np.ones(4, int)
    indices = rng.choice([0, 1, 2**30, 2**31 - 3, 2**31 - 2], (300, 5)).astype("i4")
    size = np.array([3, 1, 3, 3])
    got = grid_pairs(indices, most, most, size, ones, ones, ones, 2**31, "submanifold")
    assert_same(got, plain_submanifold(indices, size, ones))
    for kind in "strided", "transposed":
        kernel = most, size, np.array([1, 2, 3, 1]), ones, ones
        got = grid_pairs(indices, most, *kernel, 2**31, kind)
        assert_same(got, plain_strided(indices, *kernel, kind == "transposed"))


def test_a_long_list_in_many_pieces():
    """One site on each plane, so that the answer has a closed form."""
    count = 140001
    order = np.random.default_rng(0).permutation(count)
    indices = np.zeros((count, 4), "i4")
    indices[:, 1] = order
    shape, size, ones = [count, 1, 1], [3, 1, 1], [1, 1, 1]
    wanted = (order[:, None] + [-1, 0, 1]).ravel()
    _, index, _, _ = grid_pairs(indices, shape, shape, size, ones, ones, ones, 1, "submanifold")
    assert_same(order[index], wanted[(wanted >= 0) & (wanted < count)])
    got = grid_pairs(indices, shape, shape, size, [3, 1, 1], [0] * 3, ones, 1, "strided")
    assert_same(got.out_indices[:, 1], np.arange(count // 3, dtype="i4"))
    assert_same((order[got.index], got.row_splits), (np.arange(count), np.arange(0, count + 1, 3)))


def test_planes_that_span_pieces():
    shape, ones = [3, 250, 250], [1, 1, 1]
    indices = np.indices([1, *shape], "i4").reshape(4, -1).T
    found = grid_pairs(indices, shape, shape, [3, 3, 1], ones, ones, ones, 1, "submanifold")
    numbers = np.pad(
        np.arange(len(indices)).reshape(shape), [(1, 1), (1, 1), (0, 0)], constant_values=-1
    )
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (3, 3, 1)).reshape(-1, 9)
    assert np.array_equal(found.index, windows[windows >= 0])
    assert np.array_equal(found.kernel_index, np.nonzero(windows >= 0)[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [[0, -1, 0]]}, r"indices\[0, 1\] is -1, but a grid allows \[0, "),
        ({"indices": [[2, 0, 0]]}, r"indices\[0, 0\] is 2, but batch_size allows \[0, 2\)"),
        ({"kernel_size": [3, 2]}, "kernel_size must be odd"),
        ({"kernel_size": [4097, 4097]}, "kernel_size must have at most"),
    ],
)
def test_errors(change, message):
    given = dict.fromkeys(["out_shape", "kernel_size", "stride", "padding", "dilation"], (1, 1))
    given |= {"indices": [[0, 0, 0]], "shape": [4, 5], "batch_size": 2, "kind": "submanifold"}
    with pytest.raises(OpError, match=message):
        grid_pairs(**given | change)
