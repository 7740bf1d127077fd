"""The stand-in for torch_scatter beside the original, over the 0.25 voxels of a cloud."""

import importlib
from functools import partial

import numpy as np
from job import Job, Peer, rng, scan

from open3dlike import ops


def call(package, name, row_shape, points):
    torch = importlib.import_module("torch")
    function = getattr(importlib.import_module(package), name)
    voxels = ops.voxel_sample(points, 0.25)
    src = torch.from_numpy(rng().standard_normal((len(points), *row_shape), np.float32))
    if name.endswith("csr"):
        return partial(function, src, torch.from_numpy(np.append(0, np.cumsum(voxels.counts))))
    if name.endswith("coo"):
        return partial(function, src, torch.from_numpy(np.sort(voxels.inverse)))
    return partial(function, src, torch.from_numpy(voxels.inverse), 0)


def check(_, ours, theirs):
    importlib.import_module("torch").testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def check_values(given, ours, theirs):
    check(given, ours[0], theirs)


def torch_maxima(row_shape, points):
    """PyTorch's own, which gives no `arg`."""
    src, index, _ = call("open3dlike.compat.torch_scatter", "scatter_max", row_shape, points).args
    shape, index = (int(index.max()) + 1, *row_shape), index[:, None].expand_as(src)
    return lambda: src.new_zeros(shape).scatter_reduce_(0, index, src, "amax", include_self=False)


def scatter_job(name, row_shape, target=1):
    peers = [Peer("torch_scatter", partial(call, "torch_scatter", name, row_shape), check)]
    if name == "scatter_max":
        peers.append(Peer("torch", partial(torch_maxima, row_shape), check_values, 1))
    return Job(
        f"torch_scatter.{name}, {f'C={row_shape[0]}' if row_shape else '1-D'}, lidar",
        partial(scan, "lidar"),
        partial(call, "open3dlike.compat.torch_scatter", name, row_shape),
        target,
        peers,
    )


JOBS = [
    scatter_job("scatter_max", (64,), 25),
    scatter_job("scatter_softmax", (64,), 10),
    scatter_job("segment_max_csr", (64,), 8),
    *(scatter_job("scatter_sum", row_shape) for row_shape in [(), (1,), (3,), (64,)]),
    scatter_job("scatter_mean", (3,)),
    scatter_job("segment_sum_csr", ()),
    scatter_job("segment_sum_coo", ()),
]
