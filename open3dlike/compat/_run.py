"""`open3dlike run`: a script or a module, as Python would run it, with the stand-ins installed."""

import argparse
import multiprocessing
import os
import runpy
import sys
from collections.abc import Sequence

from open3dlike.compat import install
from open3dlike.compat._finder import NAMES


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="open3dlike run",
        usage="%(prog)s [--with NAME] [--cuda-on-cpu] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a Python program with stand-ins for the point-cloud packages it lacks.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--with",
        dest="names",
        action="append",
        default=[],
        choices=NAMES,
        metavar="NAME",
        help="also supply this one, even if it is installed: %(choices)s",
    )
    parser.add_argument("--cuda-on-cpu", action="store_true", help="make .cuda() stay on the CPU")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="with its own arguments")
    return parser


def main(words: Sequence[str]) -> int:
    parser = _make_parser()
    given = parser.parse_args(words)
    arguments = given.program[1:] if given.program[:1] == ["--"] else given.program
    if not arguments:
        parser.error("expected a script, or -m and a module")
    program = arguments[0]
    if not given.is_module and not os.path.exists(program):
        parser.error(f"{program}: no such file")
    install(cuda_on_cpu=given.cuda_on_cpu)
    install(*given.names)
    if "forkserver" in multiprocessing.get_all_start_methods():
        # The server would import the main module, and has no stand-ins. Its children do.
        multiprocessing.set_forkserver_preload([])
    sys.argv[:] = arguments
    if given.is_module:
        sys.path.insert(0, os.getcwd())
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, os.path.dirname(os.path.realpath(program)))
        # As in Python itself, __file__ is absolute, so that it holds after a change of folder.
        runpy.run_path(os.path.abspath(program), run_name="__main__")
    return 0
