"""What the extension calls once it meets a tensor. src/python/tensors.c knows the order."""

import torch

from open3dlike.torch import _tensors
from open3dlike.torch._adapter import call_through_torch

HOOKS = (
    (torch.Tensor, torch.dtype),
    _tensors.export,
    _tensors.export_directly,
    _tensors.to_numpy,
    torch.from_numpy,
    call_through_torch,
)
