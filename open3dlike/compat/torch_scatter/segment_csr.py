"""Reductions along the last axis of row splits, and their inverse."""

import math

import torch
from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import scriptable
from open3dlike.compat._tracing import (
    at_least_one,
    count_of_groups,
    is_empty,
    is_traced,
    may_hold,
    require,
)
from open3dlike.compat.torch_scatter import _rows
from open3dlike.compat.torch_scatter._groups import (
    broadcasts,
    check_integers,
    check_out,
    in_dtype,
    reducer,
)


def _last_axis(indptr: Tensor, src: Tensor) -> int:
    check_integers("indptr", indptr)
    leading = zip(indptr.shape[:-1], src.shape, strict=False)
    if not 1 <= indptr.ndim <= src.ndim or not all(broadcasts(a, b) for a, b in leading):
        raise OpError(
            f"indptr of shape {tuple(indptr.shape)} does not fit src of shape {tuple(src.shape)}"
        )
    return indptr.ndim - 1


def _check_pointers(indptr: Tensor, length: int) -> Tensor:
    if is_traced():
        rises = indptr[..., 1:] >= indptr[..., :-1]
        indptr = require(indptr, rises, "indptr must be sorted in ascending order")
        return require(indptr, (indptr >= 0) & (indptr <= length), "indptr is out of range")
    if not indptr.numel():
        return indptr
    descents = (indptr[..., 1:] < indptr[..., :-1]).sum()
    descent_count, *extremes = torch.stack([descents, *indptr.long().aminmax()]).tolist()
    if descent_count:
        raise OpError("indptr must be sorted in ascending order") from None
    for extreme in extremes:
        if not 0 <= extreme <= length:
            raise OpError(f"indptr must be in [0, {length}], got {extreme}") from None
    return indptr


def _with_gaps(indptr: Tensor, leading: torch.Size, length: int) -> Tensor:
    """Splits for each place on the leading axes, with a segment before `indptr` and one after."""
    indptr = _check_pointers(indptr, length)
    if is_empty(indptr.shape[-1]):
        indptr = indptr.new_zeros(*leading, 1)
    count = indptr.shape[-1]
    rows = indptr.expand(*leading, count).reshape(math.prod(leading), count)
    return torch.cat([torch.zeros_like(rows[:, :1]), rows, torch.full_like(rows[:, :1], length)], 1)


def _reduce_all_rows(src: Tensor, indptr: Tensor, reduce: str) -> tuple[Tensor, Tensor] | None:
    """For the usual pointers, which run from the first row to the last. None for any others."""
    try:
        return _rows.by_splits(src, indptr, reduce)
    except OpError:
        return None


def _reduce_with_gaps(src: Tensor, indptr: Tensor, dim: int, reduce: str) -> tuple[Tensor, Tensor]:
    leading, length, trailing = src.shape[:dim], src.shape[dim], src.shape[dim + 1 :]
    splits = _with_gaps(indptr, leading, length)
    outer, segments = splits.shape[0], splits.shape[1] - 1
    starts = torch.arange(outer, device=src.device)[:, None] * length
    flat_splits = torch.cat([splits.new_zeros(1), (splits[:, 1:] + starts).reshape(-1)])
    rows = src.reshape(outer * length, *trailing)
    values, arg = _rows.by_splits(rows, flat_splits, reduce)

    def without_gaps(results: Tensor) -> Tensor:
        return (
            results.reshape(*leading, segments, *trailing)
            .narrow(dim, 1, segments - 2)
            .clone(memory_format=torch.contiguous_format)
        )

    if reduce in ("min", "max"):
        arg = without_gaps((arg % at_least_one(length)).masked_fill_(arg == rows.shape[0], length))
    return without_gaps(values), arg


def _reduce(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> tuple[Tensor, Tensor]:
    dim = _last_axis(indptr, src)
    if reduce == "mean" and not src.is_floating_point():
        sums, arg = _reduce(src.long(), indptr, None, "sum")
        counts = indptr.diff().clamp(min=1)[(..., *[None] * (src.ndim - indptr.ndim))]
        values = sums.div(counts, rounding_mode="trunc")
    else:
        is_plain = dim == 0 and _rows.suits_our_ops(src) and not is_traced()
        results = _reduce_all_rows(src, indptr, reduce) if is_plain else None
        values, arg = results or _reduce_with_gaps(src, indptr, dim, reduce)
    if out is None:
        return in_dtype(values, src.dtype), arg
    check_out(out, src, dim, values.shape[dim])
    return out.copy_(values), arg


@scriptable("torch_scatter", copies=False)
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """The "sum" or "add", "mean", "min" or "max" of the rows between each two pointers."""
    return _reduce(src, indptr, out, reducer(reduce))[0]


@scriptable("torch_scatter", copies=False)
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The sum of each segment."""
    return _reduce(src, indptr, out, "sum")[0]


@scriptable("torch_scatter", copies=False)
def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Another name for `segment_sum_csr`."""
    return _reduce(src, indptr, out, "sum")[0]


@scriptable("torch_scatter", copies=False)
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The mean of each segment, or 0. That of integers is cut toward zero."""
    return _reduce(src, indptr, out, "mean")[0]


@scriptable("torch_scatter", copies=False)
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment and its place; or 0 and the length of the axis."""
    return _reduce(src, indptr, out, "min")


@scriptable("torch_scatter", copies=False)
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment and its place; or 0 and the length of the axis."""
    return _reduce(src, indptr, out, "max")


@scriptable("torch_scatter", copies=False)
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats each row of `src` for the members of its segment. Gaps get 0, or keep `out`."""
    dim = _last_axis(indptr, src)
    leading, size, trailing = src.shape[:dim], src.shape[dim], src.shape[dim + 1 :]
    if not (is_empty(indptr.shape[-1]) and is_empty(size)) and not may_hold(
        size == indptr.shape[-1] - 1
    ):
        raise OpError(f"indptr must have {size + 1} pointers for src, got {indptr.shape[-1]}")
    length = count_of_groups(indptr[..., -1:] - 1) if out is None else check_out(out, src, dim)
    counts = _with_gaps(indptr, leading, length).diff()
    outer = counts.shape[0]
    rows = src.reshape(outer, size, *trailing)
    has_gaps = is_traced() or bool(counts[:, 0].any() or counts[:, -1].any())
    if has_gaps:
        zeros = rows.new_zeros(outer, 1, *trailing)
        rows = torch.cat([zeros, rows, zeros], 1)
    repeats = (counts if has_gaps else counts[:, 1:-1]).reshape(-1)
    owners = torch.repeat_interleave(repeats, output_size=outer * length)
    result = rows.flatten(0, 1).index_select(0, owners).reshape(*leading, length, *trailing)
    if out is not None and has_gaps:
        in_gap = (owners + 1) % (size + 2) < 2
        result = torch.where(in_gap.reshape(*leading, length, *[1] * len(trailing)), out, result)
    return result if out is None else out.copy_(result)
