"""What several test files need: compiling C, running a fresh Python, and recorded answers."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import open3dlike
from open3dlike._build.flags import compiler_command

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
#: The command that starts a compiled program, when the tests themselves run under QEMU.
QEMU = os.environ.get("TESTS_QEMU", "").split()
needs_fork = pytest.mark.skipif(
    not hasattr(os, "fork") or bool(QEMU), reason="needs fork, and QEMU aborts in it with threads"
)
needs_memory_cap = pytest.mark.skipif(
    sys.platform != "linux" or SANITIZED or bool(QEMU),
    reason="needs /proc and a memory cap, which sanitizers do not bear and QEMU ignores",
)
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's own means")
FLOATS = [np.float32, np.float64]
ALL_OPS = [
    op
    for module in (open3dlike.ops, open3dlike.ops._internal)
    for op in vars(module).values()
    if isinstance(op, open3dlike.Op)
]


def distance_table(queries, points, metric):
    """By "euclidean", "L1" or "Linf", summed axis by axis in the points' dtype, as kernels do."""
    table = np.zeros((len(queries), len(points)), points.dtype)
    for axis in range(points.shape[1]):
        step = abs(queries[:, None, axis] - points[:, axis])
        if metric == "Linf":
            table = np.maximum(table, step)
        else:
            table += step if metric == "L1" else step * step
    return np.sqrt(table) if metric == "euclidean" else table


def compile_c(output, *arguments, include=None):
    compiler = compiler_command()
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{include or open3dlike.get_include()}"]
    subprocess.run([*compiler, *flags, *map(str, arguments), "-o", str(output)], check=True)
    return output


def compile_library(output, *arguments):
    return compile_c(output, "-shared", "-fPIC", *arguments)


def run_python(code, *arguments, check=True, **environment):
    """Runs the code in a new process that imports the same open3dlike, and the tests' modules."""
    folders = [Path(open3dlike.__file__).parents[1], TESTS, os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(map(str, filter(None, folders)))
    done = subprocess.run(
        [sys.executable, "-P", "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def interrupt(call):
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def golden(op, sides=("out",)):
    """One test for each recorded case, with its `given` arguments and `wanted` results."""
    cases = {}
    with np.load(TESTS / "golden" / f"{op}.npz") as file:
        for key in file:
            case, side, name = key.split("/")
            cases.setdefault(case, {}).setdefault(side, {})[name] = file[key]
    values = [
        pytest.param(each["in"], *map(each.get, sides), id=case) for case, each in cases.items()
    ]
    names = ["given", *("wanted" if side == "out" else side for side in sides)]
    return pytest.mark.parametrize(names, values)


def assert_same(got, wanted):
    """Equal in dtype, shape and every value; tuples and lists item by item."""
    if isinstance(wanted, tuple | list):
        for got_item, wanted_item in zip(got, wanted, strict=True):
            assert_same(got_item, wanted_item)
    else:
        if np.asarray(wanted).dtype == np.int_ and np.asarray(got).dtype == np.int64:
            wanted = np.asarray(wanted, np.int64)  # NumPy 1 on Windows counts in 32 bits.
        np.testing.assert_array_equal(got, wanted, strict=True)


def random_splits(rng, total, items):
    return np.concatenate([[0], np.sort(rng.integers(0, total + 1, items - 1)), [total]])


CLOUD_KINDS = ["uniform", "lattice", "clusters", "duplicates", "line", "far"]


def make_cloud(rng, kind, count, dtype):
    """Points about one unit apart, in a shape that is hard in its own way."""
    side = max(count, 1) ** (1 / 3)
    points = rng.uniform(0, side, (count, 3))
    if kind == "lattice":
        points = np.floor(points) - 2
    elif kind == "clusters":
        points = (
            points * rng.choice([0.01, 0.3, 1], (count, 1)) + rng.integers(0, 2, (count, 1)) * 9
        )
    elif kind == "duplicates":
        points = points[rng.integers(0, count // 8 + 1, count) % max(count, 1)]
    elif kind == "line":
        points = np.round(points[:, :1] * side) * [1, 0, -1]
    elif kind == "far":
        points += [636000, 849000, 400]
    return points.astype(dtype)


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def bytes_in_malloc():
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if not hasattr(libc, "mallinfo2"):
        return 0
    libc.mallinfo2.restype = MallocInfo
    counts = libc.mallinfo2().counts
    return counts[4] + counts[7]  # mapped, and in use on the heap
