"""What a benchmark job is, and what the families of jobs share."""

import functools
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from open3dlike._scans.simulate import simulate_sweep

FILES = {"lidar": "lidar_sweep.npy", "indoor": "indoor_scan.npy", "aerial": "aerial_survey.npy"}
MILLIONS = 10_000_000
DATA = os.environ.get("OPEN3DLIKE_DATA")


@dataclass
class Peer:
    name: str
    #: Given the job's input, imports the peer and returns the call to time.
    prepare: Callable
    #: Given the input, our result and the peer's, raises unless they agree. None for a yardstick.
    check: Callable | None
    #: The ratio to reach, if it is not the job's.
    target: float | None = None


@dataclass
class Job:
    name: str
    make_input: Callable
    #: Given the input, returns the call to time.
    prepare: Callable
    target: float
    peers: list[Peer] = field(default_factory=list)
    #: The input is a cloud, and the job is also run on harder forms of it.
    stress: bool = False
    #: Whether many points in one place make the output itself larger, for `stress`.
    grows_with_a_pile: bool = False
    #: The input is a cloud, and is also tiled to this many rows: growth is timed from a tenth of
    #: them, and threads on half. MILLIONS, unless the output would not fit. One job for each op.
    large: int = 0
    #: The most working memory in bytes a point, for `large`.
    memory_limit: int = 64
    #: Whether reaching one of the peers' targets is enough.
    any_target: bool = False
    #: False if the work is a chain of steps that threads cannot share.
    threaded: bool = True
    #: Calls for each reading of the clock.
    repeat: int = 1
    #: Given the input and our time in seconds, returns more text for the table.
    remark: Callable | None = None


@functools.cache
def whole_scan(name):
    """With any further columns. Without OPEN3DLIKE_DATA, a simulated sweep stands in for each."""
    if DATA:
        return np.load(Path(DATA) / FILES[name])
    sweep = simulate_sweep()
    if name == "aerial":
        return sweep * 25.0 + np.array([636000.0, 849000, 400])
    return sweep * np.float32(0.09) if name == "indoor" else np.hstack([sweep, sweep[:, :1]])


def scan(name):
    return np.ascontiguousarray(whole_scan(name)[:, :3])


def rng():
    return np.random.default_rng(0)


def open3d_op(name, *args, **options):
    """The call of one of Open3D's PyTorch ops, with arrays made tensors beforehand."""
    torch = importlib.import_module("torch")
    op = getattr(importlib.import_module("open3d.ml.torch").ops, name)
    tensors = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in args]
    return functools.partial(op, *tensors, **options)


def one_item(array):
    return np.array([0, len(array)])


def memory_speed(byte_count):
    """np.copy, moving as many bytes as an op reads and writes."""
    return functools.partial(np.copy, np.ones(byte_count // 2, np.uint8))
