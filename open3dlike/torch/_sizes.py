"""A contract's sizes, over lengths that may be symbolic.

The runtime does this for real arrays. Here a value may also be None, for "only the run can tell".
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from open3dlike import Handle, Op, OpError
from open3dlike._expressions import evaluate, names_in, split_shape
from open3dlike.schema import Parameter, Schema


def axes_of(shape: str) -> list[str]:
    return [axis.lstrip("* ") for axis in split_shape(shape)]


def _group_name(axis: str) -> str:
    return axis.removeprefix("...").strip() or "..."


def _decide(condition: Callable[[], Any]) -> bool | None:
    try:
        holds = condition()
        return None if holds is None else bool(holds)
    except RuntimeError:  # It depends on a size that an earlier op's data decides.
        return None


def _as_number(value: Any) -> Any:
    return value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value


def items_of(parameter: Parameter, value: Any) -> Iterator[Any]:
    values = value if parameter.is_list and isinstance(value, list | tuple) else [value]
    return (item for item in values if item is not None)


class Sizes:
    """What the arguments of one call say of the contract's names."""

    def __init__(self, schema: Schema, values: Sequence[Any]) -> None:
        self._schema = schema
        self._arguments = {
            each.name: _as_number(value) if each.kind in ("int", "bool") else value
            for each, value in zip(schema.arguments, values, strict=True)
        }
        self.lengths: dict[str, Any] = {}
        self._groups: dict[str, tuple[Any, ...]] = {}
        # Raised only if it hides a result's shape: a traced backward pass may never be run.
        self._mismatch: OpError | None = None
        self.given = {each.name: self._is_given(each) for each in schema.arguments}
        for each in sorted(schema.arguments, key=lambda each: len(each.shapes)):
            value = self._arguments[each.name]
            if each.shapes and self.given[each.name]:
                for item in items_of(each, value):
                    self.bind(
                        each, item._shape if isinstance(item, Handle) else tuple(np.shape(item))
                    )
        for each in schema.arguments:
            if each.splits == "of" and not each.is_list and self.given[each.name] is False:
                self.bind(each, (2,))  # None is one row that holds everything.

    def _is_given(self, parameter: Parameter) -> bool | None:
        value = self._arguments[parameter.name]
        if value is not None and parameter.may_be_absent and len(np.shape(value)) == 1:
            return _decide(lambda: np.shape(value)[0] != 0)
        return value is not None

    def bind(self, parameter: Parameter, shape: tuple[Any, ...]) -> None:
        """Learn sizes from the first of the parameter's shapes that fits."""
        for alternative in parameter.shapes:
            before = dict(self.lengths), dict(self._groups)
            if self._match(axes_of(alternative), shape):
                return
            self.lengths, self._groups = before
        self._mismatch = self._mismatch or OpError(
            f"{self._schema.name}: {parameter.name} has invalid shape {list(shape)}; "
            f"expected {' or '.join(parameter.shapes)}"
        )

    def _match(self, axes: list[str], shape: tuple[Any, ...]) -> bool:
        for start, axis in enumerate(axes):
            end = start + len(shape) - len(axes) + 1
            if axis.startswith("...") and end >= start:
                self._groups.setdefault(_group_name(axis), shape[start:end])
                self.lengths.setdefault(_group_name(axis), math.prod(shape[start:end]))
                return self._match(axes[:start] + axes[start + 1 :], shape[:start] + shape[end:])
        return len(axes) == len(shape) and all(map(self._match_axis, axes, shape))

    def _match_axis(self, axis: str, length: Any) -> bool:
        wanted = self.evaluate(axis)
        if wanted is None and (free := self._free_size(axis)):
            self.lengths[free[0]] = length - free[1]
        # Comparing symbols would tie the compiled graph to them, and the run checks them anyway.
        return not (isinstance(wanted, int) and isinstance(length, int)) or wanted == length

    def _free_size(self, axis: str) -> tuple[str, int] | None:
        """The name and the number of an axis that is a size plus a number."""
        names = names_in(axis)
        if len(names) != 1 or names[0] in ("_", *self._arguments) or "*" in axis or "-" in axis:
            return None
        return names[0], evaluate(axis, {names[0]: 0})

    def evaluate(self, expression: str) -> Any:
        known = dict(self.lengths)
        for name in self._arguments.keys() & names_in(expression):
            if self.given[name] is None:
                return None
            known[name] = self._arguments[name] if self.given[name] else None
        return evaluate(expression, known)

    def result_shapes(self, new_size: Callable[[], Any]) -> list[list[Any]]:
        """With a new size for each length that only the run decides."""
        shapes = [self._axes_of_result(result) for result in self._schema.returns]
        texts = [axis for shape in shapes for axis in shape if isinstance(axis, str)]
        if self._mismatch and any(self.evaluate(axis) is None for axis in texts):
            raise self._mismatch
        # PyTorch wants each new size to be some result's length, so `M` goes before `M + 1`.
        for axis in sorted(texts, key=lambda axis: "+" in axis):
            if self.evaluate(axis) is None and (free := self._free_size(axis)):
                self.lengths[free[0]] = new_size() - free[1] if free[1] else new_size()

        def length_of(axis: Any) -> Any:
            length = self.evaluate(axis) if isinstance(axis, str) else axis
            return new_size() if length is None else length

        return [[length_of(axis) for axis in shape] for shape in shapes]

    def _axes_of_result(self, result: Parameter) -> list[Any]:
        """Expressions, but lengths for the axes of a group."""
        shapes, condition = result.shapes, result.condition
        if condition and (holds := _decide(lambda: self.evaluate(condition))) is not None:
            shapes = (shapes[0 if holds else 1],)
        first, *others = (
            [each for axis in axes_of(shape) for each in self._expand(axis)] for shape in shapes
        )
        if any(len(other) != len(first) for other in others):
            raise NotImplementedError(
                f"{self._schema.name}: the rank of {result.name} is not known before the run"
            )
        return [
            axis if all(str(other[place]) == str(axis) for other in others) else "_"
            for place, axis in enumerate(first)
        ]

    def _expand(self, axis: str) -> Sequence[Any]:
        if not axis.startswith("..."):
            return [axis]
        if self._mismatch and _group_name(axis) not in self._groups:
            raise self._mismatch
        return self._groups.get(_group_name(axis), ())


def size_reader(op: Op, names: Sequence[str]) -> Callable[..., list[Any]]:
    """A function from the arguments and results of a call to the values of these sizes."""

    def read(values: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        sizes = Sizes(op.schema, values)
        for each, value in zip(op.schema.returns, results, strict=True):
            if isinstance(value, torch.Tensor) and each.shapes:
                sizes.bind(each, tuple(value.shape))
        return [sizes.lengths.get(name) for name in names]

    return read
