"""A random call that keeps an op's contract."""

import math
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from open3dlike import Op, OpError, load_library
from open3dlike._bridge.binding import ArrayType, Binding
from open3dlike.contract import Tree, evaluate, holds, names_in, parse, parse_shape
from open3dlike.schema import Parameter
from open3dlike.testing._values import draw_array, draw_integer, draw_size, in_any_layout

_ATTEMPTS = 25
_MOST_ELEMENTS = 200_000
# Smaller results are quick, and larger ones are refused at once. These would fill the memory.
_RISKY_RESULT = range(10_000_000, 2**40)
_ANY_DTYPE = ("float64", "float32", "int64", "int32", "uint8", "bool", "float16", "complex64")


@dataclass(frozen=True)
class Call:
    """The arguments of one call, by name. `call()` makes it."""

    op: Op
    arguments: dict[str, Any]
    #: For a broken call: the argument at fault, and what is wrong with it.
    culprit: str | None = None
    fault: str | None = None
    #: The contract's sizes and type variables, and the single values, as far as they are known.
    names: dict[str, Any] = field(default_factory=dict, repr=False)

    def __call__(self) -> Any:
        return self.op(**self.arguments)


class _Unsatisfied(Exception):
    """These sizes allow no call."""


def _is_risky(result: ArrayType | None) -> bool:
    return result is not None and math.prod(n or 1 for n in result.shape) in _RISKY_RESULT


def _drawable(dtypes: tuple[str, ...]) -> list[str]:
    return [each for each in dtypes or _ANY_DTYPE if each != "bfloat16"]  # NumPy has none.


