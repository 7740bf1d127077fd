"""`roiaware_pool3d_cuda`: the points in boxes, and pooling over a grid of cells in each box."""

import torch
from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet._calling import MARGIN, check_shape, rows_and_ranks, writes

_CPU_MARGIN = 1e-2
_MAX, _MEAN = 0, 1
#: Of boxes times points, which bounds the lists of points in boxes.
_ENTRIES_AT_ONCE = 1 << 22


@writes("out")
def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """Writes the lowest box that holds each point, and leaves the other points alone."""
    lowest = ops.first_roi_of_points(points, boxes, MARGIN)
    check_shape("out", out, *lowest.shape)
    out.copy_(torch.where(lowest >= 0, lowest, out))


@writes("out")
def points_in_boxes_cpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    check_shape("boxes", boxes, None, 7)
    check_shape("points", points, None, 3)
    check_shape("out", out, len(boxes), len(points))
    out.zero_()
    step = max(_ENTRIES_AT_ONCE // max(len(points), 1), 1)
    for first in range(0, len(boxes), step):
        some = boxes[None, first : first + step]
        indices, splits = ops.points_in_rois(points[None], some, _CPU_MARGIN)
        out[first + torch.repeat_interleave(splits.diff()), indices] = 1


def _by_cell(tensor: Tensor) -> Tensor:
    return tensor.view(tensor.shape[:-1].numel(), tensor.shape[-1])


def _check_method(method: int) -> None:
    if method not in (_MAX, _MEAN):
        raise OpError(f"method must be 0 for the maximum or 1 for the mean, got {method!r}")


@writes("argmax", "members", "pooled")
def forward(
    boxes: Tensor,
    points: Tensor,
    features: Tensor,
    argmax: Tensor,
    members: Tensor,
    pooled: Tensor,
    method: int,
) -> None:
    """The results arrive zeroed, so only the occupied cells are written."""
    _check_method(method)
    check_shape("features", features, len(points), None)
    check_shape("members", members, len(boxes), None, None, None, None)
    for name, result in ("argmax", argmax), ("pooled", pooled):
        check_shape(name, result, *members.shape[:4], features.shape[1])
    *sides, room = members.shape[1:]
    indices, splits, cells = ops.roi_cells(points, boxes, MARGIN, *sides, room - 1)
    rows, ranks = rows_and_ranks(splits)
    _by_cell(members)[cells, 0] = splits.diff().to(members.dtype)
    _by_cell(members)[cells[rows], ranks + 1] = indices.to(members.dtype)
    values = features.index_select(0, indices)
    if method == _MEAN:
        _by_cell(pooled)[cells] = ops.segment_reduce(values, splits, "mean")[0].to(pooled.dtype)
        return
    argmax.fill_(-1)
    if len(indices):
        # Neither NaN nor -inf ever wins.
        values.nan_to_num_(-torch.inf, torch.inf, -torch.inf)
        highest, places = ops.segment_reduce(values, splits, "max")
        has_winner = highest > -torch.inf
        _by_cell(pooled)[cells] = torch.where(has_winner, highest, 0).to(pooled.dtype)
        _by_cell(argmax)[cells] = torch.where(has_winner, indices[places], -1).to(argmax.dtype)


@writes("grad_in")
def backward(
    members: Tensor, argmax: Tensor, grad_out: Tensor, grad_in: Tensor, method: int
) -> None:
    _check_method(method)
    check_shape("grad_in", grad_in, None, None)
    check_shape("members", members, None, None, None, None, None)
    for name, given in ("argmax", argmax), ("grad_out", grad_out):
        check_shape(name, given, *members.shape[:4], grad_in.shape[1])
    if not grad_in.numel():
        return
    if method == _MAX:
        cells = (_by_cell(argmax).amax(1) >= 0).nonzero()[:, 0]
        winners = _by_cell(argmax)[cells].long()
        shares = torch.where(winners >= 0, _by_cell(grad_out)[cells], 0)
        grad_in.scatter_add_(0, winners.clamp(min=0), shares)
        return
    cells = _by_cell(members)[:, 0].nonzero()[:, 0]
    counts = _by_cell(members)[cells, 0]
    rows, ranks = rows_and_ranks(torch.nn.functional.pad(counts.cumsum(0), (1, 0)))
    shares = _by_cell(grad_out)[cells] / counts[:, None]
    grad_in.index_add_(0, _by_cell(members)[cells[rows], ranks + 1].long(), shares[rows])
