"""Neighbours within a radius."""

from torch import Tensor

from open3dlike.compat._arguments import check_count, check_radius
from open3dlike.compat._dense_clouds import gather
from open3dlike.compat._torch import on_cpu
from open3dlike.compat.pytorch3d._neighbors import check_cloud, check_lengths, search
from open3dlike.compat.pytorch3d.ops.knn import _KNN


@on_cpu
def ball_query(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> _KNN:
    """The K lowest indices of `p2` closer than `radius` to each of `p1`, padded with -1.

    `dists` is squared, and has gradients for both clouds. It and `knn` are padded with 0.
    """
    check_cloud("p1", p1)
    check_cloud("p2", p2, p1)
    lengths = check_lengths("lengths1", lengths1, p1), check_lengths("lengths2", lengths2, p2)
    dists, idx = search(
        p1, p2, *lengths, check_count("K", K), radius=check_radius("radius", radius), keep="first"
    )
    return _KNN(dists, idx, gather(p2, idx) if return_nn else None)
