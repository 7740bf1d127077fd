"""A LiDAR sweep made in code, for when there is no scan at hand."""

import numpy as np
from numpy.typing import NDArray

_SENSOR_HEIGHT = 1.73
_RANGE = 80.0


def simulate_sweep(
    seed: int = 0, *, distance: float = 0.0, heading: float = 0.0
) -> NDArray[np.float32]:
    """About 120,000 returns of a 64-beam sensor in a street with cars and houses, to try things on.

    Parameters
    ----------
    seed : int
        Lays out the street, which runs along x.
    distance : float
        How far the sensor has driven along the street, in metres.
    heading : float
        How far it has turned to the left, in radians.

    Returns
    -------
    (N, 3) float32 array
        In metres, relative to the sensor: x ahead, y to the left, z up. The road is 1.73 below.
    """
    rng = np.random.default_rng(seed)
    elevation, azimuth = np.meshgrid(
        np.radians(np.linspace(2, -24.8, 64)),
        np.linspace(-np.pi, np.pi, 1950, endpoint=False) + 1e-3,
        indexing="ij",
    )
    flat = np.cos(elevation)
    rays = np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
    rays = rays.reshape(3, -1)
    cos, sin = np.cos(heading), np.sin(heading)
    in_street = np.stack([cos * rays[0] - sin * rays[1], sin * rays[0] + cos * rays[1], rays[2]])
    ranges = np.where(rays[2] < 0, -_SENSOR_HEIGHT / rays[2], np.inf)

    for along in np.arange(-60.0, 60.0, 12.0):
        for side in -1, 1:
            car = (along + rng.uniform(0, 6), side * rng.uniform(3, 5)), (3.9, 1.6, 1.5)
            house = (along + 6, side * rng.uniform(14, 22)), (10, 8, rng.uniform(4, 10))
            for (x, y), size in car, house:
                low = np.array([x - distance - size[0] / 2, y - size[1] / 2, -_SENSOR_HEIGHT])
                near, far = low[:, None] / in_street, (low + size)[:, None] / in_street
                enter = np.minimum(near, far).max(axis=0)
                leave = np.maximum(near, far).min(axis=0)
                ranges = np.where((enter > 0) & (enter < np.minimum(leave, ranges)), enter, ranges)

    hit = ranges < _RANGE
    points = rays[:, hit] * (ranges[hit] + rng.normal(0, 0.02, hit.sum()))
    return np.ascontiguousarray(points.T, dtype=np.float32)
