"""The layers without weights. Each returns what its op does."""

from typing import Any

import torch
from torch import Tensor

from open3dlike.torch import ops
from open3dlike.torch.classes import RaggedTensor


class _Search(torch.nn.Module):
    def __init__(
        self,
        metric: str,
        ignore_query_point: bool,
        return_distances: bool,
        index_dtype: torch.dtype,
    ) -> None:
        super().__init__()
        if index_dtype not in (torch.int32, torch.int64):
            # The type that code written for Open3D expects.
            raise AssertionError(f"index_dtype must be torch.int32 or int64, got {index_dtype!r}")
        self.metric = metric
        self.ignore_query_point = ignore_query_point
        self.return_distances = return_distances
        self.index_dtype = index_dtype

    def _options(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "ignore_query_point": self.ignore_query_point,
            "return_distances": self.return_distances,
            "index_dtype": self.index_dtype,
        }


class FixedRadiusSearch(_Search):
    """Finds all points within one radius of each query: see `ops.fixed_radius_search`.

    The search needs no hash table, so the three arguments about one change nothing.
    """

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        max_hash_table_size: int = 33554432,
        index_dtype: torch.dtype = torch.int32,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.max_hash_table_size = max_hash_table_size

    def forward(
        self,
        points: Tensor | RaggedTensor,
        queries: Tensor | RaggedTensor,
        radius: float | Tensor,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
        hash_table_size_factor: float = 1 / 64,
        hash_table: Any = None,
    ) -> Any:
        """A RaggedTensor brings its own row splits."""
        if isinstance(points, RaggedTensor):
            points_row_splits, points = points.row_splits, points.values
        if isinstance(queries, RaggedTensor):
            queries_row_splits, queries = queries.row_splits, queries.values
        return ops.fixed_radius_search(
            points, queries, radius, points_row_splits, queries_row_splits, **self._options()
        )


class RadiusSearch(_Search):
    """Finds all points within each query's own radius: see `ops.radius_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        normalize_distances: bool = False,
        index_dtype: torch.dtype = torch.int32,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.normalize_distances = normalize_distances

    def forward(
        self,
        points: Tensor,
        queries: Tensor,
        radii: Tensor,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> Any:
        """`radii` has one value for each query."""
        return ops.radius_search(
            points,
            queries,
            radii,
            points_row_splits,
            queries_row_splits,
            normalize_distances=self.normalize_distances,
            **self._options(),
        )


class KNNSearch(_Search):
    """Finds the k nearest points of each query: see `ops.knn_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        index_dtype: torch.dtype = torch.int32,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)

    def forward(
        self,
        points: Tensor,
        queries: Tensor,
        k: int,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> Any:
        """Row splits left at None mean one batch item."""
        return ops.knn_search(
            points, queries, k, points_row_splits, queries_row_splits, **self._options()
        )


class VoxelPooling(torch.nn.Module):
    """Pools the points of each voxel: see `ops.voxel_pooling`, whose defaults differ."""

    def __init__(self, position_fn: str = "center", feature_fn: str = "max") -> None:
        super().__init__()
        self.position_fn = position_fn
        self.feature_fn = feature_fn

    def forward(self, positions: Tensor, features: Tensor, voxel_size: float | Tensor) -> Any:
        """The pooled features keep a floating-point dtype."""
        pooled = ops.voxel_pooling(
            positions, features, voxel_size, self.position_fn, self.feature_fn
        )
        if isinstance(features, Tensor) and features.is_floating_point():
            return type(pooled)(pooled.pooled_positions, pooled.pooled_features.to(features.dtype))
        return pooled
