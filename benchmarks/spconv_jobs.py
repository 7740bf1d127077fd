"""The stand-in for spconv beside the original: whole networks, their pairs, and single layers."""

import importlib
from functools import partial

import numpy as np
from conv_jobs import matmul_speed
from job import Job, Peer, rng, scan

from open3dlike import ops

OURS, THEIRS = "open3dlike.compat.spconv.pytorch", "spconv.pytorch"


def sweep_sites():
    """Cells as z, y, x on the grid of OpenPCDet's KITTI models, and its shape."""
    points = scan("lidar")
    points = points[abs(points[:, 1]) < points[:, 0]]  # what the camera sees
    cells = np.floor((points - np.float32([0, -40, -3])) / np.float32([0.05, 0.05, 0.1]))
    inside = ((cells >= 0) & (cells < [1408, 1600, 40])).all(axis=1)
    return ops.voxel_sample(cells[inside, ::-1], 1).coords, [41, 1600, 1408]


def room_sites(level=0):
    cells = ops.voxel_sample(scan("indoor"), 0.02).coords
    cells = ops.voxel_sample(cells - cells.min(axis=0), 2**level).coords
    return cells, cells.max(axis=0) + 96


def load(package):
    torch, spconv = importlib.import_module("torch"), importlib.import_module(package)
    if package == THEIRS:
        spconv.ops.get_current_stream = lambda: 0  # Its backward pass asks for a CUDA stream.
    torch.manual_seed(0)
    return torch, spconv


def sparse_tensor(package, sites, channels):
    torch, spconv = load(package)
    cells, shape = sites
    features = torch.from_numpy(rng().standard_normal((len(cells), channels), np.float32))
    indices = torch.from_numpy(np.pad(cells, [(0, 0), (1, 0)]).astype(np.int32))
    return spconv.SparseConvTensor(features, indices, shape, 1)


def network(package, name, backward, sites):
    torch, spconv = load(package)
    model = getattr(importlib.import_module("sparse_networks"), name)(spconv).train(backward)
    x = sparse_tensor(package, sites, 6 if name == "unet" else 4)
    if not backward:
        return partial(torch.no_grad()(model), x)

    def step():
        out = model(x)
        torch.autograd.grad(out.features.square().mean(), list(model.parameters()))
        return out

    return step


def check_features(_, ours, theirs):
    got, wanted = (
        x.features.detach().numpy()[np.lexsort(x.indices.numpy().T)] for x in (ours, theirs)
    )
    np.testing.assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max())


def check_predictions(_, ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * theirs.abs().max().item())


#: Size, stride and padding, in the order in which the networks need their pairs.
SUBMANIFOLD = [3] * 3, [1] * 3, [1] * 3
KERNELS = {
    "backbone": [
        *[SUBMANIFOLD, ([3] * 3, [2] * 3, [1] * 3)] * 2,
        *[SUBMANIFOLD, ([3] * 3, [2] * 3, [0, 1, 1])],
        *[SUBMANIFOLD, ([3, 1, 1], [2, 1, 1], [0] * 3)],
    ],
    "unet": [
        ([5] * 3, [1] * 3, [2] * 3),
        SUBMANIFOLD,
        *[([2] * 3, [2] * 3, [0] * 3), SUBMANIFOLD] * 4,
    ],
}


def pairs(package, name, sites):
    x, (_, spconv), ones = sparse_tensor(package, sites, 1), load(package), [1] * 3

    def build():
        indices, shape = x.indices, x.spatial_shape
        for kernel in KERNELS[name]:
            same = kernel[1] == ones
            out_shape = spconv.ops.get_conv_output_size(shape, *kernel, ones)
            if package == OURS:
                kind = "submanifold" if same else "strided"
                found = ops._internal.grid_pairs(indices, shape, out_shape, *kernel, ones, 1, kind)
            else:
                found = spconv.ops.get_indice_pairs(
                    indices, 1, shape, spconv.ConvAlgo.Native, *kernel, ones, [0] * 3, same
                )
            indices, shape = indices if same else found[0], out_shape
        return np.asarray(indices)

    return build


def check_sites(_, ours, theirs):
    np.testing.assert_array_equal(ours, np.unique(theirs, axis=0))


def layer(package, channels, sites):
    """With its pairs already stored, as for all but the first layer of a level."""
    torch, spconv = load(package)
    convolve = torch.no_grad()(spconv.SubMConv3d(channels, channels, 3, bias=False, indice_key="a"))
    x = sparse_tensor(package, sites, channels)
    return partial(convolve, convolve(x).replace_feature(x.features))


def share_of_matmul(channels, sites, seconds):
    count = len(ops.sparse_conv_neighbors(sites[0], 3).neighbors_index)
    share = 2 * count * channels**2 / seconds / matmul_speed()
    return f"{len(sites[0])} sites, {share:.0%} of NumPy's matmul"


def beside_spconv(name, make_input, prepare, *arguments, target, check=check_features, **options):
    peer = Peer("spconv", partial(prepare, THEIRS, *arguments), check)
    return Job(name, make_input, partial(prepare, OURS, *arguments), target, [peer], **options)


def network_jobs(label, name, sites, forward, backward):
    yield beside_spconv(f"spconv {label}", sites, network, name, False, target=forward)
    yield beside_spconv(
        f"spconv {label} with backward", sites, network, name, True, target=backward
    )
    yield beside_spconv(f"spconv pairs of {label}", sites, pairs, name, target=5, check=check_sites)


def layer_job(channels, level):
    name, remark = (
        f"spconv layer of {channels} channels, indoor",
        partial(share_of_matmul, channels),
    )
    return beside_spconv(name, partial(room_sites, level), layer, channels, target=1, remark=remark)


JOBS = [
    *network_jobs("VoxelBackBone8x, lidar in the camera's view", "backbone", sweep_sites, 2.1, 1.6),
    beside_spconv(
        "spconv SECOND as a whole, lidar in the camera's view",
        *(sweep_sites, network, "Second", False),
        target=1,
        check=check_predictions,
    ),
    *network_jobs("SpUNet, indoor", "unet", room_sites, 1.55, 1.35),
    *(layer_job(*each) for each in [(96, 0), (384, 3), (512, 4)]),
]
