"""`KDTree` and `cKDTree` of `scipy.spatial`.

Our ops answer for p = 1, 2 and infinity. All else goes to SciPy's own tree, which is built on first
need. As there, squared distances are held against the square of a radius.
"""

import abc
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import OpError
from open3dlike._open3dlike import rows_as_lists
from open3dlike.compat import _patches
from open3dlike.compat._searches import METRICS, on_threads
from open3dlike.compat.scipy._arguments import check_finite, read_ranks, searches_for, widen
from open3dlike.compat.scipy._counts import count_pairs

__all__ = ["KDTree", "cKDTree"]

_PICKLE_FORMAT = 1
_ORIGINAL_STATE_LENGTH = 10
_ORIGINAL_NAMES = {
    "cKDTree": ("scipy.spatial._ckdtree", "cKDTree"),
    "KDTree": ("scipy.spatial._kdtree", "KDTree"),
}
_LEAST_TO_SHARE = 1000
_FLOAT64 = np.dtype(np.float64)
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_one_thread = on_threads(1)


def _original_class(name: str) -> Any:
    try:
        return _patches.original("scipy.spatial", name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} needs SciPy for boxsize, weights, the tree's nodes, a p other than 1, 2 or "
            "inf, and a radius that is negative or NaN: pip install scipy",
            name=error.name,
        ) from error


def _as_list(indices: NDArray[np.int64]) -> Any:
    """In a long one, equal indices are one object."""
    if len(indices) < _LEAST_TO_SHARE:
        return indices.tolist()
    return rows_as_lists(indices, (0, len(indices)), False)[0]


def _original_of(tree: Any) -> Any:
    return tree._original if hasattr(tree, "_original_name") else tree


