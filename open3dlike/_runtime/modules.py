"""Opens a library's ops as callables, and gathers them in a module."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from keyword import iskeyword
from types import ModuleType
from typing import Any

from open3dlike._open3dlike import LibraryError, Op, open_library

Path = str | os.PathLike[str]
Overlays = Path | Mapping[str, Any] | Sequence[Path | Mapping[str, Any]] | None

_BINARIES = os.path.dirname(sys.modules["open3dlike._open3dlike"].__file__ or "")
LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
OWN_LIBRARY = os.path.realpath(os.path.join(_BINARIES, f"libopen3dlike_ops{LIBRARY_SUFFIX}"))

LIBRARY_DIR = os.path.dirname(OWN_LIBRARY)
INCLUDE_DIR = os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")


def python_name(name: str) -> str:
    return name + "_" if iskeyword(name) else name


def _respell(path: str, what: str, names: Iterable[str]) -> tuple[str, ...]:
    spelled = tuple(sys.intern(name + "_") if iskeyword(name) else name for name in names)
    if len(set(spelled)) < len(spelled):
        twice = next(name for name in spelled if spelled.count(name) > 1)
        raise LibraryError(f"{path}: {what}: duplicate name '{twice}' in Python")
    return spelled


def open_ops(path: str, *declarations: bytes) -> list[tuple[Op, bool]]:
    """New callables, each with whether it is internal. redeclare.h explains `declarations`."""
    entries = open_library(
        path, lambda op, names: _respell(path, f"op '{op}'", names), *declarations
    )
    names = _respell(path, "ops", ["return_types", *(name for _, name, _, _ in entries)])[1:]
    siblings = {name: op for op, name, _, _ in entries}
    for name, (op, _, field_names, _) in zip(names, entries, strict=True):
        vars(op).update(
            __name__=name,
            __qualname__=name,
            _path=path,
            _field_names=field_names,
            _siblings=siblings,
        )
    return [(op, is_internal) for op, _, _, is_internal in entries]


def make_module(name: str, path: str, ops: list[tuple[Op, bool]]) -> ModuleType:
    module = ModuleType(name, f"The ops of {os.path.basename(path)}.")
    internal = ModuleType(f"{name}._internal", "Ops that serve other functions.")
    for op, is_internal in ops:
        home = internal if is_internal else module
        op.__module__ = home.__name__
        setattr(home, op.__name__, op)
    public = [op for op, is_internal in ops if not is_internal]
    package = "open3dlike" if name == "open3dlike.ops" else name
    vars(module).update(
        __all__=sorted(op.__name__ for op in public),
        __file__=path,
        _ops=[op for op, _ in ops],
        _internal=internal,
        return_types=_make_return_types(f"{package}.return_types", module, public),
    )
    return module


def _make_return_types(module_name: str, ops: ModuleType, public: list[Op]) -> ModuleType:
    # A named tuple takes longer to make than its op does, so each waits for its first use.
    def get_type(name: str) -> Any:
        op: Any = vars(ops).get(name)
        if len(getattr(op, "_field_names", ())) < 2:
            raise AttributeError(f"module '{module_name}' has no attribute '{name}'")
        return op.result_type

    names = sorted(op.__name__ for op in public if len(op._field_names) > 1)
    module = ModuleType(module_name, "The named tuples that ops return, under the ops' names.")
    vars(module).update(__all__=names, __getattr__=get_type, __dir__=lambda: list(names))
    return module
