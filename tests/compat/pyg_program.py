"""A program for PyTorch Geometric that knows nothing of us. It may be given a scan, as .npy."""

import sys

import numpy as np
import pytest
import torch
import torch_geometric.typing as flags
from torch_geometric import nn, utils
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

torch.manual_seed(0)
pos = torch.from_numpy(np.load(sys.argv[1])[:, :3]).float() if sys.argv[1:] else torch.rand(200, 3)
count = len(pos)
batch = torch.arange(count) * 2 // count
x = torch.randn(count, 4, requires_grad=True)

# The first rows of all pairs, within each item.
distances = (pos[:50, None] - pos).norm(dim=2).masked_fill(batch[:50, None] != batch, torch.inf)
edges = nn.knn_graph(pos, 6, batch, loop=True)
torch.testing.assert_close(
    distances[edges[1, :300], edges[0, :300]], distances.topk(6, largest=False).values.flatten()
)
balls = nn.radius_graph(pos, 0.25, batch, max_num_neighbors=8)
wanted = (distances.fill_diagonal_(torch.inf) < 0.25).sum(1).clamp(max=8)
assert torch.equal(balls[1].bincount(minlength=50)[:50], wanted)
picks = nn.fps(pos, batch, 0.125)
assert batch[picks].bincount().tolist() == [-(-n // 8) for n in batch.bincount().tolist()]
assert torch.equal(
    pos[picks][nn.nearest(pos[picks], pos[picks], batch[picks], batch[picks])], pos[picks]
)
cells = torch.cat([((pos - pos.amin(0)) / 0.5).long(), batch[:, None]], 1)
assert len(nn.voxel_grid(pos, 0.5, batch).unique()) == len(cells.unique(dim=0))

edge_conv = nn.DynamicEdgeConv(torch.nn.Linear(8, 8), k=6)
schnet = nn.SchNet(8, 8, 1, 5, cutoff=0.25, max_num_neighbors=8)
for result, source in [
    (nn.knn_interpolate(x[picks], pos[picks], pos, batch[picks], batch), x),
    (edge_conv(x, batch), x),
    (nn.PointNetConv(torch.nn.Linear(7, 8))(x, pos, balls), x),
    (nn.XConv(4, 8, dim=3, kernel_size=4, hidden_channels=4, dilation=2)(x, pos, batch), x),
    (nn.GravNetConv(4, 8, space_dimensions=4, propagate_dimensions=4, k=5)(x, batch), x),
    (schnet(torch.randint(1, 9, (count,)), pos, batch), schnet.embedding.weight),
]:
    [gradient] = torch.autograd.grad(result.square().mean(), source)
    assert gradient.isfinite().all() and gradient.any()
assert torch.equal(torch.jit.script(nn.knn_graph)(pos, 6, batch, True), edges)

# All else is as it is without pyg_lib.
assert flags.WITH_PYG_LIB
assert not (flags.WITH_SEGMM or flags.WITH_INDEX_SORT or flags.WITH_METIS)
assert utils.softmax(torch.zeros(3), ptr=torch.tensor([0, 2, 3])).tolist() == [0.5, 0.5, 1]
assert nn.HeteroLinear(4, 2, 2)(x, batch).shape == (count, 2)
with pytest.raises(ImportError, match="pyg-lib"):
    nn.Node2Vec(edges, 4, 2, 2)
with pytest.raises(ImportError, match="pyg-lib"):
    utils.dropout_path(edges)
loader = NeighborLoader(Data(x=x, edge_index=edges), [2])
with pytest.raises(ImportError, match="requires either 'pyg-lib' or 'torch-sparse'"):
    next(iter(loader))
print("done")
