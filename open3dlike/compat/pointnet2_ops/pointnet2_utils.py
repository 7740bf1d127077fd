"""Sampling, grouping and interpolation. Indices are int32, and count within an item."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn

from open3dlike.compat import _dense_clouds
from open3dlike.compat._arguments import (
    check_count,
    check_radius,
    check_shape,
    coordinates,
    in_range,
)
from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat._tracing import is_empty, is_traced

# The original takes a point this close to the origin, in squared distance, for padding.
_PADDING = 1e-3


@on_cpu
def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """`(B, npoint)` indices, from 0 on. It passes over points at the origin."""
    check_shape("xyz", xyz, "B", "N", 3)
    counts = torch.full((xyz.shape[0],), check_count("npoint", npoint), device="cpu")
    if is_empty(xyz.shape[1]) and not is_empty(npoint, xyz.shape[0]):
        raise ValueError("xyz has no points to sample")
    points = coordinates(xyz)
    # A copy of the first pick is never the furthest.
    is_padding = points.square().sum(-1, keepdim=True).double() <= _PADDING
    points = torch.where(is_padding, points[:, :1], points)
    picks = _dense_clouds.sample(points, counts, torch.zeros_like(counts))
    if is_traced():  # This tells the tracer their number.
        picks = picks[torch.arange(xyz.shape[0] * npoint, device="cpu")]
    return picks.view(xyz.shape[0], npoint).int()


@on_cpu
def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """`(B, M, nsample)`: the lowest indices in each ball, padded with the first, or else 0."""
    check_shape("xyz", xyz, "B", "N", 3)
    check_shape("new_xyz", new_xyz, xyz.shape[0], "M", 3)
    limits = check_radius("radius", radius), check_count("nsample", nsample)
    indices: Tensor = ops.ball_query(coordinates(xyz), coordinates(new_xyz), *limits)
    return indices


def _gather(features: Tensor, idx: Tensor, *axes: str) -> Tensor:
    check_shape("features", features, "B", "C", "N")
    check_shape("idx", idx, features.shape[0], *axes)
    columns = in_range("idx", idx, 0, features.shape[2] - 1).flatten(1)[:, None]
    gathered = features.gather(2, columns.expand(-1, features.shape[1], -1))
    return gathered.unflatten(2, idx.shape[1:])  # type: ignore[no-any-return, no-untyped-call]


def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`(B, C, N)` and `(B, M)` give `(B, C, M)`."""
    return _gather(features, idx, "M")


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`(B, C, N)` and `(B, M, S)` give `(B, C, M, S)`."""
    return _gather(features, idx, "M", "S")


@on_cpu
def _three_nearest(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    check_shape("unknown", unknown, "B", "N", 3)
    check_shape("known", known, unknown.shape[0], "M", 3)
    indices, squared = _dense_clouds.search(known, unknown, 3)
    return squared, indices.clamp(min=0).int()


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The distances and indices of the three nearest of `known`. Spare places hold inf and 0."""
    squared, indices = _three_nearest(unknown, known)
    return squared.sqrt(), indices


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """`(B, C, N)`: weighted sums of three columns of `features`, which alone gets a gradient."""
    check_shape("features", features, "B", "C", "M")
    check_shape("idx", idx, features.shape[0], "N", 3)
    check_shape("weight", weight, *idx.shape)
    columns = in_range("idx", idx, 0, features.shape[2] - 1).int()
    return _dense_clouds.interpolate(features, columns, weight.detach()).to(features.dtype)


# The original's `autograd.Function` classes, of which programs use only `apply`.
FurthestPointSampling = SimpleNamespace(apply=furthest_point_sample)
BallQuery = SimpleNamespace(apply=ball_query)
GatherOperation = SimpleNamespace(apply=gather_operation)
GroupingOperation = SimpleNamespace(apply=grouping_operation)
ThreeNN = SimpleNamespace(apply=three_nn)
ThreeInterpolate = SimpleNamespace(apply=three_interpolate)


def _with_features(offsets: Tensor, features: Tensor | None, use_xyz: bool) -> Tensor:
    if features is None:
        return offsets
    return torch.cat([offsets, features], dim=1) if use_xyz else features


class QueryAndGroup(nn.Module):
    """The points of a ball around each centre: `(B, 3 + C, M, nsample)`, offsets first."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        if features is None and not self.use_xyz:
            raise ValueError("there is nothing to group: features is None, and use_xyz is false")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        offsets = grouping_operation(xyz.mT, idx) - new_xyz.mT[..., None]
        grouped = None if features is None else grouping_operation(features, idx)
        return _with_features(offsets, grouped, self.use_xyz)


class GroupAll(nn.Module):
    """All points as one group: `(B, 3 + C, 1, N)`, coordinates first."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        grouped = None if features is None else features[:, :, None]
        return _with_features(xyz.mT[:, :, None], grouped, self.use_xyz)
