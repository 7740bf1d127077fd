"""The K nearest neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor

from open3dlike.compat._arguments import check_count, check_shape, in_range
from open3dlike.compat._dense_clouds import gather, leading
from open3dlike.compat._torch import on_cpu
from open3dlike.compat._tracing import at_least_one
from open3dlike.compat.pytorch3d._neighbors import check_cloud, check_lengths, search


class _KNN(NamedTuple):
    dists: Tensor
    idx: Tensor
    knn: Tensor | None


@on_cpu
def knn_points(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> _KNN:
    """The K nearest of `p2` around each of `p1`, nearest first, padded with 0.

    `dists` is squared, or L1 for `norm=1`, and has gradients for both clouds.
    """
    check_cloud("p1", p1)
    check_cloud("p2", p2, p1)
    lengths1, lengths2 = (
        check_lengths("lengths1", lengths1, p1),
        check_lengths("lengths2", lengths2, p2),
    )
    dists, indices = search(p1, p2, lengths1, lengths2, check_count("K", K), norm=norm)
    idx = indices.clamp(min=0)
    return _KNN(dists, idx, knn_gather(p2, idx, lengths2) if return_nn else None)


def knn_gather(x: Tensor, idx: Tensor, lengths: Tensor | None = None) -> Tensor:
    """`(B, P1, K, U)`: rows of `x`, `(B, P2, U)`, with zeros in the columns from `lengths` on."""
    check_shape("x", x, "B", "P2", "U")
    check_shape("idx", idx, x.shape[0], "P1", "K")
    # Padding holds the index 0, even where there are no points.
    indices = in_range("idx", idx, 0, at_least_one(x.shape[1]) - 1)
    lengths = check_lengths("lengths", lengths, x)
    if lengths is None:
        lengths = indices.new_full((x.shape[0],), x.shape[1])
    return gather(x, torch.where(leading(lengths, idx.shape[2])[:, None], indices, -1))
