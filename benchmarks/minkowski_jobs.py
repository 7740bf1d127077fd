"""MinkUNet34C on the stand-in for MinkowskiEngine, beside the same layers on that for spconv."""

import importlib
from functools import partial

import numpy as np
import spconv_jobs
from job import Job, Peer


def copy_weights(model, twin):
    """spconv's kernels are [out, x, y, z, in], and one of a single cell is read as [in, out]."""
    for own, other in zip(model.parameters(), twin.parameters(), strict=True):
        is_kernel = own.ndim == 3
        own.data.copy_((other.permute(3, 2, 1, 4, 0) if is_kernel else other).reshape(own.shape))


def network(backward, sites):
    torch, spconv = spconv_jobs.load(spconv_jobs.OURS)
    networks = importlib.import_module("sparse_networks")
    twin = networks.unet(spconv)
    minkowski = importlib.import_module("open3dlike.compat.MinkowskiEngine")
    model = networks.mink_unet(minkowski).train(backward)
    copy_weights(model, twin)
    x = spconv_jobs.sparse_tensor(spconv_jobs.OURS, sites, 6)

    def step():
        with torch.set_grad_enabled(backward):
            # A new tensor, since its manager keeps the maps and the pairs.
            out = model(minkowski.SparseTensor(x.features, x.indices))
        if backward:
            torch.autograd.grad(out.F.square().mean(), list(model.parameters()))
        return out

    return step


def check(_, ours, theirs):
    wanted = theirs.features.detach().numpy()
    np.testing.assert_allclose(ours.F.detach().numpy(), wanted, atol=1e-3 * abs(wanted).max())


def job(name, backward):
    twin = partial(spconv_jobs.network, spconv_jobs.OURS, "unet", backward)
    peer = Peer("our stand-in for spconv", twin, check)
    return Job(name, spconv_jobs.room_sites, partial(network, backward), 1 / 1.1, [peer])


JOBS = [job("MinkUNet34C, indoor", False), job("MinkUNet34C with backward, indoor", True)]
