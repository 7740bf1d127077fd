"""`.cuda()`, `.cpu()`, `.to()` and the like, of tensors, modules and storages."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat._cuda_on_cpu.constructors import GpuTensorType, cpu_type
from open3dlike.compat._cuda_on_cpu.places import (
    DEVICES,
    Place,
    Program,
    is_gpu,
    moved,
    note,
    note_on_storage,
    off_gpu,
    place_named,
    place_of,
)

_PLAIN: Any = torch._C.TensorBase
_plain_module_to = torch.nn.Module.to
_plain_storage_to = torch.UntypedStorage.to


def _device(self: Tensor) -> torch.device:
    device: torch.device = _PLAIN.device.__get__(self)
    if Program.names_gpu and device.type == "cpu":
        return DEVICES[place_of(self)]
    return device


def _target_of_to(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("device", kwargs.get("tensor"))


def _to(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    target = place_named(_target_of_to(args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = off_gpu(kwargs["device"])
    result = _PLAIN.to(self, *map(off_gpu, args[:1]), *args[1:], **kwargs)
    return moved(self, result, target)


def _cuda(self: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    return moved(self, _PLAIN.cpu(self, **kwargs), Place.GPU)


def _cpu(self: Tensor, **kwargs: Any) -> Tensor:
    return moved(self, _PLAIN.cpu(self, **kwargs), Place.HOST)


def _pin_memory(self: Tensor, device: Any = None) -> Tensor:
    return note(self.clone(), Place.HOST)


def _type(self: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    plain = cpu_type(dtype)
    result = _PLAIN.type(self, plain, *args, **kwargs)
    if dtype is None or isinstance(dtype, torch.dtype):
        return result
    on_gpu = isinstance(dtype, GpuTensorType) or plain != dtype
    return moved(self, result, Place.GPU if on_gpu else Place.HOST)


def _type_as(self: Tensor, other: Tensor) -> Tensor:
    return moved(self, _PLAIN.type_as(self, other), place_named(other))


def _module_to(self: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
    """PyTorch parses the device anew, which loses its place, so the GPU goes by its name."""
    target = _target_of_to(args, kwargs)
    if place_named(target) in (Place.GPU, Place.UNKNOWN):
        kwargs.pop("device", None)
        kwargs.pop("tensor", None)
        dtype = [target.dtype] if isinstance(target, Tensor) else []
        args = ("cuda", *dtype, *args[1:])
    return _plain_module_to(self, *args, **kwargs)


def _storage_to(self: Any, *, device: Any, non_blocking: bool = False) -> Any:
    if is_gpu(device):
        return note_on_storage(self.clone(), Place.GPU)
    return _plain_storage_to(self, device=device, non_blocking=non_blocking)


def _restore(storage: Any, location: str) -> Any:
    return note_on_storage(storage, Place.GPU) if is_gpu(location) else None


def patch() -> None:
    lazy_methods: list[Any] = torch.nn.parameter.UninitializedTensorMixin._allowed_methods  # type: ignore[attr-defined]
    methods: list[Callable[..., Any]] = [_to, _cuda, _cpu, _pin_memory, _type, _type_as]
    for method in methods:
        name = method.__name__.removeprefix("_")
        if getattr(_PLAIN, name) in lazy_methods:
            lazy_methods.append(method)
        setattr(Tensor, name, functools.update_wrapper(method, getattr(_PLAIN, name)))
    Tensor.device = property(_device)  # type: ignore[assignment]
    torch.nn.Module.to = functools.update_wrapper(_module_to, _plain_module_to)  # type: ignore[method-assign]
    torch.UntypedStorage.to = _storage_to  # type: ignore[method-assign]
    torch.serialization.register_package(19, lambda storage: None, _restore)  # PyTorch's has 20
