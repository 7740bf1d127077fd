"""DBSCAN across tiles.

With a halo of twice the radius, a tile knows which points are core points up to one radius beyond
its border. Further out it may miss some, but never takes a wrong one. So each of its clusters is a
piece of a true cluster, and every pair of core neighbours is in one piece somewhere. A piece is
named by its first core point's row.

Each tile tells each point's partition which pieces claim the point. Pieces that claim the same
core point are one cluster, and one task joins them. It sees the pieces, and never the points.
"""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
from numpy.typing import NDArray

from open3dlike import OpError, ops, return_types
from open3dlike._io.cloud import AXES
from open3dlike._scans.index import Index
from open3dlike.dask._arguments import checked_points, checked_sizes, omits
from open3dlike.dask._shuffle import unpack
from open3dlike.dask._tiles import (
    Tiling,
    by_tile,
    field_as_array,
    is_omitted,
    rows_in_partition,
    visit_tiles,
)

_CLAIM = np.dtype([("row", np.int64), ("piece", np.int64), ("is_core", np.bool_)])
#: Above all pieces, so that the lowest claim on a point is a real one if there is any.
_NO_PIECE = np.iinfo(np.int64).max
#: The halos of tiles this wide add an eighth to the points.
_TILE_RADII = 64


class _Claimed(NamedTuple):
    """The claims on one partition's points."""

    #: For each point, the lowest piece.
    pieces: NDArray[np.int64]
    #: The other claims on border points.
    contested: NDArray[Any]
    #: Pairs of pieces that share a core point.
    links: NDArray[np.int64]


def _claims(rows: NDArray[np.int64], pieces: Any, is_core: bool) -> NDArray[Any]:
    claims = np.empty(len(rows), _CLAIM)
    claims["row"], claims["piece"], claims["is_core"] = rows, pieces, is_core
    return claims


def _is_core(points: NDArray[Any], splits: Any, radius: float, min_points: int) -> Any:
    if points.shape[1] > 3:
        return Index(points, splits).count(points, radius, row_splits=splits) >= min_points
    padded = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    return ops.radius_inliers(padded, radius, min_points, row_splits=splits)


def _claim(members: NDArray[Any], tiling: Tiling, radius: float, min_points: int) -> NDArray[Any]:
    """The tiles are the items of one batch. Each point gets a claim from its own tile."""
    omitted = is_omitted(members)
    claims = [_claims(members["row"][omitted], _NO_PIECE, False)]
    members = members[~omitted]
    order, splits = by_tile(members)
    members = members[order]
    rows, points = members["row"], np.ascontiguousarray(members["point"])

    is_core = _is_core(points, splits, radius, min_points)
    cores, others = np.flatnonzero(is_core), np.flatnonzero(~is_core & tiling.is_own(members))
    core_points, core_splits = points[cores], np.searchsorted(cores, splits)
    labels = ops.dbscan(core_points, radius, row_splits=core_splits).labels
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))
    pieces = rows[cores[firsts]][labels]
    claims += [_claims(rows[cores], pieces, True), _claims(rows[others], _NO_PIECE, False)]
    if len(others):
        near = Index(core_points, core_splits).radius(
            points[others], radius, row_splits=np.searchsorted(others, splits)
        )
        claimed, by = np.repeat(rows[others], np.diff(near.row_splits)), pieces[near.indices]
        is_new = (np.diff(claimed, prepend=-1) != 0) | (np.diff(by, prepend=-1) != 0)
        claims.append(_claims(claimed[is_new], by[is_new], False))
    return np.concatenate(claims)


def _receive(parcels: Any) -> _Claimed:
    claims = unpack(parcels, _CLAIM)
    rows, claimed_by = rows_in_partition(claims), claims["piece"]
    pieces = np.full(rows.max(initial=-1) + 1, _NO_PIECE)
    np.minimum.at(pieces, rows, claimed_by)
    others = claims[(claimed_by != pieces[rows]) & (claimed_by != _NO_PIECE)]
    shared = others[others["is_core"]]
    links = np.column_stack([pieces[rows_in_partition(shared)], shared["piece"]])
    return _Claimed(pieces, others[~others["is_core"]], np.unique(links, axis=0))


def _summarise(claimed: _Claimed) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.union1d(claimed.pieces, claimed.links), claimed.links


