"""What the extension calls once it meets a tensor. src/python/convert/tensors.c knows the order."""

import torch

from open3dlike.torch import _tensors
from open3dlike.torch._adapter import call_through_torch

HOOKS = (
    (torch.dtype, torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool),
    _tensors.export,
    _tensors.export_directly,
    _tensors.to_numpy,
    torch.from_numpy,
    None,
    lambda op, *values: call_through_torch(
        op, {k: v for k, v in zip(op._argument_names, values, strict=True) if v is not ...}
    ),
    ...,
)
