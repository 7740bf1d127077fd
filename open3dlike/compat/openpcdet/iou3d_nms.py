"""`iou3d_nms_cuda`: overlap and suppression, seen from above. A box that is not finite is empty."""

import torch
from torch import Tensor

from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet._calling import check_shape, fill, writes

_PLANE = [0, 1, 3, 4, 6]


def _flat(name: str, boxes: Tensor) -> Tensor:
    """In float64, with zeros for what plays no part."""
    check_shape(name, boxes, None, 7)
    usable = boxes[:, _PLANE].isfinite().all(1, keepdim=True)
    return torch.where(usable & boxes.isfinite(), boxes, 0).double()


def _shared_and_sum(a: Tensor, b: Tensor, aligned: bool) -> tuple[Tensor, Tensor]:
    """The area that two boxes share, and the sum of their areas."""
    a, b = _flat("boxes_a", a), _flat("boxes_b", b)
    iou = ops.box_iou(a, b, "bev", aligned)
    a_areas, b_areas = (a[:, 3] * a[:, 4])[:, None], b[:, 3] * b[:, 4]
    if aligned:
        iou, b_areas = iou[:, None], b_areas[:, None]
    total = a_areas + b_areas
    return iou / (1 + iou) * total.clamp(min=0), total


def _iou(a: Tensor, b: Tensor, aligned: bool) -> Tensor:
    shared, total = _shared_and_sum(a, b, aligned)
    return shared / (total - shared).clamp(min=1e-8)


@writes("out")
def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    fill("out", out, _shared_and_sum(boxes_a, boxes_b, aligned=False)[0])


@writes("out")
def boxes_aligned_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    fill("out", out, _shared_and_sum(boxes_a, boxes_b, aligned=True)[0])


@writes("out")
def boxes_iou_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    fill("out", out, _iou(boxes_a, boxes_b, aligned=False))


@writes("out")
def boxes_aligned_iou_bev_cpu(boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    fill("out", out, _iou(boxes_a, boxes_b, aligned=True))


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
