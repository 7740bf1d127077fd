"""A map that grows scan by scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import open3dlike
from open3dlike._scans.index import Nearest, is_tracked, with_gradients
from open3dlike._scans.targets import Handles, accept_as_target
from open3dlike._scans.turns import Turns

_ops: Any = vars(open3dlike.ops)["_internal"]
_create = _ops.voxel_map_create.named("VoxelMap")
_insert = _ops.voxel_map_insert.named("VoxelMap.insert")
_remove_beyond = _ops.voxel_map_remove_beyond.named("VoxelMap.remove_beyond")
_knn = _ops.voxel_map_knn.named("VoxelMap.knn", Nearest)
_PICKLE_FORMAT = 1


class VoxelMap:
    """A cloud that keeps one point for each voxel, to register scans onto and to add them to.

    `ops.icp` and `ops.pose_confidence` take it as their target. Those calls and `insert` cost what
    the scan costs, however large the map is. A point's normal comes from its 20 nearest in the map
    as it is at the time. Any number of threads may use a map: readers work at once, and a change
    waits for its turn. It can be pickled, and `np.asarray` gives its points.

    Parameters
    ----------
    voxel_size : float
        The side of a voxel. A point's voxel is floor(p / voxel_size), as in `ops.voxel_sample`.

    See Also
    --------
    open3dlike.ops.icp : Registers a scan onto the map.
    open3dlike.Index : A search among points that never change.

    Examples
    --------
    >>> world = VoxelMap(1.0)
    >>> world.insert([[0, 0, 0], [0.5, 0, 0], [3, 4, 0]])
    >>> world.knn([3, 0, 0], k=2)
    Nearest(indices=array([[0, 1]]), distances=array([[3., 4.]]))
    >>> world.remove_beyond([3, 3, 0], 2)
    >>> len(world), world.points
    (1, array([[3., 4., 0.]]))
    """

    __module__ = "open3dlike"  # Pickles name the class by this.

    def __init__(self, voxel_size: SupportsFloat) -> None:
        self._handle = _create(voxel_size)
        self._voxel_size = float(voxel_size)
        self._turns = Turns()

    @property
    def voxel_size(self) -> float:
        """The side of a voxel."""
        return self._voxel_size

    @property
    def points(self) -> NDArray[np.floating[Any]]:
        """A copy of the points, oldest first. They are float32 if all that came were."""
        with self._turns.take(writes=False):
            return self._copy_points()

    def insert(self, points: ArrayLike, *, nan_policy: Literal["raise", "omit"] = "raise") -> None:
        """Add the first point that falls into each empty voxel.

        A call that fails or is interrupted adds none.

        Parameters
        ----------
        points : array of shape (N, 3), or (N, 2) for a map of the plane
            In the map's frame: `scan @ pose[:3, :3].T + pose[:3, 3]`.
        nan_policy : {"raise", "omit"}
            With "omit", a row with a NaN or infinite coordinate is left out.
        """
        # A map outlives a training step, so no backward pass could reach its points, or refuse to.
        if getattr(points, "requires_grad", False) and is_tracked(points):
            raise NotImplementedError("VoxelMap.insert: points can get no gradient, so detach it")
        with self._turns.take(writes=True):
            _insert(self._handle, points, nan_policy)

    def remove_beyond(self, center: ArrayLike, radius: SupportsFloat) -> None:
        """Drop the points that are further than `radius` from `center`.

        The others keep their order, so their indices change. This looks at the whole map.
        """
        with self._turns.take(writes=True):
            _remove_beyond(self._handle, center, radius)

    def knn(
        self,
        queries: ArrayLike,
        k: SupportsIndex,
        *,
        nan_policy: Literal["raise", "omit"] = "raise",
    ) -> Nearest:
        """Find the k nearest points of each query, exactly.

        Parameters
        ----------
        queries : array of shape (Q, D), or (D,) for one
        k : int
            At least 1. It may exceed the number of points.
        nan_policy : {"raise", "omit"}
            With "omit", a query with a NaN or infinite coordinate gets -1 and NaN.

        Returns
        -------
        indices, distances : arrays of shape (Q, k)
            Rows of `points`, nearest first, with ties by lower index. Short rows are padded with
            -1 and inf. On PyTorch's tensors, the distances have gradients for the queries.
        """
        with self._turns.take(writes=False):
            search = with_gradients(_knn, self._handle, self._copy_points, queries)
            found: Nearest = search(self._handle, queries, k, nan_policy)
        return found

    def _copy_points(self) -> NDArray[np.floating[Any]]:
        points: NDArray[np.floating[Any]] = _ops.voxel_map_points(self._handle)
        return points

    def __len__(self) -> int:
        with self._turns.take(writes=False):
            return int(_ops.voxel_map_count(self._handle))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the points of a VoxelMap can only be copied")
        return np.asarray(self.points, dtype)

    def __repr__(self) -> str:
        return f"<VoxelMap of {len(self):,} points in voxels of {self._voxel_size:g}>"

    def __getstate__(self) -> tuple[Any, ...]:
        # The tree and the normals follow from the points, so their layout stays free to change.
        own = "_handle", "_voxel_size", "_turns"
        attributes = {name: value for name, value in vars(self).items() if name not in own}
        return _PICKLE_FORMAT, self._voxel_size, self.points, attributes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise ValueError(
                f"this VoxelMap was pickled in format {state[0]!r}, and open3dlike "
                f"{open3dlike.__version__} reads only format {_PICKLE_FORMAT}: upgrade open3dlike"
            )
        _, voxel_size, points, attributes = state
        VoxelMap.__init__(self, voxel_size)
        VoxelMap.insert(self, points)
        vars(self).update(attributes)

    @contextmanager
    def _lend(self) -> Iterator[Handles]:
        with self._turns.take(writes=False):
            yield None, self._handle


accept_as_target(VoxelMap, VoxelMap._lend)
