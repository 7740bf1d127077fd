"""Networks with the layers of published ones, built from a package or from its stand-in."""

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


def dense_block(layer):
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels, 1e-3), nn.ReLU())


class Second(nn.Module):
    """The layers of OpenPCDet's SECOND for KITTI: the sparse backbone, and then PyTorch's own."""

    def __init__(self, spconv):
        super().__init__()
        self.sparse = backbone(spconv)
        self.levels, self.ups = nn.ModuleList(), nn.ModuleList()
        for before, channels, stride in (256, 128, 1), (128, 256, 2):
            layers = [nn.Conv2d(before, channels, 3, stride, 1, bias=False)]
            layers += [nn.Conv2d(channels, channels, 3, 1, 1, bias=False) for _ in range(5)]
            self.levels.append(nn.Sequential(*map(dense_block, layers)))
            up = nn.ConvTranspose2d(channels, 256, stride, stride, bias=False)
            self.ups.append(dense_block(up))
        self.heads = nn.Conv2d(512, 18 + 42 + 12, 1, bias=False)  # classes, boxes and directions

    def forward(self, x):
        x, scales = self.sparse(x).dense().flatten(1, 2), []
        for level, up in zip(self.levels, self.ups, strict=True):
            x = level(x)
            scales.append(up(x))
        return self.heads(torch.cat(scales, dim=1))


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


class MinkLevel(nn.Module):
    """A `Level` in MinkowskiEngine's layers, with its parameters in the same order."""

    def __init__(self, me, level):
        super().__init__()
        fine, coarse = Level.CHANNELS_DOWN[level : level + 2]
        up, deeper = Level.CHANNELS_UP[level : level + 2]
        self.cat = me.cat
        self.path = nn.Sequential(
            mink_with_norm(me, me.MinkowskiConvolution(fine, coarse, 2, 2, dimension=3)),
            *(MinkResidual(me, coarse, coarse) for _ in range(Level.BLOCKS[level])),
            MinkLevel(me, level + 1) if level < 3 else nn.Identity(),
            mink_with_norm(me, me.MinkowskiConvolutionTranspose(deeper, up, 2, 2, dimension=3)),
        )
        self.joined = nn.Sequential(*(MinkResidual(me, each, up) for each in (up + fine, up)))

    def forward(self, x):
        return self.joined(self.cat(self.path(x), x))


class MinkResidual(nn.Module):
    def __init__(self, me, before, channels):
        super().__init__()
        self.convs = nn.ModuleList(
            me.MinkowskiConvolution(each, channels, 3, dimension=3) for each in (before, channels)
        )
        self.norms = nn.ModuleList(me.MinkowskiBatchNorm(channels, 1e-3) for _ in range(2))
        self.relu, self.shortcut = me.MinkowskiReLU(), nn.Identity()
        if before != channels:
            layer = me.MinkowskiConvolution(before, channels, 1, dimension=3)
            self.shortcut = nn.Sequential(layer, me.MinkowskiBatchNorm(channels, 1e-3))

    def forward(self, x):
        y = self.convs[1](self.relu(self.norms[0](self.convs[0](x))))
        return self.relu(self.norms[1](y) + self.shortcut(x))


def mink_with_norm(me, layer):
    return nn.Sequential(layer, me.MinkowskiBatchNorm(layer.out_channels, 1e-3), me.MinkowskiReLU())


def mink_unet(me):
    """The layers of MinkUNet34C, which are those of SpUNet."""
    stem = mink_with_norm(me, me.MinkowskiConvolution(6, 32, 5, dimension=3))
    head = me.MinkowskiConvolution(96, 20, 1, bias=True, dimension=3)
    return nn.Sequential(stem, MinkLevel(me, 0), head)
