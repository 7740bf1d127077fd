"""Reductions of 64 channels over the voxels of a cloud."""

import importlib
from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, memory_speed, rng, scan

from open3dlike import ops

SIZES = {"lidar": 0.2, "indoor": 0.05}


def arguments(op, name, points):
    voxels = ops.voxel_sample(points, SIZES[name])
    values = rng().random((len(points), 64), np.float32)
    if op is ops.scatter_reduce:
        return values, voxels.inverse, len(voxels.counts)
    return values, np.append(0, np.cumsum(voxels.counts))


def ours(op, name, reduce, points):
    return partial(op, *arguments(op, name, points), reduce)


def torchs(op, name, reduce, points):
    torch = importlib.import_module("torch")
    values, segments, *size = arguments(op, name, points)
    values, segments = torch.from_numpy(values), torch.from_numpy(segments)
    if op is ops.segment_reduce:
        return partial(torch.segment_reduce, values, reduce, offsets=segments)
    index, reduce = segments[:, None].expand_as(values), reduce.replace("max", "amax")
    return lambda: torch.zeros(*size, 64).scatter_reduce_(
        0, index, values, reduce, include_self=False
    )


def check(_, got, theirs):
    np.testing.assert_allclose(got.values, theirs.numpy(), rtol=1e-4)


def copying(op, name, reduce, points):
    call = ours(op, name, reduce, points)
    return memory_speed(sum(each.nbytes for each in (*call.args[:2], *call())))


def reduction_job(op, name, reduce):
    case = op, name, reduce
    return Job(
        f"{op.__name__} {reduce}, C=64, {name} in {SIZES[name]} voxels",
        partial(scan, name),
        partial(ours, *case),
        2,
        [
            Peer("torch", partial(torchs, *case), check),
            Peer("memory speed", partial(copying, *case), None, 0.8),
        ],
        stress=(name, reduce) == ("indoor", "max"),
        large=MILLIONS // 2 * ((name, reduce) == ("indoor", "max")),
        any_target=True,
    )


JOBS = [
    reduction_job(op, name, reduce)
    for op in (ops.segment_reduce, ops.scatter_reduce)
    for name in SIZES
    for reduce in ("sum", "max")
]
