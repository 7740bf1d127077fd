"""What the extension needs to read and make tensors. src/python/convert/hosts.c calls these."""

import torch
from torch.utils.dlpack import from_dlpack

from open3dlike._open3dlike import register_hooks
from open3dlike.torch import _tensors
from open3dlike.torch._adapter import call_through_torch

register_hooks(
    tensor_type=torch.Tensor,
    parameter_type=torch.nn.Parameter,
    dtype_type=torch.dtype,
    symbol_types=_tensors.SYMBOLS,
    # Whether PyTorch must see a call, and the way there.
    is_watched=_tensors.is_watched,
    requires_grad="requires_grad",
    is_grad_enabled=torch.is_grad_enabled,
    call_through_torch=call_through_torch,
    # DLPack's table of C functions, which PyTorch has from 2.10, and what that does not show.
    exchange_api=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
    is_negated=torch.Tensor.is_neg,
    storage_offset=torch.Tensor.storage_offset,
    # The same through capsules.
    export_tensor=_tensors.export,
    from_dlpack=from_dlpack,
    to_numpy=_tensors.to_numpy,
)
