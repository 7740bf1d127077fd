"""search_shell against a search of all pairs."""

import numpy as np
import pytest
from support import FLOATS, assert_same, random_splits

from open3dlike import ops

pytestmark = pytest.mark.kernels
search_shell = ops._internal.search_shell


def unstacked(rows, squared):
    """The second half of a heapsort."""
    rows = list(rows)
    for end in range(len(rows) - 1, 0, -1):
        rows[0], rows[end] = rows[end], rows[0]
        parent = 0
        while children := rows[2 * parent + 1 : min(2 * parent + 3, end)]:
            child = 2 * parent + 1 + int(squared[children[-1]] > squared[children[0]])
            if squared[rows[parent]] > squared[rows[child]]:
                break
            rows[parent], rows[child], parent = rows[child], rows[parent], child
    return np.array(rows, int)


def members(points, query, first, end, inner, outer, core):
    squared = ((points - query) ** 2).sum(axis=1)
    counts = ((squared >= inner**2) & (squared < outer**2)) | (squared <= core**2)
    return first + np.flatnonzero(counts[first:end]), squared


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize(
    ("k", "inner", "outer", "core"), [(4, 2, 3, 0), (9, 2, 30, 1), (400, 0, 5, 0), (3, 0, 0.5, 1)]
)
def test_against_all_pairs(dtype, seed, k, inner, outer, core):
    rng = np.random.default_rng(k)
    # On a lattice, distances are exact, and many lie on the boundaries.
    points, queries = (rng.integers(0, 7, (n, 3)).astype(dtype) for n in (300, 90))
    points[5], queries[7], queries[60:] = np.nan, np.inf, queries[60]
    splits, query_splits = [0, 30, 30, 300], random_splits(rng, 90, 3)
    # A ball that holds everything shows the order that a seed gives to each item.
    batch = {"seed": seed, "row_splits": splits, "queries_row_splits": [0, 1, 2, 3]}
    orders = search_shell(points, np.zeros((3, 3), dtype), 300, 0, 99, **batch).indices
    wanted = np.full((90, k), -1), np.full((90, k), np.inf, dtype)
    for query, item in enumerate(np.repeat(np.arange(3), np.diff(query_splits))):
        rows, squared = members(
            points, queries[query], *splits[item : item + 2], inner, outer, core
        )
        if seed is None:
            rows = unstacked(rows, squared)
            rows = rows[np.arange(k) * len(rows) // k] if len(rows) > k else rows
        else:
            assert np.isin(rows, orders[item]).all()
            rows = orders[item][np.isin(orders[item], rows)][:k]
        wanted[0][query, : len(rows)], wanted[1][query, : len(rows)] = rows, squared[rows]
    batch["queries_row_splits"] = query_splits
    assert_same(search_shell(points, queries, k, inner, outer, core_radius=core, **batch), wanted)


@pytest.mark.parametrize("query_count", [3, 300])
def test_balls_over_many_chunks_and_past_the_originals_buffer(query_count):
    rng = np.random.default_rng(0)
    points = rng.integers(0, 40, (10000, 3)).astype("f4")
    queries = np.concatenate([[[0, 0, 0], [20, 20, 20]], points[: query_count - 2]], dtype="f4")
    got = search_shell(points, queries, 8, 9, 19).indices
    random = search_shell(points, queries, 8, 9, 19, seed=0).indices
    sizes = []
    for query in range(min(query_count, 12)):
        rows, squared = members(points, queries[query], 0, 10000, 9, 19, 0)
        sizes.append(len(rows))
        assert np.isin(random[query], rows).all() and len(set(random[query])) == 8
        if len(rows) > 2048:
            assert_same(got[query], random[query])
        else:
            assert_same(got[query], unstacked(rows, squared)[np.arange(8) * len(rows) // 8])
    assert min(sizes) < 2048 < max(sizes)


def test_every_order_is_as_likely():
    points = np.eye(3)
    orders = [
        search_shell(points, points[:1], 3, 0, 9, seed=seed).indices[0] for seed in range(1200)
    ]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and counts.min() > 150
