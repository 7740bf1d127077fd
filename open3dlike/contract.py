"""The trees and the values of a contract's expressions, for code that works from `op.schema`.

The runtime parses them. A tree is a tuple of an operator and its operands:

    ("number", 3)   ("name", "N")   ("item", "stride", 0)   ("len", "stride")
    ("given", "weights")   ("is", "mode", "bev")   ("not", tree)   (operator, tree, tree)

where the last operator is one of + - * / % min max == != < <= > >= and or.
"""

import functools
import json
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from open3dlike._open3dlike import parse_fragment

__all__ = ["Axis", "Tree", "evaluate", "holds", "names_in", "parse", "parse_shape", "rename"]

Tree = tuple[Any, ...]
_NAMING = ("name", "item", "len", "given", "is")


class Axis(NamedTuple):
    """One axis of a shape, or a group of any number of axes."""

    length: Tree | None  #: None for `_`, and for a group.
    size: str | None  #: The size that it binds: the length less `offset`, or the group's product.
    offset: int
    is_group: bool
    starred: bool  #: Only the run decides it.


def _frozen(tree: Any) -> Any:
    return tuple(map(_frozen, tree)) if isinstance(tree, list) else tree


@functools.cache
def parse(expression: str) -> Tree:
    """Raises ValueError for text that is no expression."""
    if expression.lstrip().startswith("["):
        raise ValueError(f"expected an expression, got the shape {expression}")
    return tuple(_frozen(json.loads(parse_fragment(expression))))


@functools.cache
def parse_shape(shape: str) -> tuple[Axis, ...]:
    """The axes of a shape such as "[N, ...K, *E, _, 3 + C]"."""
    if not shape.lstrip().startswith("["):
        raise ValueError(f"expected a shape in brackets, got {shape}")
    axes = json.loads(parse_fragment(shape))
    return tuple(Axis(**axis | {"length": _frozen(axis["length"])}) for axis in axes)


def _tree(expression: str | Tree) -> Tree:
    return parse(expression) if isinstance(expression, str) else expression


def names_in(expression: str | Tree) -> list[str]:
    """The sizes and arguments that an expression mentions, from left to right."""
    kind, *operands = _tree(expression)
    if kind in _NAMING:
        return operands[:1]
    return [] if kind == "number" else [name for each in operands for name in names_in(each)]


def rename(expression: str | Tree, names: Mapping[str, str]) -> Tree:
    """The tree with each of the old `names` replaced by its new one."""
    kind, first, *others = tree = _tree(expression)
    if kind in _NAMING:
        return kind, names.get(first, first), *others
    return tree if kind == "number" else (kind, *(rename(each, names) for each in tree[1:]))


def _is_zero(number: Any) -> bool:
    return isinstance(number, int | float) and number == 0


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a * float("inf") if _is_zero(b) else a / b
    return 0 if _is_zero(b) else a // b


def _extreme(choose: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """PyTorch's symbolic integers have methods for this that need no comparison."""
    for first, second in (a, b), (b, a):
        if method := getattr(first, f"__sym_{choose.__name__}__", None):
            return method(second)
    return b if b != b else choose(a, b)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a if _is_zero(b) else a % b,
    "min": functools.partial(_extreme, min),
    "max": functools.partial(_extreme, max),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _item(value: Any, place: int) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return value[place] if place < len(value) else None


def evaluate(expression: str | Tree, names: Mapping[str, Any], item: int = 0) -> Any:
    """The value, given the sizes and arguments; None if it depends on one that is None or missing.

    Sizes may be any objects with integer arithmetic. The name of a list stands for its `item`.
    """
    kind, first, *others = _tree(expression)
    if kind == "number":
        return first
    if kind in _NAMING:
        value = names.get(first)
        if kind == "given":
            return value is not None
        if kind == "is":
            return value == others[0]
        if kind == "len":
            return None if value is None else len(value)
        return _item(value, others[0] if others else item)
    sides = [evaluate(each, names, item) for each in (first, *others)]
    if kind in ("and", "or"):  # One side can decide while the other is unknown.
        decisive = kind == "or"
        if any(side is not None and bool(side) == decisive for side in sides):
            return decisive
        return None if any(side is None for side in sides) else not decisive
    if any(side is None for side in sides):
        return None
    return not sides[0] if kind == "not" else _BINARY[kind](*sides)


def holds(requirement: str | Tree, names: Mapping[str, Any]) -> bool:
    """Whether the runtime would let it pass: for no item of the lists in it is it known to fail."""
    lists = (names.get(name) for name in names_in(requirement))
    count = max((len(each) for each in lists if isinstance(each, list | tuple)), default=1)
    values = (evaluate(requirement, names, item) for item in range(max(count, 1)))
    return all(value is None or value for value in values)
