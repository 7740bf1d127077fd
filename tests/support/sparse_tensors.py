"""Random tensors for the tests of the stand-in for spconv. Importing this skips without PyTorch."""

import pytest

from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
spconv = stand_in("spconv.pytorch")


def sites_of(dense):
    """Of a channels-first tensor, sorted."""
    return dense.any(dim=1).nonzero().int()


def at_sites(dense, indices):
    return dense.movedim(1, -1)[tuple(indices.long().T)]


def random_tensor(ndim, shape=(9, 7, 6, 5), channels=3, dtype=torch.float64):
    """Two batch items, shuffled together, with a third of their cells active."""
    torch.manual_seed(ndim)
    indices = sites_of(torch.rand(2, 1, *shape[:ndim]) < 0.35)
    indices = indices[torch.randperm(len(indices))]
    features = torch.randn(len(indices), channels).to(dtype).requires_grad_()
    return spconv.SparseConvTensor(features, indices, shape[:ndim], 2)
