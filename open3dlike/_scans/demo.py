"""`open3dlike demo`: from a scan to objects and a pose, with each step's time."""

import argparse
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import open3dlike
from open3dlike import ops
from open3dlike._scans.plot import Scene, draw_scene

#: On a car's sweep in metres, the 16 nearest points of a typical point lie within about this.
_SWEEP_SPACING = 0.17
_MOST_COLUMNS = 8
#: Further out, in cells, a point is no part of the scan and its cell could not be numbered.
_FURTHEST = 1e8


class DemoError(Exception):
    """The file is no point cloud."""


def _read_array(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file)
    except OSError as error:
        raise DemoError(f"{path}: {error.strerror or error}") from None
    except Exception as error:  # A header is Python text, so a damaged one can raise anything.
        raise DemoError(f"{path}: not a .npy array of numbers: {error}") from None
    is_table = array.ndim == 2 and array.dtype.kind in "fiu"
    is_transposed = is_table and array.shape[1] > max(len(array), _MOST_COLUMNS)
    if not is_table or is_transposed or array.shape[1] < 3:
        raise DemoError(
            f"{path}: expected real numbers of shape (N, 3) or a little wider, "
            f"got {array.dtype} of shape {array.shape}"
            + ("; if each column is a point, save the transpose" if is_transposed else "")
        )
    return array


def _without(points: NDArray[Any], is_bad: NDArray[np.bool_], reason: str) -> NDArray[Any]:
    if is_bad.any():
        print(f"Left out {np.count_nonzero(is_bad):,} points {reason}.")
    return points[~is_bad]


def _read_points(path: str) -> NDArray[Any]:
    """The distinct, finite points. Drivers write one value, often zero, for all missing returns."""
    array = _read_array(path)
    is_narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    with np.errstate(over="ignore"):
        points = array[:, :3].astype(np.float32 if is_narrow else np.float64)
    points = _without(points, ~np.isfinite(points).all(axis=1), "with NaN or infinite coordinates")
    if not len(points):
        raise DemoError(f"{path}: has no points with finite coordinates")
    is_repeat = open3dlike.Index(points).knn(points, 1).indices[:, 0] != np.arange(len(points))
    return _without(points, is_repeat, "that repeat another")


def _choose_scale(points: NDArray[Any]) -> float:
    """What stands for a metre: the power of 4 that makes the spacing about that of a sweep."""
    sample = points[:: len(points) // 2000 + 1]
    distances = open3dlike.Index(points).knn(sample, min(16, len(points))).distances
    spacing = float(np.median(distances[:, -1]))
    return 4.0 ** round(np.log2(spacing / _SWEEP_SPACING) / 2) if 0 < spacing < np.inf else 1.0


def _near_the_rest(points: NDArray[Any], metre: float) -> NDArray[Any]:
    middle = np.percentile(points, 50, axis=0, method="lower")
    offsets = np.abs(points.astype(np.float64) / 2 - middle / 2).max(axis=1)
    return _without(points, offsets > _FURTHEST * metre / 8, "that lie far from all others")


def _step(op: Callable[..., Any], *args: Any, **options: Any) -> Any:
    start = time.perf_counter()
    result = op(*args, **options)
    print(f"{op.__name__:<22}{(time.perf_counter() - start) * 1e3:7.1f} ms  ", end="")
    return result


def _find_objects(points: NDArray[Any], metre: float) -> Scene:
    is_kept = _step(ops.radius_inliers, points, metre, min(3, len(points)))
    print(f"{np.count_nonzero(~is_kept):,} stray points, with under 3 within {metre:.3g}")
    points = points[is_kept]

    heights = _step(ops.height_above_ground, points, metre, 18 * metre)
    is_ground = heights < 0.2 * metre
    print(f"{np.count_nonzero(is_ground):,} points of ground, less than {0.2 * metre:.3g} above it")

    above = points[~is_ground]
    found, sizes = _step(ops.dbscan, above, 0.5 * metre, 10)
    print(f"{len(sizes):,} objects, the largest of {sizes.max(initial=0):,} points")

    boxes = _step(ops.fit_boxes, above, found)
    print(f"{len(boxes):,} upright boxes, the longest {boxes[:, 3].max(initial=0):.3g}")
    labels = np.full(len(points), -1)
    labels[~is_ground] = found
    # The box of a wall or a hedge would hide much of the picture.
    return Scene(points, is_ground, labels, boxes[boxes[:, 3] < 7 * metre])


def _find_pose(points: NDArray[Any], following: NDArray[Any], metre: float) -> None:
    rows = _step(ops.voxel_sample, points, metre / 4).indices
    print(f"{len(rows):,} points, one for each cell of {metre / 4:.3g}")
    moving = following[ops.voxel_sample(following, metre / 4).indices]
    found = _step(ops.icp, moving, points[rows], metre)
    angle = np.degrees(np.arccos(np.clip((np.trace(found.transform) - 2) / 2, -1, 1)))
    shift = np.linalg.norm(found.transform[:3, 3])
    print(
        f"the next scan moved {shift:.3g} and turned {angle:.2f} degrees; {found.fitness:.0%} match"
        if found.converged
        else "no pose was found: the scans are too far apart"
    )


def _positive(text: str) -> float:
    if not 0 < float(text) < np.inf:
        raise argparse.ArgumentTypeError(f"must be finite and above 0, got {text}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="a .npy array with x, y, z in its first three columns, and z up "
        "(default: two simulated sweeps)",
    )
    parser.add_argument("next", nargs="?", help="the following scan, to find the pose between them")
    parser.add_argument(
        "--scale",
        type=_positive,
        help="multiplies all lengths, which suit a street in metres (default: from the spacing)",
    )
    parser.add_argument("--plot", metavar="FILE.png", help="draw the result (needs matplotlib)")


def run(arguments: argparse.Namespace) -> None:
    path, picture = arguments.file, arguments.plot
    if picture is not None and not importlib.util.find_spec("matplotlib"):
        raise DemoError("--plot needs matplotlib: install it, or the `plot` extra")
    if path is None:
        scans = [open3dlike.simulate_sweep(), open3dlike.simulate_sweep(distance=0.7, heading=0.01)]
    else:
        scans = [_read_points(each) for each in (path, arguments.next) if each is not None]
    metre = arguments.scale or _choose_scale(scans[0])
    points, *following = (_near_the_rest(scan, metre) for scan in scans)
    print(f"{path or 'A simulated LiDAR sweep'}: {len(points):,} points of {points.dtype}")
    level, threads = open3dlike.simd_level(), open3dlike.get_num_threads()
    print(f"Scale: {metre:.3g}, SIMD level: {level}, threads: {threads}\n")
    scene = _find_objects(points, metre)
    if following:
        _find_pose(points, following[0], metre)
    if picture is not None:
        try:
            draw_scene(scene, picture)
        except (OSError, ValueError) as error:
            raise DemoError(f"--plot {picture}: {error}") from None
        print(f"\nDrew the scan and its objects in {picture}")
