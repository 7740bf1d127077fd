"""An op's types, defaults and docs in Python."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from open3dlike._runtime.modules import python_name
from open3dlike.codegen.text import printable
from open3dlike.schema import Parameter, Schema

_MODULES = {
    "builtins": "DeprecationWarning TypeError bool float int list property staticmethod str",
    "collections.abc": "Callable Sequence",
    "functools": "wraps",
    "pathlib": "Path",
    "typing": "TYPE_CHECKING Any Generic Literal NamedTuple Protocol Self SupportsFloat"
    " SupportsIndex TypeAlias TypeVar cast overload",
    "warnings": "warn",
    "numpy": "bool_ dtype",
    "numpy.typing": "ArrayLike DTypeLike NDArray",
    "typing_extensions": "TypeVar deprecated",
    "open3dlike": "Handle Op build_library get_library_dir load_library",
}
_THIRD_PARTY = ["numpy", "numpy.typing", "typing_extensions"]


def python_literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, str):
        escaped = printable(value.replace("\\", "\\\\").replace('"', '\\"'))
        return '"' + escaped.replace("\n", "\\n") + '"'
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value)


def python_docstring(text: str) -> str:
    body = printable(text.strip().replace("\\", "\\\\").replace('"""', '\\"\\"\\"'))
    return f'"""{body}\n"""' if "\n" in body or body.endswith('"') else f'"""{body}"""'


def bracketed(start: str, items: Sequence[str], end: str, indent: int = 0) -> str:
    """On one line if that fits, and else with an item to a line."""
    line = f"{start}{', '.join(items)}{end}"
    if indent + len(line) <= 100 or not items:
        return line
    return "\n".join([start, *(f"    {item}," for item in items), end])


def has_tuple(op: Schema) -> bool:
    return len(op.returns) > 1 and not op.list_result


def tuple_name(op: Schema) -> str:
    return "_" * op.internal + python_name(op.name)


def legacy_forms(op: Schema) -> list[Schema]:
    """The op with one legacy keyword in turn, and then with one for each argument that has any."""
    choices = [{each.name: old} for each in op.arguments for old in each.legacy_names]
    every = {each.name: each.legacy_names[0] for each in op.arguments if each.legacy_names}
    return [
        replace(op, arguments=tuple(replace(a, name=old.get(a.name, a.name)) for a in op.arguments))
        for old in choices + [every] * (len(every) > 1)
    ]


