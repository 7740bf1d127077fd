"""Tensors as the extension reads them, and dtypes in both libraries' terms."""

from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from open3dlike._bridge.binding import dtype_name
from open3dlike.torch._internals import (
    has_storage,
    in_forward_mode,
    is_observed,
    is_transformed,
    is_zero_tensor,
)

_ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)
_DTYPE_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_DTYPE_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Keyed by NumPy's names and scalar types, which a traced function can look up.
TORCH_DTYPES: dict[Any, torch.dtype] = {
    key: getattr(torch, name) for name in _DTYPE_NAMES for key in (name, np.dtype(name).type)
}
TORCH_DTYPES["bfloat16"] = torch.bfloat16
SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    return TORCH_DTYPES[dtype if dtype in TORCH_DTYPES else np.dtype(dtype).name]


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether it is no subclass, and no wrapper of `torch.func` or of batched gradients."""
    return type(tensor) in _ORDINARY_TYPES and has_storage(tensor)


def is_tracked(tensor: torch.Tensor) -> bool:
    """Whether autograd may be following the tensor, in either mode."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or in_forward_mode()


def may_be_tracked(tensor: torch.Tensor) -> bool:
    """For an operator's kernels. A compiled `func.jvp` does not tell Python of its forward mode."""
    return is_tracked(tensor) or is_transformed()


def is_watched() -> bool:
    """Whether PyTorch must see every call, whatever its tensors."""
    return is_dynamo_compiling() or is_observed() or in_forward_mode()


def wrong_device(tensor: torch.Tensor) -> str:
    return f"it is on the device '{tensor.device}', but ops run on the CPU; pass tensor.cpu()"


def _to_capsule(tensor: torch.Tensor) -> object:
    """`tensor.numpy()` would forbid resizing the caller's tensor from then on."""
    if not tensor.is_cpu:
        raise ValueError(wrong_device(tensor))
    if is_zero_tensor(tensor):
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    elif tensor.is_neg() or tensor.is_conj():
        tensor = tensor.resolve_conj().resolve_neg()
    # The runtime refuses NULL, but a view of a tensor without memory gives NULL plus its offset.
    if tensor.storage_offset() and not tensor.untyped_storage().data_ptr() and tensor.numel():
        raise ValueError("it is a tensor without memory")
    return to_dlpack(tensor)


def export(tensor: torch.Tensor, may_leave: bool) -> object:
    """A DLPack capsule, or None if the call must go through PyTorch."""
    try:
        return _to_capsule(tensor)
    except (RuntimeError, BufferError):
        if has_storage(tensor) or not may_leave:
            raise
        return None  # A wrapper of batched gradients, or one that has outlived its transform.


def from_numpy(array: np.ndarray[Any, Any]) -> torch.Tensor:
    if array.dtype.kind == "V":  # The bfloat16 of ml_dtypes, which PyTorch does not know.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def numbers_in(tensor: torch.Tensor) -> Any:
    """As `tolist`, which tensors inside `torch.func` lack. A fake tensor gives symbols."""
    if tensor.device.type != "cpu":
        raise ValueError(wrong_device(tensor))
    if not tensor.dim():
        return tensor.item()
    if is_ordinary(tensor) and not is_transformed():
        return tensor.tolist()
    return [numbers_in(each) for each in tensor]


def to_numpy(value: Any, may_leave: bool) -> object:
    """What NumPy takes in the place of a dtype, or of a tensor or symbol that stands for numbers.

    None if the call must go through PyTorch, lest it take them for constants.
    """
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if may_leave and (is_watched() or isinstance(value, SYMBOLS) or is_tracked(value)):
        return None
    if isinstance(value, torch.Tensor):
        return np.array(numbers_in(value))
    return bool(value) if isinstance(value, torch.SymBool) else value
