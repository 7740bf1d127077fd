"""The expressions and shapes of a contract, for Python code that works from a schema."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+""")
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@functools.cache
def _parse(text: str) -> ast.expr:
    """The syntax is Python's, except that a name may be a keyword and a number start with 0."""

    def respell(token: re.Match[str]) -> str:
        word = token[0]
        if word.isdigit():
            return str(int(word))
        return word if word[0] in "'\"" or word in ("and", "or", "not", "given") else f"_{word}"

    return ast.parse(f"({_TOKEN.sub(respell, text)})", mode="eval").body


def names_in(text: str) -> list[str]:
    """The sizes and arguments that an expression mentions."""
    nodes = ast.walk(_parse(text))
    return [each.id[1:] for each in nodes if isinstance(each, ast.Name) and each.id != "given"]


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    """The value, given the sizes and arguments; None if it depends on one that is None or missing.

    Sizes may be any objects with integer arithmetic.
    """
    return _value(_parse(text), names)


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names.get(name[1:])
        case ast.Call(args=[argument]):
            return _value(argument, names) is not None
        case ast.UnaryOp(kind, operand):
            inner = _value(operand, names)
            return None if inner is None else not inner if isinstance(kind, ast.Not) else -inner
        case ast.BinOp(left, kind, right):
            return _apply(kind, _value(left, names), _value(right, names))
        case ast.BoolOp(kind, sides):
            return _decide([_value(side, names) for side in sides], isinstance(kind, ast.Or))
        case ast.Compare(left, kinds, others):
            terms = [_value(term, names) for term in (left, *others)]
            links = list(map(_apply, kinds, terms, terms[1:]))
            if isinstance(terms[-1], str):  # None is no choice, so the test is always decided.
                return isinstance(kinds[0], ast.NotEq) if links[0] is None else links[0]
            return _decide(links, False)
    raise ValueError(f"not an expression of a contract: {ast.unparse(node)}")


def _apply(kind: ast.AST, left: Any, right: Any) -> Any:
    return None if left is None or right is None else _OPERATIONS[type(kind)](left, right)


def _decide(sides: list[Any], decisive: bool) -> bool | None:
    """One side can decide `and` or `or` while another is unknown."""
    if any(side is not None and bool(side) == decisive for side in sides):
        return decisive
    return None if any(side is None for side in sides) else not decisive


def split_shape(shape: str) -> list[str]:
    """The axes of "[N, ...K, *E, _, 3 + C]", each as it is written. Splits give [R + 1]."""
    axes = shape.strip().removeprefix("[").removesuffix("]").split(",")
    return [axis.strip() for axis in axes if axis.strip()]
