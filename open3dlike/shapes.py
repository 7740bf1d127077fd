"""The shapes and dtypes of an op's results, from those of its arguments, without running it.

>>> from open3dlike import ops
>>> boxes = ArrayType((5, 7), "float32")
>>> result_types(ops.box_iou, boxes, boxes)
(ArrayType(shape=(5, 5), dtype='float32'),)
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from open3dlike._open3dlike import Handle, Op, OpError
from open3dlike.contract import Axis, Tree, evaluate, names_in, parse_shape
from open3dlike.schema import Parameter

__all__ = ["ArrayType", "Sizes", "result_types"]


@dataclass(frozen=True)
class ArrayType:
    """What is known of an array. A length may be symbolic, or None if only the run can tell."""

    shape: tuple[Any, ...]
    dtype: str | None  #: NumPy's name, or "bfloat16". None if the contract does not say.


def result_types(op: Op, /, *args: Any, **keywords: Any) -> tuple[ArrayType | None, ...]:
    """One for each result of `op(*args, **keywords)`; None for one that has no declared shape.

    An array argument may be an `ArrayType`, or anything with a shape and a dtype. Raises OpError if
    the shapes do not fit the contract. Values and requirements are not checked.
    """
    call = op.__signature__.bind(*args, **keywords)
    call.apply_defaults()
    sizes = Sizes(op, [call.arguments[name] for name in op._argument_names])
    if sizes.mismatch:
        raise sizes.mismatch
    return sizes.result_types()


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return name if name == "bfloat16" or name != str(dtype) else np.dtype(dtype).name


def _type_of(value: Any) -> ArrayType:
    if isinstance(value, Handle):
        return ArrayType(value._shape, None)
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        value = np.asarray(value)
    return ArrayType(tuple(value.shape), _dtype_name(value.dtype))


def _decide(condition: Callable[[], Any]) -> bool | None:
    try:
        holds = condition()
        return None if holds is None else bool(holds)
    except RuntimeError:  # It depends on a symbolic size that an earlier op's data decides.
        return None


def _is_empty_list(shape: tuple[Any, ...]) -> bool:
    return len(shape) == 1 and isinstance(shape[0], int) and shape[0] == 0


def _single_value(parameter: Parameter, value: Any) -> Any:
    """As expressions see an argument that is no array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if parameter.is_list and value is not None and not isinstance(value, list | tuple):
        value = [value] * parameter.list_length
    if parameter.kind == "float" and parameter.is_list and value is not None:
        return [float(each) if isinstance(each, int) else each for each in value]
    return float(value) if parameter.kind == "float" and isinstance(value, int) else value