class cKDTree(metaclass=abc.ABCMeta):
    """SciPy's k-d tree for neighbour searches, with its arguments, results and attributes.

    Searches are exact, and `eps` only widens a radius past rounding. `leafsize`, `compact_nodes`
    and `balanced_tree` shape only the nodes that `tree`, `size` and `indices` show.

    Examples
    --------
    >>> cKDTree([[0, 0], [3, 4], [1, 0]]).query([3, 3])
    (1.0, 1)
    """

    _original_name = "cKDTree"
    _single_index: Any = int  # the type of the index that a lone query with k=1 gives
    _refuses_complex = False
    __metrics: dict[float, str]  # those that our ops answer for

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points = self._as_floats(data)
        points = points.copy() if copy_data else np.ascontiguousarray(points)
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(
                f"data must be of shape (n, m), with n points of dimension m, not {points.shape}"
            )
        if leafsize < 1:
            raise ValueError("leafsize must be at least 1")
        self.__start(points, int(leafsize), compact_nodes, balanced_tree, boxsize)

    # The names of the state are private to this class, since its subclasses are other people's.
    def __start(
        self, points: Any, leafsize: int, compact_nodes: bool, balanced_tree: bool, boxsize: Any
    ) -> None:
        self.__points = points
        self.__options = leafsize, compact_nodes, balanced_tree, boxsize
        if boxsize is not None:
            self.__metrics = {}
            self.__options = leafsize, compact_nodes, balanced_tree, self._original.boxsize
            return
        self.__metrics = METRICS
        try:
            self.__index = _one_thread.build(points)
        except OpError:
            check_finite(points, "data")
            raise

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """SciPy's own trees, which old pickles give, stay instances of what now has their name."""
        names = [(each.__module__, each.__name__) for each in other.__mro__]
        if cls.__module__ == __name__ and _ORIGINAL_NAMES[cls.__name__] in names:
            return True
        return NotImplemented

    @functools.cached_property
    def _original(self) -> Any:
        leafsize, compact_nodes, balanced_tree, boxsize = self.__options
        return _original_class(self._original_name)(
            self.__points, leafsize, compact_nodes, False, balanced_tree, boxsize
        )

    @property
    def data(self) -> NDArray[np.float64]:
        """The points, of shape (n, m)."""
        points: NDArray[np.float64] = self.__points
        return points

    @property
    def n(self) -> int:
        """The number of points."""
        return len(self.__points)

    @property
    def m(self) -> int:
        """Their dimension."""
        return int(self.__points.shape[1])

    @property
    def leafsize(self) -> int:
        """As it was given."""
        return self.__options[0]

    @property
    def boxsize(self) -> Any:
        """The period along each axis, or None."""
        return self.__options[3]

    @functools.cached_property
    def mins(self) -> Any:
        """The least value along each axis."""
        return self.__points.min(axis=0) if self.n else np.zeros(self.m)

    @functools.cached_property
    def maxes(self) -> Any:
        """The greatest value along each axis."""
        return self.__points.max(axis=0) if self.n else np.zeros(self.m)

    @property
    def tree(self) -> Any:
        """The root of SciPy's tree."""
        return self._original.tree

    @property
    def size(self) -> Any:
        """The number of nodes in SciPy's tree."""
        return self._original.size

    @property
    def indices(self) -> Any:
        """The points in the order of SciPy's tree."""
        return self._original.indices

    def _build_weights(self, weights: ArrayLike) -> Any:
        return self._original._build_weights(weights)

    def _as_floats(self, values: Any) -> NDArray[np.float64]:
        array = np.asarray(values)
        if array.dtype.kind == "c" and self._refuses_complex:
            raise TypeError("KDTree does not work with complex data")
        return array.astype(_FLOAT64, copy=False)

    def __read_queries(self, x: Any) -> tuple[NDArray[np.float64], tuple[int, ...]]:
        """In one or two axes, and the shape that they had before their last."""
        if type(x) is not np.ndarray or x.dtype is not _FLOAT64:
            x = self._as_floats(x)
        shape, dims = x.shape or (1,), self.__points.shape[1]
        if shape[-1] != dims:
            raise ValueError(f"x must consist of vectors of length {dims} but has shape {shape}")
        return (x if 0 < x.ndim < 3 else x.reshape(-1, dims)), shape[:-1]

    def __metric_with(self, other: Any, p: float, method: str) -> str | None:
        """Checks a second tree. None if this search is for SciPy."""
        metric = self.__metrics.get(float(p))
        if other is self:
            return metric
        if not isinstance(other, cKDTree):
            raise TypeError(f"{method}: other must be a KDTree, got {type(other).__name__}")
        if other.m != self.__points.shape[1]:
            raise ValueError(f"Trees passed to {method} have different dimensionality")
        return metric

    @staticmethod
    def __index_of(tree: Any) -> Any:
        try:
            return tree.__index
        except AttributeError:  # It is periodic, or SciPy's own.
            return _one_thread.build(tree.data)

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """Give the distances and indices of the k nearest points, or of the ranks in a list `k`.

        A miss is inf and `n`. Only points closer than `distance_upper_bound` count.
        """
        metric, bound = self.__metrics.get(float(p)), distance_upper_bound
        if metric is None or not bound >= 0:
            if p < 1:
                raise ValueError("Only p-norms with 1<=p<=infinity permitted")
            return self._original.query(x, k, eps, p, bound, workers)  # type: ignore[no-any-return]
        count, ranks, most = len(self.__points), None, k
        if type(k) is not int or k < 1:
            ranks = np.minimum(read_ranks(k), count + 1)
            most = int(ranks.max())
        queries, shape = self.__read_queries(x)
        knn = (_one_thread if workers == 1 else searches_for(workers)).knn
        is_bounded = bound < math.inf
        try:
            indices, distances = knn(
                self.__index, queries, most, bound, None, "raise", metric, is_bounded
            )
        except OpError:
            check_finite(queries, "'x'")
            raise
        if ranks is not None:
            indices, distances = indices.take(ranks - 1, 1), distances.take(ranks - 1, 1)
        if is_bounded or most > count:
            is_squared = is_bounded and metric == "euclidean"
            is_miss = distances >= (float(bound) * float(bound) if is_squared else bound)
            np.putmask(indices, is_miss, count)
            np.putmask(distances, is_miss, math.inf)
            if is_squared:
                np.sqrt(distances, distances)
        if (ranks is not None and not np.isscalar(k)) or k != 1:
            if len(shape) == 1:
                return distances, indices
            shape += distances.shape[1:]
        elif not shape:
            return distances.item(), self._single_index(indices.item())
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Give the indices within `r` of a point as a list, and of many as an array of lists.

        They ascend whatever `return_sorted` is, so a point gets the same list alone and among many.
        """
        queries, shape = self.__read_queries(x)
        metric = self.__metrics.get(float(p))
        if isinstance(r, float | int):
            radii, is_plain = float(r), r >= 0
        else:
            each = np.empty(shape)
            each[...] = r
            radii, is_plain = each.ravel(), (each >= 0).all()  # type: ignore[assignment]
        if metric is None or not is_plain:
            return self._original.query_ball_point(
                x, r, p, eps, workers, return_sorted, return_length
            )
        searches = _one_thread if workers == 1 else searches_for(workers)
        radii = widen(radii, eps)
        try:
            if return_length:
                lengths = searches.count(self.__index, queries, radii, None, "raise", metric, True)
                return lengths.reshape(shape)[()]
            indices, splits, _ = searches.radius(
                self.__index, queries, radii, None, False, False, None, "raise", metric, True
            )
        except OpError:
            check_finite(queries, "'x'")
            raise
        rows = rows_as_lists(indices, splits, True)
        if not shape:
            return rows[0]
        return np.fromiter(rows, object, len(rows)).reshape(shape)

    def query_ball_tree(
        self, other: Any, r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """List, for each point of this tree, the points of `other` within `r`."""
        metric = self.__metric_with(other, p, "query_ball_tree")
        if metric is None or not r >= 0:
            return self._original.query_ball_tree(_original_of(other), r, p, eps)  # type: ignore[no-any-return]
        indices, splits, _ = _one_thread.radius(
            self.__index_of(other),
            self.__points,
            widen(float(r), eps),
            None,
            False,
            False,
            None,
            "raise",
            metric,
            True,
        )
        return rows_as_lists(indices, splits, True)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Give the pairs (i, j) within `r`, with i < j, as a "set" or an "ndarray"."""
        metric = self.__metrics.get(float(p))
        if metric is None or not r >= 0:
            return self._original.query_pairs(r, p, eps, output_type)
        if output_type not in ("set", "ndarray"):
            raise ValueError(f"Invalid output type {output_type!r}")
        indices = _one_thread.pairs(self.__index, widen(float(r), eps), metric, True)
        if output_type == "ndarray":
            return indices.reshape(-1, 2)
        both = iter(_as_list(indices))
        return set(zip(both, both))  # noqa: B905

    def count_neighbors(
        self, other: Any, r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """Count the pairs of a point here and one in `other` within each radius, or in each bin."""
        metric = self.__metric_with(other, p, "count_neighbors")
        given = np.asarray(r, _FLOAT64)
        if given.ndim > 1:
            raise ValueError("r must be either a single value or a one-dimensional array of values")
        radii = given.ravel()
        if metric is None or weights is not None or not (radii >= 0).all():
            return self._original.count_neighbors(_original_of(other), r, p, weights, cumulative)
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting")
        # Whole nodes of the index count at once, so the larger cloud goes there.
        larger, smaller = (self, other) if self.n >= other.n else (other, self)
        counts = count_pairs(self.__index_of(larger), larger.n, smaller.data, radii, metric)
        if not cumulative:
            counts[1:] -= counts[:-1]
        return counts if given.ndim else int(counts[0])

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Give the distances up to `max_distance` from each point here to those of `other`.

        `output_type` is "dok_matrix", "coo_matrix", "dict" or "ndarray". The first two need SciPy.
        """
        metric = self.__metric_with(other, p, "sparse_distance_matrix")
        is_known = output_type in ("dok_matrix", "coo_matrix", "dict", "ndarray")
        if metric is None or not max_distance >= 0 or not is_known:
            return self._original.sparse_distance_matrix(
                _original_of(other), max_distance, p, output_type
            )
        columns, splits, distances = _one_thread.radius(
            self.__index_of(other),
            self.__points,
            float(max_distance),
            None,
            False,
            True,
            None,
            "raise",
            metric,
            True,
        )
        if metric == "euclidean":
            np.sqrt(distances, distances)
        rows = np.arange(len(self.__points)).repeat(splits[1:] - splits[:-1])
        if output_type == "ndarray":
            entries = np.empty(len(rows), _ENTRY)
            entries["i"], entries["j"], entries["v"] = rows, columns, distances
            return entries
        if output_type == "dict":
            return dict(zip(zip(_as_list(rows), _as_list(columns)), distances.tolist()))  # noqa: B905
        from scipy.sparse import coo_matrix

        matrix = coo_matrix((distances, (rows, columns)), shape=(self.n, other.n))
        if output_type == "coo_matrix":
            return matrix
        matrix.has_canonical_format = True  # It has no duplicates, so this spares a sort.
        return matrix.todok()

    def __getstate__(self) -> tuple[Any, ...]:
        # The tree is rebuilt on loading. What a subclass has added is kept.
        added = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_cKDTree__") and name != "_original"
        }
        return _PICKLE_FORMAT, self.__points, self.__options, added

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if len(state) == _ORIGINAL_STATE_LENGTH:  # A user's subclass, pickled on SciPy's class.
            _, points, _, _, leafsize, _, _, _, boxsize, _ = state
            state = _PICKLE_FORMAT, points, (leafsize, True, True, boxsize), {}
        if state[0] != _PICKLE_FORMAT:
            raise ValueError(
                f"this tree was pickled in format {state[0]!r}, and this open3dlike reads only "
                f"format {_PICKLE_FORMAT}: upgrade open3dlike"
            )
        _, points, options, added = state
        vars(self).update(added)
        self.__start(points, *options)


class _OfOriginal:
    """An attribute of SciPy's class."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        try:
            return getattr(_original_class("KDTree"), self.name)
        except ModuleNotFoundError as error:
            raise AttributeError(str(error)) from error


class KDTree(cKDTree):
    """The same as `cKDTree`, with a `leafsize` of 10 and SciPy's other classes of nodes.

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4], [1, 0]]).query_ball_point([[0, 0], [3, 3]], 1)
    array([list([0, 2]), list([1])], dtype=object)
    """

    _original_name = "KDTree"
    _single_index = np.intp
    _refuses_complex = True

    node = _OfOriginal()
    innernode = _OfOriginal()
    leafnode = _OfOriginal()

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)
