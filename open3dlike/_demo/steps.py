"""The demo's steps, each printed with its time. Points are distinct, in metres, with z up."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from open3dlike import ops
from open3dlike._scans.align import align
from open3dlike._scans.index import Index

_MIN_POINTS = 10
#: A smaller scan shows a room or a thing, whose ground is a floor or a table if it has any.
_OUTDOOR_SIZE = 10.0
#: A denser scan sees the sides of things, whose feet a survey's tolerance would take for ground.
_SURVEY_SPACING = 0.5
_FLOOR_TILT = np.radians(35)
#: A rough cluster that is longer than a tree is a canopy. A top is the highest point this near.
_TREE_SIZE, _TOP_RADIUS = 15.0, 3.0


class Scan(NamedTuple):
    points: NDArray[Any]
    #: Along each axis, without strays.
    extents: NDArray[np.float64]
    #: How far a typical point is from its tenth neighbour.
    spacing: float

    @property
    def size(self) -> float:
        return float(self.extents.max())

    @property
    def is_outdoors(self) -> bool:
        return self.size >= _OUTDOOR_SIZE

    @property
    def is_flat(self) -> bool:
        return not np.ptp(self.points[:, 2])


class Scene(NamedTuple):
    points: NDArray[Any]
    heights: NDArray[Any]
    is_ground: NDArray[np.bool_]
    labels: NDArray[np.int64]
    boxes: NDArray[Any]


def _spacing(points: NDArray[Any]) -> float:
    if len(points) <= _MIN_POINTS:
        return 0.0
    sample = points[:: len(points) // 2000 + 1]
    return float(np.median(Index(points).knn(sample, _MIN_POINTS).distances[:, -1]))


def _extents(points: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.diff(np.percentile(points, [1, 99], axis=0), axis=0)[0], np.float64)


def measure(points: NDArray[Any]) -> Scan:
    return Scan(points, _extents(points), _spacing(points))


def _step(op: Callable[..., Any], *args: Any, **options: Any) -> Any:
    start = time.perf_counter()
    result = op(*args, **options)
    print(f"{op.__name__.strip('_'):<22}{(time.perf_counter() - start) * 1e3:7.1f} ms  ", end="")
    return result


def _find_floor(scan: Scan, tolerance: float) -> NDArray[np.float64] | None:
    """A wide, level plane with next to nothing under it, which a wall or a ceiling would have."""
    level = scan.points[np.abs(ops.eigen_features(scan.points, k=20).normals[:, 2]) > 0.7]
    for _ in range(5):
        plane, inliers = ops.fit_plane(level, tolerance, axis=[0, 0, 1], max_angle=_FLOOR_TILT)
        if np.count_nonzero(inliers) < max(len(scan.points) / 20, _MIN_POINTS):
            break
        is_lowest = np.mean(scan.points @ plane[:3] + plane[3] < -3 * tolerance) < 0.005
        if is_lowest and (_extents(level[inliers])[:2] > scan.extents[:2] * 0.6).all():
            return np.asarray(plane, np.float64)
        level = level[~inliers]
    return None


def _find_ground(scan: Scan) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The heights, which are NaN if there is no ground, and the mask of the ground."""
    points = scan.points
    nothing = np.full(len(points), np.nan), np.zeros(len(points), bool)
    if scan.is_flat or len(points) < _MIN_POINTS:
        print("There is no ground to find, since the scan is flat or has too few points.")
        return nothing
    if scan.is_outdoors and scan.spacing < _SURVEY_SPACING:
        heights = _step(ops.height_above_ground, points)
        is_ground = np.abs(heights) < 0.2
        print(f"{np.count_nonzero(is_ground):,} points of ground, within 0.2 m of the terrain")
        return heights, is_ground
    if scan.is_outdoors:
        is_ground = _step(ops.classify_ground, points)
        print(f"{np.count_nonzero(is_ground):,} points of ground")
        heights = _step(ops.height_above_ground, points, ground=is_ground)
        print(f"the highest point is {np.fmax.reduce(heights):.3g} m above it")
        return heights, is_ground
    tolerance = scan.size / 150
    plane = _step(_find_floor, scan, tolerance)
    if plane is None:
        print("no floor or table lies under the scan. If another axis points up, give --up.")
        return nothing
    heights = points @ plane[:3] + plane[3]
    is_ground = np.abs(heights) <= tolerance
    print(f"{np.count_nonzero(is_ground):,} points of ground, within {tolerance:.2g} m of a plane")
    return heights, is_ground


