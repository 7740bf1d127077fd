"""An op's names, types, defaults and docs in C++."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.cases import pascal_case
from open3dlike._runtime.docstring import meaning, type_in_words
from open3dlike.codegen.text import printable
from open3dlike.schema import Parameter, Schema

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const consteval constexpr constinit const_cast continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t
    while xor xor_eq
"""
_MACROS = "assert errno i386 linux offsetof stderr stdin stdout unix"
_RESERVED = {*_KEYWORDS.split(), *_MACROS.split(), "std", "o3l"}
_TYPES = {"Tensor": "o3l::Tensor", "int": "std::int64_t", "float": "double", "bool": "bool"}
_TYPES |= {"str": "std::string", "ScalarType": "o3l::DType", "Handle": "o3l::Handle"}


def cpp_name(name: str) -> str:
    may_be_macro = name.isupper() and len(name) > 2
    return name + "_" * (name in _RESERVED or may_be_macro)


def cpp_class(name: str) -> str:
    return cpp_name(pascal_case(name)) + "_" * (pascal_case(name) == "Attrs")


def cpp_namespace(name: str) -> str:
    parts = [re.sub(r"\W|^(?=[0-9]|$)", "_", part, flags=re.A) for part in name.split("::")]
    return "::".join(map(cpp_name, parts))


def cpp_type(parameter: Parameter, optional: bool = True) -> str:
    text = _TYPES[parameter.kind]
    if parameter.is_list:
        text = f"std::vector<{f'std::optional<{text}>' if parameter.optional_items else text}>"
    return f"std::optional<{text}>" if parameter.optional and optional else text


def cpp_parameter(parameter: Parameter, name: str, optional: bool = True) -> str:
    text = cpp_type(parameter, optional)
    is_small = text in ("std::int64_t", "double", "bool", "o3l::DType")
    return f"{text} {name}" if is_small else f"const {text} &{name}"


def cpp_string(text: str) -> str:
    def escaped(c: str) -> str:
        if c in '"\\\n':
            return "\\" + c.replace("\n", "n")
        encoded = c.encode(errors="surrogateescape")
        return c if c.isprintable() else "".join(f"\\{byte:03o}" for byte in encoded)

    # Two question marks may start a trigraph.
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", "".join(map(escaped, text))) + '"'


def _literal(value: Any, kind: str) -> str:
    if value is None:
        return "std::nullopt"
    if isinstance(value, str):
        return cpp_string(value) if kind == "str" else f"o3l::DType::{value.capitalize()}"
    if kind == "Tensor":
        number = _literal(value, "")
        return f"o3l::Tensor({number if isinstance(value, float) else f'std::int64_t{{{number}}}'})"
    if math.isinf(value):
        return ("-" if value < 0 else "") + "std::numeric_limits<double>::infinity()"
    return "INT64_MIN" if value == -(2**63) else repr(value).lower()


def cpp_default(argument: Parameter) -> str:
    if not isinstance(argument.default, tuple):
        return _literal(argument.default, argument.kind)
    items = ", ".join(_literal(each, argument.kind) for each in argument.default)
    return f"{cpp_type(argument, optional=False)}{{{items}}}"


def cpp_about(parameter: Parameter, is_result: bool) -> str:
    """Its meaning, and what its C++ type cannot say."""
    item = type_in_words(replace(parameter, is_list=False, optional=False), is_result)
    facts = [meaning(parameter, is_result)]
    facts += [f"Has {parameter.list_length} items."] * bool(parameter.list_length)
    if item.startswith("{"):
        facts.append(f"One of {item[1:-1]}.")
    elif parameter.kind == "Tensor" and " " in item:
        facts.append(re.sub("^(array_like|ndarray)", "Array", item) + ".")
    return " ".join(filter(None, facts))


def cpp_comment(text: str, indent: int = 0) -> str:
    lines = [
        piece
        for line in printable(text.strip()).split("\n")
        for piece in textwrap.wrap(line, 96 - indent, break_on_hyphens=False) or [""]
    ]
    # A backslash at the end, or the trigraph for one, would take the next line into the comment.
    return "\n".join(
        f"/// {line}{' //' * line.endswith((chr(92), '??/'))}".rstrip() for line in lines
    )


def cpp_call(start: str, items: Sequence[str], end: str, indent: int = 0) -> str:
    """With as many items to a line as fit, under the first."""
    lines = [start]
    for place, item in enumerate(items):
        piece = item + (end if place == len(items) - 1 else ",")
        if place and indent + len(lines[-1]) + 1 + len(piece) > 100:
            lines.append(" " * len(start) + piece)
        else:
            lines[-1] += " " * bool(place) + piece
    return "\n".join(lines) + end * (not items)


@dataclass
class Member:
    parameter: Parameter
    name: str
    setter: str = ""
    legacy_setters: tuple[str, ...] = ()

    def overloads(self) -> list[tuple[str, str, str]]:
        """Of its setters: the name, the parameter, and any attribute."""
        # With std::optional as the parameter, a braced list would not convert.
        parameters = [cpp_parameter(self.parameter, "value", optional=False)]
        parameters += ["std::nullopt_t value"] * self.parameter.optional
        legacy = f'[[deprecated("Use {self.setter}.")]] '
        return [
            (name, parameter, legacy * (name != self.setter))
            for name in (self.setter, *self.legacy_setters)
            for parameter in parameters
        ]


class CppClass:
    """The names in an op's class, no two alike in one scope."""

    def __init__(self, op: Schema) -> None:
        self.name = cpp_class(op.name)
        members, variables = {self.name, "Attrs"}, {self.name, "Attrs", "attrs"}
        self.outputs = [Member(each, self._unique(each.name, members)) for each in op.returns]
        self.required, self.optional = [], []
        for each in op.arguments:
            if not each.has_default:
                self.required.append(Member(each, self._unique(each.name, variables)))
                continue
            setter, *legacy = [
                self._unique(pascal_case(name), members) for name in (each.name, *each.legacy_names)
            ]
            field = self._unique(each.name.rstrip("_") + "_", members)
            self.optional.append(Member(each, field, setter, tuple(legacy)))
        self.parameters = [cpp_parameter(each.parameter, each.name) for each in self.required]
        passed = {each.parameter.declared_place: each.name for each in self.required}
        passed |= {each.parameter.declared_place: f"attrs.{each.name}" for each in self.optional}
        self.passed = [passed[place] for place in sorted(passed)]

    @staticmethod
    def _unique(wanted: str, taken: set[str]) -> str:
        name = wanted if wanted.endswith("_") else cpp_name(wanted)
        spares = (f"{wanted.rstrip('_')}_{number or ''}" for number in range(len(taken) + 1))
        name = next(spare for spare in spares if spare not in taken) if name in taken else name
        taken.add(name)
        return name


def cpp_distinct(ops: Iterable[Schema]) -> list[Schema]:
    """The same ops, unless two would get one class name."""
    owners: dict[str, Schema] = {}
    for op in (ops := list(ops)):
        for name in op.name, *op.aliases, *op.legacy_names:
            if owners.setdefault(cpp_class(name), op) is not op:
                raise LibraryError(
                    f"'{owners[cpp_class(name)].name}' and '{name}' would both be the C++ class "
                    f"{cpp_class(name)}: rename one in an overlay"
                )
    return ops
