"""The layers of PointNet++. Their attributes are the original's, so its checkpoints load."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from open3dlike.compat.pointnet2_ops import pointnet2_utils


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    """For each pair of widths: a 1x1 convolution, a batch norm if `bn`, and a ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(mlp_spec):
        layers.append(nn.Conv2d(inputs, outputs, kernel_size=1, bias=not bn))
        if bn:
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class PointnetSAModuleMSG(nn.Module):
    """Set abstraction at several scales: sample centres, group, apply an MLP, take the maximum.

    With `use_xyz`, 3 is added to the first width of each of `mlps`, in the caller's own lists.
    With `npoint=None`, all points form one group.
    """

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[Any],
        nsamples: Sequence[Any],
        mlps: Sequence[list[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        if not len(radii) == len(nsamples) == len(mlps):
            raise ValueError("radii, nsamples and mlps must have the same length")
        self.npoint = npoint
        self.groupers, self.mlps = nn.ModuleList(), nn.ModuleList()
        for radius, nsample, widths in zip(radii, nsamples, mlps, strict=True):
            if npoint is None:
                self.groupers.append(pointnet2_utils.GroupAll(use_xyz))
            else:
                self.groupers.append(pointnet2_utils.QueryAndGroup(radius, nsample, use_xyz))
            if use_xyz:
                widths[0] += 3
            self.mlps.append(build_shared_mlp(widths, bn))

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        """The centres `(B, npoint, 3)`, and their features `(B, C, npoint)`."""
        centres = None
        if self.npoint is not None:
            picks = pointnet2_utils.furthest_point_sample(xyz, self.npoint)
            centres = pointnet2_utils.gather_operation(xyz.mT, picks).mT.contiguous()
        scales = [
            mlp(grouper(xyz, centres, features)).max(dim=3).values
            for grouper, mlp in zip(self.groupers, self.mlps, strict=True)
        ]
        return centres, torch.cat(scales, dim=1)


class PointnetSAModule(PointnetSAModuleMSG):
    """Set abstraction at one scale."""

    def __init__(
        self,
        mlp: list[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation: interpolate from the three nearest known points, then apply an MLP."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        if known is None:
            features = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, idx = pointnet2_utils.three_nn(unknown, known)
            closeness = (distances + 1e-8).reciprocal()
            weight = closeness / closeness.sum(dim=2, keepdim=True)
            features = pointnet2_utils.three_interpolate(known_feats, idx, weight)
        if unknow_feats is not None:
            features = torch.cat([features, unknow_feats], dim=1)
        result: Tensor = self.mlp(features[..., None]).squeeze(3)
        return result
