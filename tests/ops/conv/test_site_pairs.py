"""Pairs between given sites, and the grouping of equal ones."""

import numpy as np
import pytest
from support.site_reference import kernel_offsets, pairs_of

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def check(inputs, outputs, sizes, steps, cross):
    index, cells, splits = ops._internal.site_pairs(inputs, outputs, sizes, steps, cross)
    rows = np.repeat(np.arange(len(outputs)), np.diff(splits))
    found = sorted(zip(rows.tolist(), cells.tolist(), index.tolist(), strict=True))
    assert found == pairs_of(inputs, outputs, kernel_offsets(sizes, cross) * steps)
    return found


@pytest.mark.parametrize("seed", range(60))
def test_pairs_equal_a_dictionary(seed):
    rng = np.random.default_rng(seed)
    dims, cross = 1 + seed % 4, seed % 3 == 0
    sizes = rng.choice([1, 3, 5] if cross else [1, 2, 3, 4], dims).tolist()
    steps = rng.choice([1, 1, 2, 3], dims).tolist()
    side = [60, 9, 4, 3][dims - 1]
    inputs, outputs = (
        rng.integers([-1] + [-side] * dims, [1] + [side] * dims, (count, 1 + dims), np.int32)
        for count in rng.choice([0, 1, 200, 200], 2)
    )
    check(inputs, outputs, sizes, steps, cross)
    check(inputs, inputs, sizes, steps, cross)


def test_the_ends_of_int32_do_not_meet():
    ends = [-(2**31), -(2**31) + 1, -1, 0, 2**31 - 2, 2**31 - 1]
    sites = np.array([(0, x, y, z) for x in ends for y in ends for z in ends], np.int32)
    for step in 1, 2**31 - 1:
        for size in 2, 3:
            assert len(check(sites, sites[::-1], [size] * 3, [step] * 3, False)) > len(sites)


def test_an_even_cross_is_refused():
    with pytest.raises(OpError, match="kernel_size must be odd in a cross, got 2"):
        ops._internal.site_pairs([[0, 0]], [[0, 0]], [2], [1], cross=True)


@pytest.mark.parametrize("columns", [1, 4, 8])
def test_groups_are_in_the_order_of_first_rows(columns):
    rng = np.random.default_rng(columns)
    rows = rng.choice([-(2**31), 0, 2**31 - 1], (3000, columns))
    first, inverse = ops._internal.group_sites(rows)
    assert first.tolist() == sorted(np.unique(rows, axis=0, return_index=True)[1])
    assert (rows[first][inverse] == rows).all()
