"""Ops on padded clouds, `(B, P, D)`. Indices are int64, and count within an item."""

from open3dlike.compat._left_out import RestLeftOut
from open3dlike.compat.pytorch3d.ops.ball_query import ball_query
from open3dlike.compat.pytorch3d.ops.knn import knn_gather, knn_points
from open3dlike.compat.pytorch3d.ops.sample_farthest_points import sample_farthest_points

__all__ = ["ball_query", "knn_gather", "knn_points", "sample_farthest_points"]
__getattr__ = RestLeftOut(__name__)