def _join(summaries: list[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """All pieces in order, and the cluster of each. `_NO_PIECE` is the last of both."""
    pieces = np.unique(np.concatenate([[_NO_PIECE], *(each for each, _ in summaries)]))
    links = np.searchsorted(pieces, np.concatenate([each for _, each in summaries]))
    roots = np.arange(len(pieces))
    while len(links):
        np.minimum.at(roots, links.max(axis=1), links.min(axis=1))
        while (roots[roots] != roots).any():
            roots = roots[roots]
        links = roots[links]
        links = links[links[:, 0] != links[:, 1]]
    return pieces, np.cumsum(roots == np.arange(len(pieces)), dtype=np.int64)[roots] - 1


def _label(claimed: _Claimed, joined: tuple[NDArray[np.int64], NDArray[np.int64]]) -> NDArray[Any]:
    pieces, clusters = joined
    labels = clusters[np.searchsorted(pieces, claimed.pieces)]
    rivals = clusters[np.searchsorted(pieces, claimed.contested["piece"])]
    np.minimum.at(labels, rows_in_partition(claimed.contested), rivals)
    labels[claimed.pieces == _NO_PIECE] = -1
    return labels.view([("label", np.int64)])


def _count(records: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    return np.unique(records["label"][records["label"] >= 0], return_counts=True)


def _add_counts(counts: list[Any]) -> NDArray[np.int64]:
    sizes = np.zeros(max(labels.max(initial=-1) for labels, _ in counts) + 1, np.int64)
    for labels, each in counts:
        sizes[labels] += each
    return sizes


def dbscan(
    points: Any,
    radius: float,
    min_points: int = 1,
    *,
    tile_size: float | Sequence[float] | None = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> return_types.dbscan:
    """Cluster a cloud that does not fit in memory, lazily, exactly as `ops.dbscan` would.

    Parameters
    ----------
    points : Dask array of shape (N, D), or Dask data frame
        In any order. Of a frame whose first columns are named x, y and z, only those count.
    radius, min_points, nan_policy
        As in `ops.dbscan`.
    tile_size
        As in `map_tiles`, and at least twice the radius. It does not change the result, but a tile
        must fit in a worker's memory. The default is 64 times the radius.

    Returns
    -------
    labels : Dask array of shape (N,)
        With the order and the chunks of `points`. Noise is -1.
    sizes : Dask array of shape (K,)
        The number of points in each cluster. Compute both in one call, since they share the work.
    """
    if isinstance(points, dd.DataFrame) and tuple(points.columns[:3]) == AXES:
        points = points[list(AXES)]
    points = checked_points("dbscan", points)
    omit = omits("dbscan", nan_policy)
    ops.dbscan(np.empty((0, points.shape[1]), points.dtype), radius, min_points)  # Checks both.
    if not np.isfinite(radius):
        raise OpError(f"dbscan: radius must be finite, got {radius}")
    if tile_size is None:
        tile_size = _TILE_RADII * radius or 1
    sizes = checked_sizes("dbscan", tile_size, points.shape[1])
    if sizes.min() < 2 * radius:
        raise OpError(f"dbscan: tile_size must be at least twice the radius, got {tile_size}")
    tiling = Tiling("dbscan", points, sizes, 2 * radius, finite_columns=points.shape[1], omit=omit)
    work = partial(_claim, tiling=tiling, radius=radius, min_points=min_points)
    graph, keys = visit_tiles(points, tiling, work)

    name = f"dbscan-{uuid.uuid4().hex}"
    claims, summary, join, count, total = (
        f"{step}-{name}" for step in ("claims", "summary", "join", "count", "sizes")
    )
    for i, key in enumerate(keys):
        graph[claims, i] = (_receive, key)
        graph[summary, i] = (_summarise, (claims, i))
        graph[name, i] = (_label, (claims, i), (join, 0))
        graph[count, i] = (_count, (name, i))
    graph[join, 0] = (_join, [(summary, i) for i in range(len(keys))])
    graph[total, 0] = (_add_counts, [(count, i) for i in range(len(keys))])
    labels = field_as_array(graph, name, "label", np.dtype(np.int64), points.chunks[0])
    return return_types.dbscan(labels, da.Array(graph, total, ((np.nan,),), dtype=np.int64))
