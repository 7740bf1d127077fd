"""The voxel generator for PyTorch's tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor

from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat.spconv._voxels import VoxelGrid


@on_cpu
def _generate(grid: VoxelGrid, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
    return tuple(grid._generate(ops.generate_voxels, points, empty_mean))


class PointToVoxel(VoxelGrid):
    """Groups points into voxels, which are numbered by their first points."""

    def __init__(
        self,
        vsize_xyz: Iterable[float],
        coors_range_xyz: Iterable[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = torch.device(device)

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """The padded voxels, their cells as z, y, x, and their counts of points."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """Also gives the voxel of each point, or -1."""
        return _generate(self, pc.detach(), empty_mean)


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """For each point, the row of its voxel, or `invalid_value` where the id is -1."""
    invalid_row = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    ids = pc_voxel_id.to(seg_res_features.device)
    return torch.cat([invalid_row, seg_res_features]).index_select(0, ids + 1)
