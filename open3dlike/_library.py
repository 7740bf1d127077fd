"""Op libraries as modules."""

import os
import sys
from collections.abc import Iterable
from keyword import iskeyword
from types import ModuleType
from typing import Any

from open3dlike._open3dlike import LibraryError, Op, open_library

_BINARIES = os.path.dirname(sys.modules["open3dlike._open3dlike"].__file__ or "")
OWN_LIBRARY = os.path.realpath(os.path.join(_BINARIES, "libopen3dlike_ops.so"))

# What each file was when the system loaded it, which it does once for a process.
_file_versions: dict[str, tuple[int, int, int]] = {}
_modules: dict[str, ModuleType] = {}


def load_library(path: str | os.PathLike[str]) -> ModuleType:
    """Load an op library and return a module with one callable for each of its ops.

    The module's `return_types` holds the named tuples. Loading a file again gives the same module.
    Loading runs the library's code, so load only what you trust.

    Raises
    ------
    LibraryError
        If the file is missing, is not an op library, needs a newer open3dlike, has a malformed or
        duplicate declaration, or has changed since this process loaded it.
    """
    path = os.path.realpath(os.fsdecode(path))
    version = _version_of(path)
    if _file_versions.get(path, version) != version:
        raise LibraryError(
            f"{path}: has changed since this process loaded it; "
            "restart Python, or give the new build another file name"
        )
    return _modules.get(path) or _modules.setdefault(path, _make_module(path, version))


def _version_of(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise LibraryError(f"{path}: cannot be loaded: {error.strerror}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _respell(path: str, what: str, names: Iterable[str]) -> tuple[str, ...]:
    spelled = tuple(sys.intern(name + "_") if iskeyword(name) else name for name in names)
    if len(set(spelled)) < len(spelled):
        twice = next(name for name in spelled if spelled.count(name) > 1)
        raise LibraryError(f"{path}: {what}: duplicate name '{twice}' in Python")
    return spelled


def _make_module(path: str, version: tuple[int, int, int]) -> ModuleType:
    entries = open_library(path, lambda op, names: _respell(path, f"op '{op}'", names))
    _file_versions[path] = version
    own = path == OWN_LIBRARY
    stem = os.path.basename(path).partition(".")[0]
    module = ModuleType("open3dlike.ops" if own else stem, f"The ops of {os.path.basename(path)}.")
    internal = ModuleType(f"{module.__name__}._internal", "Ops that serve other functions.")
    names = _respell(path, "ops", ["return_types", *(name for _, name, _, _ in entries)])[1:]

    public: list[Op] = []
    for name, (op, _, field_names, is_internal) in zip(names, entries, strict=True):
        home = internal if is_internal else module
        op.__name__ = op.__qualname__ = name
        op.__module__ = home.__name__
        op._path = path
        op._field_names = field_names
        setattr(home, name, op)
        if not is_internal:
            public.append(op)
    vars(module).update(
        __all__=sorted(op.__name__ for op in public),
        _internal=internal,
        return_types=_make_return_types(
            "open3dlike.return_types" if own else f"{stem}.return_types", public
        ),
    )
    return module


def _make_return_types(module_name: str, ops: list[Op]) -> ModuleType:
    # A named tuple takes longer to make than its op does, so each waits for its first use.
    makers = {op.__name__: op for op in ops if len(op._field_names) > 1}

    def get_type(name: str) -> type:
        if name not in makers:
            raise AttributeError(f"module '{module_name}' has no attribute '{name}'")
        return makers[name]._result_type

    module = ModuleType(module_name, "The named tuples that ops return, under the ops' names.")
    vars(module).update(__all__=sorted(makers), __getattr__=get_type, __dir__=lambda: list(makers))
    return module


def sibling(op: Op, name: str) -> Op:
    """The op that a gradient clause of `op` names: of the same library, under the same overlay."""
    return restore_op(op._path, name)


# Users' pickles name these two functions: they must stay here, and keep taking these arguments.


def restore_op(path: str | None, name: str) -> Op:
    """The op of that name, internal or not; None is our own library."""
    module = load_library(path or OWN_LIBRARY)
    op = getattr(module, name, None) or getattr(module._internal, name, None)
    if not isinstance(op, Op):
        raise LibraryError(f"{path or OWN_LIBRARY}: has no op '{name}'")
    return op


def restore_result(op: Op, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return op._result_type(*values)
