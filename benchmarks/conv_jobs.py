"""Convolutions. The input is a cloud; finding its pairs is not part of the time."""

import functools
import importlib
from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, open3d_op, rng, scan
from measure import best_times

from open3dlike import ops

VOXEL, RADIUS = 0.05, 0.05
NONE = np.zeros(0, np.float32)


def voxel_pairs(points):
    """Voxels keep the order of their first points."""
    cells = np.floor(points / np.float32(VOXEL)).astype(np.float64)
    cells = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
    index, splits, _ = ops.fixed_radius_search(cells, cells, 1, metric="Linf")
    steps = cells[index] - np.repeat(cells, np.diff(splits), axis=0)
    return index, splits, {"neighbors_kernel_index": ((steps + 1) @ [1, 3, 9]).astype(np.uint8)}


def ball_pairs(points):
    index, splits, _ = ops.fixed_radius_search(points, points, RADIUS)
    extents, offset = np.full((1, 1), 2 * RADIUS, np.float32), np.zeros(3, np.float32)
    positions = {"inp_positions": points, "out_positions": points}
    return index, splits, positions | {"extents": extents, "offset": offset}


def arguments_of(op, shape, points):
    """By name, for the forward op and its gradients. Both kinds of list are their own inverse."""
    index, splits, own = (voxel_pairs if "sparse" in op else ball_pairs)(points)
    normal = partial(rng().standard_normal, dtype=np.float32)
    return own | {
        "filters": normal(shape),
        "inp_features": normal((len(splits) - 1, shape[-2])),
        "out_features_gradient": normal((len(splits) - 1, shape[-1])),
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "inp_neighbors_index": index,
        "inp_neighbors_row_splits": splits,
    }


def arrays_for(op, given):
    arguments = getattr(ops, op).schema.arguments
    return [given.get(each.name, NONE) for each in arguments if each.type.startswith("Tensor")]


def our_forward(op, shape, points):
    return partial(getattr(ops, op), *arrays_for(op, arguments_of(op, shape, points)))


def our_backward(op, shape, points):
    given = arguments_of(op, shape, points)
    names = f"{op}_backprop_filter", f"{op}_backprop_input"
    calls = [partial(getattr(ops, name), *arrays_for(name, given)) for name in names]
    return lambda: [call() for call in calls]


def open3d_forward(op, shape, points):
    return open3d_op(op, *arrays_for(op, arguments_of(op, shape, points)))


def open3d_backward(op, shape, points):
    torch = importlib.import_module("torch")
    given = arguments_of(op, shape, points)
    leaves = {
        key: torch.tensor(given[key], requires_grad=True) for key in ("filters", "inp_features")
    }
    out = open3d_op(op, *arrays_for(op, given | leaves))()
    gradient = torch.from_numpy(given["out_features_gradient"])
    return partial(torch.autograd.grad, out, list(leaves.values()), gradient, retain_graph=True)


def check_forward(_, ours, theirs):
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-4 * abs(ours).max())


def check_backward(points, ours, theirs):
    for our_gradient, their_gradient in zip(ours, theirs, strict=True):
        check_forward(points, our_gradient, their_gradient)


@functools.cache
def matmul_speed():
    square = rng().random((1536, 1536), np.float32)
    [seconds] = best_times([partial(np.matmul, square, square)], seconds=0.3)
    return 2 * len(square) ** 3 / seconds


def share_of_matmul(op, shape, passes, points, seconds):
    """A sparse op multiplies once for each pair. A continuous one is rated as if it added 8 corners
    for each pair and multiplied each output by the whole filter, though it skips empty cells."""
    given = arguments_of(op, shape, points)
    pairs, outputs = len(given["neighbors_index"]), len(given["inp_features"])
    products = pairs * shape[-2] * shape[-1]
    if "continuous" in op:
        products = pairs * 8 * shape[-2] + outputs * np.prod(shape)
    speed = 2 * passes * products / seconds
    unit = "nominal GFLOP/s" if "continuous" in op else "GFLOP/s"
    return f"{speed / 1e9:.0f} {unit} is {speed / matmul_speed():.0%} of NumPy's matmul"


def indoor_sample():
    return rng().choice(scan("indoor"), 20000, replace=False)


def conv_job(op, channels, target, backward=False, stress=False, large=0):
    side, label, make_input = (
        (3, "lidar", partial(scan, "lidar")) if "sparse" in op else (4, "indoor", indoor_sample)
    )
    shape = (side, side, side, *channels)
    ours, theirs, check = (
        (our_backward, open3d_backward, check_backward)
        if backward
        else (our_forward, open3d_forward, check_forward)
    )
    return Job(
        f"{op} {channels[0]} to {channels[1]}{', both gradients' * backward}, {label}",
        make_input,
        partial(ours, op, shape),
        target,
        [Peer("Open3D", partial(theirs, op, shape), check)],
        stress=stress,
        grows_with_a_pile="continuous" in op,  # Its pairs do.
        large=large,
        # 16 more for each pair, of which a point has about this many.
        memory_limit=64 + 16 * (3 if "sparse" in op else 30),
        remark=partial(share_of_matmul, op, shape, 1 + backward),
    )


JOBS = [
    conv_job("sparse_conv", (32, 32), 3, stress=True, large=MILLIONS // 2),
    conv_job("sparse_conv", (64, 64), 3),
    conv_job("sparse_conv", (32, 32), 8, backward=True, stress=True),
    conv_job("sparse_conv", (64, 64), 8, backward=True),
    conv_job("sparse_conv_transpose", (32, 32), 3),
    conv_job("sparse_conv_transpose", (64, 64), 3),
    conv_job("continuous_conv", (32, 32), 4, stress=True),
    conv_job("continuous_conv", (32, 32), 4, backward=True, stress=True),
    conv_job("continuous_conv_transpose", (32, 32), 3),
]
