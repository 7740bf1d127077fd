"""The search behind `knn_points`, `ball_query` and `chamfer_distance`."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from open3dlike.compat import _dense_clouds
from open3dlike.compat._arguments import check_shape, in_range
from open3dlike.compat._tracing import is_empty


def check_cloud(name: str, points: Tensor, like: Tensor | None = None) -> None:
    items, dims = ("B", "D") if like is None else (like.shape[0], like.shape[2])
    check_shape(name, points, items, "P", dims)
    if is_empty(points.shape[2]):
        raise ValueError(f"{name} must have at least one coordinate, got {tuple(points.shape)}")


def check_lengths(name: str, lengths: Tensor | None, points: Tensor) -> Tensor | None:
    if lengths is None:
        return None
    check_shape(name, lengths, points.shape[0])
    return in_range(name, lengths, 0, points.shape[1])


def or_full(lengths: Tensor | None, points: Tensor) -> Tensor:
    return (
        torch.full((points.shape[0],), points.shape[1], device="cpu")
        if lengths is None
        else lengths
    )


def _needs_derivative(points: Tensor) -> bool:
    if points.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad.unpack_dual(points).tangent is not None  # type: ignore[no-untyped-call]


def search(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None,
    lengths2: Tensor | None,
    k: int,
    *,
    norm: int = 2,
    radius: float | None = None,
    keep: str = "nearest",
) -> tuple[Tensor, Tensor]:
    """Differentiable distances, padded with 0, and indices, padded with -1."""
    if norm not in (1, 2):
        raise ValueError(f"norm must be 1 or 2, got {norm!r}")
    options = {"metric": f"L{int(norm)}", "keep": keep}
    indices, distances = _dense_clouds.search(
        p2, p1, k, radius, lengths=lengths2, query_lengths=lengths1, **options
    )
    found = indices >= 0
    if not _needs_derivative(p1) and not _needs_derivative(p2):
        return torch.where(found, distances, 0), indices
    p1, p2 = p1.to(distances.dtype), p2.to(distances.dtype)
    # Masking comes before the product, so that what the padding holds reaches no gradient.
    offsets = torch.where(found[..., None], p1[:, :, None] - _dense_clouds.gather(p2, indices), 0)
    # In L1, the original takes a difference of zero for a negative one.
    terms = offsets.square() if norm == 2 else torch.where(offsets > 0, offsets, 0 - offsets)
    return terms.sum(dim=3), indices
