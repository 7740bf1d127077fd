"""`pointnet2_batch_cuda`: PointNet++ on dense batches. Indices count within an item."""

import torch
from torch import Tensor

from open3dlike.compat._dense_clouds import interpolate
from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet._calling import (
    check_shape,
    checked_indices,
    detached,
    fill,
    writes,
)


@writes("idx")
def farthest_point_sampling_wrapper(
    b: int, n: int, m: int, points: Tensor, scratch: Tensor, idx: Tensor
) -> None:
    check_shape("points", points, b, n, 3)
    splits = torch.arange(b + 1) * n
    picks = ops.padded_furthest_points(points.flatten(0, 1), m, 0, splits)
    fill("idx", idx, picks.view(b, m) - splits[:-1, None])


@writes("idx")
def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, s: int, centers: Tensor, points: Tensor, idx: Tensor
) -> None:
    check_shape("centers", centers, b, m, 3)
    check_shape("points", points, b, n, 3)
    fill("idx", idx, ops.ball_query(points, centers, radius, s))


def _for_each_channel(idx: Tensor, c: int, n: int) -> Tensor:
    return checked_indices(idx, n).flatten(1)[:, None].expand(-1, c, -1)


@detached
def gather_points_wrapper(
    b: int, c: int, n: int, m: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    check_shape("features", features, b, c, n)
    check_shape("idx", idx, b, m)
    check_shape("out", out, b, c, m)
    torch.gather(features, 2, _for_each_channel(idx, c, n), out=out)


@detached
def gather_points_grad_wrapper(
    b: int, c: int, n: int, m: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    check_shape("grad_out", grad_out, b, c, m)
    check_shape("idx", idx, b, m)
    check_shape("grad", grad, b, c, n)
    grad.scatter_add_(2, _for_each_channel(idx, c, n), grad_out)


@detached
def group_points_wrapper(
    b: int, c: int, n: int, m: int, s: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    check_shape("idx", idx, b, m, s)
    check_shape("out", out, b, c, m, s)
    flat = out.flatten(2)
    gather_points_wrapper(b, c, n, m * s, features, idx.flatten(1), flat)
    if not out.is_contiguous():  # Then `flat` may be a copy.
        out.copy_(flat.reshape(out.shape))


def group_points_grad_wrapper(
    b: int, c: int, n: int, m: int, s: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    check_shape("grad_out", grad_out, b, c, m, s)
    check_shape("idx", idx, b, m, s)
    gather_points_grad_wrapper(b, c, n, m * s, grad_out.flatten(2), idx.flatten(1), grad)


@writes("dist2", "idx")
def three_nn_wrapper(
    b: int, q: int, k: int, queries: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    check_shape("queries", queries, b, q, 3)
    check_shape("known", known, b, k, 3)
    items = torch.arange(b + 1)
    rows, distances = ops.search_padded(
        known.flatten(0, 1),
        queries.flatten(0, 1),
        3,
        row_splits=items * k,
        queries_row_splits=items * q,
    )
    fill("dist2", dist2, distances.view(b, q, 3))
    fill("idx", idx, (rows.view(b, q, 3) - items[:-1, None, None] * k).clamp(min=0))


@detached
def three_interpolate_wrapper(
    b: int, c: int, k: int, q: int, features: Tensor, idx: Tensor, weights: Tensor, out: Tensor
) -> None:
    check_shape("features", features, b, c, k)
    check_shape("idx", idx, b, q, 3)
    fill("out", out, interpolate(features, idx, weights))


@detached
def three_interpolate_grad_wrapper(
    b: int, c: int, q: int, k: int, grad_out: Tensor, idx: Tensor, weights: Tensor, grad: Tensor
) -> None:
    check_shape("grad_out", grad_out, b, c, q)
    check_shape("grad", grad, b, c, k)
    if grad.is_cpu:
        grad += ops.three_interpolate_grad(grad_out, idx, weights, k)
    else:
        shares = grad_out[..., None] * weights[:, None]
        group_points_grad_wrapper(b, c, k, q, 3, shares, idx, grad)
