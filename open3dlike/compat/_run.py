"""`open3dlike run`: a script or a module, as Python would run it, with the stand-ins installed."""

import argparse
import builtins
import multiprocessing
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType

import open3dlike
from open3dlike.compat import install
from open3dlike.compat._names import NAMES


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


def _start_main_module() -> ModuleType:
    """A new `__main__` that stays, since pools, threads and `atexit` outlast the last line."""
    module = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    # Results from spawned processes name their classes by the second.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    return module


def _lead_path_with(folder: str) -> None:
    """In the place of what Python put first for our own command."""
    if not sys.flags.safe_path:
        first = sys.path.pop(0)
        if os.path.join(os.path.abspath(first), "open3dlike") in open3dlike.__path__:
            sys.path.append(first)  # Spawned processes must still find us.
    sys.path.insert(0, folder)


def _run_script(path: str, module: ModuleType) -> None:
    # As in Python itself, __file__ is absolute, so that it holds after a change of folder.
    path = os.path.abspath(path)
    if path.endswith(".pyc"):
        loader: SourceFileLoader | SourcelessFileLoader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:
        loader = SourceFileLoader("__main__", path)
        code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader)
    exec(code, vars(module))  # type: ignore[arg-type]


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
    module = _start_main_module()
    # What Python itself calls. The public functions of runpy drop the module when they return.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if given.is_module:
        _lead_path_with(os.getcwd())
        run_module(program)
    elif pkgutil.get_importer(program):  # a folder or an archive
        _lead_path_with(os.path.abspath(program))
        run_module("__main__", alter_argv=False)
    else:
        _lead_path_with(os.path.dirname(os.path.realpath(program)))
        _run_script(program, module)
    return 0
