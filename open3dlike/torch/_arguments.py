"""An op's arguments in the form that PyTorch's operators and autograd take.

What PyTorch must follow (tensors and symbolic numbers) passes as it is. The extension converts all
else, so the rules are those of any other call. Arrays become copies, which the caller cannot change
before the backward pass.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from open3dlike import Handle, Op, OpError
from open3dlike._bridge.binding import NUMBER_KINDS
from open3dlike._open3dlike import LEFT_OUT
from open3dlike.schema import Parameter
from open3dlike.torch._internals import is_jit_tracing, is_observed
from open3dlike.torch._tensors import SYMBOLS, from_numpy, numbers_in, torch_dtype, wrong_device

TYPES: dict[str, type] = {
    "Tensor": Tensor,
    "int": int,
    "float": float,
    "bool": bool,
    "str": str,
    "ScalarType": torch.dtype,
    "Handle": Handle,
}


class Arguments:
    """Values go from method to method as one list, in the order of the signature."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._parameters = op.schema.arguments
        self._types = [None if each.is_list else TYPES[each.kind] for each in self._parameters]
        arrays = [(at, each) for at, each in enumerate(self._parameters) if each.kind == "Tensor"]
        self._tensor_places = [place for place, each in arrays if not each.is_list]
        self._list_places = [place for place, each in arrays if each.is_list]
        self._hiding_places = [
            place for place, each in enumerate(self._parameters) if each.kind in ("float", "Handle")
        ]
        self._tensor_defaults: dict[int, Any] = {}
        self._defaults = {
            place: self._convert(place, each.default)
            for place, each in enumerate(self._parameters)
            if each.has_default and (each.kind != "Tensor" or each.default is None)
        }

    def tensors_in(self, values: Sequence[Any]) -> list[Tensor]:
        """Those given for arrays."""
        found = []
        for place in self._tensor_places:  # A comprehension is a call, which a tiny op notices.
            if isinstance(values[place], Tensor):
                found.append(values[place])
        for place in self._list_places:
            if isinstance(values[place], list | tuple):
                found += [item for item in values[place] if isinstance(item, Tensor)]
        return found

    def sources_in(self, values: Sequence[Any]) -> list[tuple[str, Tensor]]:
        """The tensors that no operator sees: those given for floats, and those behind handles."""
        found = []
        for place in self._hiding_places:
            value = values[place]
            if value is LEFT_OUT or type(value) is float:
                continue
            for item in value if isinstance(value, list | tuple) else [value]:
                hidden = (item.sources or {}).values() if isinstance(item, Handle) else [item]
                name = self._parameters[place].name
                found += [(name, each) for each in hidden if isinstance(each, Tensor)]
        return found

    def convert(self, values: Sequence[Any]) -> list[Any]:
        converted = list(values)
        for place, kind in enumerate(self._types):
            value = values[place]
            if type(value) is kind or (value is None and self._parameters[place].optional):
                continue
            if value is not LEFT_OUT:
                converted[place] = self._convert(place, value)
            elif place in self._defaults:
                converted[place] = self._defaults[place]
            else:
                converted[place] = self._tensor_default(place)
        return converted

    def _tensor_default(self, place: int) -> Any:
        """One that is made under a mode or a tracer belongs to that, and cannot be kept."""
        default = self._parameters[place].default
        if is_observed() or torch.is_inference_mode_enabled():
            return self._convert(place, default)
        if place not in self._tensor_defaults:
            self._tensor_defaults[place] = self._convert(place, default)
        return self._tensor_defaults[place]

    def with_plain_numbers(self, values: Sequence[Any]) -> dict[str, Any]:
        """Keywords for a call that has no tensor for any array, which PyTorch need not see."""
        names = self._op.keywords
        return {
            names[place]: self._op.convert_argument(place, value)
            if self._parameters[place].kind in NUMBER_KINDS
            else value
            for place, value in enumerate(values)
            if value is not LEFT_OUT
        }

    def refuse_other_devices(self, values: Sequence[Any]) -> None:
        for parameter, value in zip(self._parameters, values, strict=True):
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Tensor):
                    self._check_device(parameter, item)

    def _check_device(self, parameter: Parameter, tensor: Tensor) -> None:
        if tensor.device.type != "cpu":
            problem = wrong_device(tensor)
            raise OpError(f"{self._op.caller}: {parameter.name} cannot be read: {problem}")

    def _convert(self, place: int, value: Any) -> Any:
        parameter = self._parameters[place]
        if parameter.kind in NUMBER_KINDS:
            if is_jit_tracing() and (traced := _as_traced_tensor(parameter, value)) is not None:
                return traced
            value = self._numbers(parameter, value)
            if isinstance(value, SYMBOLS) and parameter.list_length:
                value = [value] * parameter.list_length
            return self._convert_unless(SYMBOLS, 0, place, value)
        if parameter.kind == "Tensor":
            if not parameter.is_list and is_observed() and _holds_traced_values(value):
                return _stacked(value, partial(self._read, place))
            return self._convert_unless((Tensor,), np.zeros(0), place, value)
        value = self._op.convert_argument(place, value)
        if parameter.kind != "ScalarType" or value is None:
            return value
        if parameter.is_list:
            return [item and torch_dtype(item) for item in value]
        return torch_dtype(value)

    def _read(self, place: int, value: Any) -> Any:
        """As the extension reads it, with tensors for arrays."""
        value = self._op.convert_argument(place, value)
        if isinstance(value, list):
            return [from_numpy(each) if isinstance(each, np.ndarray) else each for each in value]
        return from_numpy(value) if isinstance(value, np.ndarray) else value

    def _convert_unless(self, kept: tuple[type, ...], filler: Any, place: int, value: Any) -> Any:
        """The extension sees `filler` in the place of each item of a list that is to be kept."""
        convert = self._read
        if not self._parameters[place].is_list:
            return value if isinstance(value, kept) else convert(place, value)
        if not isinstance(value, list | tuple):
            return convert(place, value)
        converted = convert(place, [filler if isinstance(item, kept) else item for item in value])
        return [
            item if isinstance(item, kept) else other
            for item, other in zip(value, converted, strict=True)
        ]

    def _numbers(self, parameter: Parameter, value: Any) -> Any:
        if isinstance(value, Tensor):
            self._check_device(parameter, value)
            return numbers_in(value)
        if parameter.is_list and isinstance(value, list | tuple):
            return [self._numbers(parameter, item) for item in value]
        return value


