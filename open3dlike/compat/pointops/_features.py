"""Features of neighbours, with gradients."""

import torch
from torch import Tensor

from open3dlike.compat._arguments import check_shape, in_range
from open3dlike.compat._dense_clouds import gather
from open3dlike.compat._tracing import is_empty
from open3dlike.compat.pointops._searches import ball_query, knn_query


def _rows(name: str, values: Tensor, idx: Tensor) -> Tensor:
    """`values[idx]`, with zeros for -1."""
    check_shape(name, values, "N", "C")
    check_shape("idx", idx, "M", "S")
    return gather(values[None], in_range("idx", idx, -1, values.shape[0] - 1)[None])[0]


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """`(M, S, C)`: the features of each query's neighbours, after their offsets if `with_xyz`."""
    grouped = _rows("feat", feat, idx)
    if not with_xyz:
        return grouped
    queries = xyz if new_xyz is None else new_xyz
    check_shape("xyz", xyz, feat.shape[0], 3)
    check_shape("new_xyz", queries, idx.shape[0], 3)
    offsets = torch.where(idx[..., None] >= 0, _rows("xyz", xyz, idx) - queries[:, None], 0)
    return torch.cat([offsets, grouped], dim=2)


def grouping2(input: Tensor, idx: Tensor) -> Tensor:
    """`input[idx]`."""
    return _rows("input", input, idx)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """What `grouping` gives, and the indices, which `knn_query` finds unless they are given."""
    if idx is None:
        if offset is None or nsample is None:
            raise ValueError("without idx, give offset and nsample")
        idx, _ = knn_query(nsample, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    max_radio: float | None = None,
    min_radio: float = 0,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """What `grouping` gives, and the indices, which `ball_query` finds unless they are given."""
    if idx is None:
        if offset is None or nsample is None or max_radio is None:
            raise ValueError("without idx, give offset, max_radio and nsample")
        if not 0 <= min_radio < max_radio:
            raise ValueError(f"min_radio must be in [0, max_radio), got {min_radio}, {max_radio}")
        idx, _ = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """`(M, C)`: the mean of the k nearest points' features, weighted by inverse distance."""
    idx, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    check_shape("feat", feat, xyz.shape[0], "C")
    closeness = torch.where(idx >= 0, (distances + 1e-8).reciprocal(), 0)
    total = closeness.sum(dim=1, keepdim=True)
    weights = closeness / torch.where(total > 0, total, 1)
    return (_rows("feat", feat, idx) * weights[..., None]).sum(dim=1)


def interpolation2(
    xyz: Tensor, new_xyz: Tensor, input: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """The same as `interpolation`."""
    return interpolation(xyz, new_xyz, input, offset, new_offset, k)


def subtraction(input1: Tensor, input2: Tensor, idx: Tensor) -> Tensor:
    """`input1[:, None] - input2[idx]`."""
    grouped = _rows("input2", input2, idx)
    check_shape("input1", input1, idx.shape[0], input2.shape[1])
    return input1[:, None] - grouped


def _shared_weights(weight: Tensor, channels: int) -> Tensor:
    """The channel of `weight` that each channel uses."""
    if is_empty(weight.shape[2]) and not is_empty(channels):
        raise ValueError("weight has no channels")
    return torch.arange(channels, device=weight.device) % weight.shape[2]


def aggregation(input: Tensor, position: Tensor, weight: Tensor, idx: Tensor) -> Tensor:
    """The sum over neighbours of `(input[idx] + position) * weight`, whose channels repeat."""
    grouped = _rows("input", input, idx)
    check_shape("position", position, *grouped.shape)
    check_shape("weight", weight, *idx.shape, "W")
    columns = _shared_weights(weight, grouped.shape[2])
    return ((grouped + position) * weight.index_select(2, columns)).sum(dim=1)
