"""The demo's arguments and files, and what it must be told about a scan."""

import argparse
import importlib.util
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import open3dlike
from open3dlike._demo import steps
from open3dlike._demo.plot import draw_scene
from open3dlike._io import files, records
from open3dlike._io.cloud import AXES, Cloud
from open3dlike._runtime.files import refuse_to_overwrite
from open3dlike._scans.index import Index
from open3dlike._scans.simulate import simulate_sweep

UP_AXES = (*AXES, *(f"-{axis}" for axis in AXES))
#: Further out, in metres, a point is no part of the scan and its cell could not be numbered.
_FURTHEST = 1e7
#: In metres. Points further apart are more likely to be in another unit.
_WIDEST_SPACING = 10
#: LAS's codes.
_UNCLASSIFIED, _GROUND = 1, 2


class DemoError(Exception):
    """The demo cannot go on, or must be told more."""


class _Input(NamedTuple):
    cloud: Cloud
    scan: steps.Scan
    #: For each row of the cloud, its row in the scan, or -1.
    places: NDArray[np.int64]
    #: The metres in a unit of the axis that points up.
    height_unit: float


def _metres_per_unit(path: str, cloud: Cloud, scale: float | None) -> NDArray[np.float64]:
    """For each axis."""
    if scale is not None:
        return np.full(3, 1 / scale)
    crs = cloud.metadata.get("crs")
    if "units" in cloud.metadata or not crs or crs == records.CUSTOM_CRS:
        return np.full(3, cloud.metadata.get("units", 1), np.float64)
    pyproj = records.library("pyproj")
    try:
        system = pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        raise DemoError(f"{path}: its coordinate system is unknown; give --scale") from None
    if system.is_geographic or system.is_geocentric:
        raise DemoError(f"{path}: its coordinates are not those of a flat map; project them first")
    units = [axis.unit_conversion_factor for axis in system.axis_info]
    return np.array([units[0], units[0], units[-1]])


def _turn_up(points: NDArray[Any], up: str) -> NDArray[Any]:
    """A rotation, and never a mirror."""
    turned = np.roll(points, 2 - AXES.index(up[-1]), axis=1)
    return turned * np.array([1, -1, -1], points.dtype) if up[0] == "-" else turned


def _without(rows: NDArray[np.intp], is_bad: NDArray[np.bool_], reason: str) -> NDArray[np.intp]:
    if is_bad.any():
        print(f"Left out {np.count_nonzero(is_bad):,} points {reason}.")
    return rows[~is_bad]


