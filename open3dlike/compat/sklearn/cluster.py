"""`DBSCAN` of `sklearn.cluster`."""

from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from open3dlike import ops
from open3dlike.compat import _patches
from open3dlike.compat.sklearn._estimators import (
    MOST_FEATURES_FOR_TREE,
    StandIn,
    is_radius_faster_there,
    our_metric,
    thread_count,
)

_DBSCAN: Any = _patches.original("sklearn.cluster", "DBSCAN")

__all__ = ["DBSCAN"]

_find_clusters: Any = ops.dbscan_with_cores


class DBSCAN(StandIn, _DBSCAN):  # type: ignore[misc]
    """scikit-learn's clustering by density, with its parameters, attributes and labels.

    Our op clusters dense data by the Euclidean, Manhattan and Chebyshev metrics, in memory that is
    linear in the points. The original does all else, such as `sample_weight` and Euclidean
    distances in over 15 dimensions.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Set `labels_`, `core_sample_indices_` and `components_`, and return the estimator."""
        if not sklearn.get_config()["skip_parameter_validation"]:
            self._validate_params()
        metric = our_metric(self)
        if metric is None or sample_weight is not None or issparse(X):
            return super().fit(X, y, sample_weight)
        points = validate_data(self, X)
        is_brute = self.algorithm == "brute" or (
            self.algorithm == "auto" and points.shape[1] > MOST_FEATURES_FOR_TREE
        )
        if is_radius_faster_there(metric, is_brute, points.shape[1]):
            return super().fit(X, y)
        found = _find_clusters.with_threads(thread_count(self.n_jobs, is_brute))(
            points.astype(np.float64, copy=False),
            float(self.eps),
            min(int(self.min_samples), len(points) + 1),
            metric=metric,
            compare_squares=True,
        )
        self.labels_ = found.labels
        self.core_sample_indices_ = np.flatnonzero(found.is_core)
        self.components_ = points.take(self.core_sample_indices_, axis=0)
        if not len(self.components_):
            self.components_ = np.empty((0, points.shape[1]))
        return self


_patches.patch("sklearn.cluster")
