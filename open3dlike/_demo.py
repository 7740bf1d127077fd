"""`open3dlike demo`: a pipeline on one cloud, with each step's time."""

import argparse
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import open3dlike
from open3dlike import contrib, ops
from open3dlike._plot import Stage, draw_stages
from open3dlike._simulate import simulate_sweep

_K = 16
_CENTRES = 1024
_GROUP_SIZE = 32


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


def _run_pipeline(points: NDArray[Any]) -> list[Stage]:
    """Every length derives from the spacing of the points, so any unit will do."""
    nearest = _step(ops.knn_search, points, points, _K, return_distances=True)
    distances = np.sqrt(nearest.neighbors_distance).reshape(len(points), -1)
    spacing = float(np.median(distances[:, -1]))
    print(f"the {distances.shape[1]} nearest of a typical point lie within {spacing:.3g}")
    largest = float(np.abs(points.astype(np.float64)).max())
    cell = min(max(spacing, largest / 1e8), largest) or 1.0  # Cells are numbered in 32 bits.
    stages = [Stage(f"{len(points):,} points", points, points[:, 2], "height")]

    thinned = _step(contrib.subsample, points, sampleDl=cell)
    print(f"{len(thinned):,} points, one for each cell of {cell:.3g}")
    stages.append(Stage(f"subsample: {len(thinned):,} points", thinned, thinned[:, 2], "height"))

    picks = _step(ops.furthest_point_sampling, thinned[None], min(_CENTRES, len(thinned)))[0]
    centres = thinned[picks]
    print(f"{len(picks):,} evenly spread centres")
    title = f"furthest_point_sampling: {len(picks):,} centres"
    stages.append(Stage(title, centres, np.arange(len(picks)), "order picked", thinned))

    groups = _step(ops.ball_query, thinned[None], centres[None], 5 * cell, _GROUP_SIZE)[0]
    print(
        f"groups of up to {_GROUP_SIZE} within {5 * cell:.3g}, of {len(np.unique(groups)):,} points"
    )
    numbers = np.repeat(np.arange(len(groups)), _GROUP_SIZE)
    stages.append(
        Stage("ball_query: a colour a group", thinned[groups.ravel()], numbers, None, thinned)
    )

    found = _step(ops.fixed_radius_search, thinned, thinned, 2.5 * cell)
    counts = np.diff(found.neighbors_row_splits)
    print(f"{counts.sum():,} pairs within {2.5 * cell:.3g}, up to {counts.max():,} for one point")
    stages.append(
        Stage(f"fixed_radius_search: {counts.sum():,} pairs", thinned, counts, "neighbours")
    )

    low, size = points.min(axis=0), np.full(3, 4 * cell)
    voxels = _step(ops.voxelize, points, None, size, low, points.max(axis=0))
    counts = np.diff(voxels.voxel_point_row_splits)
    print(f"{len(counts):,} voxels of {4 * cell:.3g}, the fullest with {counts.max():,} points")
    middles = low + (voxels.voxel_coords + 0.5) * size
    stages.append(
        Stage(f"voxelize: {len(counts):,} voxels", middles, counts, "points in the voxel")
    )
    return stages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="a .npy array with x, y, z in its first three columns (default: a simulated sweep)",
    )
    parser.add_argument("--plot", metavar="FILE.png", help="draw the stages (needs matplotlib)")


def run(arguments: argparse.Namespace) -> None:
    path, picture = arguments.file, arguments.plot
    if picture is not None and not importlib.util.find_spec("matplotlib"):
        raise DemoError("--plot needs matplotlib: install it, or the `plot` extra")
    points = simulate_sweep() if path is None else _read_points(path)
    print(f"{path or 'A simulated LiDAR sweep'}: {len(points):,} points of {points.dtype}")
    print(f"SIMD level: {open3dlike.simd_level()}, threads: {open3dlike.get_num_threads()}\n")
    stages = _run_pipeline(points)
    if picture is not None:
        try:
            draw_stages(stages, picture)
        except (OSError, ValueError) as error:
            raise DemoError(f"--plot {picture}: {error}") from None
        print(f"\nDrew the stages in {picture}")
