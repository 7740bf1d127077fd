"""Reductions by an index, which start from the contents of `out`."""

import torch
from torch import Tensor

from open3dlike.compat.torch_scatter._groups import Groups, in_dtype


def total(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None) -> Tensor:
    groups = Groups(src, index, dim, out, size)
    return groups.reduce(src, "sum") if out is None else groups.scatter(out.scatter_add_, src)


def product(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None) -> Tensor:
    groups = Groups(src, index, dim, out, size)
    products = groups.scatter(src.new_ones(groups.shape).scatter_reduce_, src, "prod")
    if out is not None:
        return out.mul_(products)
    # PyTorch keeps the products for their gradient, and callers may change them in place.
    return products.clone() if products.requires_grad else products


def mean(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None, rounding: str
) -> Tensor:
    """`rounding` is that of integers: "floor" or "trunc"."""
    groups, is_float = Groups(src, index, dim, out, size), src.is_floating_point()
    if out is None and not groups.moves_axes and is_float:
        return groups.reduce(src, "mean")
    wide = torch.promote_types(src.dtype, torch.float32 if is_float else torch.int64)
    sums = groups.reduce(in_dtype(src, wide), "sum")
    if out is not None:
        sums = sums + out
    means = sums.div(groups.counts().clamp_(min=1), rounding_mode=None if is_float else rounding)
    return in_dtype(means, src.dtype) if out is None else out.copy_(means)


def extreme(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None, reduce: str
) -> tuple[Tensor, Tensor]:
    groups = Groups(src, index, dim, out, size)
    values, arg = groups.extreme(src, reduce)
    if out is None:
        return values, arg
    wins = (arg != groups.length) & (values > out if reduce == "max" else values < out)
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, arg, groups.length)


def by_name(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    size: int | None,
    reduce: str,
    rounding: str,
) -> Tensor:
    if reduce == "mean":
        return mean(src, index, dim, out, size, rounding)
    if reduce in ("min", "max"):
        return extreme(src, index, dim, out, size, reduce)[0]
    return (total if reduce == "sum" else product)(src, index, dim, out, size)
