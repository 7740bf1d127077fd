"""PyTorch models that use our ops, as ONNX models that ONNX Runtime runs, with or without Python.

Each op is one node in the domain "open3dlike". One library of custom ops runs them all, for our op
library and for anyone's. docs/onnx.md has a worked case.
"""

import os
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import open3dlike
from open3dlike import Op
from open3dlike._runtime.modules import LIBRARY_DIR, LIBRARY_SUFFIX, OWN_LIBRARY

if TYPE_CHECKING:
    import onnxruntime
    import torch

__all__ = ["export", "library_path", "session_options", "translation_table"]

_Library = ModuleType | Op | str | os.PathLike[str]
_THREADS_KEY = "open3dlike.num_threads"


def _ops_of(libraries: Iterable[_Library]) -> list[Op]:
    if isinstance(libraries, ModuleType | Op | str | os.PathLike):
        raise TypeError(f"libraries must be a list, such as [{libraries!r}]")
    ops: list[Op] = []
    for each in libraries:
        if isinstance(each, str | os.PathLike):
            ops += open3dlike.load_library(each)._ops
        elif isinstance(each, Op):
            ops += [each.original, *open3dlike.load_library(each._path)._ops]
        elif hasattr(each, "_ops"):
            ops += each._ops
        else:
            raise TypeError(f"libraries must hold op libraries, their paths or ops, got {each!r}")
    return ops


def export(
    model: "torch.nn.Module",
    args: Any,
    path: str | os.PathLike[str] | None,
    *,
    libraries: Iterable[_Library] = (),
    **options: Any,
) -> "torch.onnx.ONNXProgram":
    """Save a PyTorch model as ONNX, with a node for each op that it calls.

    Parameters
    ----------
    model : torch.nn.Module
        It takes and returns tensors, or lists, tuples and dicts of them.
    args : tuple
        The arguments of an example call. Every length that the model does not fix stays free, so
        the saved model takes clouds of any size.
    path : path, or None to save nothing
    libraries : list, optional
        Other op libraries that the model calls: each as its module, its path or one of its ops.
    **options
        For `torch.onnx.export`, such as `input_names`, or `dynamic_shapes` to choose the free
        lengths yourself. Unlike there, the weights go in the same file by default.

    Returns
    -------
    torch.onnx.ONNXProgram
    """
    from open3dlike.onnx._export import export_model
    from open3dlike.onnx._translations import make_table

    table = make_table(_ops_of([open3dlike.ops]) + _ops_of(libraries))
    return export_model(model, args, path, table, options)


def translation_table(*libraries: _Library) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` with which `torch.onnx.export` knows our ops.

    It also holds the ops of the given libraries. And it mends two faults of the exporter: with
    indexing by int32 tensors, and with adding a number as small as 1e-8.
    """
    from open3dlike.onnx._translations import make_table

    return make_table(_ops_of([open3dlike.ops, *libraries]))


def library_path() -> str:
    """The library of custom ops, for `RegisterCustomOpsLibrary_V2` in a C or C++ program.

    It needs `libopen3dlike_ops` in its own folder, and nothing else of this package.
    """
    return os.path.join(LIBRARY_DIR, f"libopen3dlike_onnx{LIBRARY_SUFFIX}")


def _entry(options: "onnxruntime.SessionOptions", key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def session_options(
    options: "onnxruntime.SessionOptions | None" = None, *, libraries: Iterable[_Library] = ()
) -> "onnxruntime.SessionOptions":
    """Options with which `onnxruntime.InferenceSession` can run our ops. It needs no PyTorch.

    The ops of all sessions then use `options.intra_op_num_threads` threads if that is set, and else
    `open3dlike.get_num_threads()`.

    Parameters
    ----------
    options : onnxruntime.SessionOptions, optional
        Options to add to, which are returned. The default is new ones.
    libraries : list, optional
        Other op libraries that the model calls: each as its module, its path or one of its ops.
        A model never names a library itself, so opening one runs no code of its maker's.
    """
    import onnxruntime

    paths = dict.fromkeys(op._path for op in _ops_of(libraries))
    paths.pop(OWN_LIBRARY, None)
    options = onnxruntime.SessionOptions() if options is None else options
    if _entry(options, _THREADS_KEY) is not None:
        raise ValueError("options has been through session_options already: give it new ones")
    threads = options.intra_op_num_threads or open3dlike.get_num_threads()
    options.add_session_config_entry(_THREADS_KEY, str(threads))
    for number, path in enumerate(paths):
        options.add_session_config_entry(f"open3dlike.library.{number}", path)
    # Between its own nodes, ONNX Runtime's threads would spin on the cores that ours need.
    if _entry(options, "session.intra_op.allow_spinning") is None:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(library_path())
    return options