class Sizes:
    """What the arguments of one call, in the order of the signature, say of the contract's names.

    The runtime does the same for real arrays. Here a length may be any object with integer
    arithmetic, such as PyTorch's symbolic integers.
    """

    def __init__(self, op: Op, values: Sequence[Any]) -> None:
        self._op, self._schema = op, op.schema
        self.lengths: dict[str, Any] = {}  #: By the name of the size.
        self.given: dict[str, bool | None] = {}  #: None if only the run can tell.
        self.mismatch: OpError | None = None  #: For the first shape that did not fit.
        self._groups: dict[str, tuple[Any, ...]] = {}
        self._values: dict[str, Any] = {}
        self._arrays: dict[str, list[ArrayType]] = {}
        for parameter, value in zip(self._schema.arguments, values, strict=True):
            self._take(parameter, value)
        self._bind_arguments()

    def _take(self, parameter: Parameter, value: Any) -> None:
        name = parameter.name
        self.given[name] = value is not None
        if parameter.kind not in ("Tensor", "Handle"):
            self._values[name] = _single_value(parameter, value)
            return
        items = value if parameter.is_list and isinstance(value, list | tuple) else [value]
        self._values[name] = items if parameter.is_list else True
        types = [_type_of(item) for item in items if item is not None]
        if parameter.may_be_absent and types and len(shape := types[0].shape) == 1:
            self.given[name] = _decide(lambda: shape[0] != 0)
        self._arrays[name] = types if self.given[name] is not False else []

    def _bind_arguments(self) -> None:
        """In the runtime's order: plain shapes, empty lists, alternatives, and absent splits."""
        arrays = [
            (each, place, array)
            for each in self._schema.arguments
            if each.shapes and self.given[each.name]
            for place, array in enumerate(self._arrays[each.name])
        ]
        arrays.sort(key=lambda each: 1.5 if _is_empty_list(each[2].shape) else len(each[0].shapes))
        for parameter, place, array in arrays:
            if not _is_empty_list(array.shape):
                self.bind(parameter, array.shape)
            elif self._bind_empty_list(parameter) and array.dtype == "float64":
                self._arrays[parameter.name][place] = ArrayType(array.shape, None)
        for each in self._schema.arguments:
            if each.splits == "of" and not each.is_list and self.given[each.name] is False:
                self.bind(each, (2,))  # None is one row that holds everything.

    def _bind_empty_list(self, parameter: Parameter) -> bool:
        """Whether it stands for an array of several axes and no rows."""
        shapes = list(map(parse_shape, parameter.shapes))
        if any(self._try(axes, (0,)) for axes in shapes):
            return False
        for axes in shapes:
            rest = [self._length(axis) for axis in axes[1:]]
            rest = [
                axis.offset or None if length is None else length
                for axis, length in zip(axes[1:], rest, strict=True)
            ]
            if all(length is not None for length in rest) and self._try(axes, (0, *rest)):
                return True
        self.bind(parameter, (0,))
        return False

    def bind(self, parameter: Parameter, shape: tuple[Any, ...]) -> None:
        """Learn sizes from the first of an argument's or a result's shapes that fits."""
        shapes = parameter.shapes
        if parameter.condition and parameter in self._schema.arguments:
            shapes = shapes[:1] if self.evaluate(parameter.condition) else shapes[1:]
        if not any(self._try(parse_shape(each), shape) for each in shapes):
            self.mismatch = self.mismatch or OpError(
                f"{self._schema.name}: {parameter.name} has invalid shape {list(shape)}; "
                f"expected {' or '.join(shapes)}"
            )

    def _try(self, axes: tuple[Axis, ...], shape: tuple[Any, ...]) -> bool:
        before = dict(self.lengths), dict(self._groups)
        if self._match(axes, tuple(shape)):
            return True
        self.lengths, self._groups = before
        return False

    def _match(self, axes: tuple[Axis, ...], shape: tuple[Any, ...]) -> bool:
        for start, axis in enumerate(axes):
            end = start + len(shape) - len(axes) + 1
            if axis.is_group and axis.size and end >= start:
                group = self._groups.setdefault(axis.size, shape[start:end])
                known = all(length is not None for length in group)
                self.lengths.setdefault(axis.size, math.prod(group) if known else None)
                return (
                    len(group) == end - start
                    and all(map(_may_be_equal, group, shape[start:end]))
                    and self._match(axes[:start] + axes[start + 1 :], shape[:start] + shape[end:])
                )
        if len(axes) != len(shape):
            return False
        for axis, length in zip(axes, shape, strict=True):
            if axis.size and self.lengths.get(axis.size) is None and length is not None:
                if isinstance(length, int) and length < axis.offset:
                    return False
                self.lengths[axis.size] = length - axis.offset if axis.offset else length
        return all(map(_may_be_equal, map(self._length, axes), shape))

    def _length(self, axis: Axis) -> Any:
        return None if axis.length is None else self.evaluate(axis.length)

    def evaluate(self, expression: str | Tree) -> Any:
        """None if only the run can tell."""
        known = dict(self.lengths)
        for name in self._values.keys() & names_in(expression):
            if self.given[name] is None:
                return None
            known[name] = self._values[name] if self.given[name] else None
        return evaluate(expression, known)

    def result_types(
        self, new_size: Callable[[], Any] = lambda: None
    ) -> tuple[ArrayType | None, ...]:
        """As the function of this name. `new_size()` stands for each length that the run decides.

        A mismatch is raised only if it hides a length: a traced backward pass may never be run.
        """
        shapes = [self._axes_of_result(result) for result in self._schema.returns]
        axes = [axis for shape in shapes for axis in shape or () if isinstance(axis, Axis)]
        if self.mismatch and any(self._length(axis) is None for axis in axes):
            raise self.mismatch
        # PyTorch wants each new size to be some result's length, so `M` goes before `M + 1`.
        for axis in sorted(axes, key=lambda axis: axis.offset):
            if axis.size and self._length(axis) is None and (size := new_size()) is not None:
                self.lengths[axis.size] = size - axis.offset if axis.offset else size

        def length_of(axis: Any) -> Any:
            length = self._length(axis) if isinstance(axis, Axis) else axis
            return new_size() if length is None else length

        return tuple(
            None
            if shape is None
            else ArrayType(tuple(map(length_of, shape)), self.dtype_of(result))
            for result, shape in zip(self._schema.returns, shapes, strict=True)
        )

    def _axes_of_result(self, result: Parameter) -> list[Any] | None:
        """Each is an Axis, or a length from a group. None if not even the rank is known."""
        shapes, condition = result.shapes, result.condition
        if result.kind != "Tensor" or result.is_list or not shapes:
            return None
        if condition and (holds := _decide(lambda: self.evaluate(condition))) is not None:
            shapes = (shapes[0 if holds else 1],)
        first, *others = (list(self._expand(parse_shape(shape))) for shape in shapes)
        if any(len(other) != len(first) for other in others):
            return None
        return [
            axis if all(str(other[place]) == str(axis) for other in others) else None
            for place, axis in enumerate(first)
        ]

    def _expand(self, axes: tuple[Axis, ...]) -> Iterator[Any]:
        for axis in axes:
            if not axis.is_group:
                yield axis._replace(starred=False)
            elif self.mismatch and axis.size not in self._groups:
                raise self.mismatch
            else:
                yield from self._groups.get(axis.size or "", ())

    def dtype_of(self, parameter: Parameter) -> str | None:
        """Of a result, or of an argument that has a type variable once it is converted."""
        source = parameter.dtype_from
        if source is None:
            return parameter.dtypes[0] if len(parameter.dtypes) == 1 else None
        if source not in self._schema.type_variables:
            return self._values[source] and _dtype_name(self._values[source])
        sharing = [
            pair for pair in enumerate(self._schema.arguments) if pair[1].dtype_from == source
        ]
        if any(each.kind == "Handle" for _, each in sharing):
            return None
        data = [
            (place, self._promoted(each, array.dtype))
            for place, each in sharing
            if each.role in ("data", "index")
            for array in self._arrays[each.name]
            if array.dtype
        ]
        # With no data the widest is taken. They are listed narrowest first, but for bfloat16.
        allowed = sorted(parameter.dtypes or ["complex128"], key=lambda name: name != "bfloat16")
        return self._op._common_dtype(data) or allowed[-1]

    def _promoted(self, argument: Parameter, dtype: str) -> str:
        for each in self._schema.promotions:
            applies = each.argument == argument.name and dtype in (each.dtypes or [dtype])
            if applies and (each.condition is None or self.evaluate(each.condition)):
                return each.to
        return dtype


def _may_be_equal(a: Any, b: Any) -> bool:
    """Comparing symbols would tie a compiled graph to them, and the run checks them anyway."""
    return not (isinstance(a, int) and isinstance(b, int)) or a == b
