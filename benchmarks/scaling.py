"""How the jobs fare on more threads, more points and harder input."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from job import rng
from measure import best_times, show_time, working_bytes
from report import each_row, judged, table
from serial_share import measure

import open3dlike


def with_threads(count, call):
    def run():
        open3dlike.set_num_threads(count)
        call()

    return run


def gains(call, seconds):
    """The time on one thread, the gain of a second, and the gain of two calls side by side."""
    with ThreadPoolExecutor(1) as other:

        def side_by_side():
            beside = other.submit(call)
            call()
            beside.result()

        calls = [with_threads(1, call), with_threads(2, call), with_threads(1, side_by_side)]
        one, two, both = best_times(calls, seconds=seconds, rounds=2)
    return one, one / two, 2 * one / both


def threads(jobs):
    table("Two threads on small jobs (limit: never slower)", "job", "one thread", "gain")

    def cells_of(job):
        call = job.prepare(job.make_input())
        one, two = best_times([with_threads(count, call) for count in (1, 2)], seconds=0.4)
        return show_time(one), judged(f"{one / two:.2f}x", one / two >= 0.97)

    each_row([job for job in jobs if job.stress or job.large], cells_of)


def cores(jobs):
    """Two calls side by side share nothing, so their gain is the most that the machine gives."""
    columns = ["points", "one thread", "gain of two threads", "gain of two separate calls"]
    title = "Many cores (limit: two threads gain 90% of what two separate calls do)"
    table(title, "job", *columns, "serial share (limit: 5%)", "longest piece (limit: 1%)")

    def cells_of(job):
        call = job.prepare(tiled(job.make_input(), job.large // 2))
        one, gain, machine = gains(call, seconds=0.5)
        shares = measure(call)
        return (
            f"{job.large // 2:,}",
            show_time(one),
            judged(f"{gain:.2f}x", gain >= 0.9 * machine),
            f"{machine:.2f}x",
            judged(f"{shares.serial_share:.1%}", shares.serial_share < 0.05),
            judged(f"{shares.longest_piece_share:.2%}", shares.longest_piece_share < 0.01),
        )

    each_row([job for job in jobs if job.large and job.threaded], cells_of)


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

    def cells_of(job):
        points = job.make_input()
        forms = harder_forms(points)
        if job.grows_with_a_pile:
            del forms[2]
        base, *times = best_times([job.prepare(each) for each in (points, *forms)], seconds=0.5)
        cells = [judged(f"{time / base:.2f}x", time / base <= 2) for time in times]
        if job.grows_with_a_pile:
            cells.insert(2, "the output grows")
        return cells

    each_row([job for job in jobs if job.stress], cells_of)


def growth(jobs):
    columns = ["points", "a tenth of them", "all", "growth (limit: 13x)", "bytes a point (limit)"]
    table("Growth at the same density", "job", *columns)

    def cells_of(job):
        points = job.make_input()
        calls = [job.prepare(tiled(points, count)) for count in (job.large // 10, job.large)]
        memory = working_bytes(calls[1]) / job.large
        small, large = best_times(calls, seconds=0.5, rounds=2)
        return (
            f"{job.large:,}",
            show_time(small),
            show_time(large),
            judged(f"{large / small:.1f}x", large / small <= 13),
            judged(f"{memory:.0f} ({job.memory_limit})", memory < job.memory_limit),
        )

    each_row([job for job in jobs if job.large], cells_of)
