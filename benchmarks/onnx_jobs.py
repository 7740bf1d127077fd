"""Exported networks in ONNX Runtime, beside the same networks in eager PyTorch."""

import importlib
import importlib.util
from functools import partial

import numpy as np
from job import Job, Peer, scan
from spconv_jobs import OURS, room_sites, sparse_tensor, sweep_sites


def sparse_case(name, sites):
    networks = importlib.import_module("exported_networks")
    x = sparse_tensor(OURS, sites(), {"backbone": 4, "unet": 6}[name])
    return networks.Sparse(name, x.spatial_shape).eval(), (x.features, x.indices)


def point_case(name, count):
    torch, networks = map(importlib.import_module, ["torch", "exported_networks"])
    torch.manual_seed(0)
    points = scan("indoor")
    points = points[:: len(points) // count][:count]
    return getattr(networks, name)().eval(), (torch.from_numpy(points - points.mean(axis=0)),)


def in_onnx_runtime(case):
    onnx, onnxruntime = map(importlib.import_module, ["open3dlike.onnx", "onnxruntime"])
    model, tensors = case
    program = onnx.export(model, tuple(each[:500] for each in tensors), None)
    stored = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(stored, onnx.session_options())
    feed = {each.name: x.numpy() for each, x in zip(session.get_inputs(), tensors, strict=True)}
    return partial(session.run, None, feed)


def in_pytorch(case):
    model, tensors = case
    return partial(importlib.import_module("torch").no_grad()(model), *tensors)


def check_close(_, ours, theirs):
    np.testing.assert_allclose(ours[0], theirs, atol=1e-4 * float(theirs.abs().max()))


CASES = {
    "VoxelBackBone8x with dense(), lidar in the camera's view": partial(
        sparse_case, "backbone", sweep_sites
    ),
    "SpUNet, indoor": partial(sparse_case, "unet", room_sites),
    "PointNet++, 8,192 points": partial(point_case, "PointNet2", 8192),
    "DGCNN, 2,048 points": partial(point_case, "DGCNN", 2048),
}
JOBS = [
    Job(f"ONNX {name}", case, in_onnx_runtime, 1, [Peer("eager PyTorch", in_pytorch, check_close)])
    for name, case in CASES.items()
    if importlib.util.find_spec("onnxscript") and importlib.util.find_spec("onnxruntime")
]
