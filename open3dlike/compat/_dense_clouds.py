"""What pointnet2_ops and PyTorch3D share: searches and sampling in padded clouds, `(B, P, D)`."""

import torch
from torch import Tensor

from open3dlike.compat._arguments import coordinates, in_range
from open3dlike.compat._torch import ops
from open3dlike.compat._tracing import at_least_one, is_empty, is_traced


def leading(lengths: Tensor, width: int) -> Tensor:
    """`(B, width)`: true in the first `lengths` places of each row."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def _flat(points: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """The rows of all items, and their row splits. Padding becomes NaN, which the ops pass over."""
    items, width, _ = points.shape
    rows = coordinates(points)
    if lengths is not None:
        rows = torch.where(leading(lengths, width)[..., None], rows, torch.nan)
    return rows.flatten(0, 1), torch.arange(items + 1, device="cpu") * width


def search(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float | None = None,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
    **options: str,
) -> tuple[Tensor, Tensor]:
    """Indices within each item, padded with -1, and squared or L1 distances, padded with inf."""
    shape = (*queries.shape[:2], k)
    rows, splits = _flat(points, lengths)
    if is_empty(*shape, rows.shape[0]) or radius == 0:
        return splits.new_full(shape, -1), rows.new_full(shape, torch.inf)
    same = queries is points and query_lengths is lengths
    query_rows, query_splits = (rows, splits) if same else _flat(queries, query_lengths)
    indices, distances = ops.search_padded(
        rows, query_rows, k, radius, row_splits=splits, queries_row_splits=query_splits, **options
    )
    return (indices.view(shape) - splits[:-1, None, None]).clamp_(min=-1), distances.view(shape)


def sample(points: Tensor, counts: Tensor, starts: Tensor, lengths: Tensor | None = None) -> Tensor:
    """The furthest points of all items, one item after another, as indices within each."""
    if not is_traced() and not counts.any():
        return counts.new_empty(0)
    rows, splits = _flat(points, lengths)
    picks: Tensor = ops.padded_furthest_points(rows, counts, starts, splits)
    width: int = at_least_one(points.shape[1])
    return picks % width


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Rows of `values`, `(B, P, C)`, by indices `(B, ...)` within each item. -1 gives zeros."""
    items, width, channels = values.shape
    # A row of zeros before each item stands at its index -1.
    padded = torch.nn.functional.pad(values, (0, 0, 1, 0)).flatten(0, 1)
    firsts = torch.arange(items, device=indices.device) * (width + 1) + 1
    rows = indices.flatten(1) + firsts[:, None]
    return padded.index_select(0, rows.flatten()).view(*indices.shape, channels)


def interpolate(features: Tensor, idx: Tensor, weights: Tensor) -> Tensor:
    """`(B, C, N)`: weighted sums of the columns of `features` that `idx`, `(B, N, 3)`, names."""
    if features.is_cpu:
        sums: Tensor = ops.three_interpolate(features, idx, weights)
        return sums
    rows = gather(features.mT, in_range("idx", idx, 0, features.shape[2] - 1))
    return (rows * weights[..., None]).sum(dim=2).mT.contiguous()
