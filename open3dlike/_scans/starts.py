"""Candidates for the pose between two thinned scans, from their shapes alone."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from open3dlike import ops
from open3dlike._scans.index import Index

_ops: Any = vars(ops)["_internal"]
_Scans = tuple[NDArray[Any], NDArray[Any]]

#: For each search in turn: about how many keys the smaller scan gets, and within how many of their
#: cells features are found. The first is quick and enough for most scans.
_SEARCHES = (700, 4.0), (2000, 5.0), (1200, 3.5), (4000, 5.0)
_SEARCHES_IN_THE_PLANE = 100, 300
_MOST_MATCHES = 4096
_MOST_VOTES = 1 << 20
_HEADINGS = 48
_MOST_STARTS = 16


class Starts(NamedTuple):
    poses: NDArray[np.float64]
    #: The size of the keys' cells, which is about the error of a right pose.
    cell: float


class _Keys(NamedTuple):
    points: NDArray[Any]
    normals: NDArray[Any]
    features: NDArray[Any]


def _thin_to(scans: _Scans, size: float, count: int, seed: int) -> tuple[_Scans, float]:
    """The scans, thinned further until the smaller has about `count` points, and the cell."""
    keys, cell = scans, size
    for _ in range(4):
        excess = min(map(len, keys)) / count
        if excess < 1.2:
            break
        cell *= excess ** (1 / (scans[0].shape[1] - 1))
        keys = _ops.thin_scans(*scans, cell, seed)
    return keys, cell


def _describe(
    points: NDArray[Any], detail: NDArray[Any], coarse: NDArray[Any], radius: float
) -> _Keys:
    """Distances between roots of histograms are Hellinger's."""
    normals = ops.eigen_features(detail, k=12, queries=points).normals
    # Facing the middle of the points around it is a rule that turns with the cloud.
    around = Index(coarse).knn(points, min(16, len(coarse))).indices
    offsets = coarse.take(around, axis=0) - points[:, None]
    normals[np.einsum("ij,ikj->i", normals, offsets) < 0] *= -1
    features = ops.fpfh(points, normals, radius)
    rows = np.flatnonzero(features.sum(axis=1) > 0)
    return _Keys(points[rows], normals[rows], np.sqrt(features[rows], dtype=np.float32))


def _match(features: NDArray[Any], others: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row and its nearest other, if the row is also among the three nearest of that one."""
    found = Index(others).knn(features, 1)
    nearest, distances = found.indices[:, 0], found.distances[:, 0]
    matched, places = np.unique(nearest, return_inverse=True)
    back = Index(features).knn(others[matched], min(3, len(features))).indices[places]
    rows = np.flatnonzero((back == np.arange(len(features))[:, None]).any(axis=1))
    rows = rows[np.argsort(distances[rows], kind="stable")[:_MOST_MATCHES]]
    return rows, nearest[rows]


def _starts_in_space(scans: _Scans, keys: _Scans, cell: float, cells: float) -> NDArray[Any]:
    coarse = _ops.thin_scans(*keys, 2 * cell)
    source, target = (
        _describe(*each, cells * cell) for each in zip(keys, scans, coarse, strict=True)
    )
    if not len(source.points) or not len(target.points):
        return np.empty((0, 4, 4))
    rows, others = _match(source.features, target.features)
    poses: NDArray[Any] = _ops.poses_from_matches(
        source.points[rows],
        target.points[others],
        source.normals[rows],
        target.normals[others],
        cell,
    )
    return poses


def _with_tangents(keys: NDArray[Any], scan: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """As complex numbers. The square of an offset is the same either way along a line."""
    points, line = (each.astype(np.float64) @ np.array([1, 1j]) for each in (keys, scan))
    around = line[Index(scan).knn(keys, min(6, len(scan))).indices]
    squares = ((around - around.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
    return points, np.exp(0.5j * np.angle(squares))


def _starts_in_the_plane(scans: _Scans, keys: _Scans, cell: float) -> NDArray[Any]:
    """Any two points with tangents give two poses. Those that get the most such votes are taken."""
    (points, tangents), (others, other_tangents) = map(_with_tangents, keys, scans)
    step = len(points) * len(others) // _MOST_VOTES + 1
    center = np.median(points.real) + 1j * np.median(points.imag)
    arms, turns = points[::step, None] - center, other_tangents / tangents[::step, None]
    turns = np.stack([turns, -turns])
    places, turns = (others - turns * arms).ravel(), turns.ravel()  # Where the centre goes.
    width = 2 * cell + np.median(abs(arms)) * 2 * math.pi / _HEADINGS
    votes = np.stack([places.real, places.imag, np.angle(turns)], axis=1)
    bins = ops.voxel_sample(votes, [width, width, 2 * math.pi / _HEADINGS])
    poses = []
    for popular in np.argsort(-bins.counts, kind="stable")[:_MOST_STARTS]:
        x, y, angle = votes[bins.inverse == popular].mean(axis=0)
        turn = np.exp(1j * angle)
        shift = x + 1j * y - turn * center
        poses.append(
            [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
        )
    return np.array(poses)


def find_starts(scans: _Scans, size: float, seed: int) -> Iterator[Starts]:
    """One search after another, of scans that were thinned to `size`."""
    if not all(map(len, scans)):
        return
    if scans[0].shape[1] == 2:
        for count in _SEARCHES_IN_THE_PLANE:
            keys, cell = _thin_to(scans, size, count, seed)
            yield Starts(_starts_in_the_plane(scans, keys, cell), cell)
        return
    for count, cells in _SEARCHES:
        keys, cell = _thin_to(scans, size, count, seed)
        yield Starts(_starts_in_space(scans, keys, cell, cells), cell)
