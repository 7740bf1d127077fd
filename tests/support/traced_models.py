"""Small networks on the stand-ins, written as their users write them, with inputs of any size."""

import numpy as np
import torch
from torch import nn

from support.stand_ins import stand_in

spconv = stand_in("spconv.pytorch")
minkowski = stand_in("MinkowskiEngine")
cluster = stand_in("torch_cluster")
scatter = stand_in("torch_scatter")
pointnet2 = stand_in("pointnet2_ops.pointnet2_modules")
pointops = stand_in("pointops")
pytorch3d = stand_in("pytorch3d.ops")
losses = stand_in("pytorch3d.loss")
stand_in("pyg_lib")  # It defines torch.ops.pyg.


def voxels(count):
    generator = torch.Generator().manual_seed(count)
    places = torch.randperm(2 * 24 * 8 * 8, generator=generator)[:count]
    indices = torch.stack(torch.unravel_index(places, (2, 24, 8, 8)), dim=1).int()
    return torch.randn(count, 4, generator=generator), indices


def flat_cloud(count):
    generator = torch.Generator().manual_seed(count)
    batch = torch.randint(1 + count % 4, (count,), generator=generator).sort().values
    return torch.rand(count, 3, generator=generator), batch


def dense_cloud(count):
    generator = torch.Generator().manual_seed(count)
    return (torch.rand(2 + count % 2 if count else 0, count or 9, 3, generator=generator),)


def block(layer):
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = block(spconv.SubMConv3d(4, 4, 3, indice_key="fine"))
        self.residual = spconv.SubMConv3d(4, 4, 3, indice_key="fine")
        self.deep = spconv.SparseSequential(
            block(spconv.SparseConv3d(4, 6, 2, 2, indice_key="down")),
            block(spconv.SubMConv3d(6, 6, 3, indice_key="coarse")),
            block(spconv.SparseInverseConv3d(6, 4, 2, "down")),
        )
        self.head = spconv.SparseSequential(
            spconv.SubMConv3d(8, 4, 3, indice_key="fine"), spconv.SubMConv3d(4, 3, 1)
        )

    def forward(self, features, indices):
        x = self.stem(spconv.SparseConvTensor(features, indices, [24, 8, 8], 2))
        x = x + self.residual(x)
        y = self.deep(x)
        return self.head(y.replace_feature(torch.cat([y.features, x.features], dim=1))).features


class Backbone(nn.Module):
    """The strides and paddings of OpenPCDet's VoxelBackBone8x, and its height compression."""

    def __init__(self):
        super().__init__()
        self.sparse_shape = np.array([8, 8, 24])[::-1] + np.array([1, 0, 0])
        layers = [spconv.SubMConv3d(4, 4, 3, bias=False, indice_key="0")]
        for level, padding in enumerate([1, 1, (0, 1, 1)], 1):
            layers.append(spconv.SparseConv3d(4, 4, 3, 2, padding, bias=False))
            layers.append(spconv.SubMConv3d(4, 4, 3, bias=False, indice_key=str(level)))
        layers.append(spconv.SparseConv3d(4, 8, (3, 1, 1), (2, 1, 1), bias=False))
        self.layers = spconv.SparseSequential(*map(block, layers))

    def forward(self, features, indices):
        x = spconv.SparseConvTensor(features, indices.int(), self.sparse_shape, 2)
        dense = self.layers(x).dense()
        items, channels, depth, height, width = dense.shape
        return dense.view(items, channels * depth, height, width)


def points(count):
    features, indices = voxels(count)
    return features, indices * torch.tensor([1, 0.7, 0.7, 0.7]) - torch.tensor([0, 5, 2, 0])


class MinkUNet(nn.Module):
    """From a field and back to it, as Pointcept's."""

    def __init__(self):
        super().__init__()
        self.stem = minkowski.MinkowskiConvolution(4, 4, 3, dimension=3)
        self.deep = nn.Sequential(
            minkowski.MinkowskiConvolution(4, 6, 2, 2, dimension=3),
            stand_in("MinkowskiEngine.modules.resnet_block").BasicBlock(6, 6, dimension=3),
            minkowski.MinkowskiConvolutionTranspose(6, 4, 2, 2, dimension=3),
        )
        self.head = minkowski.MinkowskiConvolution(8, 3, 1, bias=True, dimension=3)

    def forward(self, features, coordinates):
        field = minkowski.TensorField(features, coordinates)
        x = self.stem(field.sparse())
        return self.head(minkowski.cat(self.deep(x), x)).slice(field).F


class OtherMinkowskiLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = minkowski.MinkowskiMaxPooling(2, 2, dimension=3)
        self.up = minkowski.MinkowskiGenerativeConvolutionTranspose(4, 4, 2, 2, dimension=3)
        self.norm, self.prune = minkowski.MinkowskiInstanceNorm(4), minkowski.MinkowskiPruning()
        self.whole = minkowski.MinkowskiGlobalAvgPooling()
        self.scale = minkowski.MinkowskiBroadcastMultiplication()

    def forward(self, features, coordinates):
        x = minkowski.SparseTensor(features, coordinates)
        y = self.up(self.pool(self.norm(x))) + x
        kept = self.prune(y, y.F[:, 0] > 0)
        dense, _, _ = y.dense([2, 4, 24, 8, 8], torch.tensor([-6, -2, 0]))
        return kept.C, self.scale(x, self.whole(x)).F, x.features_at_coordinates(coordinates), dense


