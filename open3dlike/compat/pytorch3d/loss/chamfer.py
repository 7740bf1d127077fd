"""The Chamfer distance."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from open3dlike.compat._arguments import check_shape
from open3dlike.compat._dense_clouds import gather, leading
from open3dlike.compat._torch import on_cpu
from open3dlike.compat._tracing import at_least_one, is_traced, require
from open3dlike.compat.pytorch3d._neighbors import check_cloud, check_lengths, or_full, search


class _Cloud(NamedTuple):
    points: Tensor
    lengths: Tensor | None
    normals: Tensor | None


def _checked_cloud(
    name: str,
    points: Tensor,
    lengths: Tensor | None,
    normals: Tensor | None,
    like: _Cloud | None = None,
) -> _Cloud:
    check_cloud(name, points, like.points if like else None)
    if normals is not None:
        width = "D" if like is None or like.normals is None else like.normals.shape[2]
        check_shape(f"{name}_normals", normals, *points.shape[:2], width)
    return _Cloud(points, check_lengths(f"{name}_lengths", lengths, points), normals)


def _check_reductions(batch: str | None, point: str | None, has_normals: bool) -> None:
    if batch not in ("mean", "sum", None):
        raise ValueError(f"batch_reduction must be one of 'mean', 'sum' or None, got {batch!r}")
    if point not in ("mean", "sum", "max", None):
        raise ValueError(
            f"point_reduction must be one of 'mean', 'sum', 'max' or None, got {point!r}"
        )
    if point is None and batch is not None:
        raise ValueError("batch_reduction must be None if point_reduction is None")
    if point == "max" and has_normals:
        raise ValueError("x_normals and y_normals must be None if point_reduction is 'max'")


def _costs(a: _Cloud, b: _Cloud, norm: int, abs_cosine: bool) -> list[Tensor]:
    """`(B, P)` for each point of `a`: its distance to `b`, and the cost of its normal, if any."""
    distances, indices = search(a.points, b.points, a.lengths, b.lengths, 1, norm=norm)
    distances, indices = distances[..., 0], indices[..., 0]
    found = indices >= 0
    # A point that has no neighbour although there are some is not finite. The loss must show that.
    if is_traced() or not found.all():
        is_real = leading(or_full(a.lengths, a.points), found.shape[1])
        is_real &= or_full(b.lengths, b.points)[:, None] > 0
        distances = torch.where(is_real & ~found, torch.nan, distances)
    if a.normals is None or b.normals is None:
        return [distances]
    own = torch.where(found[..., None], a.normals, 0)
    cosines = functional.cosine_similarity(own, gather(b.normals, indices), dim=2, eps=1e-6)
    return [distances, torch.where(found, 1 - (cosines.abs() if abs_cosine else cosines), 0)]


def _reduce_points(costs: Tensor, cloud: _Cloud, reduction: str) -> Tensor:
    if reduction == "max":
        return functional.pad(costs, (0, 1)).max(dim=1).values  # The 0 serves an empty cloud.
    sums = costs.sum(dim=1)
    return sums / or_full(cloud.lengths, cloud.points).clamp(min=1) if reduction == "mean" else sums


def _reduce_batch(costs: Tensor, weights: Tensor | None, reduction: str | None) -> Tensor:
    if reduction != "mean":
        return costs.sum() if reduction == "sum" else costs
    if weights is None:
        return costs.sum() / at_least_one(costs.shape[0])  # type: ignore[no-any-return]
    return costs.sum() / torch.where(weights.any(), weights.sum(), 1)


@on_cpu
def chamfer_distance(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    x_normals: Tensor | None = None,
    y_normals: Tensor | None = None,
    weights: Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    abs_cosine: bool = True,
) -> tuple[Any, Any]:
    """The loss of the distances, and that of the normals, which is None unless both are given.

    Each point costs its squared or L1 distance to the other cloud, and 1 - |cos| between the two
    normals, times its item's weight. With `point_reduction=None`, each loss is a pair of `(B, P)`
    tensors, or with `single_directional` the first of them.
    """
    _check_reductions(
        batch_reduction, point_reduction, x_normals is not None or y_normals is not None
    )
    first = _checked_cloud("x", x, x_lengths, x_normals)
    second = _checked_cloud("y", y, y_lengths, y_normals, first)
    if weights is not None:
        check_shape("weights", weights, x.shape[0])
        given, rule = weights, "weights must be >= 0"
        weights = require(given, given >= 0, rule, lambda: f", got {given.min().item()}")
    pairs = [(first, second)] if single_directional else [(first, second), (second, first)]
    losses: list[Any] = [None, None]
    by_direction = [_costs(a, b, norm, abs_cosine) for a, b in pairs]
    for kind, costs in enumerate(zip(*by_direction, strict=True)):
        if weights is not None:
            costs = tuple(each * weights[:, None].to(each.dtype) for each in costs)
        if point_reduction is None:
            losses[kind] = costs[0] if single_directional else costs
            continue
        items = torch.stack(
            [
                _reduce_points(each, a, point_reduction)
                for each, (a, _) in zip(costs, pairs, strict=True)
            ]
        )
        joined = items.amax(dim=0) if point_reduction == "max" else items.sum(dim=0)
        losses[kind] = _reduce_batch(joined, weights, batch_reduction)
    return losses[0], losses[1]
