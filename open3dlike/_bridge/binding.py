"""The sizes of a call and the types of its results, as the runtime finds them without the data.

A length or a number may be a framework's symbol: any object with integer arithmetic. The runtime
sees a negative number in its place, and leaves the formulas that depend on it to be evaluated here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from open3dlike._open3dlike import LEFT_OUT, Op
from open3dlike.contract import Axis, evaluate, parse_shape
from open3dlike.schema import Parameter

NUMBER_KINDS = ("int", "float", "bool")
#: Stands for a number that only the run will know.
UNKNOWN: Any = ...
_PLAIN = (int, float, str, np.generic, np.ndarray, type(None))
_NOT_KNOWN, _FIRST_SYMBOL = -1, -2


@dataclass(frozen=True)
class ArrayType:
    """What is known of an array. A length may be symbolic, or None if only the run can tell."""

    shape: tuple[Any, ...]
    dtype: str | None  #: NumPy's name, or "bfloat16". None if the contract does not say.


def dtype_name(dtype: Any) -> str:
    """NumPy's name for its own dtype or a framework's."""
    text = str(dtype)
    if text.startswith("torch.") or text == "bfloat16":
        return text.removeprefix("torch.")
    return str(np.dtype(dtype).name)


def _axis_of(formula: str) -> Axis:
    return parse_shape(f"[{formula}]")[0]


class Binding:
    """Raises OpError or TypeError, as the call would, for all that needs no array's contents."""

    def __init__(self, op: Op, values: Sequence[Any]) -> None:
        """`values` are in the order of the signature. An array needs only a shape and a dtype."""
        self._schema = op.schema
        self._symbols: list[Any] = []
        #: The arguments as the contract's expressions see them.
        self._arguments: dict[str, Any] = {}
        self._results, sizes = op.bind_types(
            *(self._describe(op, place, value) for place, value in enumerate(values))
        )
        #: The contract's sizes, as far as they are known.
        self.lengths: dict[str, Any] = {}
        for name, length, offset, _, axes, _ in sizes:
            factors = [self._length(each) for each in ([length] if axes is None else axes)]
            if all(each is not None for each in factors):
                product = factors[0] if len(factors) == 1 else math.prod(factors)
                self.lengths[name] = product - offset if offset else product
        #: The sizes that only the run decides.
        self.open_sizes = [name for name, *_, run_decides in sizes if run_decides]
        self._limits = {name: at_most for name, _, _, at_most, _, _ in sizes}

    def _describe(self, op: Op, place: int, value: Any) -> Any:
        parameter = self._schema.arguments[place]
        if value is LEFT_OUT:
            value = parameter.default
        if parameter.kind in NUMBER_KINDS:
            return self._describe_numbers(parameter, value)
        self._arguments[parameter.name] = value
        if parameter.kind != "Tensor" or value is None:
            return value
        is_list = parameter.is_list and isinstance(value, list | tuple)
        if not all(each is None or _has_type(each) for each in (value if is_list else [value])):
            value = op.convert_argument(place, value)
        if is_list:
            return [self._describe_array(parameter, each) for each in value]
        return self._describe_array(parameter, value)

    def _describe_numbers(self, parameter: Parameter, value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple):
            self._arguments[parameter.name] = [None if each is UNKNOWN else each for each in value]
            return [each if isinstance(each, _PLAIN) else UNKNOWN for each in value]
        self._arguments[parameter.name] = None if value is UNKNOWN else value
        return value if isinstance(value, _PLAIN) else UNKNOWN

    def _describe_array(self, parameter: Parameter, array: Any) -> Any:
        if array is None:
            return None
        shape = []
        for length in array.shape:
            if isinstance(length, int | np.integer):
                shape.append(length)
            else:
                shape.append(_FIRST_SYMBOL - len(self._symbols))
                self._symbols.append(length)
        if array.dtype is None:  # The narrowest leaves the other arguments to decide.
            return (*parameter.dtypes, "float64")[0], tuple(shape)
        return dtype_name(array.dtype), tuple(shape)

    def _length(self, number: int) -> Any:
        if number == _NOT_KNOWN:
            return None
        return number if number >= 0 else self._symbols[_FIRST_SYMBOL - number]

    def _evaluate(self, expression: str) -> Any:
        return evaluate(expression, self._arguments | self.lengths)

    def _holds(self, condition: str) -> bool | None:
        try:
            value = self._evaluate(condition)
            return None if value is None else bool(value)
        except (
            Exception
        ):  # Each framework has an error of its own for a symbol that it cannot test.
            return None

    def at_most(self, size: str) -> Any:
        """What the contract bounds an open size by, or None."""
        if self._limits[size] != _NOT_KNOWN:
            return self._limits[size]
        for bound in self._schema.bounds:
            applies = bound.size == size and (not bound.condition or self._holds(bound.condition))
            if applies and (limit := self._evaluate(bound.limit)) is not None:
                return limit
        return None

    def axes_of(self, place: int) -> list[Axis | None] | None:
        """A result's axes as the contract has them. None for an axis with no name or formula, and
        in the place of the list if not even the rank is known."""
        result, (_, axes) = self._schema.returns[place], self._results[place]
        if axes is None:
            return None
        is_open = any(length == _NOT_KNOWN and not formula for length, formula in axes)
        if is_open and result.condition and (holds := self._holds(result.condition)) is not None:
            chosen = parse_shape(result.shapes[0 if holds else 1])
            if not any(axis.is_group for axis in chosen):
                return [axis if axis.length else None for axis in chosen]
        return [_axis_of(formula) if formula else None for _, formula in axes]

    def learn_from(self, place: int, shape: Sequence[Any]) -> None:
        """Takes the open sizes from the shape that a result turned out to have."""
        for axis, length in zip(self.axes_of(place) or (), shape, strict=False):
            if axis and axis.size and axis.size not in self.lengths:
                self.lengths[axis.size] = length - axis.offset if axis.offset else length

    def result_types(
        self, new_length: Callable[[], Any] = lambda: None
    ) -> tuple[ArrayType | None, ...]:
        """None for a result that is not one array of a known rank.

        `new_length()` stands for each length that only the run decides.
        """
        shapes = [
            self.axes_of(place) if each.kind == "Tensor" and not each.is_list else None
            for place, each in enumerate(self._schema.returns)
        ]
        # PyTorch wants each new length to be some result's, so `M` goes before `M + 1`.
        named = [axis for axes in shapes for axis in axes or () if axis and axis.size]
        for axis in sorted(named, key=lambda axis: axis.offset):
            assert axis.size and axis.length
            is_open = evaluate(axis.length, self._arguments | self.lengths) is None
            if is_open and (length := new_length()) is not None:
                self.lengths[axis.size] = length - axis.offset if axis.offset else length

        def length_of(axis: Axis | None, number: int) -> Any:
            length = self._length(number)
            if length is None and axis and axis.length:
                length = evaluate(axis.length, self._arguments | self.lengths)
            return new_length() if length is None else length

        types: list[ArrayType | None] = []
        for axes, (dtype, found) in zip(shapes, self._results, strict=True):
            if axes is None or found is None:
                types.append(None)
            else:
                shape = tuple(map(length_of, axes, (number for number, _ in found)))
                types.append(ArrayType(shape, dtype))
        return tuple(types)


def _has_type(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")
