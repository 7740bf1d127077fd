"""Networks on the stand-ins that take and return plain tensors, as an exported model must."""

from itertools import pairwise

import sparse_networks
import torch
from torch import nn

from open3dlike.compat import torch_cluster, torch_scatter
from open3dlike.compat.pointnet2_ops.pointnet2_modules import PointnetFPModule, PointnetSAModule
from open3dlike.compat.spconv import pytorch as spconv


class Sparse(nn.Module):
    def __init__(self, name, shape):
        super().__init__()
        self.layers, self.shape = getattr(sparse_networks, name)(spconv), shape
        self.is_dense = name == "backbone"

    def forward(self, features, indices):
        x = self.layers(spconv.SparseConvTensor(features, indices, self.shape, 1))
        return x.dense() if self.is_dense else x.features


class PointNet2(nn.Module):
    """Two levels of the network for segmentation."""

    def __init__(self):
        super().__init__()
        self.fine = PointnetSAModule([0, 32, 32, 64], 1024, 0.1, 32)
        self.coarse = PointnetSAModule([64, 64, 64, 128], 256, 0.2, 32)
        self.middle, self.top = PointnetFPModule([192, 256, 128]), PointnetFPModule([128, 128, 128])

    def forward(self, points):
        centres, fine = self.fine(points[None], None)
        few, coarse = self.coarse(centres, fine)
        return self.top(points[None], centres, None, self.middle(centres, few, fine, coarse))


class DGCNN(nn.Module):
    """Its four edge convolutions."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * before, after), nn.BatchNorm1d(after), nn.LeakyReLU(0.2))
            for before, after in pairwise([3, 64, 64, 128, 256])
        )

    def forward(self, x):
        for layer in self.layers:
            source, target = torch_cluster.knn_graph(x, 20, loop=True)
            messages = layer(torch.cat([x[target], x[source] - x[target]], dim=1))
            x = torch_scatter.scatter(messages, target, 0, dim_size=x.shape[0], reduce="max")
        return x
