"""search_shell against a search of all pairs."""

import numpy as np
import pytest
from support import FLOATS, assert_same, random_splits

from open3dlike import ops


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("by_priority", [False, True])
@pytest.mark.parametrize(
    ("k", "inner", "outer", "core"), [(4, 2, 3, 0), (9, 2, 30, 1), (400, 0, 5, 0), (3, 0, 0.5, 1)]
)
def test_against_all_pairs(dtype, by_priority, k, inner, outer, core):
    rng = np.random.default_rng(k)
    # On a lattice, distances are exact, and many lie on the boundaries.
    points, queries = (rng.integers(0, 7, (n, 3)).astype(dtype) for n in (500, 120))
    points[5], queries[7], queries[60:] = np.nan, np.inf, queries[60]
    splits, query_splits = [0, 30, 30, 500], random_splits(rng, 120, 3)
    priorities = rng.integers(0, 200, 500) if by_priority else None
    wanted = np.full((120, k), -1), np.full((120, k), np.inf, dtype)
    for query, item in enumerate(np.repeat(np.arange(3), np.diff(query_splits))):
        rows = np.arange(splits[item], splits[item + 1])
        squared = ((points - queries[query]) ** 2).sum(axis=1)
        counts = ((squared >= inner**2) & (squared < outer**2)) | (squared <= core**2)
        rows = rows[counts[rows]]
        rows = rows[np.argsort(squared[rows], kind="stable")]
        if by_priority:
            rows = rows[np.argsort(priorities[rows], kind="stable")][:k]
        elif len(rows) > k:
            rows = rows[np.arange(k) * len(rows) // k]
        wanted[0][query, : len(rows)], wanted[1][query, : len(rows)] = rows, squared[rows]
    options = {"core_radius": core, "row_splits": splits, "queries_row_splits": query_splits}
    got = ops._internal.search_shell(
        points, queries, k, inner, outer, priorities=priorities, **options
    )
    assert_same(got, wanted)