class PythonFile:
    """Spells the types of one file, and remembers what they need imported.

    An op may be called `list` or `Any`, and the file then gets the usual one under another name.
    """

    def __init__(self, ops: Iterable[Schema] = (), stub: bool = False) -> None:
        self._stub = stub
        self._used: set[str] = set()
        self._taken = {
            name
            for op in ops
            for name in [op.name, *op.aliases, *op.legacy_names, *(r.name for r in op.returns)]
        }

    def __call__(self, name: str) -> str:
        self._used.add(name)
        return "_" * (name in self._taken) + name

    def imports(self) -> str:
        lines = []
        for module, listed in _MODULES.items():
            names = [
                f"{name} as _{name}" if name in self._taken else name
                for name in listed.split()
                if name in self._used
                and (module != "builtins" or name in self._taken)
                # A stub needs its default, and only type checkers have typing_extensions.
                and (name != "TypeVar" or self._stub == (module != "typing"))
            ]
            line = f"from {module} import {', '.join(names)}"
            if len(line) > 100:
                line = bracketed(f"from {module} import (", names, ")")
            lines += [((module in _THIRD_PARTY, module == "open3dlike"), line)] * bool(names)
        groups = groupby(lines, key=lambda each: each[0])
        return "\n\n".join("\n".join(line for _, line in group) for _, group in groups)

    def _item(self, parameter: Parameter, is_result: bool) -> str:
        kind = parameter.kind
        if parameter.choices:
            return f"{self('Literal')}[{', '.join(map(python_literal, parameter.choices))}]"
        if is_result and kind in ("Tensor", "ScalarType"):
            return f"{self('NDArray' if kind == 'Tensor' else 'dtype')}[{self('Any')}]"
        if self._stub and not is_result and kind not in ("str", "Handle"):
            return "_" + {"Tensor": "Array", "ScalarType": "DType"}.get(kind, kind.title())
        return self({"Tensor": "ArrayLike", "ScalarType": "DTypeLike"}.get(kind, kind))

    def type(self, parameter: Parameter, is_result: bool = False, array: str = "") -> str:
        """`array` is a type variable to use for Tensor."""
        text = item = (parameter.kind == "Tensor" and array) or self._item(parameter, is_result)
        if parameter.is_list:
            container = self("list" if is_result else "Sequence")
            text = f"{container}[{item}{' | None' * parameter.optional_items}]"
            if not is_result and parameter.kind in ("int", "float", "bool"):
                text += f" | {self('NDArray')}[{self('Any')}]"
            if not is_result and parameter.list_length and parameter.kind != "Tensor":
                text += f" | {item}"
        return text + " | None" * parameter.optional

    def parameters(self, op: Schema, array: str = "") -> list[str]:
        """The first array that the op requires gets the type `array`, if that is given."""
        leading = self.leading_array(op)
        parts = [
            f"{python_name(each.name)}: {self.type(each, array=array * (each is leading))}"
            + f" = {python_literal(each.default)}" * each.has_default
            for each in op.arguments
        ]
        return _with_star(op, parts)

    @staticmethod
    def leading_array(op: Schema) -> Parameter | None:
        """The argument that decides whether the results are PyTorch's tensors."""
        arrays = [each for each in op.arguments if each.kind == "Tensor" and not each.has_default]
        returns_arrays = any(each.kind == "Tensor" for each in op.returns)
        return arrays[0] if arrays and returns_arrays else None

    def result(self, op: Schema, array: str = "") -> str:
        if has_tuple(op):
            return f"return_types.{tuple_name(op)}" + f"[{array}]" * bool(array)
        types = {self.type(each, True, array) for each in op.returns}
        if op.list_result:
            return f"{self('list')}[{types.pop() if len(types) == 1 else self('Any')}]"
        return types.pop() if types else "None"


def call_arguments(op: Schema) -> list[str]:
    """For a call of the op as it was declared, but with its new names."""
    declared = sorted(op.arguments, key=lambda each: each.declared_place)
    return [f"{python_name(a.name)}=" * a.keyword_only + python_name(a.name) for a in declared]


def names_overlay(ops: Sequence[Schema]) -> list[str]:
    """The entries of an overlay that gives these ops their names and no more, if any is new."""
    entries, renamed = [], False
    for op in ops:
        entry = ['"visibility": "visible"']
        entry += [f'"name": "{op.name}"'] * (op.name != op.declared_name)
        for section, parameters in ("arguments", op.arguments), ("results", op.returns):
            names = [
                f'"{each.declared_name}": {{"name": "{each.name}"}}'
                for each in parameters
                if each.name != each.declared_name
            ]
            entry += [f'"{section}": {{{", ".join(names)}}}'] * bool(names)
        renamed |= len(entry) > 1
        entries.append(bracketed(f'"{op.declared_name}": {{', entry, "}", 9))
    return entries if renamed else []


def public_names(ops: Iterable[Schema]) -> list[str]:
    return sorted(f'"{python_name(name)}"' for op in ops for name in (op.name, *op.aliases))


def legacy_keywords(op: Schema) -> list[str]:
    return [
        f'{python_name(old)}="{python_name(each.name)}"'
        for each in op.arguments
        for old in each.legacy_names
    ]


def call_form(op: Schema) -> str:
    """The signature without its types."""
    parts = [
        python_name(each.name) + f"={python_literal(each.default)}" * each.has_default
        for each in op.arguments
    ]
    return bracketed(f"{python_name(op.name)}(", _with_star(op, parts), ")")


def _with_star(op: Schema, parts: list[str]) -> list[str]:
    positional = sum(not each.keyword_only for each in op.arguments)
    return parts[:positional] + ["*"] * (positional < len(parts)) + parts[positional:]
