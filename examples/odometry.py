"""LiDAR odometry on a map that grows: python odometry.py [--voxel-size 0.25] [SCAN ...]

The scans are files that open3dlike.read opens, in the order in which they were taken. Without any,
a simulated car drives down a street.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import open3dlike
from open3dlike import ops

Array = NDArray[np.floating]

#: In voxels: the spacing of the points that are registered, how far a pose may be from its
#: prediction, and how far from the sensor the map is kept.
SPACING, REACH, MAP_RADIUS = 3, 4, 400
SCANS_BETWEEN_TRIMS = 10


def thin(points: Array, size: float) -> Array:
    return points[ops.voxel_sample(points, size).indices]


class Odometry:
    """Follows a sensor from scan to scan. Poses take a scan into the frame of the first."""

    def __init__(self, voxel_size: float) -> None:
        self.world = open3dlike.VoxelMap(voxel_size)
        self.pose, self.step = np.eye(4), np.eye(4)
        self.scan_count = 0

    def locate(self, scan: Array) -> Array | None:
        size = self.world.voxel_size
        # The sensor is expected to move as it did last. Pairs far off the surface count less.
        found = ops.icp(
            thin(scan, SPACING * size),
            self.world,
            REACH * size,
            initial=self.pose @ self.step,
            huber=4 * size,
        )
        if not found.converged:
            found = open3dlike.align(scan, self.world.points, size)
        return found.transform if found.converged else None

    def add(self, scan: Array) -> bool:
        """Whether the scan's pose was found. If not, it is kept out of the map."""
        scan = thin(scan, self.world.voxel_size)
        pose = self.locate(scan) if len(self.world) else self.pose
        if pose is None:
            self.pose = self.pose @ self.step
            return False
        self.pose, self.step = pose, np.linalg.inv(self.pose) @ pose
        self.world.insert(scan @ pose[:3, :3].T + pose[:3, 3])
        self.scan_count += 1
        if self.scan_count % SCANS_BETWEEN_TRIMS == 0:
            self.world.remove_beyond(pose[:3, 3], MAP_RADIUS * self.world.voxel_size)
        return True


def simulated_drive(count: int) -> Iterator[Array]:
    """The car speeds up to 0.8 m a sweep, and its sensor turns by a degree."""
    distances = np.cumsum(np.minimum(0.2 * np.arange(count), 0.8))
    for number, distance in enumerate(distances):
        yield open3dlike.simulate_sweep(distance=distance, heading=np.radians(number))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="*")
    parser.add_argument("--voxel-size", type=float, default=0.25)
    parser.add_argument("--sweeps", type=int, default=20, help="how many to simulate")
    given = parser.parse_args()
    scans = (open3dlike.read(path).points for path in given.scans)
    odometry = Odometry(given.voxel_size)
    for number, scan in enumerate(scans if given.scans else simulated_drive(given.sweeps)):
        scan = scan[np.isfinite(scan).all(axis=1)]
        start = time.perf_counter()
        is_found = odometry.add(scan)
        milliseconds = (time.perf_counter() - start) * 1e3
        x, y, z = odometry.pose[:3, 3]
        heading = np.degrees(np.arctan2(odometry.pose[1, 0], odometry.pose[0, 0]))
        print(
            f"sweep {number:3}: {milliseconds:5.1f} ms, at ({x:.3f}, {y:.3f}, {z:.3f}), "
            f"heading {heading:.1f}, {len(odometry.world):,} points in the map"
            + ("" if is_found else "; no pose was found, and this one is a guess")
        )


if __name__ == "__main__":
    main()
