"""The number of pairs within each of several radii."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.compat._searches import on_threads

# Counting for one more radius costs about as much as sorting this many distances for each query.
_DISTANCES_PER_COUNT = 8
# A count also looks at the points near the boundary, so more than these never pay.
_MOST_COUNTS = 48
_DISTANCES_AT_ONCE = 1 << 18
_FEW_PAIRS = 2000

_searches = on_threads(1)


def _count_by_sorting(
    index: Any, queries: NDArray[np.float64], radii: NDArray[np.float64], metric: str
) -> NDArray[np.intp]:
    distances: NDArray[np.float64] = _searches.radius(
        index, queries, radii.max(), None, False, True, None, "raise", metric, True
    ).distances
    distances.sort()
    return distances.searchsorted(radii * radii if metric == "euclidean" else radii, "right")


def _pieces(queries: NDArray[np.float64], lengths: NDArray[np.int64]) -> Iterator[Any]:
    """Runs of queries whose distances take little memory."""
    ends, first = lengths.cumsum(), 0
    while first < len(queries):
        stop = int(ends.searchsorted(ends[first] + _DISTANCES_AT_ONCE, "right"))
        yield queries[first:stop]
        first = stop


def count_pairs(
    index: Any, size: int, queries: NDArray[np.float64], radii: NDArray[np.float64], metric: str
) -> NDArray[np.intp]:
    """For an index of `size` points. The radii may come in any order."""
    if len(radii) and size * len(queries) <= _FEW_PAIRS:
        return _count_by_sorting(index, queries, radii, metric)
    counts = np.zeros(len(radii), np.intp)
    order = radii.argsort()
    for left in reversed(range(len(radii))):
        lengths = _searches.count(index, queries, radii[order[left]], None, "raise", metric, True)
        total = counts[order[left]] = lengths.sum()
        if left > _MOST_COUNTS or total < _DISTANCES_PER_COUNT * left * len(queries):
            rest = order[:left]
            for piece in _pieces(queries, lengths):
                counts[rest] += _count_by_sorting(index, piece, radii[rest], metric)
            break
    return counts
