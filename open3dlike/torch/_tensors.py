"""Tensors as the extension reads them, and dtypes in both libraries' terms."""

from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from open3dlike.torch._internals import has_storage, in_forward_mode, is_observed, is_zero_tensor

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


def numpy_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether it is no subclass, and no wrapper of `torch.func` or of batched gradients."""
    return type(tensor) in _ORDINARY_TYPES and has_storage(tensor)


def is_tracked(tensor: torch.Tensor) -> bool:
    """Whether autograd may be following the tensor, in either mode."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or in_forward_mode()


def wrong_device(tensor: torch.Tensor) -> str:
    return f"it is on the device '{tensor.device}', but ops run on the CPU; pass tensor.cpu()"


def export_directly(tensor: torch.Tensor) -> object:
    """A DLPack capsule. `tensor.numpy()` would forbid resizing the caller's tensor from then on."""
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


def export(tensor: torch.Tensor, differentiable: bool, is_first: bool) -> object:
    """A DLPack capsule, or None if the call must go through PyTorch."""
    if is_dynamo_compiling() or (differentiable and is_tracked(tensor)):
        return None
    if type(tensor) not in _ORDINARY_TYPES or (is_first and is_observed()):
        return None
    try:
        return export_directly(tensor)
    except (RuntimeError, BufferError):
        if has_storage(tensor):
            raise
        return None  # A wrapper of batched gradients, or one that has outlived its transform.


def from_bfloat16_bits(bits: np.ndarray[Any, Any]) -> torch.Tensor:
    # Through DLPack, since autograd treats a view differently from a tensor of its own.
    return from_dlpack(to_dlpack(torch.from_numpy(bits).view(torch.bfloat16)))


def numbers_in(tensor: torch.Tensor) -> Any:
    """As `tolist`, which tensors inside `torch.func` lack. A fake tensor gives symbols."""
    if tensor.device.type != "cpu":
        raise ValueError(wrong_device(tensor))
    if not tensor.dim():
        return tensor.item()
    return tensor.tolist() if is_ordinary(tensor) else [numbers_in(each) for each in tensor]


def to_numpy(value: Any, directly: bool) -> object:
    """What NumPy takes in the place of a dtype, or of a tensor or symbol that stands for numbers.

    None if the call must go through PyTorch, so that a tracer does not take them for constants.
    """
    if isinstance(value, torch.dtype):
        return numpy_name(value)
    if not directly and (is_dynamo_compiling() or is_observed() or isinstance(value, SYMBOLS)):
        return None
    if isinstance(value, torch.Tensor):
        return np.array(numbers_in(value))
    return bool(value) if isinstance(value, torch.SymBool) else value