class _Drawing:
    def __init__(self, op: Op, random: Random, max_size: int) -> None:
        self.op, self.random, self.max_size = op, random, max_size
        self.wild = random.randrange(3) == 2
        self.names: dict[str, Any] = {}
        self.groups: dict[str, tuple[int, ...]] = {}
        self.sizes: dict[str, int] = {}
        self.argument_names = {each.name for each in op.schema.arguments}

    def call(self) -> Call:
        schema, values = self.op.schema, {}
        # Handles and single values come first, since sizes may depend on them.
        order = {"Handle": 0, "Tensor": 2}
        for each in sorted(schema.arguments, key=lambda each: order.get(each.kind, 1)):
            values[each.name] = self.argument(each)
            if each.kind != "Tensor" or values[each.name] is None:
                self.names[each.name] = values[each.name]
            else:
                is_absent = each.may_be_absent and np.shape(values[each.name]) == (0,)
                given = values[each.name] if each.is_list else True
                self.names[each.name] = None if is_absent else given
        # The runtime knows only the sizes that a shape shows, and checks no rule on the others.
        try:
            binding = Binding(self.op, [values[each.name] for each in schema.arguments])
        except OpError:
            raise _Unsatisfied from None
        for name in self.sizes.keys() - binding.lengths.keys():
            del self.names[name]
        keeps_limits = all(map(self.keeps_limits, schema.arguments))
        if not keeps_limits or any(map(_is_risky, binding.result_types())):
            raise _Unsatisfied
        if not all(holds(each, self.names) for each in schema.requirements):
            raise _Unsatisfied
        spelled = zip(self.op.keywords, schema.arguments, strict=True)
        return Call(self.op, {name: values[each.name] for name, each in spelled}, names=self.names)

    def keeps_limits(self, parameter: Parameter) -> bool:
        """For numbers, whose limits may depend on what was drawn after them."""
        for bound, side in (parameter.low, "<"), (parameter.high, ">"):
            if bound and parameter.kind in ("int", "float"):
                test = side + "=" * bound.included, parse(bound.value), ("name", parameter.name)
                if not holds(test, self.names):
                    return False
        return True

    def argument(self, parameter: Parameter) -> Any:
        if parameter.optional and self.random.randrange(3) == 0:
            if parameter.splits == "of" and not parameter.is_list:
                self.adopt(parameter, (2,))
            return np.empty(0) if parameter.may_be_absent and self.random.randrange(2) else None
        if not parameter.is_list:
            return self.item(parameter)
        return [
            None
            if parameter.optional_items and self.random.randrange(3) == 0
            else self.item(parameter)
            for _ in range(parameter.list_length or self.random.randrange(4))
        ]

    def item(self, parameter: Parameter) -> Any:
        random = self.random
        match parameter.kind:
            case "bool":
                return random.choice([False, True])
            case "int":
                return draw_integer(parameter, random, self.max_size, self.wild)
            case "str":
                return random.choice(
                    parameter.choices or ("", "text", "'\\\n\u00e9\U0001f4a1" * 99)
                )
            case "ScalarType":
                return np.dtype(random.choice(_drawable(parameter.dtypes)))
            case "Handle":
                return self.handle(parameter)
        is_array = parameter.kind == "Tensor"
        dtype = self.dtype(parameter) if is_array or parameter.dtype_from else np.dtype(float)
        shape = self.shape(parameter) if is_array else ()
        for bound in parameter.low, parameter.high:
            if bound:
                self.settle(bound.value)
        if parameter.total:
            self.settle(parameter.total)
        array = draw_array(parameter, shape, dtype, self.names, random, self.wild)
        if array is None:
            raise _Unsatisfied
        is_square = len(shape) > 1 and shape[-1] == shape[-2] and dtype.kind == "f"
        if is_square and not (parameter.low or parameter.high) and random.randrange(2):
            # Chance gives no pose, and nothing else that an op may ask of a matrix.
            array = np.broadcast_to(np.eye(shape[-1], dtype=dtype), shape).copy()
        return in_any_layout(array, random) if is_array else float(array)

    def dtype(self, parameter: Parameter) -> np.dtype[Any]:
        variable = parameter.dtype_from
        if variable not in self.names:
            options = self.op.schema.type_variables.get(variable or "") or parameter.dtypes
            chosen = np.dtype(self.random.choice(_drawable(options)))
            if variable:
                self.names[variable] = chosen
            return chosen
        bound: np.dtype[Any] = self.names[variable]
        return bound

    def settle(self, expression: str | Tree) -> Any:
        """Draws the sizes in the expression that are still open, and gives its value."""
        for name in names_in(expression):
            if name not in self.names and name not in self.argument_names:
                # Equal sizes meet requirements such as N == M, which chance would miss.
                repeats = self.sizes and self.random.randrange(6) == 5
                self.sizes[name] = self.names[name] = (
                    self.random.choice(list(self.sizes.values()))
                    if repeats
                    else draw_size(self.random, self.max_size)
                )
        return evaluate(expression, self.names)

    def group(self, name: str) -> tuple[int, ...]:
        if name not in self.groups:
            if name in self.names:
                self.groups[name] = (self.names[name],)
            else:
                rank = self.random.choice([1, 0, 2, 3])
                self.groups[name] = tuple(draw_size(self.random, 3) for _ in range(rank))
                self.names[name] = math.prod(self.groups[name])
        return self.groups[name]

    def shape(self, parameter: Parameter) -> tuple[int, ...]:
        if not parameter.shapes:
            return self.group(f"{parameter.name}?")
        shape: list[int] = []
        if parameter.condition:
            chosen = parameter.shapes[0 if self.settle(parameter.condition) else 1]
        else:
            chosen = self.random.choice(parameter.shapes)
        for axis in parse_shape(chosen):
            if axis.is_group and axis.size:
                shape += self.group(axis.size)
            else:
                length = self.settle(axis.length) if axis.length else None
                shape.append(draw_size(self.random, self.max_size) if length is None else length)
        if min(shape, default=0) < 0 or math.prod(n or 1 for n in shape) > _MOST_ELEMENTS:
            raise _Unsatisfied
        return tuple(shape)

    def adopt(self, parameter: Parameter, shape: tuple[int, ...]) -> None:
        """Takes the open sizes from a shape that is already decided, in place of drawing them."""
        for axis, length in zip(parse_shape(parameter.shapes[0]), shape, strict=False):
            if axis.size:
                self.names.setdefault(axis.size, length - axis.offset)

    def handle(self, parameter: Parameter) -> Any:
        library = load_library(self.op._path)
        makers = [
            (op, place)
            for op in [*vars(library).values(), *vars(library._internal).values()]
            if isinstance(op, Op) and all(each.kind != "Handle" for each in op.schema.arguments)
            for place, each in enumerate(op.schema.returns)
            if each.handle_tag == parameter.handle_tag and not each.is_list
        ]
        if not makers:
            raise TypeError(
                f"{self.op.__name__}: no op makes a Handle({parameter.handle_tag}) from scratch"
            )
        maker, place = self.random.choice(makers)
        call, result = (
            _Drawing(maker, self.random, self.max_size).call(),
            maker.schema.returns[place],
        )
        try:
            made = call()
        except (OpError, MemoryError):
            raise _Unsatisfied from None
        if parameter.dtype_from and result.dtype_from:
            self.names[parameter.dtype_from] = call.names[result.dtype_from]
        if len(maker.schema.returns) > 1 or maker.schema.list_result:
            made = made[place]
        if parameter.shapes and made is not None:
            self.adopt(parameter, made._shape)
        return made


def draw_call(op: Op, random: Random, max_size: int) -> Call | None:
    """None if chance keeps missing the op's requirements."""
    for _ in range(_ATTEMPTS):
        try:
            return _Drawing(op, random, max_size).call()
        except _Unsatisfied:
            continue
    return None
