"""Functions and types that make a tensor on a device."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat._cuda_on_cpu.places import (
    Place,
    Program,
    is_gpu,
    moved,
    note,
    off_gpu,
    place_named,
    place_of,
)

_devices: Any = importlib.import_module("torch.utils._device")

# Those with a `device` argument that torch.utils._device does not list as constructors.
_FUNCTIONS = [
    *(f"{name}_like" for name in ("empty", "full", "ones", "rand", "randint", "randn", "zeros")),
    *("from_file", "normal", "range", "sparse_coo_tensor", "tril_indices", "triu_indices"),
]
_METHODS = [
    "new",
    *(f"new_{name}" for name in ("empty", "empty_strided", "full", "ones", "tensor", "zeros")),
]
# On the CPU, these may give the memory of their argument.
_SHARING = ["as_tensor", "asarray"]
_TYPES = ["BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"]


class GpuTensorType:
    """Stands for a type such as `torch.cuda.FloatTensor`."""

    is_cuda = True

    def __init__(self, plain: Any) -> None:
        self.plain, self.dtype, self.__name__ = plain, plain.dtype, plain.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        kwargs.pop("device", None)
        tensor: Tensor = self.plain(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            return tensor.cuda()
        may_share = args and hasattr(args[0], "__array_interface__")
        return note(tensor.clone() if may_share else tensor, Place.GPU)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.plain)


def cpu_type(kind: Any) -> Any:
    """For a tensor type or its name. Anything else stays as it is."""
    if isinstance(kind, str):
        return kind.replace("torch.cuda.", "torch.")
    return kind.plain if isinstance(kind, GpuTensorType) else kind


def _place_of_new(device: Any, first: Any) -> Place | None:
    if device is not None:
        return place_named(device)
    if isinstance(first, Tensor):
        return place_of(first)
    has_default = Program.has_gpu_default or _devices.CURRENT_DEVICE is not None
    return Place.UNKNOWN if has_default else Place.HOST


def _wrapped(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    is_sharing = function.__name__ in _SHARING

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Tensor:
        device = kwargs.get("device")
        if is_sharing and len(args) == 3:
            *args, device = args  # type: ignore[assignment]
        if device is not None:
            kwargs["device"] = off_gpu(device)
        kwargs.pop("pin_memory", None)
        result = function(*args, **kwargs)
        if torch.compiler.is_compiling() or "out" in kwargs:
            return result
        first = args[0] if args else next(iter(kwargs.values()), None)
        place = _place_of_new(device, first)
        if result is first:
            return moved(first, result, place)
        if is_sharing and place is Place.GPU and not isinstance(first, Tensor):
            result.data = result.data.clone()
        return note(result, place)

    return wrapper


def _patch_defaults() -> None:
    plain_start, plain_set_type = _devices.DeviceContext.__init__, torch.set_default_tensor_type

    @functools.wraps(plain_start)
    def start_context(self: Any, device: Any) -> None:
        if is_gpu(device):
            Program.names_gpu = True
        plain_start(self, off_gpu(device))

    @functools.wraps(plain_set_type)
    def set_default_tensor_type(kind: Any, /) -> None:
        plain_set_type(cpu_type(kind))
        Program.has_gpu_default = cpu_type(kind) != kind
        Program.names_gpu |= Program.has_gpu_default

    _devices.DeviceContext.__init__ = start_context
    torch.set_default_tensor_type = set_default_tensor_type


def patch() -> None:
    builtins = importlib.import_module("torch.jit._builtins")
    # This also fixes PyTorch's cached set on the originals, which are what its modes are shown.
    constructors = {function.__name__ for function in _devices._device_constructors()}
    for name in sorted(constructors.union(_FUNCTIONS).intersection(vars(torch))):
        original = getattr(torch, name)
        wrapper = _wrapped(original)
        wrapper.__qualname__ = name  # for pickle
        if operator := builtins._find_builtin(original):
            builtins._register_builtin(wrapper, operator)  # for TorchScript
        setattr(torch, name, wrapper)
    for name in _METHODS:
        setattr(Tensor, name, _wrapped(getattr(Tensor, name)))
    for name in _TYPES:
        setattr(torch.cuda, f"{name}Tensor", GpuTensorType(getattr(torch, f"{name}Tensor")))
    _patch_defaults()