def _load(path: str, given: argparse.Namespace) -> _Input:
    cloud = files.read(path, format=given.format, columns=given.columns)
    units, up = _metres_per_unit(path, cloud, given.scale), given.up or "z"
    with np.errstate(over="ignore"):
        points = _turn_up(cloud.points if (units == 1).all() else cloud.points * units, up)
    is_bad = ~np.isfinite(points).all(axis=1)
    rows = _without(np.arange(len(points)), is_bad, "with NaN or infinite coordinates")
    if not len(rows):
        raise DemoError(f"{path}: has no points with finite coordinates")
    # Drivers write one value, often zero, for all missing returns.
    firsts = np.arange(len(points))
    firsts[rows] = rows[Index(points[rows]).knn(points[rows], 1).indices[:, 0]]
    rows = rows[firsts[rows] == rows]
    middle = points[rows[np.argsort(points[rows, 0])[len(rows) // 2]]]
    is_far = np.abs(points[rows] / 2 - middle / 2).max(axis=1) > _FURTHEST / 2
    rows = _without(rows, is_far, "that lie far from all others")
    places = np.full(len(points), -1)
    places[rows] = np.arange(len(rows))
    return _Input(cloud, steps.measure(points[rows]), places[firsts], units[AXES.index(up[-1])])


def _require_answers(path: str, scan: steps.Scan, given: argparse.Namespace) -> None:
    if given.scale is None and scan.spacing > _WIDEST_SPACING:
        raise DemoError(
            f"{path}: ten points spread over about {scan.spacing:.3g} m, so its unit is in doubt; "
            "give the units in a metre: --scale 1000 for millimetres, 3.28 for feet, 1 for metres"
        )
    thinnest = int(scan.extents.argmin())
    if given.up is None and scan.is_outdoors and scan.extents[2] > 2 * scan.extents[thinnest]:
        axis = AXES[thinnest]
        raise DemoError(
            f"{path}: it reaches {scan.extents[2]:.3g} m along z and only "
            f"{scan.extents[thinnest]:.3g} m along {axis}, so z may not point up; "
            f"give --up {axis}, --up -{axis} or --up z"
        )


def _save(path: str, source: _Input, scene: steps.Scene) -> None:
    def for_all_rows(values: NDArray[Any], left_out: Any) -> NDArray[Any]:
        return np.where(source.places < 0, left_out, values[source.places])

    cloud = source.cloud
    cloud["height"] = (for_all_rows(scene.heights, np.nan) / source.height_unit).astype(np.float32)
    cloud["object"] = for_all_rows(scene.labels, -1).astype(np.int32)
    classes = cloud.attributes.get("classification", np.full(len(cloud), _UNCLASSIFIED, np.uint8))
    if classes.ndim != 1 or classes.dtype.kind not in "iuf":
        raise DemoError(f"{path}: the scan's classification holds no codes to add the ground to")
    if scene.is_ground.any():
        classes = np.where(classes == _GROUND, _UNCLASSIFIED, classes).astype(classes.dtype)
        classes[for_all_rows(scene.is_ground, False)] = _GROUND
    cloud["classification"] = classes
    files.write(path, cloud)
    print(f"\nSaved all {len(cloud):,} points in {path}, with height, object and classification")


def _positive(text: str) -> float:
    if not 1e-30 < float(text) < 1e30:
        raise argparse.ArgumentTypeError(f"must be finite and above 0, got {text}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", help="LAS, PLY, PCD, KITTI, a table or an array (default: a simulation)"
    )
    parser.add_argument("next", nargs="?", help="the following scan, to find the pose between them")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="save the scan with its heights, objects and ground"
    )
    parser.add_argument("--up", choices=UP_AXES, help="the axis that points up (default: z)")
    parser.add_argument(
        "--scale",
        type=_positive,
        help="the file's units in a metre, such as 1000 (default: what the file says, or else 1)",
    )
    parser.add_argument("--plot", metavar="FILE.png", help="draw the result (needs matplotlib)")


def run(given: argparse.Namespace) -> None:
    if given.plot is not None and not importlib.util.find_spec("matplotlib"):
        raise DemoError("--plot needs matplotlib: pip install 'open3dlike[plot]'")
    for output in filter(None, [given.output, given.plot]):
        refuse_to_overwrite(output, [given.file, given.next])
    if given.output is not None:
        with files.naming(given.output, "written"):
            files.format_of(given.output)
    following: NDArray[Any] | None
    if given.file is None:
        sweep, following = simulate_sweep(), simulate_sweep(distance=0.7, heading=0.01)
        source = _Input(Cloud(sweep), steps.measure(sweep), np.arange(len(sweep)), 1)
    else:
        source = _load(given.file, given)
        _require_answers(given.file, source.scan, given)
        following = None if given.next is None else _load(given.next, given).scan.points

    scan, level = source.scan, open3dlike.simd_level()
    extents = " by ".join(f"{each:.4g}" for each in scan.extents)
    print(f"{given.file or 'A simulated LiDAR sweep'}: {len(source.cloud):,} points, {extents} m")
    if source.height_unit != 1:
        print(f"Its unit is {source.height_unit:.4g} m.")
    elif given.file and given.scale is None and not source.cloud.metadata.get("crs"):
        print("It names no unit, so these are taken for metres. For feet, give --scale 3.28.")
    print(f"SIMD level: {level}, threads: {open3dlike.get_num_threads()}\n")
    scene = steps.find_objects(scan)
    if following is not None:
        steps.find_pose(scan, following)
    if given.output is not None:
        _save(given.output, source, scene)
    if given.plot is not None:
        try:
            draw_scene(scene, given.plot)
        except (OSError, ValueError) as error:
            raise DemoError(f"--plot {given.plot}: {error}") from None
        print(f"\nDrew the scan and its objects in {given.plot}")
