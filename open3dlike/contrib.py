"""The functions of `open3d.ml.contrib`: grid subsampling, and the overlap of turned boxes."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from open3dlike import ops as _ops

__all__ = ["iou_3d_cpu", "iou_bev_cpu"]

_internal: Any = _ops._internal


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
