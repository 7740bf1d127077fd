"""`pointnet2_stack_cuda`: PointNet++ on concatenated items, whose lengths a `_cnt` gives.

The indices of balls and groups count within an item. All others are rows of the whole stack.
"""

import torch
from torch import Tensor

from open3dlike.compat._left_out import left_out
from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet import pointnet2_batch
from open3dlike.compat.openpcdet._calling import (
    check_shape,
    checked_indices,
    detached,
    fill,
    splits_of,
    writes,
)

farthest_point_sampling_wrapper = pointnet2_batch.farthest_point_sampling_wrapper

# Only PV-RCNN++ calls these.
vector_pool_wrapper = left_out("pointnet2_stack_cuda.vector_pool_wrapper")
vector_pool_grad_wrapper = left_out("pointnet2_stack_cuda.vector_pool_grad_wrapper")
query_stacked_local_neighbor_idxs_wrapper_stack = left_out(
    "pointnet2_stack_cuda.query_stacked_local_neighbor_idxs_wrapper_stack"
)
query_three_nn_by_stacked_local_idxs_wrapper_stack = left_out(
    "pointnet2_stack_cuda.query_three_nn_by_stacked_local_idxs_wrapper_stack"
)


def _for_each_row(values: Tensor, splits: Tensor) -> Tensor:
    """A column with each item's value in each of its rows."""
    return values.repeat_interleave(splits.diff())[:, None]


@writes("idx")
def stack_farthest_point_sampling_wrapper(
    points: Tensor, scratch: Tensor, points_cnt: Tensor, idx: Tensor, samples_cnt: Tensor
) -> None:
    check_shape("samples_cnt", samples_cnt, len(points_cnt))
    splits_of("samples_cnt", samples_cnt, len(idx))
    splits = splits_of("points_cnt", points_cnt, len(points))
    fill("idx", idx, ops.padded_furthest_points(points, samples_cnt, 0, splits))


@writes("idx")
def ball_query_wrapper(
    b: int,
    m: int,
    radius: float,
    s: int,
    centers: Tensor,
    centers_cnt: Tensor,
    points: Tensor,
    points_cnt: Tensor,
    idx: Tensor,
) -> None:
    """An empty ball gives -1 and then zeros."""
    check_shape("centers", centers, m, 3)
    check_shape("centers_cnt", centers_cnt, b)
    check_shape("points_cnt", points_cnt, b)
    splits = splits_of("points_cnt", points_cnt, len(points))
    center_splits = splits_of("centers_cnt", centers_cnt, m)
    rows, _ = ops.search_padded(
        points,
        centers,
        s,
        radius,
        keep="first",
        row_splits=splits,
        queries_row_splits=center_splits,
    )
    rows -= _for_each_row(splits[:-1], center_splits)
    fill("idx", idx, torch.where(rows < 0, rows[:, :1].clamp(min=0), rows))
    idx[:, :1].masked_fill_(rows[:, :1] < 0, -1)


@writes("idx")
def voxel_query_wrapper(
    m: int,
    z: int,
    y: int,
    x: int,
    s: int,
    radius: float,
    z_reach: int,
    y_reach: int,
    x_reach: int,
    centers: Tensor,
    points: Tensor,
    cells: Tensor,
    grid: Tensor,
    idx: Tensor,
) -> None:
    check_shape("centers", centers, m, 3)
    check_shape("grid", grid, None, z, y, x)
    reach = [z_reach, y_reach, x_reach]
    fill("idx", idx, ops.voxel_query(points, grid, centers, cells, reach, radius, s))


def _stack_rows(b: int, idx: Tensor, idx_cnt: Tensor, features_cnt: Tensor, n: int) -> Tensor:
    """Callers give an empty ball index 0 and mask its values, even in an item without rows."""
    check_shape("idx_cnt", idx_cnt, b)
    check_shape("features_cnt", features_cnt, b)
    splits = splits_of("idx_cnt", idx_cnt, len(idx))
    origins = splits_of("features_cnt", features_cnt, n)[:-1].clamp(max=n - 1)
    limits = _for_each_row(features_cnt.clamp(min=1), splits)
    return checked_indices(idx, limits) + _for_each_row(origins, splits)


@detached
def group_points_wrapper(
    b: int,
    m: int,
    c: int,
    s: int,
    features: Tensor,
    features_cnt: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    out: Tensor,
) -> None:
    check_shape("features", features, None, c)
    check_shape("idx", idx, m, s)
    check_shape("out", out, m, c, s)
    rows = _stack_rows(b, idx, idx_cnt, features_cnt, len(features))
    if len(features):
        torch.gather(features.T.expand(m, c, -1), 2, rows[:, None].expand(m, c, s), out=out)
    else:
        out.zero_()


@detached
def group_points_grad_wrapper(
    b: int,
    m: int,
    c: int,
    n: int,
    s: int,
    grad_out: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    features_cnt: Tensor,
    grad: Tensor,
) -> None:
    check_shape("grad_out", grad_out, m, c, s)
    check_shape("idx", idx, m, s)
    check_shape("grad", grad, n, c)
    rows = _stack_rows(b, idx, idx_cnt, features_cnt, n)
    shares = grad_out.transpose(1, 2).flatten(0, 1)
    if n and grad.is_cpu:
        grad += ops.scatter_reduce(shares, rows.flatten(), n)[0]
    elif n:
        grad.index_add_(0, rows.flatten(), shares)


@writes("dist2", "idx")
def three_nn_wrapper(
    queries: Tensor,
    queries_cnt: Tensor,
    known: Tensor,
    known_cnt: Tensor,
    dist2: Tensor,
    idx: Tensor,
) -> None:
    """Spare places hold the item's first row."""
    check_shape("known_cnt", known_cnt, len(queries_cnt))
    splits = splits_of("known_cnt", known_cnt, len(known))
    query_splits = splits_of("queries_cnt", queries_cnt, len(queries))
    rows, distances = ops.search_padded(
        known, queries, 3, row_splits=splits, queries_row_splits=query_splits
    )
    fill("dist2", dist2, distances)
    fill("idx", idx, rows.maximum(_for_each_row(splits[:-1], query_splits)))


@detached
def three_interpolate_wrapper(features: Tensor, idx: Tensor, weights: Tensor, out: Tensor) -> None:
    check_shape("features", features, None, None)
    check_shape("idx", idx, None, 3)
    check_shape("weights", weights, *idx.shape)
    rows = checked_indices(idx, len(features))
    fill(
        "out",
        out,
        torch.nn.functional.embedding_bag(rows, features, mode="sum", per_sample_weights=weights),
    )


@detached
def three_interpolate_grad_wrapper(
    grad_out: Tensor, idx: Tensor, weights: Tensor, grad: Tensor
) -> None:
    check_shape("grad", grad, None, None)
    check_shape("grad_out", grad_out, None, grad.shape[1])
    check_shape("idx", idx, len(grad_out), 3)
    check_shape("weights", weights, *idx.shape)
    shares = (weights[:, :, None] * grad_out[:, None]).flatten(0, 1)
    grad.index_add_(0, checked_indices(idx, len(grad)).flatten(), shares)