def _holds_traced_values(value: Any) -> bool:
    """As `[0, len(points)]` does under a tracer. NumPy would make constants of them."""
    if isinstance(value, list | tuple):
        return any(isinstance(each, Tensor) or _holds_traced_values(each) for each in value)
    return isinstance(value, SYMBOLS)


def _stacked(value: Any, convert: Callable[[Any], Any]) -> Tensor:
    if isinstance(value, list | tuple):
        return torch.stack([_stacked(each, convert) for each in value])
    if isinstance(value, Tensor):
        return value
    if isinstance(value, SYMBOLS):
        dtype = torch.float64 if isinstance(value, torch.SymFloat) else torch.int64
        return torch.full((), value, dtype=dtype, device="cpu")  # type: ignore[call-overload,no-any-return]
    converted: Tensor = convert(value)
    return converted


def _as_traced_tensor(parameter: Parameter, value: Any) -> Tensor | None:
    """`torch.jit.trace` follows a number only while it is a tensor, as all sizes are there."""
    items = value if parameter.is_list and isinstance(value, list | tuple) else []
    if any(isinstance(item, Tensor) for item in items):
        dtype = torch.float64 if parameter.kind == "float" else None
        value = torch.stack([torch.as_tensor(item, dtype=dtype, device="cpu") for item in items])
    if not isinstance(value, Tensor):
        return None
    if parameter.list_length and not value.dim():
        value = value.expand(parameter.list_length)
    kind = "bool" if value.dtype is torch.bool else "float" if value.is_floating_point() else "int"
    fits = kind == parameter.kind or (kind, parameter.kind) == ("int", "float")
    return value if fits and value.dim() == parameter.is_list else None
