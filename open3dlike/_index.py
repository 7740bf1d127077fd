"""A search index that is built once and asked many times."""

import math
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

import open3dlike

_FORMAT = 1
_ops: Any = vars(open3dlike.ops)["_internal"]


class Nearest(NamedTuple):
    """What `Index.knn` finds."""

    indices: NDArray[np.int64]
    distances: NDArray[np.floating[Any]]


class Within(NamedTuple):
    """What `Index.radius` finds."""

    indices: NDArray[np.int64]
    row_splits: NDArray[np.int64]
    distances: NDArray[np.floating[Any]]


class Index:
    """Exact neighbour search in any number of dimensions.

    The index holds its own copy of the points. Several threads may query it at once, and it
    survives a fork and can be pickled. Distances are Euclidean, not squared, and limits include
    their boundary. Queries and limits are rounded to the dtype of the points.

    Parameters
    ----------
    points : array of shape (N, D)
        Finite coordinates. float32 stays float32; integers and lists become float64.
    row_splits : array of shape (B + 1,), optional
        Divides the points into batch items. Each search must then divide its queries likewise,
        and a query sees only its item's points. Indices count from the start of `points`.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [1, 0]])
    >>> index.knn([0, 0], k=2)
    Nearest(indices=array([[0, 2]]), distances=array([[0., 1.]]))
    >>> index.radius([[0, 0], [3, 3]], 1, sort=True).indices
    array([0, 2, 1])
    >>> index.count([[0, 0], [3, 3]], 1)
    array([2, 1])
    """

    __module__ = "open3dlike"  # Pickles name the class by this.

    def __init__(self, points: ArrayLike, row_splits: ArrayLike | None = None) -> None:
        self._handle = _ops.index_build(points, row_splits)

    def knn(
        self,
        queries: ArrayLike,
        k: SupportsIndex,
        *,
        max_distance: SupportsFloat = math.inf,
        row_splits: ArrayLike | None = None,
    ) -> Nearest:
        """Find the k nearest points of each query.

        Parameters
        ----------
        queries : array of shape (Q, D), or (D,) for one
        k : int
            At least 1. It may exceed the number of points.
        max_distance : float
            Leave out points that are further away.
        row_splits : array of shape (B + 1,), optional
            Divides the queries into the index's batch items.

        Returns
        -------
        indices, distances : arrays of shape (Q, k)
            Nearest first, with ties by lower index. Short rows are padded with -1 and inf.
        """
        found = _ops.index_knn(self._handle, queries, k, max_distance, row_splits)
        return tuple.__new__(Nearest, found)  # _make would be a tenth of a single query's time.

    def radius(
        self,
        queries: ArrayLike,
        radius: ArrayLike,
        *,
        max_neighbors: SupportsIndex | None = None,
        sort: bool = False,
        return_distances: bool = False,
        row_splits: ArrayLike | None = None,
    ) -> Within:
        """Find the points within a radius of each query.

        Parameters
        ----------
        queries : array of shape (Q, D), or (D,) for one
        radius : float, or array of shape (Q,)
        max_neighbors : int, optional
            Keep only this many of each row: the nearest.
        sort : bool
            Whether rows must be nearest first, with ties by lower index.
        return_distances : bool
            Whether to fill `distances`, which is otherwise empty.
        row_splits : array of shape (B + 1,), optional
            Divides the queries into the index's batch items.

        Returns
        -------
        indices, row_splits, distances : arrays of shapes (E,), (Q + 1,) and (E,)
            Query i owns the entries from row_splits[i] up to row_splits[i + 1].
        """
        return Within._make(
            _ops.index_radius(
                self._handle, queries, radius, max_neighbors, sort, return_distances, row_splits
            )
        )

    def count(
        self, queries: ArrayLike, radius: ArrayLike, *, row_splits: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Count, for each query, the points that `Index.radius` would find."""
        counts: NDArray[np.int64] = _ops.index_count(self._handle, queries, radius, row_splits)
        return counts

    def __getstate__(self) -> tuple[Any, ...]:
        # The tree is rebuilt on loading, so that its layout stays free to change.
        return _FORMAT, *_ops.index_points(self._handle)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _FORMAT:
            raise ValueError(
                f"this Index was pickled in format {state[0]!r}, and open3dlike "
                f"{open3dlike.__version__} reads only format {_FORMAT}: upgrade open3dlike"
            )
        self._handle = _ops.index_build(*state[1:])
