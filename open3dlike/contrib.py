"""The functions of `open3d.ml.contrib`: grid subsampling, and the overlap of turned boxes."""

from typing import Any, overload

from numpy.typing import ArrayLike, NDArray

from open3dlike import ops as _ops

__all__ = ["iou_3d_cpu", "iou_bev_cpu", "subsample", "subsample_batch"]

_internal: Any = _ops._internal


@overload
def subsample(
    points: ArrayLike,
    features: None = None,
    classes: None = None,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> NDArray[Any]: ...
@overload
def subsample(
    points: ArrayLike,
    features: ArrayLike,
    classes: ArrayLike | None = None,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> tuple[NDArray[Any], ...]: ...
@overload
def subsample(
    points: ArrayLike,
    features: ArrayLike | None = None,
    classes: ArrayLike = ...,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> tuple[NDArray[Any], ...]: ...
def subsample(
    points: ArrayLike,
    features: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> NDArray[Any] | tuple[NDArray[Any], ...]:
    """Merge the points of each grid cell into their mean, as KPConv and RandLA-Net do.

    The grid starts at o = floor(lowest coordinate * (1 / sampleDl)) * sampleDl on each axis, and
    the cell of a point is floor((p - o) / sampleDl). Where o is so far away that float32 would
    merge cells, this is computed in float64. Do not rely on the order of the cells.

    Parameters
    ----------
    points : (N, 3) float32 or float64, finite
    features : (N, C) float32 or float64, optional
        A cell gets their mean.
    classes : (N,) integers, optional
        A cell gets the most frequent, and of those the smallest.
    sampleDl : float
        The side of a cell.
    verbose : int
        Changes nothing.

    Returns
    -------
    points, or (points[, features][, classes])
        A row for each occupied cell. A tuple if features or classes were given.

    See Also
    --------
    subsample_batch, open3dlike.ops.voxel_sample, open3dlike.ops.voxel_pooling

    Examples
    --------
    >>> from open3dlike import contrib
    >>> points = [[0.25, 0, 0], [0.5, 0, 0], [0.75, 0, 0]]
    >>> contrib.subsample(points, classes=[1, 7, 1], sampleDl=1.0)
    (array([[0.5, 0. , 0. ]]), array([1]))
    """
    results = _present(_internal.subsample(points, features, classes, sampleDl, verbose))
    return results if len(results) > 1 else results[0]


def subsample_batch(
    points: ArrayLike,
    batches: ArrayLike,
    features: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    sampleDl: float = 0.1,
    method: str = "barycenters",
    max_p: int = 0,
    verbose: int = 0,
) -> tuple[NDArray[Any], ...]:
    """`subsample` each of several clouds that lie one after another.

    Parameters
    ----------
    points : (N, 3) float32 or float64, finite
    batches : (B,) integers
        How many points each cloud has. These are lengths that sum to N, and not row splits.
    features : (N, C) float32 or float64, optional
        A cell gets their mean.
    classes : (N,) integers, optional
        A cell gets the most frequent, and of those the smallest.
    sampleDl : float
        The side of a cell.
    method : "barycenters"
        There is only this one.
    max_p : int
        If positive, a cloud keeps this many cells: those whose first points come earliest.
    verbose : int
        Changes nothing.

    Returns
    -------
    (points, batches[, features][, classes])
        A row for each occupied cell, cloud by cloud, and the new lengths.

    Examples
    --------
    >>> from open3dlike import contrib
    >>> points = [[0.25, 0, 0], [0.75, 0, 0], [0.75, 0, 0]]
    >>> points, batches = contrib.subsample_batch(points, [2, 1], sampleDl=1.0)
    >>> points[:, 0], batches
    (array([0.5 , 0.75]), array([1, 1]))
    """
    return _present(
        _internal.subsample_batch(
            points, batches, features, classes, sampleDl, method, max_p, verbose
        )
    )


def _present(results: tuple[NDArray[Any] | None, ...]) -> tuple[NDArray[Any], ...]:
    return tuple(each for each in results if each is not None)


def iou_bev_cpu(boxes_a: ArrayLike, boxes_b: ArrayLike) -> NDArray[Any]:
    """The intersection over union of every pair of turned rectangles.

    A box is the two coordinates of its centre, its first and second side, and its angle in radians.
    The first side lies along (cos, -sin) of the angle. Boxes that are apart give exactly 0, and so
    does a box with a side that is not positive.

    Parameters
    ----------
    boxes_a : (n, 5) float32 or float64, finite
    boxes_b : (m, 5) float32 or float64, finite

    Returns
    -------
    (n, m) array, in [0, 1]

    Examples
    --------
    >>> from open3dlike import contrib
    >>> contrib.iou_bev_cpu([[0, 0, 4, 2, 0]], [[0, 0, 2, 2, 0], [9, 0, 4, 2, 0]])
    array([[0.5, 0. ]])
    """
    overlaps: NDArray[Any] = _internal.iou_bev_cpu(boxes_a, boxes_b)
    return overlaps


def iou_3d_cpu(boxes_a: ArrayLike, boxes_b: ArrayLike) -> NDArray[Any]:
    """The intersection over union, by volume, of every pair of boxes in camera coordinates.

    A box is x, y, z, its first side, its height, its second side, and its angle in radians. It
    turns in the (x, z) plane as in `iou_bev_cpu`, and reaches from y - height to y.

    Parameters
    ----------
    boxes_a : (n, 7) float32 or float64, finite
    boxes_b : (m, 7) float32 or float64, finite

    Returns
    -------
    (n, m) array, in [0, 1]

    Examples
    --------
    >>> from open3dlike import contrib
    >>> contrib.iou_3d_cpu([[0, 0, 0, 4, 2, 2, 0]], [[0, 0, 0, 2, 1, 2, 0]])
    array([[0.25]])
    """
    overlaps: NDArray[Any] = _internal.iou_3d_cpu(boxes_a, boxes_b)
    return overlaps
