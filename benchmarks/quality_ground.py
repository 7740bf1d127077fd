"""How right the ground and the boxes are, on data with known answers."""

from importlib import import_module
from pathlib import Path

import numpy as np
from ground_jobs import ground_iou, silence
from job import DATA, rng
from report import judged, row, table

from open3dlike import ops

CREDIT = """
The samples are from the ISPRS filter test (WG III/3, 2003), and were labelled by George Sithole and
George Vosselman. Each filter has one setting for all samples: ours and the cloth's are the
defaults, and SMRF has a window of 18. Our method was developed with these samples at hand."""


def smrf(points):
    return import_module("pysmrf").classify(*points.T, windows=18).is_ground


def cloth(points):
    package = import_module("CSF")
    method, ground = package.CSF(), package.VecInt()
    method.setPointCloud(points - points.min(axis=0))
    with silence():
        method.do_filtering(ground, package.VecInt(), False)
    return np.isin(np.arange(len(points)), ground)


FILTERS = {"classify_ground": ops.classify_ground, "SMRF (pysmrf)": smrf, "cloth (CSF)": cloth}


def surveys():
    stored = np.load(Path(DATA) / "isprs_ground.npz")
    names = sorted(key.removeprefix("points_") for key in stored if key.startswith("points_"))
    table("Ground of surveys: points classed wrongly, by sample", "filter", *names, "mean")
    for name, classify in FILTERS.items():
        try:
            errors = [
                np.mean(classify(stored[f"points_{each}"]) != stored[f"ground_{each}"])
                for each in names
            ]
        except ModuleNotFoundError as error:
            row(name, f"needs {error.name}")
            continue
        mean = f"{np.mean(errors):.2%}"
        if classify is ops.classify_ground:
            mean = judged(f"{mean} (4%)", np.mean(errors) <= 0.04)
        row(name, *(f"{error:.1%}" for error in errors), mean)
    print(CREDIT)


def lost_to_reflections(points, is_ground, depth):
    strays = rng().choice(points[is_ground], 100) - np.float32([0, 0, depth])
    heights = ops.height_above_ground(np.vstack([points, strays]))[: len(points)]
    lost = np.mean(heights[is_ground] >= 0.2)
    return judged(f"{lost:.2%}", lost < 0.03)


def sweeps():
    columns = ["beside Patchwork++", "lost to 100 points 0.5 below (3%)", "2 below (3%)"]
    table("Ground of sweeps: heights under 0.2", "sweep", *columns)
    for name in "lidar_sweep", "lidar_sweep_next":
        points = np.ascontiguousarray(np.load(Path(DATA) / f"{name}.npy")[:, :3])
        is_ground = ops.height_above_ground(points) < 0.2
        losses = [lost_to_reflections(points, is_ground, depth) for depth in (0.5, 2)]
        row(name, ground_iou(points, None), *losses)
    print("\nThe sweeps are from KITTI (Geiger, Lenz and Urtasun).")


def cast_at_car(random, distance, yaw):
    """What a 64-beam sensor sees of a body and a cabin with round corners, `distance` along x."""
    azimuth = np.arange(-3 / distance, 3 / distance, np.radians(0.18))
    elevation = np.radians(np.linspace(2, -24.8, 64))
    ranges = distance + np.arange(-2.5, 2.5, 0.02)
    xy = ranges * np.exp(1j * azimuth[:, None])
    local, z = (xy - distance) * np.exp(-1j * yaw), 1.73 + np.tan(elevation)[:, None] * ranges

    def part(middle, length, width, low, high, radius=0.35):
        beyond_x = np.maximum(abs(local.real - middle) - length / 2 + radius, 0)
        beyond_y = np.maximum(abs(local.imag) - width / 2 + radius, 0)
        return (np.hypot(beyond_x, beyond_y) < radius) & ((z > low) & (z < high))[:, None]

    is_inside = part(0, 4.3, 1.8, 0.25, 0.95) | part(-0.3, 2.4, 1.55, 0.95, 1.45)
    beam, ray = np.nonzero(is_inside.any(axis=2))
    step = is_inside.argmax(axis=2)[beam, ray]
    hits = xy[ray, step] + random.normal(0, 0.02, len(ray)) * np.exp(1j * azimuth[ray])
    return np.column_stack([hits.real, hits.imag, z[beam, step]])


def yaw_errors(cars, yaws, criterion):
    """In degrees, from the nearest side: a car seen from behind is wider than it is long."""
    labels = np.repeat(np.arange(len(cars)), list(map(len, cars)))
    found = ops.fit_boxes(np.vstack(cars), labels, criterion=criterion)[:, 6]
    errors = abs((np.degrees(found - yaws) + 45) % 90 - 45)
    return f"{np.median(errors):.1f}°", f"{np.sum(errors > 5)} of {len(cars)}"


def boxes():
    columns = ["sides: median", "over 5°", "least area: median", "over 5°"]
    table("Boxes: errors of the yaw, on simulated cars", "distance", "points", *columns)
    random, yaws = rng(), np.radians(np.arange(2, 180, 4.5))
    for distance in 8, 15, 30, 60:
        cars = [cast_at_car(random, distance, yaw) for yaw in yaws]
        errors = [*yaw_errors(cars, yaws, "sides"), *yaw_errors(cars, yaws, "area")]
        row(f"{distance} m", f"{np.median(list(map(len, cars))):.0f}", *errors)


def report():
    if DATA:
        surveys()
        sweeps()
    else:
        print("\nThe quality of the ground needs the labelled scans of OPEN3DLIKE_DATA.")
    boxes()


if __name__ == "__main__":
    report()
