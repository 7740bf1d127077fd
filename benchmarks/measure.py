"""Clocks and gauges."""

import ctypes
import itertools
import re
import time
from pathlib import Path

import numpy as np


def best_times(calls, repeat=1, seconds=1.5, rounds=3):
    """The best time of each call. They take turns, so a noisy neighbour meets them all."""
    best = [np.inf] * len(calls)
    deadline = time.perf_counter() + seconds
    for done in itertools.count():
        if done >= rounds and time.perf_counter() > deadline:
            break
        for place, call in enumerate(calls):
            if done and best[place] > 1 and best[place] > 10 * min(best):
                continue  # Noise hardly moves so slow a peer, and it would take most of the run.
            # A call that is over soon goes again, warm, while a slow peer has had its long turn.
            turn_ends = time.perf_counter() + 0.05
            for _ in range(5):
                start = time.perf_counter()
                for _ in range(repeat):
                    call()
                end = time.perf_counter()
                best[place] = min(best[place], (end - start) / repeat)
                if end > turn_ends:
                    break
    return best


def bytes_of(result):
    if isinstance(result, tuple | list):
        return sum(map(bytes_of, result))
    return getattr(result, "nbytes", 0)


def working_bytes(call):
    """The peak of resident memory during the call, beyond its inputs and outputs. Linux only."""

    def status(key):
        return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    result = call()
    return max(status("VmHWM") - before - bytes_of(result), 0)


def show_time(seconds):
    if seconds < 1e-5:
        return f"{seconds * 1e9:.0f} ns"
    return f"{seconds * 1e3:.0f} ms" if seconds > 0.1 else f"{seconds * 1e3:.3g} ms"
