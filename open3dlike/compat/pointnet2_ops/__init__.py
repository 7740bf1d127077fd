"""Stands in for pointnet2_ops, the ops and modules of PointNet++."""

from open3dlike.compat.pointnet2_ops import pointnet2_modules, pointnet2_utils

__version__ = "3.0.0"
__all__ = ["pointnet2_modules", "pointnet2_utils"]
