"""The voxel generators for cumm's tensors. They need no PyTorch."""

from open3dlike import ops
from open3dlike.compat.cumm.tensorview import Tensor
from open3dlike.compat.spconv._voxels import VoxelGrid

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel(VoxelGrid):
    def _voxels(self, points: Tensor, empty_mean: bool) -> tuple[Tensor, ...]:
        results = self._generate(ops._internal.generate_voxels, points.numpy_view(), empty_mean)
        return tuple(map(Tensor, results[:3]))

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """The voxels padded with zeros, their cells as z, y, x, and their counts of points."""
        return self._voxels(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Tensor, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        """The same, with each voxel padded with its mean."""
        return self._voxels(points, empty_mean=True)


class Point2VoxelCPU1d(_Point2Voxel):
    """Groups points into the voxels of a 1-D grid."""


class Point2VoxelCPU2d(_Point2Voxel):
    """Groups points into the voxels of a 2-D grid."""


class Point2VoxelCPU3d(_Point2Voxel):
    """Groups points into the voxels of a 3-D grid."""


class Point2VoxelCPU4d(_Point2Voxel):
    """Groups points into the voxels of a 4-D grid."""
