"""The compiled module of PointNet++, which VoteNet and Mask3D import as `pointnet2._ext`.

Its functions return new tensors, without autograd. None may count as a view: callers return them
from an `autograd.Function` and then change them in place. A final `detach` sees to that.
"""

import torch
from torch import Tensor

from open3dlike.compat._arguments import check_count, check_shape
from open3dlike.compat.openpcdet import pointnet2_batch
from open3dlike.compat.pointnet2_ops import pointnet2_utils


def furthest_point_sampling(points: Tensor, nsamples: int) -> Tensor:
    return pointnet2_utils.furthest_point_sample(points, nsamples)


def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    return pointnet2_utils.ball_query(radius, nsample, xyz, new_xyz)


def gather_points(points: Tensor, idx: Tensor) -> Tensor:
    return pointnet2_utils.gather_operation(points.detach(), idx).detach()


def group_points(points: Tensor, idx: Tensor) -> Tensor:
    return pointnet2_utils.grouping_operation(points.detach(), idx).detach()


def three_nn(unknown: Tensor, known: Tensor) -> list[Tensor]:
    """Squared distances, and indices."""
    return [each.detach() for each in pointnet2_utils._three_nearest(unknown, known)]


def three_interpolate(points: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return pointnet2_utils.three_interpolate(points.detach(), idx, weight).detach()


def _zero_gradient(grad_out: Tensor, n: int, *axes: str) -> Tensor:
    check_shape("grad_out", grad_out, "B", "C", *axes)
    return torch.zeros(
        (*grad_out.shape[:2], check_count("n", n)), dtype=grad_out.dtype, device=grad_out.device
    )


def gather_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    grad = _zero_gradient(grad_out, n, "M")
    b, c, m = grad_out.shape
    pointnet2_batch.gather_points_grad_wrapper(b, c, n, m, grad_out, idx, grad)
    return grad


def group_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    grad = _zero_gradient(grad_out, n, "M", "S")
    b, c, m, s = grad_out.shape
    pointnet2_batch.group_points_grad_wrapper(b, c, n, m, s, grad_out, idx, grad)
    return grad


def three_interpolate_grad(grad_out: Tensor, idx: Tensor, weight: Tensor, m: int) -> Tensor:
    grad = _zero_gradient(grad_out, m, "N")
    b, c, n = grad_out.shape
    pointnet2_batch.three_interpolate_grad_wrapper(b, c, n, m, grad_out, idx, weight, grad)
    return grad