def mlp(before, after):
    return nn.Sequential(nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU())


class PointNet2(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = pointnet2.PointnetSAModule([0, 4], 6, 0.4, 4)
        self.whole = pointnet2.PointnetSAModule([4, 4])
        self.spread = pointnet2.PointnetFPModule([8, 4])
        self.up = pointnet2.PointnetFPModule([4, 3])

    def forward(self, xyz):
        centres, local = self.down(xyz, None)
        _, whole = self.whole(centres, local)
        return self.up(xyz, centres, None, self.spread(centres, None, local, whole))


class FlatPointNet2(nn.Module):
    """As PyTorch Geometric's example has it."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([mlp(6, 4), mlp(7, 4)])

    def forward(self, pos, batch):
        x = pos
        for layer in self.layers:
            picks = cluster.fps(pos, batch, ratio=0.5, random_start=False)
            centre, point = cluster.radius(pos, pos[picks], 0.5, batch, batch[picks], 8)
            messages = layer(torch.cat([x[point], pos[point] - pos[picks][centre]], dim=1))
            x = scatter.scatter_max(messages, centre, dim=0, dim_size=picks.size(0))[0]
            pos, batch = pos[picks], batch[picks]
        return scatter.scatter_mean(x, batch, dim=0)


class DGCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(6, 4), nn.Linear(8, 4)])

    def forward(self, x, batch):
        for layer in self.layers:
            source, target = cluster.knn_graph(x, 4, batch, loop=True)
            messages = layer(torch.cat([x[target], x[source] - x[target]], dim=1))
            x = scatter.scatter(messages, target, dim=0, dim_size=x.size(0), reduce="max")
        return x


class OtherSparseLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = spconv.SparseConvTranspose3d(4, 4, 2, 2)
        self.pools = nn.ModuleList([spconv.SparseMaxPool3d(2), spconv.SparseAvgPool3d(2)])
        self.whole, self.join = spconv.SparseGlobalMaxPool(), spconv.JoinTable()

    def forward(self, features, indices):
        x = spconv.SparseConvTensor(features, indices, [24, 8, 8], 2)
        pooled = [pool(self.up(x)) for pool in self.pools]
        twice = spconv.SparseConvTensor(
            torch.cat([features, -features]), indices.repeat(2, 1), [24, 8, 8], 2
        )
        total = spconv.functional.sparse_add(x, *pooled)
        return self.whole(x), self.join(pooled).features, total.features, twice.dense(False)


class FromPoints(nn.Module):
    """The data decides even the number of its first sites."""

    def __init__(self):
        super().__init__()
        generator = stand_in("spconv.pytorch.utils").PointToVoxel
        self.voxelize = generator([0.2] * 3, [0, 0, 0, 1, 1, 1], 3, 500, 3)
        self.layer = block(spconv.SubMConv3d(3, 4, 3))

    def forward(self, points):
        members, cells, counts = self.voxelize(points)
        means, indices = members.sum(dim=1) / counts[:, None], nn.functional.pad(cells, (1, 0))
        return self.layer(spconv.SparseConvTensor(means, indices, [5] * 3, 1)).dense()


class OtherFlatOps(nn.Module):
    def forward(self, pos, batch):
        offset = pointops.batch2offset(batch)
        neighbors, distances = pointops.knn_query(3, pos, offset)
        picks = pointops.farthest_point_sampling(pos, offset, offset).long()
        pointers = nn.functional.pad(offset, (1, 0)).long()
        return (
            distances,
            pointops.grouping(neighbors, pos, pos, with_xyz=True),
            pointops.interpolation(pos, pos + 0.01, pos, offset, offset),
            cluster.grid_cluster(pos, torch.full([3], 0.3)),
            cluster.nearest(pos, pos[picks], batch, batch[picks]),
            cluster.knn(pos, pos + 0.1, 2),
            torch.ops.pyg.radius(pos, pos, pointers, pointers, 0.3),
            scatter.scatter_softmax(pos, batch, dim=0),
            scatter.scatter_std(pos, batch, dim=0),
            scatter.scatter_max(pos.T, batch)[1],
            scatter.segment_csr(pos, pointers, reduce="min"),
        )


class OtherDenseOps(nn.Module):
    def forward(self, xyz):
        centres, picks = pytorch3d.sample_farthest_points(xyz, K=4)
        nearest = pytorch3d.knn_points(centres, xyz, K=2, return_nn=True)
        balls = pytorch3d.ball_query(centres, xyz, K=3, radius=0.4)
        return picks, *nearest, *balls, losses.chamfer_distance(xyz, centres)[0]


#: Each with what makes its inputs.
MODELS = {
    UNet: voxels,
    Backbone: voxels,
    MinkUNet: points,
    PointNet2: dense_cloud,
    FlatPointNet2: flat_cloud,
    DGCNN: flat_cloud,
    FromPoints: lambda count: flat_cloud(count)[:1],
    OtherSparseLayers: voxels,
    OtherMinkowskiLayers: points,
    OtherFlatOps: flat_cloud,
    OtherDenseOps: dense_cloud,
}


def made(kind):
    """With weights under which no layer's output dies away."""
    torch.manual_seed(0)
    model = kind().eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.uniform_(-0.4, 0.6)
    return model
