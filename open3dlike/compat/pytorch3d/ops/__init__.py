"""Ops on padded clouds, `(B, P, D)`. Indices are int64, and count within an item."""

from open3dlike.compat._left_out import left_out
from open3dlike.compat.pytorch3d.ops.ball_query import ball_query
from open3dlike.compat.pytorch3d.ops.knn import knn_gather, knn_points
from open3dlike.compat.pytorch3d.ops.sample_farthest_points import sample_farthest_points

box3d_overlap = left_out("pytorch3d.ops.box3d_overlap")

__all__ = ["ball_query", "box3d_overlap", "knn_gather", "knn_points", "sample_farthest_points"]
