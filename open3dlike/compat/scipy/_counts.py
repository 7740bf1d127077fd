"""The number of pairs within each of several radii."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.compat._searches import on_threads

# Counting for one more radius costs about as much as sorting this many distances for each query.
_DISTANCES_PER_COUNT = 8
# A count also looks at the points near the boundary, so more than these never pay.
_MOST_COUNTS = 48
_DISTANCES_AT_ONCE = 1 << 18

_searches = on_threads(1)


def _count_by_sorting(
    index: Any,
    queries: NDArray[np.float64],
    radii: NDArray[np.float64],
    metric: str,
    lengths: NDArray[np.int64],
) -> NDArray[np.intp]:
    """No query has more neighbours within the last radius than `lengths` says."""
    limits = radii * radii if metric == "euclidean" else radii
    counts = np.zeros(len(radii), np.intp)
    ends, first = lengths.cumsum(), 0
    while first < len(queries):
        stop = int(ends.searchsorted(ends[first] + _DISTANCES_AT_ONCE, "right"))
        distances = _searches.radius(
            index, queries[first:stop], radii[-1], None, False, True, None, "raise", metric, True
        ).distances
        distances.sort()
        counts += distances.searchsorted(limits, "right")
        first = stop
    return counts


def count_pairs(
    index: Any, queries: NDArray[np.float64], radii: NDArray[np.float64], metric: str
) -> NDArray[np.intp]:
    """The radii may come in any order."""
    counts = np.empty(len(radii), np.intp)
    order = radii.argsort()
    for left in reversed(range(len(radii))):
        lengths = _searches.count(index, queries, radii[order[left]], None, "raise", metric, True)
        total = counts[order[left]] = lengths.sum()
        if left > _MOST_COUNTS or total < _DISTANCES_PER_COUNT * left * len(queries):
            rest = order[:left]
            counts[rest] = _count_by_sorting(index, queries, radii[rest], metric, lengths)
            break
    return counts
