"""A search index that is built once and asked many times."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Literal, NamedTuple, SupportsFloat, SupportsIndex

import numpy as np
from numpy import ndarray  # Looking it up in `np` is a measurable part of one query.
from numpy.typing import ArrayLike, NDArray

import open3dlike
from open3dlike._runtime.containers import advice_for_cloud
from open3dlike._runtime.hooks import submodule
from open3dlike._scans.targets import accept_as_target

_ops: Any = vars(open3dlike.ops)["_internal"]


Metric = Literal["euclidean", "L1", "Linf"]


class Nearest(NamedTuple):
    """What `Index.knn` finds."""

    indices: NDArray[np.int64]
    distances: NDArray[np.floating[Any]]


class Within(NamedTuple):
    """What `Index.radius` finds."""

    indices: NDArray[np.int64]
    row_splits: NDArray[np.int64]
    distances: NDArray[np.floating[Any]]


_build = _ops.index_build.named("Index")
_knn = _ops.index_knn.named("Index.knn", Nearest)
_radius = _ops.index_radius.named("Index.radius", Within)
_count = _ops.index_count.named("Index.count")
_pairs = _ops.index_pairs.named("Index.pairs")


def is_tracked(tensor: Any) -> bool:
    """Whether PyTorch's autograd may be following it."""
    return bool(submodule("torch._index").is_tracked(tensor))


def with_gradients(search: Any, handle: Any, get_points: Callable[[], Any], queries: Any) -> Any:
    """A search of the handle, in a form that records gradients if points or queries need them."""
    if handle.sources or (hasattr(queries, "requires_grad") and is_tracked(queries)):
        return functools.partial(
            submodule("torch._index").search_with_gradients, search, get_points
        )
    return search


def _as_rows(points: Any) -> Any:
    """Shape (N,) as (N, 1). A tensor stays a tensor, and a list of rows is not converted twice."""
    if advice_for_cloud(points):  # The op refuses it at once, and np.ndim would take minutes.
        return points
    if np.ndim(points[:1] if isinstance(points, list | tuple) else points) != 1:
        return points
    return (points if hasattr(points, "reshape") else np.asanyarray(points)).reshape(len(points), 1)


class Index:
    """Exact neighbour search in any number of dimensions.

    The index holds its own copy of the points. Several threads may query it at once, and it
    survives a fork and can be pickled. Each search chooses its metric. Distances are never squared,
    and limits include their boundary. A float32 index answers float64 queries as a float64 index of
    the same points would, with distances rounded to float32. On PyTorch's tensors, distances have
    gradients for the queries and for the points, as they were when the index was built.

    Parameters
    ----------
    points : array of shape (N, D), or (N,) on a line
        float32 stays float32; integers and lists become float64.
    row_splits : array of shape (B + 1,), optional
        Divides the points into batch items. Each search must then divide its queries likewise,
        and a query sees only its item's points. Indices count from the start of `points`.
    nan_policy : {"raise", "omit"}
        With "omit", a point with a NaN or infinite coordinate is nobody's neighbour, and such a
        query has none, instead of being an error. Indices still count all rows.

    See Also
    --------
    open3dlike.ops.neighbor_graph : The neighbours of every point, as the edges of a graph.
    open3dlike.ops.eigen_features : Normals and local shape, without neighbour lists.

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

    _nan_policy = "raise"
    _points: Any = None

    def __init__(
        self,
        points: ArrayLike,
        row_splits: ArrayLike | None = None,
        *,
        nan_policy: Literal["raise", "omit"] = "raise",
    ) -> None:
        self._handle = _build(_as_rows(points), row_splits, nan_policy)
        if nan_policy != self._nan_policy:
            self._nan_policy = nan_policy

    def knn(
        self,
        queries: ArrayLike,
        k: SupportsIndex,
        *,
        max_distance: SupportsFloat = math.inf,
        row_splits: ArrayLike | None = None,
        metric: Metric = "euclidean",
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
        metric : {"euclidean", "L1", "Linf"}
            "L1" sums the differences along the axes, and "Linf" takes the greatest.

        Returns
        -------
        indices, distances : arrays of shape (Q, k)
            Nearest first, with ties by lower index. Short rows are padded with -1 and inf.
            An omitted query gets -1 and NaN.
        """
        search = _knn
        if type(queries) is not ndarray or self._handle.sources:
            search = with_gradients(_knn, self._handle, self._get_points, queries)
        found: Nearest = search(
            self._handle, queries, k, max_distance, row_splits, self._nan_policy, metric
        )
        return found

    def radius(
        self,
        queries: ArrayLike,
        radius: ArrayLike,
        *,
        max_neighbors: SupportsIndex | None = None,
        sort: bool = False,
        return_distances: bool = False,
        row_splits: ArrayLike | None = None,
        metric: Metric = "euclidean",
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
        metric : {"euclidean", "L1", "Linf"}
            "L1" sums the differences along the axes, and "Linf" takes the greatest.

        Returns
        -------
        indices, row_splits, distances : arrays of shapes (E,), (Q + 1,) and (E,)
            Query i owns the entries from row_splits[i] up to row_splits[i + 1].
        """
        search = _radius
        if return_distances:
            search = with_gradients(_radius, self._handle, self._get_points, queries)
        found: Within = search(
            self._handle,
            queries,
            radius,
            max_neighbors,
            sort,
            return_distances,
            row_splits,
            self._nan_policy,
            metric,
        )
        return found

    def count(
        self,
        queries: ArrayLike,
        radius: ArrayLike,
        *,
        row_splits: ArrayLike | None = None,
        metric: Metric = "euclidean",
    ) -> NDArray[np.int64]:
        """Count, for each query, the points that `Index.radius` would find."""
        counts: NDArray[np.int64] = _count(
            self._handle, queries, radius, row_splits, self._nan_policy, metric
        )
        return counts

    def pairs(self, radius: SupportsFloat, *, metric: Metric = "euclidean") -> NDArray[np.int64]:
        """Find each pair of the index's own points that lie within a radius of each other.

        Parameters
        ----------
        radius : float
        metric : {"euclidean", "L1", "Linf"}

        Returns
        -------
        array of shape (E, 2)
            Rows (i, j) with i < j, in ascending order of j. Batch items are kept apart.
        """
        indices: NDArray[np.int64] = _pairs(self._handle, radius, metric)
        return indices.reshape(-1, 2)

    def _get_points(self) -> Any:
        """Out of the tree again, and kept, for the gradients of queries."""
        if self._points is None:
            self._points = _ops.index_points(self._handle).points
        return self._points

    def __getstate__(self) -> tuple[Any, ...]:
        # The tree is rebuilt on loading, so that its layout stays free to change.
        state: Any = super().__getstate__()
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        attributes = {
            name: value for name, value in attributes.items() if name not in ("_handle", "_points")
        }
        arrays = _ops.index_points(self._handle)
        if self._handle.sources:
            arrays = [each.detach().numpy() for each in arrays]
        return (2, *arrays, attributes, slots)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] not in (1, 2):
            raise ValueError(
                f"this Index was pickled in format {state[0]!r}, and open3dlike "
                f"{open3dlike.__version__} reads only formats 1 and 2: upgrade open3dlike"
            )
        _, points, row_splits, attributes, slots = (*state, {}, {}) if state[0] == 1 else state
        vars(self).update(attributes)
        for name, value in slots.items():
            setattr(self, name, value)
        self._handle = _ops.index_build(points, row_splits, self._nan_policy)


accept_as_target(Index, lambda index: nullcontext((index._handle, None)))
