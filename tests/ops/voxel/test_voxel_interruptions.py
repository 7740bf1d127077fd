"""The voxel and ragged ops poll in each long loop, and stay in bounds if their input changes."""

import numpy as np
import pytest
from support.polls import POLL_WORK, call_with_race, count_polls

from open3dlike import ops

LIGHT_WORK = 1 << 20  # steps between two polls of the lightest loops


def most_in_a_loop(polls):
    return max(loop.polls for loop in polls.loops)


def test_each_pass_over_a_pile():
    """It gathers, fills the table, looks up, counts and scatters; a mean is one more pass."""
    pile = np.zeros((LIGHT_WORK + 5000, 3), "f4")
    assert most_in_a_loop(count_polls(ops.voxel_sample, pile, 1)) >= 5
    averaged, centered = (
        count_polls(ops.voxel_pooling, pile, pile[:, :0], 1, each) for each in ("average", "center")
    )
    assert averaged.total - centered.total >= 1


def test_the_members_of_a_crowded_voxel():
    pile = np.zeros((5 * POLL_WORK, 3), "f4")
    assert count_polls(ops.voxel_sample, pile, 1, None, "center").total >= 5
    assert count_polls(ops._internal.subsample, pile, None, np.zeros(len(pile), "u1")).total >= 5


def test_dropping_the_last_voxels_of_each_item():
    points = np.arange(300.0).reshape(100, 3)
    assert count_polls(ops._internal.subsample_batch, points, [2] * 50, max_p=1).serial >= 50


def test_long_chunks_of_a_counting_sort():
    index = np.zeros(2 * LIGHT_WORK + 2, "i4")
    assert count_polls(ops.invert_neighbors_list, 200000, index, [0, len(index)], []).in_loops >= 4


def test_moving_large_attributes():
    attributes = np.zeros((3, 1 << 23), "u1")
    assert count_polls(ops.invert_neighbors_list, 1, [0, 0, 0], [0, 3], attributes).in_loops >= 1


def test_each_pass_of_a_long_softmax():
    x, index = np.zeros(2 * POLL_WORK, "f4"), np.zeros(2 * POLL_WORK, "i4")
    assert count_polls(ops._internal.scatter_softmax, x, index, 1).total >= 2 * 3
    assert count_polls(ops._internal.scatter_softmax_grad_grad, x, x, x, index, 1).total >= 2 * 3


def test_redoing_a_sum_that_overflowed():
    values = np.full(3 * POLL_WORK, 3e38, "f4")
    assert count_polls(ops.reduce_subarrays_sum, values, [0, len(values)]).total >= 3


def between_guards(count):
    """Ones, in an array whose other values a result must not show."""
    guarded = np.full(3 * count, np.nan)
    guarded[count:-count] = 1
    return guarded[count:-count]


@pytest.mark.kernels
@pytest.mark.parametrize("columns", [4, 300])
@pytest.mark.parametrize(
    "wild", [[-9, 3, 5], [0, 2005, 2009], [1998, 2100, 0], [9, -(2**60), 2**60]]
)
def test_row_splits_that_change_during_the_call(columns, wild):
    values = between_guards(2000)
    for op, *options in (
        (ops.ragged_to_dense, columns, 0),
        (ops.reduce_subarrays_sum,),
        (ops.segment_reduce,),
    ):
        splits = np.arange(0, 2001, 100)
        result = call_with_race(op, splits, np.resize(wild, 21), values, splits, *options)
        assert np.isfinite(getattr(result, "values", result)).all()


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_an_index_that_changes_during_the_call(reduce):
    values, wild = between_guards(2000), np.resize([-1, 3, 2**30, 7, -(2**31)], 2000)
    index = np.zeros(2000, "i4")
    result = call_with_race(ops.scatter_reduce, index, wild, values, index, 7, reduce)
    assert np.isfinite(result.values).all()
    index = np.zeros(2000, "i4")
    result = call_with_race(ops.invert_neighbors_list, index, wild, 7, index, [0, 2000], values)
    assert result.neighbors_row_splits.tolist() == [0, 0, 0, 0, 400, 400, 400, 400]


@pytest.mark.kernels
@pytest.mark.parametrize("pick", ["first", "center"])
def test_points_that_turn_to_nan_during_the_call(pick):
    points, wild = np.zeros((300, 3)), np.resize([np.nan, 1, np.inf, 2, -np.inf], (300, 3))
    voxels = call_with_race(ops.voxel_sample, points, wild, points, 1, None, pick)
    assert (voxels.inverse[voxels.indices] == np.arange(len(voxels.indices))).all()
