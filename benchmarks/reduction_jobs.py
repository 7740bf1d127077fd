"""Reductions of 64 channels, and of single values, over the voxels of a cloud."""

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
    np.testing.assert_allclose(got.values, np.asarray(theirs), rtol=1e-4)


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


def single_values(op, dtype, points):
    """The values, their index, and the same groups as row splits. A segment's index is sorted."""
    voxels = ops.voxel_sample(points, SIZES["lidar"])
    index = voxels.inverse if op is ops.scatter_reduce else np.sort(voxels.inverse)
    return rng().random(len(points), dtype), index, np.append(0, np.cumsum(voxels.counts))


def ours_on_singles(op, dtype, reduce, points):
    values, index, splits = single_values(op, dtype, points)
    groups = (index, len(splits) - 1) if op is ops.scatter_reduce else (splits,)
    return partial(op, values, *groups, reduce)


def torch_on_singles(op, dtype, reduce, points):
    torch = importlib.import_module("torch")
    values, index, splits = map(torch.from_numpy, single_values(op, dtype, points))
    if reduce == "sum":
        return lambda: values.new_zeros(len(splits) - 1).scatter_add_(0, index, values)
    return lambda: values.new_zeros(len(splits) - 1).scatter_reduce_(0, index, values, "amax")


def ufunc_at(op, dtype, reduce, points):
    values, index, splits = single_values(op, dtype, points)

    def call():
        results = np.zeros(len(splits) - 1, dtype)
        (np.add if reduce == "sum" else np.maximum).at(results, index, values)
        return results

    return call


def groupies(op, dtype, reduce, points):
    values, index, splits = single_values(op, dtype, points)
    aggregate = importlib.import_module("numpy_groupies").aggregate
    return partial(aggregate, index, values, reduce, size=len(splits) - 1)


def subarrays(op, dtype, _, points):
    values, _, splits = single_values(op, dtype, points)
    return partial(ops.reduce_subarrays_sum, values, splits)


def singles_job(op, dtype, reduce):
    case = op, dtype, reduce
    peers = {"torch": torch_on_singles, "ufunc.at": ufunc_at, "numpy-groupies": groupies}
    if op is ops.segment_reduce and reduce == "sum":
        peers["reduce_subarrays_sum"] = subarrays
    return Job(
        f"{op.__name__} {reduce}, 1-D {dtype}, lidar in {SIZES['lidar']} voxels",
        partial(scan, "lidar"),
        partial(ours_on_singles, *case),
        1,
        [Peer(name, partial(peer, *case), check) for name, peer in peers.items()],
    )


JOBS = [
    reduction_job(op, name, reduce)
    for op in (ops.segment_reduce, ops.scatter_reduce)
    for name in SIZES
    for reduce in ("sum", "max")
]
JOBS += [
    singles_job(op, dtype, reduce)
    for op in (ops.segment_reduce, ops.scatter_reduce)
    for dtype in ("float32", "float64")
    for reduce in ("sum", "max")
]
