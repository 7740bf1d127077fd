"""`open3dlike demo`: the ops on one cloud, with their times."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import open3dlike
from open3dlike import ops
from open3dlike._simulate import simulate_sweep

_K = 16


class DemoError(Exception):
    """The file is no point cloud."""


def _read_points(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file)
    except OSError as error:
        raise DemoError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise DemoError(f"{path}: not a .npy array of numbers: {error}") from None
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "fiu":
        raise DemoError(
            f"{path}: expected real numbers of shape (N, 3) or wider, "
            f"got {array.dtype} of shape {array.shape}"
        )
    finite = np.isfinite(array[:, :3]).all(axis=1)
    if not finite.any():
        raise DemoError(f"{path}: has no points with finite coordinates")
    if not finite.all():
        print(f"Left out {np.count_nonzero(~finite):,} points with NaN or infinite coordinates.")
    return np.ascontiguousarray(array[finite, :3])


def _step(op: Callable[..., Any], *args: Any, **options: Any) -> Any:
    start = time.perf_counter()
    result = op(*args, **options)
    print(f"{op.__name__:<24}{(time.perf_counter() - start) * 1e3:8.1f} ms  ", end="")
    return result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="a .npy array with x, y, z in its first three columns (default: a simulated sweep)",
    )


def run(arguments: argparse.Namespace) -> None:
    path = arguments.file
    points = simulate_sweep() if path is None else _read_points(path)
    print(f"{path or 'A simulated LiDAR sweep'}: {len(points):,} points of {points.dtype}")
    print(f"SIMD level: {open3dlike.simd_level()}, threads: {open3dlike.get_num_threads()}\n")

    nearest = _step(ops.knn_search, points, points, _K, return_distances=True)
    distances = np.sqrt(nearest.neighbors_distance).reshape(len(points), -1)
    k, reach = distances.shape[1], distances[:, -1]
    radius = float(np.median(reach))
    print(f"the {k} nearest of a typical point lie within {radius:.3g}")

    sums = _step(ops.reduce_subarrays_sum, distances.ravel(), nearest.neighbors_row_splits)
    outliers = np.count_nonzero(sums > sums.mean() + 3 * sums.std())
    print(f"{outliers:,} outliers, whose mean distance to them is 3 deviations up")

    counts = np.diff(_step(ops.fixed_radius_search, points, points, radius).neighbors_row_splits)
    print(f"{counts.sum():,} pairs within {radius:.3g}, up to {counts.max():,} for one point")

    found = _step(ops.radius_search, points, points, 1.5 * reach)
    print(f"{len(found.neighbors_index):,} pairs with radii that follow the density")
