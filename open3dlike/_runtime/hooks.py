"""The functions that the extension calls. Each module waits for the first call that needs it."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from open3dlike._open3dlike import register_hooks

_imported: dict[str, ModuleType] = {}


def submodule(name: str) -> ModuleType:
    """Imported on first use. torch.compile may trace this, and would warn of `functools.cache`."""
    if name not in _imported:
        _imported[name] = importlib.import_module(f"open3dlike.{name}")
    return _imported[name]


def _on_first_use(module: str, function: str) -> Callable[..., Any]:
    return lambda *args: getattr(submodule(module), function)(*args)


def _find_host(value: object) -> Callable[..., Any] | None:
    """What must take over a call that has this argument, if anything must.

    PyTorch's values are read by the extension, once `open3dlike.torch` has given it further hooks.
    """
    for kind in type(value).__mro__:
        package = str(kind.__module__).partition(".")[0]
        if package == "torch":
            submodule("torch")
            return None
        if package == "jax" and isinstance(value, sys.modules["jax"].core.Tracer):
            return _on_first_use("jax._function", "call_through_jax")
    return None


register_hooks(
    # What makes an op pass for a function.
    schema=_on_first_use("_runtime.introspection", "schema"),
    docstring=_on_first_use("_runtime.introspection", "docstring"),
    signature=_on_first_use("_runtime.introspection", "signature"),
    annotations=_on_first_use("_runtime.introspection", "annotations"),
    result_type=_on_first_use("_runtime.introspection", "result_type"),
    reduce_op=_on_first_use("_runtime.introspection", "reduce_op"),
    # Arguments and results that NumPy's C interface cannot deal with.
    unwrap=_on_first_use("_runtime.containers", "unwrap"),
    advice_for_dtype=_on_first_use("_runtime.containers", "advice_for_dtype"),
    bfloat16_dtype=_on_first_use("_runtime.containers", "bfloat16_dtype"),
    find_host=_find_host,
    # Dispatch by argument type.
    classify=_on_first_use("dispatch", "_classify"),
    raise_ambiguity=_on_first_use("dispatch", "_raise_ambiguity"),
    register_target=_on_first_use("dispatch", "_register"),
    unregister_target=_on_first_use("dispatch", "_unregister"),
)
