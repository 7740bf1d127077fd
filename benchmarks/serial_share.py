"""What predicts a call's speed on many cores, measured on one.

    from serial_share import measure
    print(measure(lambda: Index(points)))

The ops plan for 64 threads, but the runtime runs and times every piece on the calling thread. The
clock is that thread's own, so other processes disturb it little.
"""

import ctypes
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import open3dlike
from open3dlike import _open3dlike

_MOST_LOOPS = 1 << 18


class _Loop(ctypes.Structure):
    """`struct traced_loop` of src/runtime/call/trace.h."""

    _fields_ = [
        ("task", ctypes.c_void_p),
        ("start", ctypes.c_int64),
        ("end", ctypes.c_int64),
        ("pieces", ctypes.c_int64),
        ("longest_piece", ctypes.c_int64),
    ]


@dataclass(frozen=True)
class Scaling:
    """Only loops of several pieces count as parallel. Times are in nanoseconds."""

    start: int
    end: int
    loops: tuple[_Loop, ...]

    @property
    def total(self) -> int:
        return self.end - self.start

    @property
    def serial_share(self) -> float:
        """Of the time, the part outside parallel loops."""
        return 1 - sum(loop.end - loop.start for loop in self.loops) / self.total

    @property
    def longest_piece_share(self) -> float:
        return max((loop.longest_piece for loop in self.loops), default=0) / self.total

    def speedup_bound(self, cores: int) -> float:
        """No loop ends before its longest piece. Memory speed and wake-ups are left out."""
        loops = sum(max((each.end - each.start) / cores, each.longest_piece) for each in self.loops)
        return float(self.total / (self.serial_share * self.total + loops))

    def __str__(self) -> str:
        """A line for each task, in the order of its first loop."""
        by_task: dict[int, list[tuple[int, _Loop]]] = defaultdict(list)
        ends = [self.start, *(loop.end for loop in self.loops)]
        for previous_end, loop in zip(ends, self.loops, strict=False):
            by_task[loop.task].append((loop.start - previous_end, loop))
        lines = [
            f"{self.total / 1e6:.1f} ms: {self.serial_share:.1%} serial, longest piece "
            f"{self.longest_piece_share:.2%}, at most {self.speedup_bound(16):.1f}x on 16 cores "
            f"and {self.speedup_bound(64):.1f}x on 64",
            "  serial before   in loop   longest   loops   pieces  task",
        ]
        for name, runs in zip(_names(list(by_task)), by_task.values(), strict=True):
            before = sum(gap for gap, _ in runs) / self.total
            inside = sum(loop.end - loop.start for _, loop in runs) / self.total
            longest = max(loop.longest_piece for _, loop in runs) / self.total
            pieces = sum(loop.pieces for _, loop in runs)
            lines.append(
                f"{before:15.1%}{inside:10.1%}{longest:10.2%}{len(runs):8}{pieces:9}  {name}"
            )
        lines.append(f"{(self.end - ends[-1]) / self.total:15.1%}{'':39}(the end)")
        return "\n".join(lines)


def _names(tasks: list[int]) -> list[str]:
    """From the symbols of our two binaries, with `nm`. Any other task is shown by its address."""
    names = {}
    for path, export in [
        (open3dlike.ops.knn_search._path, "o3l_get_library"),
        (_open3dlike.__file__, "o3l_run"),
    ]:
        table = subprocess.run(["nm", path], capture_output=True, text=True, check=True).stdout
        rows = [row for row in map(str.split, table.splitlines()) if len(row) == 3]
        offsets = {int(offset, 16): name for offset, _, name in rows}
        [anchor] = (offset for offset, name in offsets.items() if name.lstrip("_") == export)
        address = ctypes.cast(getattr(ctypes.CDLL(path), export), ctypes.c_void_p).value or 0
        names |= {address - anchor + offset: name for offset, name in offsets.items()}
    return [names.get(task, hex(task)) for task in tasks]


def measure(call: Callable[[], Any], repeats: int = 3) -> Scaling:
    """The quickest of some runs of `call`. Freeing its result is not counted.

    One slow page fault can outlast any piece, so a loop's longest piece is the least of the runs.
    """
    trace = ctypes.CDLL(_open3dlike.__file__).o3l_trace_loops
    trace.argtypes, trace.restype = [ctypes.c_void_p, ctypes.c_int64], ctypes.c_int64
    threads = open3dlike.get_num_threads()
    loops, runs = (_Loop * _MOST_LOOPS)(), []
    for _ in range(repeats):
        open3dlike.set_num_threads(64)
        trace(loops, _MOST_LOOPS)
        try:
            start = time.thread_time_ns()
            result = call()
            end = time.thread_time_ns()
        finally:
            count = trace(None, 0)
            open3dlike.set_num_threads(threads)
        del result
        if count > _MOST_LOOPS:
            raise RuntimeError(f"the call ran {count} loops, and the limit is {_MOST_LOOPS}")
        runs.append(Scaling(start, end, tuple(map(_Loop.from_buffer_copy, loops[:count]))))
    quickest = min(runs, key=lambda run: run.total)
    for loop, *others in zip(quickest.loops, *(run.loops for run in runs), strict=True):
        loop.longest_piece = min(other.longest_piece for other in others)
    return quickest
