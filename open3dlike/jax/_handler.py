"""Makes the handler of src/xla known to XLA, and each op known to the handler."""

import ctypes
import functools
import hashlib
import itertools
import threading
from types import ModuleType
from typing import Any

import jax
from jax._src.export import _export

import open3dlike
from open3dlike import Op, _open3dlike
from open3dlike._library import is_ours

TARGET = "open3dlike"

# The handler holds the ops' addresses for good, so these keep them alive.
_keys: dict[Op, str] = {}
_registering = threading.Lock()


@functools.cache
def _extension() -> Any:
    # If XLA refuses a handler that came before its CPU backend, the whole backend fails to start.
    jax.devices("cpu")
    extension = ctypes.CDLL(_open3dlike.__file__)
    extension.o3l_xla_add_op.argtypes = [ctypes.c_char_p, ctypes.c_void_p]
    jax.ffi.register_ffi_target(
        TARGET, jax.ffi.pycapsule(extension.o3l_xla_handler), platform="cpu"
    )
    # jax.export refuses other targets than these, and has no public way to vouch for one.
    stable_targets: set[str] = getattr(_export, "_CUSTOM_CALL_TARGETS_GUARANTEED_STABLE", set())
    stable_targets.add(TARGET)
    return extension


def _new_key(op: Op) -> str:
    """The same in another process, which can then run an exported program."""
    schema = op.schema
    key = f"{schema.namespace}::{schema.name}"
    if not (is_ours(op) and op.__module__.startswith("open3dlike.ops")):
        key += "#" + hashlib.sha256(f"{schema}{schema.contract}".encode()).hexdigest()[:12]
    # A library that is built again has the same declarations, and other code.
    keys = itertools.chain([key], (f"{key}#{number}" for number in itertools.count(2)))
    return next(each for each in keys if each not in _keys.values())


def key_of(op: Op) -> str:
    """The name by which a compiled program calls the op."""
    op = op.original
    with _registering:
        if op not in _keys:
            key = _new_key(op)
            if _extension().o3l_xla_add_op(key.encode(), op.address):
                raise MemoryError
            if op.result_type:
                jax.export.register_namedtuple_serialization(op.result_type, serialized_name=key)
            _keys[op] = key
        return _keys[op]


def register(*libraries: ModuleType) -> None:
    """Let this process load and run what `jax.export` made in another one.

    Calling or tracing an op needs no such step.

    Parameters
    ----------
    *libraries : modules from `open3dlike.load_library`
        Those whose ops the program calls, besides ours. A program never loads one by itself.
    """
    for library in open3dlike.ops, *libraries:
        if not isinstance(library, ModuleType) or "_ops" not in vars(library):
            raise TypeError(f"register takes modules from load_library, got {library!r}")
        for op in vars(library)["_ops"]:
            key_of(op)
