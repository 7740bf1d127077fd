"""What the two voxel generators share."""

from collections.abc import Iterable
from typing import Any

import numpy as np


class VoxelGrid:
    """The settings of a generator. Its attributes list the axes in reverse, as z, y, x."""

    def __init__(
        self,
        vsize_xyz: Iterable[float],
        coors_range_xyz: Iterable[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        size, limits = (
            np.array([float(x) for x in each], np.float32) for each in (vsize_xyz, coors_range_xyz)
        )
        caller, self.ndim = type(self).__name__, len(size)
        if not (size > 0).all() or not 1 <= self.ndim <= num_point_features:
            raise ValueError(
                f"{caller}: vsize_xyz must be 1 to num_point_features positive sizes, got {size}"
            )
        low, high = limits[: self.ndim], limits[self.ndim :]
        if len(high) != self.ndim or not np.isfinite(limits).all() or (high < low).any():
            raise ValueError(
                f"{caller}: coors_range_xyz must be {self.ndim} minima, "
                f"then their maxima, got {limits}"
            )
        if min(max_num_voxels, max_num_points_per_voxel) < 1:
            raise ValueError(
                f"{caller}: max_num_voxels and max_num_points_per_voxel must be at least 1"
            )
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        self.vsize = size[::-1].tolist()
        self.coors_range = [*low[::-1].tolist(), *high[::-1].tolist()]
        self.grid_size = [int(float(cells) + 0.5) for cells in ((high - low) / size)[::-1]]

    def _generate(self, generate_voxels: Any, points: Any, empty_mean: bool) -> Any:
        """Calls the op, in its form for arrays or for tensors."""
        if points.ndim != 2 or points.shape[1] != self.num_point_features:
            raise RuntimeError(
                f"{type(self).__name__}: points must be [N, {self.num_point_features}], "
                f"got {list(points.shape)}"
            )
        low, high = self.coors_range[: self.ndim], self.coors_range[self.ndim :]
        limits = self.max_num_voxels, self.max_num_points_per_voxel
        return generate_voxels(
            points, self.vsize[::-1], low[::-1], high[::-1], *limits, bool(empty_mean)
        )
