"""Reductions by an index in any order."""

from torch import Tensor

from open3dlike.compat._torch import scriptable
from open3dlike.compat.torch_scatter import _reductions
from open3dlike.compat.torch_scatter._groups import reducer


@scriptable("torch_scatter", copies=False)
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """The "sum" or "add", "mul", "mean", "min" or "max" of the values that share an index."""
    return _reductions.by_name(src, index, dim, out, dim_size, reducer(reduce, "mul"), "floor")


@scriptable("torch_scatter", copies=False)
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group."""
    return _reductions.total(src, index, dim, out, dim_size)


@scriptable("torch_scatter", copies=False)
def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Another name for `scatter_sum`."""
    return _reductions.total(src, index, dim, out, dim_size)


@scriptable("torch_scatter", copies=False)
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The product of each group, or 1."""
    return _reductions.product(src, index, dim, out, dim_size)


@scriptable("torch_scatter", copies=False)
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group, or 0. That of integers is rounded down."""
    return _reductions.mean(src, index, dim, out, dim_size, "floor")


@scriptable("torch_scatter", copies=False)
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minimum of each group and its place; or 0 and `src.size(dim)`."""
    return _reductions.extreme(src, index, dim, out, dim_size, "min")


@scriptable("torch_scatter", copies=False)
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each group and its place; or 0 and `src.size(dim)`."""
    return _reductions.extreme(src, index, dim, out, dim_size, "max")
