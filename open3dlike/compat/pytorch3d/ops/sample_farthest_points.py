"""Furthest point sampling."""

import torch
from torch import Tensor

from open3dlike.compat._arguments import check_shape, in_range, random_starts
from open3dlike.compat._dense_clouds import gather, leading, sample
from open3dlike.compat._torch import on_cpu
from open3dlike.compat._tracing import count_of_groups
from open3dlike.compat.pytorch3d._neighbors import check_cloud, check_lengths, or_full


@on_cpu
def sample_farthest_points(
    points: Tensor,
    lengths: Tensor | None = None,
    K: int | list[int] | Tensor = 50,
    random_start_point: bool = False,
) -> tuple[Tensor, Tensor]:
    """K points of each item, or all that it has, and their indices, padded with 0 and -1."""
    check_cloud("points", points)
    lengths = check_lengths("lengths", lengths, points)
    wanted = in_range("K", torch.as_tensor(K, device="cpu"), 0, torch.iinfo(torch.int64).max)
    if wanted.ndim:
        check_shape("K", wanted, points.shape[0])
    sizes = or_full(lengths, points)
    counts = torch.minimum(wanted, sizes)
    starts = random_starts(sizes) if random_start_point else torch.zeros_like(sizes)
    width = K if isinstance(K, int) else count_of_groups(wanted - 1)
    # Place 0 holds the padding, and the picks follow it.
    picks = torch.nn.functional.pad(sample(points, counts, starts, lengths), (1, 0), value=-1)
    places = (counts.cumsum(0) - counts)[:, None] + torch.arange(1, width + 1, device="cpu")
    idx = picks[places * leading(counts, width)]
    return gather(points.float(), idx), idx
