"""Op libraries as modules."""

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
OWN_LIBRARY = os.path.realpath(os.path.join(_BINARIES, "libopen3dlike_ops.so"))

# What each file was when the system loaded it, which it does once for a process.
_file_versions: dict[str, tuple[int, int, int]] = {}
_modules: dict[str, ModuleType] = {}


def load_library(path: Path, *, overlay: Overlays = None) -> ModuleType:
    """Load an op library and return a module with one callable for each of its ops.

    The module's `return_types` holds the named tuples. Loading a file again gives the same module.
    Loading runs the library's code, so load only what you trust.

    Parameters
    ----------
    path : path
        The compiled library. Ours is `open3dlike.ops.__file__`.
    overlay : path, dict, or a list of them, optional
        YAML files, or their contents, that rename, hide or deprecate ops and arguments.

    Raises
    ------
    LibraryError
        If the file is missing, is not an op library, needs a newer open3dlike, has a malformed or
        duplicate declaration, or has changed since this process loaded it; or for a bad overlay.
    """
    path = os.path.realpath(os.fsdecode(path))
    version = _version_of(path)
    if _file_versions.get(path, version) != version:
        raise LibraryError(
            f"{path}: has changed since this process loaded it; "
            "restart Python, or give the new build another file name"
        )
    if path not in _modules:
        name = "open3dlike.ops" if path == OWN_LIBRARY else os.path.basename(path).partition(".")[0]
        _modules.setdefault(path, make_module(name, path, open_ops(path)))
        _file_versions[path] = version
    if overlay is None or overlay in ([], ()):
        return _modules[path]
    from open3dlike.codegen.overlaid import apply_overlays

    return apply_overlays(_modules[path], overlay)


def build_library(
    *sources: Path, flags: Sequence[str] = (), overlay: Overlays = None
) -> ModuleType:
    """Compile C files into an op library, and load it.

    A build is cached by the contents of its sources and their headers, so calling this again is
    quick, and gives the new code after an edit.

    Parameters
    ----------
    *sources : path
        C files. One named `*.simd.c` is compiled for each element width and CPU level.
    flags : list of str
        More arguments for the compiler, such as `["-Iinclude", "-lz"]`. `CC` names the compiler.
    overlay : path, dict, or a list of them, optional
        As for `load_library`.

    Raises
    ------
    LibraryError
        With the compiler's text if the build fails, and as `load_library` does.
    """
    from open3dlike.codegen.build import build_cached

    return load_library(build_cached(sources, flags), overlay=overlay)


def _version_of(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise LibraryError(f"{path}: cannot be loaded: {error.strerror}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns


def python_name(name: str) -> str:
    return name + "_" if iskeyword(name) else name


def _respell(path: str, what: str, names: Iterable[str]) -> tuple[str, ...]:
    spelled = tuple(sys.intern(name + "_") if iskeyword(name) else name for name in names)
    if len(set(spelled)) < len(spelled):
        twice = next(name for name in spelled if spelled.count(name) > 1)
        raise LibraryError(f"{path}: {what}: duplicate name '{twice}' in Python")
    return spelled


def open_ops(path: str, *declarations: bytes) -> list[tuple[Op, bool]]:
    """New callables, each with whether it is internal. src/runtime/module.h has `declarations`."""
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


def sibling(op: Op, name: str) -> Op:
    """The op that a gradient clause of `op` names: of the same library, under the same overlay."""
    found: Op = vars(op)["_siblings"][name]
    return found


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
        return op._result_type

    names = sorted(op.__name__ for op in public if len(op._field_names) > 1)
    module = ModuleType(module_name, "The named tuples that ops return, under the ops' names.")
    vars(module).update(__all__=names, __getattr__=get_type, __dir__=lambda: list(names))
    return module


def _find_op(module: ModuleType, name: str) -> Op:
    op: Op | None = vars(module).get(name) or vars(module._internal).get(name)
    if op is None or not hasattr(op, "_field_names"):
        raise LibraryError(f"{module.__file__}: has no op '{name}'")
    return op


# Users' pickles name the functions below: they must stay here, and keep taking these arguments.


def restore_op(path: str | None, name: str) -> Op:
    """The op of that name, internal or not; None is our own library."""
    return _find_op(load_library(path or OWN_LIBRARY), name)


def restore_overlaid_op(path: str | None, overlay: str, name: str) -> Op:
    """`overlay` is the merged overlays as JSON, with its format version."""
    import json

    return _find_op(load_library(path or OWN_LIBRARY, overlay=json.loads(overlay)), name)


def restore_result(op: Op, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return op._result_type(*values)
