"""Reductions along the last axis of a sorted index, and their inverse."""

from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import scriptable
from open3dlike.compat.torch_scatter import _reductions
from open3dlike.compat.torch_scatter._groups import Groups, check_out, reducer


def _last_axis(index: Tensor, src: Tensor) -> int:
    if not 1 <= index.ndim <= src.ndim:
        raise OpError(f"index must have from 1 axis to the {src.ndim} of src, got {index.ndim}")
    return index.ndim - 1


@scriptable("torch_scatter", copies=False)
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """The "sum" or "add", "mean", "min" or "max" of each run of equal indices."""
    return _reductions.by_name(
        src, index, _last_axis(index, src), out, dim_size, reducer(reduce), "trunc"
    )


@scriptable("torch_scatter", copies=False)
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The sum of each segment."""
    return _reductions.total(src, index, _last_axis(index, src), out, dim_size)


@scriptable("torch_scatter", copies=False)
def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Another name for `segment_sum_coo`."""
    return _reductions.total(src, index, _last_axis(index, src), out, dim_size)


@scriptable("torch_scatter", copies=False)
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The mean of each segment, or 0. That of integers is cut toward zero."""
    return _reductions.mean(src, index, _last_axis(index, src), out, dim_size, "trunc")


@scriptable("torch_scatter", copies=False)
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment and its place; or 0 and the length of the axis."""
    return _reductions.extreme(src, index, _last_axis(index, src), out, dim_size, "min")


@scriptable("torch_scatter", copies=False)
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment and its place; or 0 and the length of the axis."""
    return _reductions.extreme(src, index, _last_axis(index, src), out, dim_size, "max")


@scriptable("torch_scatter", copies=False)
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """For each index, that row of `src`."""
    dim = _last_axis(index, src)
    members = src.new_empty(()).expand(*src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :])
    groups = Groups(members, index, dim, None, src.shape[dim])
    rows: Tensor = groups.checked(groups.gather, src)
    if out is None:
        return rows
    check_out(out, src, dim, groups.length)
    return out.copy_(rows)
