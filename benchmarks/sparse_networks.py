"""Networks with the layers of two published ones, built from spconv or from its stand-in."""

import torch
from torch import nn


def with_norm(spconv, layer, *after):
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels, 1e-3), *after)


def backbone(spconv):
    """The layers of OpenPCDet's VoxelBackBone8x."""
    layers = [spconv.SubMConv3d(each, 16, 3, bias=False, indice_key="0") for each in (4, 16)]
    for level, (before, channels, padding) in enumerate(
        [(16, 32, 1), (32, 64, 1), (64, 64, (0, 1, 1))], 1
    ):
        layers.append(spconv.SparseConv3d(before, channels, 3, 2, padding, bias=False))
        for _ in range(2):
            layers.append(
                spconv.SubMConv3d(channels, channels, 3, bias=False, indice_key=str(level))
            )
    layers.append(spconv.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))
    return spconv.SparseSequential(*(with_norm(spconv, each, nn.ReLU()) for each in layers))


class Residual(nn.Module):
    def __init__(self, spconv, before, channels, key):
        super().__init__()
        self.convs = nn.ModuleList(
            spconv.SubMConv3d(each, channels, 3, bias=False, indice_key=key)
            for each in (before, channels)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(channels, 1e-3) for _ in range(2))
        self.shortcut = nn.Identity()
        if before != channels:
            self.shortcut = with_norm(spconv, spconv.SubMConv3d(before, channels, 1, bias=False))

    def forward(self, x):
        y = self.convs[0](x)
        y = self.convs[1](y.replace_feature(self.norms[0](y.features).relu()))
        return y.replace_feature((self.norms[1](y.features) + self.shortcut(x).features).relu())


class Level(nn.Module):
    """Down to the next level, through all deeper ones, and back."""

    CHANNELS_DOWN, CHANNELS_UP, BLOCKS = (
        (32, 32, 64, 128, 256),
        (96, 96, 128, 256, 256),
        (2, 3, 4, 6),
    )

    def __init__(self, spconv, level):
        super().__init__()
        fine, coarse = self.CHANNELS_DOWN[level : level + 2]
        up, deeper = self.CHANNELS_UP[level : level + 2]
        key = f"down{level}"
        self.path = nn.Sequential(
            with_norm(
                spconv,
                spconv.SparseConv3d(fine, coarse, 2, 2, bias=False, indice_key=key),
                nn.ReLU(),
            ),
            *(Residual(spconv, coarse, coarse, str(level + 1)) for _ in range(self.BLOCKS[level])),
            Level(spconv, level + 1) if level < 3 else nn.Identity(),
            with_norm(
                spconv, spconv.SparseInverseConv3d(deeper, up, 2, key, bias=False), nn.ReLU()
            ),
        )
        self.joined = nn.Sequential(
            *(Residual(spconv, each, up, str(level)) for each in (up + fine, up))
        )

    def forward(self, x):
        y = self.path(x)
        return self.joined(y.replace_feature(torch.cat([y.features, x.features], dim=1)))


def unet(spconv):
    """The layers of Pointcept's SpUNet."""
    stem = with_norm(spconv, spconv.SubMConv3d(6, 32, 5, bias=False), nn.ReLU())
    return nn.Sequential(stem, Level(spconv, 0), spconv.SubMConv3d(96, 20, 1))
