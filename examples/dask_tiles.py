"""Normals of a cloud that no worker can hold: python dask_tiles.py [MILLIONS_OF_POINTS]"""

import sys
import time

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from open3dlike import ops
from open3dlike.dask import map_tiles

WORKER_MEMORY = 1_000_000_000
RADIUS = 2.0


def rolling_hills(count: int) -> da.Array:
    """Four points a square metre, in map coordinates and in no order."""
    x, y = (
        da.random.default_rng(0)
        .uniform(0, (count / 4) ** 0.5, (2, count), chunks=(2, 10**6))
        .round(2)
    )
    z = 10 * da.sin(x / 40) * da.cos(y / 55)
    return da.stack([x + 636_000, y + 849_000, z + 400], axis=1)


def normals(tile: np.ndarray) -> np.ndarray:
    return ops.eigen_features(tile, k=16, radius=RADIUS).normals


if __name__ == "__main__":
    points = rolling_hills(round(float(sys.argv[1]) * 1e6) if sys.argv[1:] else 50_000_000)
    dask.config.set({"distributed.p2p.comm.buffer": WORKER_MEMORY // 20})
    options = {"memory_limit": WORKER_MEMORY, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        start = time.perf_counter()
        slopes = da.degrees(da.arccos(map_tiles(normals, points, 100, RADIUS)[:, 2]))
        print(f"The mean slope is {da.nanmean(slopes).compute():.2f} degrees.")
        print(f"{points.nbytes / 1e9:.2f} GB of points took {time.perf_counter() - start:.0f} s.")
