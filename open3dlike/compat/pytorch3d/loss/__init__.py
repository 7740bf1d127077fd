"""Losses between point clouds."""

from open3dlike.compat._left_out import RestLeftOut
from open3dlike.compat.pytorch3d.loss.chamfer import chamfer_distance

__all__ = ["chamfer_distance"]
__getattr__ = RestLeftOut(__name__)
