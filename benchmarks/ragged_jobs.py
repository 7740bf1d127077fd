"""Ragged arrays. The input is a cloud, and the arrays are its neighbours within a radius."""

from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, memory_speed, open3d_op, rng, scan
from search_jobs import RADII

from open3dlike import ops


def neighbors(name, points):
    return ops.fixed_radius_search(points, points, RADII[name])[:2]


def inversion(name, points):
    return len(points), *neighbors(name, points), np.zeros(0, np.float32)


def check_equal(_, ours, theirs):
    np.testing.assert_array_equal(ours, np.asarray(theirs))


def check_inversion(given, ours, theirs):
    """On one thread, Open3D's rows ascend too."""
    for place in range(2):
        check_equal(given, ours[place], theirs[place])


def summation(name, points):
    index, splits = neighbors(name, points)
    return rng().random(len(index), np.float32), splits


def check_sums(_, ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-4)


def numpy_sums(name, points):
    values, splits = summation(name, points)
    return partial(np.add.reduceat, values, splits[:-1])


def padding(name, points):
    return *neighbors(name, points), 32, np.array(-1, np.int32)


def ragged_job(op, arguments, check, target, name, *other_peers):
    peer = Peer("Open3D", lambda points: open3d_op(op.__name__, *arguments(name, points)), check)
    return Job(
        f"{op.__name__}, {name}",
        partial(scan, name),
        lambda points: partial(op, *arguments(name, points)),
        target,
        [peer, *other_peers],
        stress=name == "indoor",
        grows_with_a_pile=True,
        # The neighbours of more points, or of the lidar's, would take many gigabytes.
        large=MILLIONS // 2 * (name == "indoor"),
        any_target=True,
    )


def yardstick(count_bytes):
    """Reaching 80% of memory speed is as good as the job's own target."""
    return Peer("memory speed", lambda points: memory_speed(count_bytes(points)), None, 0.8)


def summed_bytes(name, points):
    return sum(each.nbytes for each in summation(name, points)) + 4 * len(points)


def padded_bytes(name, points):
    splits = neighbors(name, points)[1]
    return splits.nbytes + 4 * int(np.minimum(np.diff(splits), 32).sum() + 32 * len(points))


def jobs_on(name):
    reduceat = Peer("np.add.reduceat", partial(numpy_sums, name), check_sums)
    summed, padded = (yardstick(partial(count, name)) for count in (summed_bytes, padded_bytes))
    return [
        ragged_job(
            ops.invert_neighbors_list,
            inversion,
            check_inversion,
            5 if name == "indoor" else 4,
            name,
        ),
        ragged_job(ops.reduce_subarrays_sum, summation, check_sums, 1.3, name, reduceat, summed),
        ragged_job(ops.ragged_to_dense, padding, check_equal, 1.3, name, padded),
    ]


JOBS = [job for name in RADII for job in jobs_on(name)]
