"""Fast, exact 3D machine-learning ops on NumPy arrays.

The ops are in `open3dlike.ops`, and their named tuples in `open3dlike.return_types`.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

try:
    from open3dlike._open3dlike import Op
except ModuleNotFoundError:
    # A checkout with nothing built in it shadows the installed package: use that one's binaries.
    from pkgutil import extend_path as _extend_path

    __path__ = _extend_path(__path__, __name__)
    from open3dlike._open3dlike import Op

from open3dlike._library import build_library, load_library
from open3dlike._open3dlike import (
    Handle,
    LibraryError,
    OpError,
    get_num_threads,
    set_num_threads,
    simd_level,
)
from open3dlike._runtime import hooks as _hooks  # noqa: F401
from open3dlike._runtime import modules as _modules

if _typing.TYPE_CHECKING:
    from open3dlike import compat as compat
    from open3dlike import contrib as contrib
    from open3dlike import dispatch as dispatch
    from open3dlike import ops, return_types
    from open3dlike._io.cloud import Cloud
    from open3dlike._io.files import read, write
    from open3dlike._runtime.progress import progress
    from open3dlike._scans.align import align
    from open3dlike._scans.index import Index
    from open3dlike._scans.simulate import simulate_sweep
    from open3dlike._scans.voxel_map import VoxelMap
    from open3dlike._view.figure import view

__version__ = "0.3.0"
__all__ = [
    "Cloud",
    "Handle",
    "Index",
    "LibraryError",
    "Op",
    "OpError",
    "VoxelMap",
    "align",
    "build_library",
    "get_include",
    "get_library_dir",
    "get_num_threads",
    "load_library",
    "ops",
    "progress",
    "read",
    "return_types",
    "set_num_threads",
    "simd_level",
    "simulate_sweep",
    "view",
    "write",
]

if not _typing.TYPE_CHECKING:  # Type checkers read ops.pyi and return_types.pyi.
    ops = load_library(_modules.OWN_LIBRARY)
    return_types = ops.return_types
    _sys.modules[ops.__name__] = ops
    _sys.modules[return_types.__name__] = return_types

_LAZY_NAMES = {
    "Cloud": "_io.cloud",
    "Index": "_scans.index",
    "VoxelMap": "_scans.voxel_map",
    "align": "_scans.align",
    "progress": "_runtime.progress",
    "read": "_io.files",
    "simulate_sweep": "_scans.simulate",
    "view": "_view.figure",
    "write": "_io.files",
}


def __getattr__(name: str) -> object:
    # These wait for their first use, so that importing stays cheap.
    if name in (
        "codegen",
        "compat",
        "contrib",
        "dask",
        "dispatch",
        "jax",
        "onnx",
        "testing",
        "torch",
    ):
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(ipython: object) -> None:
    """`%load_ext open3dlike` calls this, which adds the `%%c_ops` cell."""
    from open3dlike._runtime.notebook import add_magic

    add_magic(ipython)


def get_include() -> str:
    """The folder to give a compiler's -I, for `<open3dlike/op.h>` and `<open3dlike/runtime.h>`."""
    return _modules.INCLUDE_DIR


def get_library_dir() -> str:
    """The folder of `libopen3dlike_runtime` and `libopen3dlike_ops`, for C programs."""
    return _modules.LIBRARY_DIR