def _tree_tops(points: NDArray[Any], radius: float) -> NDArray[Any]:
    """Seen from above."""
    places = points[np.argsort(-points[:, 2], kind="stable")] * [1, 1, 0]
    # The first row of each cell, and so its highest point, in the order of their heights.
    cells = np.floor(places / (radius / 4)).astype(np.int64)
    highest = places[np.sort(np.unique(cells, axis=0, return_index=True)[1]), :2]
    near = Index(highest).radius(highest, radius)
    is_top = np.minimum.reduceat(near.indices, near.row_splits[:-1]) == np.arange(len(highest))
    return np.asarray(highest[is_top])


def _split_canopies(
    points: NDArray[Any], labels: NDArray[np.int64], gap: float
) -> NDArray[np.int64]:
    """Crowns that touch are one cluster. Each of its points goes to the nearest top."""
    labels, count = labels.copy(), labels.max(initial=-1) + 1
    for label in np.flatnonzero(ops.fit_boxes(points, labels)[:, 3] > _TREE_SIZE):
        rows = np.flatnonzero(labels == label)
        sample = points[rows[:: len(rows) // 2000 + 1]]
        spreads = ops.eigen_features(points[rows], k=15, queries=sample).eigenvalues
        if np.mean(spreads.min(axis=1) > 0.04 * spreads.sum(axis=1)) > 0.6:  # Not a roof or a wall.
            tops = _tree_tops(points[rows], max(_TOP_RADIUS, gap))
            nearest = Index(tops).knn(points[rows, :2], 1).indices[:, 0]
            labels[rows] = np.where(nearest == 0, label, count + nearest - 1)
            count += len(tops) - 1
    return labels


def find_objects(scan: Scan) -> Scene:
    heights, is_ground = _find_ground(scan)
    is_above = ~is_ground & ~(heights < 0)
    above = scan.points[is_above]
    radius = max(0.5 if scan.is_outdoors else min(scan.size / 15, 0.1), 1.3 * _spacing(above))
    found = _step(ops.dbscan, above, radius, _MIN_POINTS).labels
    print(f"{found.max(initial=-1) + 1:,} clusters, with gaps of over {radius:.2g} m between them")
    if scan.is_outdoors and not scan.is_flat:
        found = _step(_split_canopies, above, found, radius)
        print(f"{found.max(initial=-1) + 1:,} after touching trees are parted at their tops")

    boxes = _step(ops.fit_boxes, above, found)
    largest, longest = np.bincount(found[found >= 0]).max(initial=0), boxes[:, 3].max(initial=0)
    print(f"{len(boxes):,} objects, the largest of {largest:,} points, the longest {longest:.3g} m")
    labels = np.full(len(scan.points), -1)
    labels[is_above] = found
    # The box of a wall or a hedge would hide much of the picture.
    return Scene(scan.points, heights, is_ground, labels, boxes[boxes[:, 3] < 7])


def find_pose(scan: Scan, following: NDArray[Any]) -> None:
    """Tries from where the scans lie, and only then from their features."""
    axes = 2 if scan.is_flat and not np.ptp(following[:, 2]) else 3
    source, target = following[:, :axes], scan.points[:, :axes]
    size = max(0.25 if scan.is_outdoors else scan.size / 100, scan.spacing / 4) or 1
    found = _step(align, source, target, size, initial=np.eye(axes + 1))
    if not found.converged:
        print("no pose from where the scans lie")
        found = _step(align, source, target, size)
    confidence = f"confidence {ops.pose_confidence(source, target, found.transform):.2f}"
    if not found.converged:
        print(f"no pose was found: the scans do not confirm one ({confidence})")
        return
    rotation, shift = found.transform[:axes, :axes], found.transform[:axes, axes]
    angle = np.degrees(np.arccos(np.clip((np.trace(rotation) - (axes - 2)) / 2, -1, 1)))
    # The origin is the sensor, unless it is far from the scan, as on a map.
    middle = np.median(source, axis=0)
    anchor = middle if np.linalg.norm(middle) > 10 * scan.size else np.zeros(axes)
    moved = np.linalg.norm(rotation @ anchor + shift - anchor)
    print(f"the next scan moved {moved:.3g} m and turned {angle:.2f} degrees ({confidence})")
