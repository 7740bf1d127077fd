"""Losses between point clouds."""

from open3dlike.compat.pytorch3d.loss.chamfer import chamfer_distance

__all__ = ["chamfer_distance"]
