"""The input pipeline of KPConv: a pyramid of ever coarser clouds, with their neighbour tables.

python kpconv_pyramid.py SCAN.npy
"""

import sys
from types import ModuleType
from typing import NamedTuple

import numpy as np

import open3dlike


class Level(NamedTuple):
    """The tables are padded with the number of points that they index: KPConv's shadow point."""

    points: np.ndarray
    lengths: np.ndarray  # of the batch's clouds
    neighbors: np.ndarray  # of each point, in this level
    pools: np.ndarray | None  # of each point of the next level, in this one
    upsamples: np.ndarray | None  # the nearest point in the next level


def splits_of(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths))


def build_pyramid(
    points: np.ndarray,
    lengths: np.ndarray,
    cell: float = 0.06,
    depth: int = 5,
    library: ModuleType = open3dlike,
) -> list[Level]:
    ops, contrib = library.ops, library.contrib

    def table(cloud: tuple, queries: tuple, radius: float) -> np.ndarray:
        radii = np.full(len(queries[0]), radius, points.dtype)
        index, splits, _ = ops.radius_search(
            cloud[0], queries[0], radii, splits_of(cloud[1]), splits_of(queries[1])
        )
        width = int(np.diff(splits).max(initial=0))
        return ops.ragged_to_dense(index, splits, width, np.array(len(cloud[0]), np.int32))

    levels = []
    fine = contrib.subsample_batch(points, lengths, sampleDl=cell)
    for _ in range(depth - 1):
        coarse = contrib.subsample_batch(*fine, sampleDl=2 * cell)
        nearest = ops.knn_search(coarse[0], fine[0], 1, splits_of(coarse[1]), splits_of(fine[1]))
        neighbors, pools = table(fine, fine, 2.5 * cell), table(fine, coarse, 2.5 * cell)
        levels.append(Level(*fine, neighbors, pools, nearest[0]))
        fine, cell = coarse, 2 * cell
    return [*levels, Level(*fine, table(fine, fine, 2.5 * cell), None, None)]


if __name__ == "__main__":
    scan = np.load(sys.argv[1])[:, :3]
    for level in build_pyramid(scan, np.array([len(scan)], np.int32)):
        print(f"{len(level.points):9,} points, up to {level.neighbors.shape[1]} neighbours")
