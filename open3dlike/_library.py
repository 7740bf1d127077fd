"""Loads and builds op libraries, and restores their ops from pickles."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from open3dlike._open3dlike import LibraryError, Op
from open3dlike._runtime.modules import OWN_LIBRARY as OWN_LIBRARY
from open3dlike._runtime.modules import Overlays, Path, make_module, open_ops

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
        If the file is missing, is not an op library, was built for another ABI, has a malformed or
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
    from open3dlike._overlay.module import apply_overlays

    return apply_overlays(_modules[path], overlay, restore_overlaid_op)


def build_library(
    *sources: Path, flags: Sequence[str] = (), overlay: Overlays = None
) -> ModuleType:
    """Compile C files into an op library, and load it.

    Calling this again compiles only what has changed, and gives the new code after an edit to a
    source, a header or a static library.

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
    from open3dlike._build.cache import build_cached

    return load_library(build_cached(sources, flags), overlay=overlay)


def _version_of(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise LibraryError(f"{path}: cannot be loaded: {error.strerror}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns


def sibling(op: Op, name: str) -> Op:
    """The op that a gradient clause of `op` names: of the same library, under the same overlay."""
    found: Op = vars(op)["_siblings"][name]
    return found


def is_ours(op: Op) -> bool:
    """Whether it comes from the library of `open3dlike.ops`, perhaps under an overlay."""
    return op._path == OWN_LIBRARY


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
    result: tuple[Any, ...] = op.result_type(*values)
    return result
