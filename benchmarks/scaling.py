"""How the jobs fare on more threads, more points and harder input."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from job import rng
from measure import best_times, show_time, working_bytes
from report import judged, row, table

import open3dlike


def with_threads(count, call):
    def run():
        open3dlike.set_num_threads(count)
        call()

    return run


def threads(jobs):
    """The machine's own gain is that of two calls side by side, which share nothing."""
    columns = ["job", "one", "two", "gain", "the machine's gain"]
    table("Threads (target: 1.7x over 10 ms, and never slower)", *columns)
    with ThreadPoolExecutor(1) as other:

        def side_by_side(call):
            beside = other.submit(call)
            call()
            beside.result()

        for job in jobs:
            if job.repeat == 1:
                call = job.prepare(job.make_input())
                calls = [(1, call), (2, call), (1, partial(side_by_side, call))]
                one, two, both = best_times([with_threads(*each) for each in calls], seconds=1)
                least = 1.7 if job.threaded and one > 0.01 else 0.97
                gain = judged(f"{one / two:.2f}x", one / two >= least)
                row(job.name, show_time(one), show_time(two), gain, f"{2 * one / both:.2f}x")


def tiled(points, count):
    """`count` rows at the same density: copies of the cloud side by side, the last one cut."""
    copies = -(-count // len(points))
    across = int(np.ceil(np.sqrt(copies)))
    shifts = np.zeros((copies, 1, points.shape[1]), points.dtype)
    shifts[:, 0, :2] = np.transpose(np.divmod(np.arange(copies), across))
    shifts *= np.ptp(points, axis=0) * 1.05
    return (points + shifts).reshape(-1, points.shape[1])[:count]


def harder_forms(points):
    count = len(points)
    duplicates, outlier, pile = points.copy(), points.copy(), points.copy()
    copied, rest = np.split(rng().permutation(count), [count * 3 // 10])
    duplicates[copied] = points[rng().choice(rest, len(copied))]
    pile[copied] = points.min(0) - np.ptp(points, axis=0)
    outlier[count // 2] += 1e6
    return [rng().permutation(points), duplicates, pile, outlier]


def stress(jobs):
    columns = ["shuffled", "30% duplicates", "30% in one place", "an outlier"]
    table("Harder input (limit: 2x the time, unless the output grows)", "job", *columns)
    for job in jobs:
        if job.stress:
            points = job.make_input()
            forms = harder_forms(points)
            if job.grows_with_a_pile:
                del forms[2]
            base, *times = best_times([job.prepare(each) for each in (points, *forms)], seconds=0.5)
            cells = [judged(f"{time / base:.2f}x", time / base <= 2) for time in times]
            if job.grows_with_a_pile:
                cells.insert(2, "the output grows")
            row(job.name, *cells)


def growth(jobs):
    columns = ["points", "a tenth of them", "all", "growth (limit: 13x)", "bytes a point (limit)"]
    table("Growth at the same density", "job", *columns)
    for job in jobs:
        if job.large:
            points = job.make_input()
            calls = [job.prepare(tiled(points, count)) for count in (job.large // 10, job.large)]
            memory = working_bytes(calls[1]) / job.large
            small, large = best_times(calls, seconds=0.5, rounds=2)
            row(
                job.name,
                f"{job.large:,}",
                show_time(small),
                show_time(large),
                judged(f"{large / small:.1f}x", large / small <= 13),
                judged(f"{memory:.0f} ({job.memory_limit})", memory < job.memory_limit),
            )
