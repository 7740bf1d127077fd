"""Stands in for Pointcept's pointops.

Points are `(N, 3)`. An `offset` is row splits without the leading 0. Indices are int32, count
across the batch, and are -1 where there is no point.
"""

from open3dlike.compat._left_out import left_out
from open3dlike.compat.pointops._features import (
    aggregation,
    ball_query_and_group,
    grouping,
    grouping2,
    interpolation,
    interpolation2,
    knn_query_and_group,
    subtraction,
)
from open3dlike.compat.pointops._searches import (
    ball_query,
    batch2offset,
    farthest_point_sampling,
    knn_query,
    offset2batch,
    random_ball_query,
)

attention_fusion_step = left_out("pointops.attention_fusion_step")
attention_relation_step = left_out("pointops.attention_relation_step")
query_and_group = left_out("pointops.query_and_group")

__version__ = "1.0"
__all__ = [
    "aggregation",
    "attention_fusion_step",
    "attention_relation_step",
    "ball_query",
    "ball_query_and_group",
    "batch2offset",
    "farthest_point_sampling",
    "grouping",
    "grouping2",
    "interpolation",
    "interpolation2",
    "knn_query",
    "knn_query_and_group",
    "offset2batch",
    "query_and_group",
    "random_ball_query",
    "subtraction",
]
