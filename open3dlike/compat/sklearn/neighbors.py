"""`NearestNeighbors` and the two transformers of `sklearn.neighbors`.

The graphs and `transform` are inherited: they call the two searches that are replaced here.
"""

import functools
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import validate_data

from open3dlike.compat import _patches
from open3dlike.compat._searches import Searches, on_threads
from open3dlike.compat.sklearn._estimators import (
    MOST_FEATURES_FOR_TREE,
    StandIn,
    is_radius_faster_there,
    our_metric,
    thread_count,
)

_NearestNeighbors: Any = _patches.original("sklearn.neighbors", "NearestNeighbors")
_KNeighborsTransformer: Any = _patches.original("sklearn.neighbors", "KNeighborsTransformer")
_RadiusNeighborsTransformer: Any = _patches.original(
    "sklearn.neighbors", "RadiusNeighborsTransformer"
)

__all__ = ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]


_TREES = {"kd_tree": KDTree, "ball_tree": BallTree}


def _as_rows(values: NDArray[Any], splits: NDArray[np.int64]) -> NDArray[np.object_]:
    rows = map(values.__getitem__, map(slice, splits[:-1].data, splits[1:].data))
    return np.fromiter(rows, object, len(splits) - 1)


class _Indexed(StandIn):
    """Fits as the original does, but builds our index, and the original's tree on first need."""

    _our_metric: str | None = None  # None if the searches are the original's

    def _fit(self: Any, X: Any, y: Any = None) -> Any:
        original_fit = super()._fit  # type: ignore[misc]
        self._our_metric = None
        vars(self).pop("_our_index", None)
        metric, algorithm = our_metric(self), self.algorithm
        if metric is None or issparse(X) or isinstance(X, BaseEstimator | BallTree | KDTree):
            return original_fit(X, y)
        self.algorithm = "brute"  # So it checks all and sets the attributes, and builds nothing.
        try:
            original_fit(X, y)
        finally:
            self.algorithm = algorithm
        count, features = self._fit_X.shape
        if algorithm == "auto":
            wants_most = self.n_neighbors is not None and self.n_neighbors >= count // 2
            algorithm = "brute" if wants_most or features > MOST_FEATURES_FOR_TREE else "kd_tree"
        self._fit_method = algorithm
        del self._tree
        self._our_metric = metric
        if algorithm != "brute":  # Like the original's tree, it is safe from later changes to X.
            self._our_index = self._build_index()
        return self

    def _build_index(self: Any) -> Any:
        return self._searches().build(self._fit_X.astype(np.float64, copy=False))

    #: For brute force, and after a pickle, it waits for the first search.
    _our_index = functools.cached_property(lambda self: self._build_index())

    @functools.cached_property
    def _tree(self: Any) -> Any:
        if self._fit_method not in _TREES:
            return None
        return _TREES[self._fit_method](
            self._fit_X, self.leaf_size, self.effective_metric_, **self.effective_metric_params_
        )

    def _searches(self: Any) -> Searches:
        return on_threads(thread_count(self.n_jobs, self._fit_method == "brute"))

    def _read_queries(self: Any, X: Any) -> Any:
        if X is None:
            return self._fit_X
        return validate_data(self, X, reset=False, order="C")

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_our_index"}


class _Nearest(_Indexed):
    def kneighbors(
        self: Any, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
    ) -> Any:
        """Give the distances and indices of the nearest fitted points of each row of `X`.

        Without `X`, those of each fitted point, which is then not its own neighbour.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        extra = 1 if X is None else 0
        is_ours = self._our_metric and not issparse(X) and isinstance(k, numbers.Integral)
        if not is_ours or not 0 < k <= self.n_samples_fit_ - extra:
            return super().kneighbors(X, n_neighbors, return_distance)  # type: ignore[misc]
        queries = self._read_queries(X).astype(np.float64, copy=False)
        indices, distances = self._searches().knn(
            self._our_index, queries, int(k) + extra, metric=self._our_metric
        )
        if X is None:
            # A point comes first in its row, unless a duplicate does. That one takes its place.
            is_itself = indices[:, 1:] == np.arange(len(indices))[:, None]
            indices = np.where(is_itself, indices[:, :1], indices[:, 1:])
            distances = distances[:, 1:].copy()
        return (distances, indices) if return_distance else indices


class _Within(_Indexed):
    def radius_neighbors(
        self: Any,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Give the distances and indices of the fitted points within a radius of each row of `X`.

        Each is an array of arrays. Without `X`, a fitted point is not its own neighbour.
        """
        limit = self.radius if radius is None else radius
        is_ours = (
            self._our_metric
            and not issparse(X)
            and isinstance(limit, numbers.Real)
            and not is_radius_faster_there(
                self._our_metric, self._fit_method == "brute", self.n_features_in_
            )
        )
        if not is_ours or not limit >= 0 or (sort_results and not return_distance):
            return super().radius_neighbors(X, radius, return_distance, sort_results)  # type: ignore[misc]
        indices, splits, distances = self._searches().radius(
            self._our_index,
            self._read_queries(X).astype(np.float64, copy=False),
            float(limit),
            sort=bool(sort_results),
            return_distances=bool(return_distance),
            metric=self._our_metric,
            squared=True,
        )
        if X is None:
            rows = np.arange(len(splits) - 1)
            is_other = indices != rows.repeat(np.diff(splits))
            splits = splits - np.flatnonzero(~is_other).searchsorted(splits)
            indices = indices[is_other]
            distances = distances[is_other] if return_distance else distances
        if not return_distance:
            return _as_rows(indices, splits)
        if self._our_metric == "euclidean":
            np.sqrt(distances, distances)
        return _as_rows(distances, splits), _as_rows(indices, splits)


class NearestNeighbors(_Nearest, _Within, _NearestNeighbors):  # type: ignore[misc]
    """scikit-learn's estimator for neighbour searches, with its parameters and attributes.

    Our ops search dense data by the Euclidean, Manhattan and Chebyshev metrics, whatever
    `algorithm` and `leaf_size` say. The original does all else.
    """


class KNeighborsTransformer(_Nearest, _KNeighborsTransformer):  # type: ignore[misc]
    """scikit-learn's transformer into a sparse graph of the k nearest neighbours."""


class RadiusNeighborsTransformer(_Within, _RadiusNeighborsTransformer):  # type: ignore[misc]
    """scikit-learn's transformer into a sparse graph of the neighbours within a radius."""


_patches.patch("sklearn.neighbors")
