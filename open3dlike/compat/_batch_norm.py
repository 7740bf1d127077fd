"""Lets PyTorch trace a batch norm whose number of rows depends on data, as sites and edges do.

Its own rule asks whether the input is empty, which a tracer cannot answer for such a length. Only
tracers see the rule that this module registers, and it changes only the calls that would fail.
"""

from typing import Any

import torch
from torch import Tensor

_OPERATOR = torch.ops.aten.batch_norm.default
_KEY = torch._C.DispatchKey.CompositeImplicitAutograd


def _batch_norm(input: Tensor, *settings: Any) -> Any:
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    if not free_unbacked_symbols(input.numel()):
        return _OPERATOR._op_dk(_KEY, input, *settings)
    weight, bias, mean, variance, training, _, eps, _ = settings
    if training or torch.onnx.is_in_onnx_export():
        return torch.native_batch_norm(input, *settings[:-1])[0]
    # PyTorch's own kernel takes no empty input, though ONNX Runtime's does.
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = -1, *[1] * (input.ndim - 2)
    return (input * scale.view(shape) + shift.view(shape)).to(input.dtype)


def register() -> None:
    if _KEY not in _OPERATOR.py_kernels:
        _OPERATOR.py_impl(_KEY)(_batch_norm)
