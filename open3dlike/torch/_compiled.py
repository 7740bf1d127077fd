"""An op's arguments inside `torch.compile`, which cannot look into the extension.

This knows only the forms that are plainly valid. For any other it gives up, so that the call leaves
the graph and the extension converts or refuses the argument as it always does. All of it is traced,
and PyTorch 2.4 cannot trace `isinstance` with a union.
"""

from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from open3dlike import Op
from open3dlike._bridge.binding import NUMBER_KINDS
from open3dlike.schema import Parameter
from open3dlike.torch._tensors import TORCH_DTYPES


class _Unknown:
    """PyTorch 2.4 cannot trace `is` on a symbolic number, so this is told by its type."""


_UNKNOWN = _Unknown()


class CompiledArguments:
    def __init__(self, op: Op) -> None:
        self._parameters = op.schema.arguments
        self._keywords = op.keywords
        self._positional_count = sum(not each.keyword_only for each in self._parameters)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """The operator's arguments, or None."""
        if len(args) > self._positional_count:
            return None
        for name in kwargs:
            if name not in self._keywords[len(args) :]:
                return None
        values = []
        for place, each in enumerate(self._parameters):
            default = each.default if each.has_default else _UNKNOWN
            given = args[place] if place < len(args) else kwargs.get(self._keywords[place], default)
            value = _argument(each, given)
            if isinstance(value, _Unknown):
                return None
            values.append(value)
        return values


def _argument(parameter: Parameter, value: Any) -> Any:
    if value is None:
        return None if parameter.optional else _UNKNOWN
    if not parameter.is_list:
        return _item(parameter, value)
    if parameter.kind in NUMBER_KINDS and _is_array(value) and value.ndim == 1:
        value = [value[place] for place in range(value.shape[0])]
    if not isinstance(value, (list, tuple)):
        if not parameter.list_length or parameter.kind == "Tensor":
            return _UNKNOWN
        value = [value] * parameter.list_length
    items = [
        None if each is None and parameter.optional_items else _item(parameter, each)
        for each in value
    ]
    return _UNKNOWN if any(isinstance(each, _Unknown) for each in items) else items


def _is_array(value: Any) -> bool:
    """The compiler has made tensors of NumPy's arrays and scalars, but not of their subclasses."""
    if isinstance(value, torch.Tensor):
        return value.device.type == "cpu"
    # For an array that it cannot convert, PyTorch 2.4 runs this function without tracing it.
    return is_dynamo_compiling() and (type(value) is np.ndarray or isinstance(value, np.generic))


def _item(parameter: Parameter, value: Any) -> Any:
    kind = parameter.kind
    if kind == "Tensor":
        return _tensor(parameter, value)
    if kind == "ScalarType":
        return _dtype(value)
    if kind == "str":
        return value if isinstance(value, str) else _UNKNOWN
    if _is_array(value):
        return _number(kind, torch.as_tensor(value, device="cpu")) if value.ndim == 0 else _UNKNOWN
    if isinstance(value, bool):
        return value if kind == "bool" else _UNKNOWN
    if isinstance(value, int) and kind == "bool":
        return value == 1 if value in (0, 1) else _UNKNOWN
    return value if isinstance(value, (int, float) if kind == "float" else int) else _UNKNOWN


def _number(kind: str, value: torch.Tensor) -> Any:
    if value.dtype is torch.bool:
        return value.item() if kind == "bool" else _UNKNOWN
    if kind == "bool" or value.is_complex() or (value.is_floating_point() and kind == "int"):
        return _UNKNOWN
    # A number in the graph would lose its gradient in silence.
    return _UNKNOWN if value.requires_grad and torch.is_grad_enabled() else value.item()


def _dtype(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return value
    name = value.name if isinstance(value, np.dtype) else value
    return TORCH_DTYPES.get(name, _UNKNOWN) if isinstance(name, (str, type)) else _UNKNOWN


def _tensor(parameter: Parameter, value: Any) -> Any:
    if _is_array(value):
        return value if isinstance(value, torch.Tensor) else torch.as_tensor(value, device="cpu")
    if not _is_literal(value):
        return _UNKNOWN
    tensor = torch.as_tensor(value, device="cpu")
    if not tensor.is_floating_point():
        return tensor
    # Python's floats are float64, unless the op has only float32.
    narrow = "float32" in parameter.dtypes and "float64" not in parameter.dtypes
    return torch.as_tensor(value, dtype=torch.float32 if narrow else torch.float64, device="cpu")


def _is_literal(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(_is_literal(each) for each in value)
    return isinstance(value, (int, float))
