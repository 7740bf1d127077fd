"""What the extension calls once it meets a tensor. src/python/convert/tensors.c knows the order."""

import torch

from open3dlike.torch import _tensors
from open3dlike.torch._adapter import call_through_torch
from open3dlike.torch._arguments import DEFAULT

HOOKS = (
    (torch.dtype, torch.Tensor, *_tensors.SYMBOLS),
    _tensors.export,
    _tensors.export_directly,
    _tensors.to_numpy,
    torch.from_numpy,
    _tensors.from_bfloat16_bits,
    call_through_torch,
    DEFAULT,
)
