"""Reductions along the first axis: by our ops on the CPU, and by PyTorch's own on other devices.

Each gives the values, in at least 32 bits, and the winning rows of an extreme. A mean takes floats.
"""

import torch
from torch import Tensor

from open3dlike.compat._torch import ops


def suits_our_ops(src: Tensor) -> bool:
    return src.is_cpu


def by_index(rows: Tensor, index: Tensor, size: int, reduce: str) -> tuple[Tensor, Tensor]:
    """Our op would leave out a row whose index is -1, so the caller must refuse that."""
    if not suits_our_ops(rows):
        return _with_pytorch(rows, index, size, reduce)
    values, arg = ops.scatter_reduce(rows, index, size, reduce, lenient=True)
    return values, arg


def by_splits(rows: Tensor, splits: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """The splits must ascend from the first row to the last. Only our op checks that."""
    if not suits_our_ops(rows):
        index = torch.repeat_interleave(splits.diff(), output_size=rows.shape[0])
        return _with_pytorch(rows, index, splits.shape[0] - 1, reduce)
    values, arg = ops.segment_reduce(rows, splits, reduce, lenient=True)
    return values, arg


def _with_pytorch(rows: Tensor, index: Tensor, size: int, reduce: str) -> tuple[Tensor, Tensor]:
    """Nothing here waits for the device."""
    least_dtype = torch.float32 if rows.is_floating_point() else torch.int32
    rows, index = rows.to(torch.promote_types(rows.dtype, least_dtype)), index.long()
    shape, column = (size, *rows.shape[1:]), (-1, *[1] * (rows.ndim - 1))
    if reduce in ("min", "max") and rows.shape[0]:
        places = torch.arange(rows.shape[0], device=rows.device).reshape(column)
        arg = _winners(rows.detach(), index.reshape(column).expand_as(rows), places, shape, reduce)
        values = rows.gather(0, arg.clamp(max=rows.shape[0] - 1))
        return values.masked_fill(arg == rows.shape[0], 0), arg
    sums = rows.new_zeros(shape).index_add_(0, index, rows)
    if reduce == "mean":
        counts = index.new_zeros(size).index_add_(0, index, torch.ones_like(index))
        sums = sums / counts.clamp_(min=1)[(slice(None), *[None] * (rows.ndim - 1))]
    return sums, index.new_zeros(shape if reduce in ("min", "max") else 0)


def _winners(
    rows: Tensor, index: Tensor, places: Tensor, shape: tuple[int, ...], reduce: str
) -> Tensor:
    """The first row that holds each extreme, or the number of rows if none does."""
    loser = -torch.inf if reduce == "max" else torch.inf
    if rows.is_floating_point():
        rows = rows.masked_fill(rows.isnan(), loser)
    best = rows.new_zeros(shape).scatter_reduce_(0, index, rows, f"a{reduce}", include_self=False)
    wins = rows == best.gather(0, index)
    if rows.is_floating_point():
        wins &= rows != loser
    candidates = torch.where(wins, places, rows.shape[0])
    return index.new_full(shape, rows.shape[0]).scatter_reduce_(0, index, candidates, "amin")
