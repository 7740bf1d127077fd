"""PyTorch: what tensors add to a tiny call, and a training step of each convolution layer."""

import importlib
import importlib.util
from functools import partial

import numpy as np
from conv_jobs import RADIUS, VOXEL, check_forward, indoor_sample
from dispatch_jobs import SPLITS, VALUES, added_time
from job import Job, Peer, rng, scan

from open3dlike import ops

CHANNELS = 32


def tensor_call(module):
    torch = importlib.import_module("torch")
    op = importlib.import_module(module).reduce_subarrays_sum
    return partial(op, torch.from_numpy(VALUES), torch.from_numpy(SPLITS))


def tensor_job(module):
    with_arrays = partial(ops.reduce_subarrays_sum, VALUES, SPLITS)
    return Job(
        f"torch, two tensors through {module}",
        lambda: module,
        tensor_call,
        1,
        repeat=5000,
        remark=lambda module, _: added_time(tensor_call(module), with_arrays, 5e-6, "ndarrays"),
    )


def recorded_call(by_hand, with_backward, _):
    """segment_reduce on a tensor that requires a gradient."""
    torch = importlib.import_module("torch")
    values, splits = torch.tensor(VALUES, requires_grad=True), torch.from_numpy(SPLITS)
    gradient = torch.tensor([1.0, 2.0])

    class ByHand(torch.autograd.Function):
        @staticmethod
        def forward(ctx, values, splits):
            ctx.save_for_backward(splits)
            ctx.count = len(values)
            return ops.segment_reduce(values, splits).values

        @staticmethod
        def backward(ctx, gradient):
            return ops.segment_reduce_grad(gradient, *ctx.saved_tensors, None, ctx.count), None

    def call():
        out = ByHand.apply(values, splits) if by_hand else ops.segment_reduce(values, splits).values
        return torch.autograd.grad(out, values, gradient)[0] if with_backward else out

    return call


def check_equal(_, ours, theirs):
    assert ours.equal(theirs) and ours.requires_grad == theirs.requires_grad


def gradient_job(name, with_backward):
    return Job(
        name,
        lambda: None,
        partial(recorded_call, False, with_backward),
        1 / 1.5,
        [Peer("autograd.Function", partial(recorded_call, True, with_backward), check_equal)],
        repeat=500,
    )


def lidar_voxels():
    return ops.voxel_pooling(scan("lidar"), scan("lidar"), VOXEL, "center").pooled_positions


def training_step(module, name, side, size, points):
    """The search, the forward pass and the gradients. One seed gives both libraries one kernel."""
    torch, layers = importlib.import_module("torch"), importlib.import_module(module).layers
    torch.manual_seed(0)
    layer = getattr(layers, name)(CHANNELS, CHANNELS, [side] * 3)
    features, gradient = torch.from_numpy(rng().random((2, len(points), CHANNELS), np.float32))
    features.requires_grad_()
    positions, size = torch.from_numpy(points), torch.tensor(size)

    def step():
        out = layer(features, positions, positions, size)
        return out.detach(), *torch.autograd.grad(out, [features, *layer.parameters()], gradient)

    return step


def check_step(points, ours, theirs):
    for our_part, their_part in zip(ours, theirs, strict=True):
        check_forward(points, our_part.numpy(), their_part)


def layer_job(name, side, size, label, make_input):
    return Job(
        f"torch, a training step of {name} {CHANNELS} to {CHANNELS}, {label}",
        make_input,
        partial(training_step, "open3dlike.torch", name, side, size),
        4,
        [Peer("Open3D", partial(training_step, "open3d.ml.torch", name, side, size), check_step)],
    )


def chamfer_step(by_indices, points):
    """The loss between a sweep and itself moved, with its gradients for both."""
    torch = importlib.import_module("torch")
    clouds = [torch.tensor(each, requires_grad=True) for each in (points, points + np.float32(0.1))]

    def one_way(source, target):
        if not by_indices:
            return ops.nearest_neighbors(target, source, 1).distances.mean()
        rows = ops.nearest_neighbors(target.detach(), source.detach(), 1).indices[:, 0]
        return (target.index_select(0, rows) - source).norm(dim=1).mean()

    return lambda: torch.autograd.grad(one_way(*clouds) + one_way(*clouds[::-1]), clouds)


def check_gradients(_, ours, theirs):
    importlib.import_module("torch").testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-8)


JOBS = (
    [
        tensor_job("open3dlike.ops"),
        tensor_job("open3dlike.torch.ops"),
        gradient_job("torch, a tiny call that records a gradient", False),
        gradient_job("torch, a tiny call with its backward pass", True),
        Job(
            "torch, the Chamfer distance and its gradients, lidar",
            partial(scan, "lidar"),
            partial(chamfer_step, False),
            1,
            [Peer("autograd on our indices", partial(chamfer_step, True), check_gradients)],
        ),
        layer_job("SparseConv", 3, VOXEL, "lidar", lidar_voxels),
        layer_job("SparseConvTranspose", 3, VOXEL, "lidar", lidar_voxels),
        layer_job("ContinuousConv", 4, 2 * RADIUS, "indoor", indoor_sample),
    ]
    if importlib.util.find_spec("torch")
    else []
)
