"""Trains two small networks to tell the floor of a room from its walls, point by point.

    python examples/train_torch.py --network sparse --workers 2 --start-method spawn

Every input feature is 1, so a network can only learn from the shape of each neighbourhood.
"""

import argparse

import numpy as np
import torch

import open3dlike.torch as ml3d
from open3dlike import ops

VOXEL = 0.1


class Rooms(torch.utils.data.Dataset):
    """A floor and two walls, thinned to one point a voxel. This runs in the loader's workers."""

    def __len__(self):
        return 16

    def __getitem__(self, number):
        rng = np.random.default_rng(number)
        points = rng.random((6000, 3), np.float32) * rng.uniform(1, 2, 3).astype(np.float32)
        flat_axis = rng.integers(3, size=len(points))
        points[np.arange(len(points)), flat_axis] = VOXEL / 2
        is_floor = (flat_axis == 2).astype(np.float32)[:, None]
        centres, share = ops.voxel_pooling(points, is_floor, VOXEL, position_fn="center")
        return centres, (share[:, 0] > 0.5).astype(np.int64)


class SparseNetwork(torch.nn.Module):
    """Goes down to voxels of twice the size, and back up."""

    def __init__(self):
        super().__init__()
        self.first = ml3d.layers.SparseConv(1, 16, [3, 3, 3], activation=torch.relu)
        self.down = ml3d.layers.SparseConv(16, 16, [2, 2, 2], torch.relu, offset=torch.zeros(3))
        self.up = ml3d.layers.SparseConvTranspose(16, 16, [2, 2, 2], offset=torch.zeros(3))
        self.classify = torch.nn.Linear(16, 2)

    def forward(self, points):
        ones = torch.ones(len(points), 1)
        coarse = ml3d.ops.voxel_pooling(points, ones, 2 * VOXEL, "center").pooled_positions
        fine = self.first(ones, points, points, VOXEL)
        context = self.up(self.down(fine, points, coarse, VOXEL), coarse, points, VOXEL)
        return self.classify(fine + context)


class ContinuousNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = ml3d.layers.ContinuousConv(1, 16, [4, 4, 4], torch.relu, normalize=False)
        self.second = ml3d.layers.ContinuousConv(16, 2, [3, 3, 3], use_dense_layer_for_center=True)

    def forward(self, points):
        features = self.first(torch.ones(len(points), 1), points, points, 4.5 * VOXEL)
        return self.second(features, points, points, 3 * VOXEL)


NETWORKS = {"sparse": SparseNetwork, "continuous": ContinuousNetwork}


def train(name, loader, epochs):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for epoch in range(1, epochs + 1):
        losses = []
        for points, labels in loader:
            loss = torch.nn.functional.cross_entropy(network(points), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"{name}, epoch {epoch}: loss {np.mean(losses):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--network", choices=NETWORKS, help="by default, both")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--start-method", choices=["fork", "spawn"])
    options = parser.parse_args()
    loader = torch.utils.data.DataLoader(
        Rooms(),
        batch_size=None,
        num_workers=options.workers,
        multiprocessing_context=options.start_method,
        persistent_workers=options.workers > 0,
    )
    for name in [options.network] if options.network else NETWORKS:
        train(name, loader, options.epochs)


if __name__ == "__main__":
    main()
