"""Writing the three texts of a declaration, and renaming what they mention."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from open3dlike.contract import evaluate, parse_shape
from open3dlike.schema import Clause, Parameter

_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = [*_DTYPES.split(), "complex64", "complex128"]
_BOOLS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLS |= {"false": False, "no": False, "off": False, "0": False}


def pack(declarations: Iterable[tuple[str, Sequence[int], str, str, str]]) -> bytes:
    """For `open_ops`: the op whose function to use, its arguments' places, and the three texts."""
    return b"".join(
        text.encode(errors="surrogateescape") + b"\0"
        for name, places, *texts in declarations
        for text in [name, "".join(chr(place + 1) for place in places), *texts]
    )


def _literal(value: Any, kind: str) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_literal(each, kind) for each in value)}]"
    if kind == "str" and value is not None:
        escaped = re.sub(r"[\\']", r"\\\g<0>", value)
        return "'" + re.sub(r"[\x01-\x1f]", lambda c: f"\\x{ord(c[0]):02x}", escaped) + "'"
    return str(value)


def write_signature(name: str, arguments: Sequence[Parameter], returns: Sequence[Parameter]) -> str:
    parts = [
        f"{each.type} {each.name}" + f"={_literal(each.default, each.kind)}" * each.has_default
        for each in arguments
    ]
    positional = sum(not each.keyword_only for each in arguments)
    if positional < len(parts):
        parts.insert(positional, "*")
    results = ", ".join(f"{each.type} {each.name}" for each in returns)
    return f"{name}({', '.join(parts)}) -> {results if len(returns) == 1 else f'({results})'}"


def write_clause(clause: Clause, arguments: Mapping[str, str], results: Mapping[str, str]) -> str:
    names = {"text": {}, "argument": arguments, "result": results}
    return "".join(names[kind].get(text, text) for kind, text in clause.parts).strip()


def rename_in_prose(text: str, names: Mapping[str, str]) -> str:
    """In backquotes, every name. Outside them, only one that cannot be a word of the sentence."""

    def outside(found: re.Match[str]) -> str:
        word = found[0]
        if word.startswith("`"):
            return re.sub(
                r"""'[^']*'|"[^"]*"|\w+""", lambda each: names.get(each[0], each[0]), word
            )
        is_code = not word.isalpha() or (len(word) == 1 and word not in "aAI")
        return names.get(word, word) if is_code else word

    return re.sub(r"(`+)[^`]+\1|(?<![\w'.])\w+(?!\.?\w)", outside, text)


def _number(value: Any, kind: str) -> int | float:
    text = "" if isinstance(value, bool) else str(value).strip()
    if kind != "float" and re.fullmatch("[-+]?[0-9][0-9_]*", text):
        if not -(2**63) <= int(text) < 2**63:
            raise ValueError(f"expected an integer that fits 64 bits, got {value!r}")
        return int(text)
    try:
        number = math.nan if kind == "int" else float(text.lower().replace(".inf", "inf"))
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"expected {'an integer' if kind == 'int' else 'a number'}, got {value!r}")
    return number


def _within_limits(number: float, argument: Parameter) -> bool:
    for bound, sign in (argument.low, 1), (argument.high, -1):
        # A limit in sizes can only be checked in a call.
        if not bound or (limit := evaluate(bound.value, {})) is None:
            continue
        if sign * number < sign * limit or (number == limit and not bound.included):
            return False
    return math.isfinite(number) or not argument.finite


def _item(value: Any, argument: Parameter, optional: bool) -> Any:
    if value is None and optional:
        return None
    if value is None or isinstance(value, list) or argument.kind == "Handle":
        raise ValueError(f"expected a default of type {argument.type}, got {value!r}")
    if argument.kind == "bool":
        if str(value).lower() not in _BOOLS:
            raise ValueError(f"expected true or false, got {value!r}")
        return _BOOLS[str(value).lower()]
    if argument.kind in ("str", "ScalarType"):
        choices = argument.choices if argument.kind == "str" else argument.dtypes or DTYPES
        if not isinstance(value, str) or (choices and value not in choices):
            raise ValueError(f"expected {' or '.join(map(repr, choices)) or 'text'}, got {value!r}")
        return value
    number = _number(value, argument.kind)
    breaks = not argument.unless and not _within_limits(number, argument)
    if argument.kind == "Tensor":
        shapes = map(parse_shape, argument.shapes)
        has_scalar = any(all(axis.is_group for axis in axes) for axes in shapes)
        breaks |= bool(argument.shapes) and not has_scalar
        integers = argument.dtypes and all("int" in each for each in argument.dtypes)
        breaks |= bool(integers) and isinstance(number, float)
    if breaks:
        raise ValueError(f"{value!r} breaks the rule `{argument.rule}`")
    return number


def read_default(value: Any, argument: Parameter) -> Any:
    """An overlay's value, as `Parameter.default` would hold it. Raises ValueError."""
    if not argument.is_list or value is None:
        return _item(value, argument, argument.optional)
    if not isinstance(value, list) and not argument.list_length:
        raise ValueError(f"expected a list, got {value!r}")
    items = value if isinstance(value, list) else [value] * argument.list_length
    if len(items) != (argument.list_length or min(len(items), 64)):
        raise ValueError(f"expected {argument.list_length or 'at most 64'} items, got {len(items)}")
    return tuple(_item(each, argument, argument.optional_items) for each in items)
