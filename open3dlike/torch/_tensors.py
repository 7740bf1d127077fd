"""Tensors as the extension reads them, and dtypes in both libraries' terms."""

from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_dynamo_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.overrides import has_torch_function_unary
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

_ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)
_DTYPE_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_DTYPE_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Keyed by NumPy's names and scalar types, which a traced function can look up.
_TORCH_DTYPES: dict[Any, torch.dtype] = {
    key: getattr(torch, name) for name in _DTYPE_NAMES for key in (name, np.dtype(name).type)
}


def torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    return _TORCH_DTYPES[dtype if dtype in _TORCH_DTYPES else np.dtype(dtype).name]


def numpy_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether no subclass, mode or tracer needs to see what is done with this tensor."""
    if type(tensor) not in _ORDINARY_TYPES or has_torch_function_unary(tensor):
        return False
    return not is_tracing()  # type: ignore[no-untyped-call]


def is_tracked(tensor: torch.Tensor) -> bool:
    """Whether autograd follows the tensor. In forward mode it then refuses, and must get to."""
    records = tensor.requires_grad and torch.is_grad_enabled()
    return records or unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def wrong_device(tensor: torch.Tensor) -> str:
    return f"it is on the device '{tensor.device}', but ops run on the CPU; pass tensor.cpu()"


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, unless its memory does not hold its values in a dtype of NumPy's."""
    if not tensor.is_cpu:
        raise ValueError(wrong_device(tensor))
    dtype = tensor.dtype
    if dtype is torch.bfloat16:
        return tensor.float()
    if tensor.is_neg() or dtype.is_complex:
        return tensor.resolve_conj().resolve_neg()
    return tensor


def export_directly(tensor: torch.Tensor) -> object:
    # Not tensor.numpy(), which would forbid resizing the caller's tensor from then on.
    return to_dlpack(readable(tensor))


def export(tensor: torch.Tensor, differentiable: bool) -> object:
    """A DLPack capsule, or None if the call must go through PyTorch."""
    if is_dynamo_compiling() or not is_ordinary(tensor) or (differentiable and is_tracked(tensor)):
        return None
    tensor = readable(tensor)
    try:
        return to_dlpack(tensor)
    except (RuntimeError, BufferError):  # Inside torch.func, tensors have no memory of their own.
        return None


def to_numpy(value: torch.Tensor | torch.dtype, directly: bool) -> object:
    """What NumPy takes in the place of a dtype, or of a tensor that stands for numbers."""
    if isinstance(value, torch.dtype):
        return numpy_name(value)
    if not isinstance(value, torch.Tensor):
        return value
    return np.array(readable(value).tolist())
