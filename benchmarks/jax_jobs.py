"""JAX: what a compiled call adds to a tiny op and to large ones."""

import importlib
import importlib.util
from functools import partial

import numpy as np
from dispatch_jobs import SPLITS, VALUES
from job import Job, Peer, scan

from open3dlike import ops


def compiled(function, *arrays):
    jax = importlib.import_module("jax")
    function, arrays = jax.jit(function), jax.device_put(arrays)

    def call():
        results = function(*arrays)
        (results[0] if isinstance(results, tuple) else results).block_until_ready()
        return results

    return call


def check_equal(_, ours, theirs):
    for padded, exact in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(np.asarray(padded)[: len(exact)], exact)


def large_job(name, call, size=lambda _: None):
    """`call` takes the ops, the cloud and any `size`."""

    def prepare(points):
        function = partial(call, importlib.import_module("open3dlike.jax").ops, size=size(points))
        return compiled(function, points)

    on_ndarrays = Peer("ndarrays", lambda points: partial(call, ops, points), check_equal)
    return Job(f"jax.jit, {name}, lidar", partial(scan, "lidar"), prepare, 1 / 1.1, [on_ndarrays])


def within(library, points, **size):
    return library.fixed_radius_search(points, points, 0.2, **size)


def add(values):
    return compiled(importlib.import_module("jax.numpy").add, values, values)


JOBS = (
    [
        Job(
            "jax.jit, reduce_subarrays_sum of 8 values",
            lambda: VALUES,
            lambda values: compiled(ops.reduce_subarrays_sum, values, SPLITS),
            1 / 2,
            [Peer("jnp.add", add, None)],
            repeat=2000,
        ),
        large_job(
            "the 16 nearest",
            lambda library, points, **size: library.nearest_neighbors(points, points, 16, **size),
        ),
        large_job("all within 0.2", within, lambda points: len(within(ops, points)[0]) + 1000),
        large_job(
            "normals from 30 neighbours",
            lambda library, points, **size: library.eigen_features(points, 30, **size),
        ),
    ]
    if importlib.util.find_spec("jax")
    else []
)
