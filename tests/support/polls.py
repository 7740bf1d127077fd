"""Counts an op's polls for cancellation, so that a test can miss one without reading a clock.

Choose an input on which one loop does most of the work, and ask for the polls that this work
calls for. The counts do not depend on the threads. That an op obeys each poll is for test_faults.
"""

import atexit
import ctypes
import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from open3dlike._library import OWN_LIBRARY, restore_op
from support import TESTS, compile_library

#: The steps of work between two polls.
POLL_WORK = 1 << 15


class Loop(NamedTuple):
    polls: int
    #: The host polls before each, also in the loops nested in this one.
    pieces: int


class Polls(NamedTuple):
    #: Outside parallel loops.
    serial: int
    #: Each outermost parallel loop, in order.
    loops: list[Loop]

    @property
    def in_loops(self):
        return sum(loop.polls for loop in self.loops)

    @property
    def total(self):
        return self.serial + self.in_loops


@functools.cache
def load_saboteur():
    """The controls of native/saboteur.c. `.op(name)` is our op of that name, behind it."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source = TESTS / "native/saboteur.c"
    flags = ["-pthread", "-static"] if os.name == "nt" else ["-pthread"]
    path = str(compile_library(Path(folder) / "saboteur.so", source, *flags))
    controls = ctypes.CDLL(path)
    controls.aim_at(ctypes.CDLL(OWN_LIBRARY).o3l_get_library)
    controls.polls_in.restype = controls.pieces_in.restype = ctypes.c_int64
    controls.op = functools.partial(restore_op, path)
    return controls


def count_polls(op, *args, **options):
    """The polls of one call. A handle among the arguments must come from `load_saboteur().op`."""
    saboteur = load_saboteur()
    saboteur.op(op.__name__)(*args, **options)
    stages = range(1, saboteur.stages_seen())
    loops = [Loop(saboteur.polls_in(stage), saboteur.pieces_in(stage)) for stage in stages]
    return Polls(saboteur.polls_in(0), loops)


def call_with_race(op, array, replacement, *args):
    """Calls the op, but `array`, one of its arguments, changes once the checks have passed."""
    saboteur, replacement = load_saboteur(), replacement.astype(array.dtype)
    assert array.shape == replacement.shape
    addresses = (ctypes.c_void_p(each.ctypes.data) for each in (array, replacement))
    saboteur.overwrite_after_checks(*addresses, ctypes.c_size_t(array.nbytes))
    result = saboteur.op(op.__name__)(*args)
    assert array.tobytes() == replacement.tobytes()
    return result
