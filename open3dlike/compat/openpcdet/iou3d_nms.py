"""`iou3d_nms_cuda`: overlap and suppression, seen from above. A box that is not finite is empty."""

import itertools

import torch
from torch import Tensor

from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet._calling import check_shape, fill, writes

_PLANE = [0, 1, 3, 4, 6]
#: A matrix is filled in tiles of this side, so that the steps in float64 take little memory.
_TILE = 512


def _flat(name: str, boxes: Tensor) -> Tensor:
    """In float64, with zeros for what plays no part."""
    check_shape(name, boxes, None, 7)
    usable = boxes[:, _PLANE].isfinite().all(1, keepdim=True)
    return torch.where(usable & boxes.isfinite(), boxes, 0).double()


def _measure(a: Tensor, b: Tensor, aligned: bool, as_iou: bool) -> Tensor:
    """The IoU of flat boxes, or the area that they share."""
    iou: Tensor = ops.box_iou(a, b, "bev", aligned)
    a_areas, b_areas = (a[:, 3] * a[:, 4])[:, None], b[:, 3] * b[:, 4]
    if aligned:
        iou, b_areas = iou[:, None], b_areas[:, None]
    total = a_areas + b_areas
    shared = iou.div_(1 + iou).mul_(total.clamp(min=0))
    return shared.div_(total.sub_(shared).clamp_(min=1e-8)) if as_iou else shared


def _fill_matrix(boxes_a: Tensor, boxes_b: Tensor, out: Tensor, as_iou: bool) -> None:
    a, b = _flat("boxes_a", boxes_a), _flat("boxes_b", boxes_b)
    check_shape("out", out, len(a), len(b))
    for row, column in itertools.product(range(0, len(a), _TILE), range(0, len(b), _TILE)):
        rows, columns = slice(row, row + _TILE), slice(column, column + _TILE)
        out[rows, columns] = _measure(a[rows], b[columns], aligned=False, as_iou=as_iou)


def _fill_aligned(boxes_a: Tensor, boxes_b: Tensor, out: Tensor, as_iou: bool) -> None:
    a, b = _flat("boxes_a", boxes_a), _flat("boxes_b", boxes_b)
    fill("out", out, _measure(a, b, aligned=True, as_iou=as_iou))


@writes("out")
def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    _fill_matrix(boxes_a, boxes_b, out, as_iou=False)


@writes("out")
def boxes_aligned_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    _fill_aligned(boxes_a, boxes_b, out, as_iou=False)


@writes("out")
def boxes_iou_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    _fill_matrix(boxes_a, boxes_b, out, as_iou=True)


@writes("out")
def boxes_aligned_iou_bev_cpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    _fill_aligned(boxes_a, boxes_b, out, as_iou=True)


paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu
boxes_iou_bev_cpu = boxes_iou_bev_gpu


@writes("keep")
def nms_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """The boxes come best first. Returns how many rows it has put at the start of `keep`."""
    check_shape("keep", keep, len(boxes))
    kept = ops.box_nms(_flat("boxes", boxes).float(), torch.zeros(len(boxes)), threshold)
    keep[: len(kept)] = kept
    return len(kept)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    check_shape("boxes", boxes, None, 7)
    return nms_gpu(torch.nn.functional.pad(boxes[:, :6], (0, 1)), keep, threshold)
