"""Cancellation, memory, and inputs that change during a call, in convolutions and their pairs."""

import contextlib
import itertools

import numpy as np
import pytest
from support import assert_same, needs_memory_cap, run_python
from support.conv_reference import calls_of, random_case
from support.polls import POLL_WORK, call_with_race, count_polls

from open3dlike import OpError, ops

PRODUCTS_PER_POLL = 1 << 24


def most_polls(call):
    polls = count_polls(call.func, **call.keywords)
    return max(loop.polls for loop in polls.loops), polls.serial


@pytest.mark.parametrize("cells", [1, 40], ids=["packed filter", "large filter"])
def test_one_long_row_polls(cells):
    rng, pairs = np.random.default_rng(0), 16000
    case = random_case(rng, "sparse_conv", np.float32, (cells, 128, 128), 1, 1, pairs)
    for call in calls_of("sparse_conv", *case):
        polls = count_polls(call.func, **call.keywords)
        assert polls.in_loops >= pairs * 128 * 128 // PRODUCTS_PER_POLL // 2


def test_scaling_one_long_row_polls():
    case = random_case(
        np.random.default_rng(0), "sparse_conv", np.float32, (1, 1, 1), 1, 1, 9 * POLL_WORK, True
    )
    assert most_polls(calls_of("sparse_conv", *case)[0])[0] == 9


def test_rows_without_pairs_poll_in_the_filter_gradient():
    rows = 3 * 10**6
    splits, gradient = np.repeat([0, 1, 2], [1, rows - 1, 1]), np.ones((rows, 1), "f4")
    arguments = np.ones((1, 1, 1), "f4"), gradient[:1], None, [0, 0], [0, 0], None, splits, gradient
    assert count_polls(ops.sparse_conv_backprop_filter, *arguments).in_loops >= 4


def test_looking_for_a_pair_that_uses_a_nan_polls():
    given, gradient = random_case(
        np.random.default_rng(0), "continuous_conv", np.float32, (1,) * 5, 2, 1, 1 << 20
    )
    given["neighbors_index"][:] = 0
    _, without_nan = most_polls(calls_of("continuous_conv", given, gradient)[0])
    given["inp_positions"][1] = np.nan
    assert most_polls(calls_of("continuous_conv", given, gradient)[0])[1] >= without_nan + 4


def test_a_wide_dense_product_polls():
    weight = np.ones((POLL_WORK, 200), "f4")
    assert count_polls(ops._internal.pointwise_conv, weight, weight.T[:1]).in_loops >= 4


def test_a_pile_of_copies_polls():
    arguments = np.zeros((8 * POLL_WORK, 2), "i4"), [1], [1], [3], [1], [0], [1], 1, "submanifold"
    assert count_polls(ops._internal.grid_pairs, *arguments).in_loops >= 32


@pytest.mark.parametrize("submanifold", [False, True])
def test_no_coords(submanifold):
    found = ops.sparse_conv_neighbors([], 3, submanifold=submanifold)
    assert [each.shape for each in found] == [(0, 3), (2,), (0,), (0,), (1,)]
    out = ops.sparse_conv(np.ones((27, 2, 5), "f4"), [], None, *found[2:4], None, found[4])
    assert_same(out, np.zeros((0, 5), "f4"))


@needs_memory_cap
def test_working_memory_of_the_pairs():
    code = """
        import re, resource, numpy as np, pytest
        from open3dlike import ops

        def status(key):
            return 1024 * int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

        block = np.indices((50, 50, 50), "i4").reshape(3, -1).T.copy()
        before = status("VmHWM")
        resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (1 << 30),) * 2)
        for submanifold in False, True:  # Billions of pairs: they are counted, and none is stored.
            with pytest.raises(MemoryError):
                ops.sparse_conv_neighbors(block, 41, submanifold=submanifold)
        assert status("VmHWM") - before < 40e6
        found = ops.sparse_conv_neighbors(3 * block, 3, submanifold=False)
        working = status("VmHWM") - before - sum(each.nbytes for each in found)
        assert working < 64 * len(block) + 16 * len(found.neighbors_index)
    """
    run_python(code, OPEN3DLIKE_NUM_THREADS="2")


@pytest.mark.parametrize("kind", ["submanifold", "strided", "transposed"])
def test_sizes_that_change_during_the_call(kind):
    indices = np.random.default_rng(0).integers(0, 9, (300, 3), np.int32)
    for place, wild in itertools.product(range(6), [0, -1, -(2**62), 2**62]):
        sizes = [np.full(2, each) for each in (9, 9, 3, 2, 1, 2)]
        with contextlib.suppress(OpError):
            found = call_with_race(
                ops._internal.grid_pairs,
                sizes[place],
                np.array([wild, 3]),
                indices,
                *sizes,
                9,
                kind,
            )
            assert ((found.index >= 0) & (found.index < 300)).all()


@pytest.mark.parametrize("submanifold", [False, True])
def test_coords_and_splits_that_change_during_the_call(submanifold):
    for place, wild in enumerate(
        [np.arange(30).reshape(10, 3) * 2**30 + np.arange(10)[:, None], np.array([7, 2**40, -1])]
    ):
        arrays = np.arange(30).reshape(10, 3), np.array([0, 4, 10])
        arguments = arrays[0], 1, 1, 0, submanifold, arrays[1]
        found = call_with_race(ops.sparse_conv_neighbors, arrays[place], wild, *arguments)
        assert_same(np.sort(found.neighbors_index), np.arange(10, dtype="i4"))
