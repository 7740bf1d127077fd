"""Nearest neighbour search."""

import numpy as np

from open3dlike import Index, OpError
from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.core._tensor import Tensor

__getattr__ = missing_from(__name__)


class NearestNeighborSearch:
    """Finds the nearest of some points, in any dimension."""

    def __init__(self, dataset_points: Tensor) -> None:
        self._points = dataset_points
        self._index: Index | None = None

    def knn_index(self) -> bool:
        """Builds the index that `knn_search` needs."""
        self._index = Index(self._points)
        return True

    def knn_search(self, query_points: Tensor, knn: int) -> tuple[Tensor, Tensor]:
        """Indices and squared distances, with a column for each point if those are fewer."""
        if self._index is None:
            raise OpError("knn_search: there is no index yet; call knn_index() first")
        if knn < 1:
            raise OpError(f"knn_search: knn must be at least 1, got {knn}")
        columns = min(knn, len(self._points))
        indices, distances = self._index.knn(query_points, max(columns, 1))
        np.square(distances, out=distances)
        return Tensor.from_numpy(indices[:, :columns]), Tensor.from_numpy(distances[:, :columns])
