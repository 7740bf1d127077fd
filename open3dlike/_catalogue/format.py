"""The op catalogue: a stored format for other tools. docs/catalogue.md describes it.

An op and each of its arguments is a plain dict. A key that is missing is one that the source could
not tell, such as the shapes from a stub.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.files import read_bytes
from open3dlike.schema import Parameter, Schema

#: New keys need no new version, since readers pass over those that they do not know.
FORMAT_VERSION = 1
Entry = dict[str, Any]
RESULT = "OUTPUT_TENSOR"
ARGUMENT_TYPES = {"Tensor": "INPUT_TENSOR", "Handle": "INPUT_TENSOR", "int": "INT64"}
ARGUMENT_TYPES |= {"float": "DOUBLE", "bool": "BOOL", "str": "STRING", "ScalarType": "DATA_TYPE"}
_TYPES = {*ARGUMENT_TYPES.values(), RESULT, "FLOAT", "INT32"}


def stored_default(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [stored_default(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _rule(parameter: Parameter) -> Entry:
    rule: Entry = {key: list(getattr(parameter, key)) for key in ("dtypes", "shapes")}
    for key in "dtype_from", "condition", "may_be_absent", "finite", "splits", "total", "unless":
        rule[key] = getattr(parameter, key)
    for key, bound in ("low", parameter.low), ("high", parameter.high):
        rule[key] = bound and {"value": bound.value, "included": bound.included}
    rule |= {"length": parameter.list_length, "handle_tag": parameter.handle_tag}
    return {key: value for key, value in rule.items() if value}


def _argument(parameter: Parameter, is_result: bool) -> Entry:
    entry: Entry = {
        "name": parameter.name,
        "type": RESULT if is_result else ARGUMENT_TYPES[parameter.kind],
        "index": 0,
        "is_array": parameter.is_list,
        "optional": parameter.optional if is_result else parameter.has_default,
    }
    if parameter.has_default:
        entry["default"] = stored_default(parameter.default)
    entry |= {"kind": parameter.kind, "nullable": parameter.optional}
    if parameter.is_list:
        entry["nullable_items"] = parameter.optional_items
    if parameter.kind == "str":
        entry["choices"] = list(parameter.choices)
    if not is_result:
        entry["keyword_only"] = parameter.keyword_only
    if parameter.legacy_names:
        entry["legacy_names"] = list(parameter.legacy_names)
    return entry | {"rule": _rule(parameter)}


def numbered(arguments: list[Entry]) -> list[Entry]:
    counts: Counter[str] = Counter()
    for argument in arguments:
        argument["index"] = counts[argument["type"]]
        counts[argument["type"]] += 1
    return arguments


def from_schema(op: Schema) -> Entry:
    arguments = [_argument(each, False) for each in op.arguments]
    arguments += [_argument(each, True) for each in op.returns]
    entry: Entry = {"name": op.name, "internal": op.internal, "list_result": op.list_result}
    entry |= {
        key: list(getattr(op, key)) for key in ("aliases", "legacy_names") if getattr(op, key)
    }
    return entry | {
        "requirements": list(op.requirements),
        "gradients": sorted(each.argument for each in op.gradients),
        "arguments": numbered(arguments),
    }


def check_indices(op: Entry, origin: str) -> None:
    for type_name in sorted({each["type"] for each in op["arguments"]}):
        same = sorted((a["index"], a["name"]) for a in op["arguments"] if a["type"] == type_name)
        if [index for index, _ in same] != list(range(len(same))):
            found = ", ".join(f"{name} = {index}" for index, name in same)
            problem = f"the {type_name} indices have a gap or a repeat: {found}"
            raise LibraryError(f"{origin}: op '{op['name']}': {problem}")


def to_json(ops: Iterable[Entry]) -> str:
    """With one argument to a line, so that a change shows as one."""

    def line(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def listed(items: list[str], margin: str) -> str:
        return (
            "["
            + ",".join(f"\n{margin}  {each}" for each in items)
            + f"\n{margin}" * bool(items)
            + "]"
        )

    def op_text(op: Entry) -> str:
        fields = [f"{line(key)}: {line(value)}" for key, value in op.items() if key != "arguments"]
        fields.append('"arguments": ' + listed([line(each) for each in op["arguments"]], " " * 6))
        return "{" + ",".join(f"\n      {field}" for field in fields) + "\n    }"

    body = listed([op_text(op) for op in ops], "  ")
    return f'{{\n  "format_version": {FORMAT_VERSION},\n  "ops": {body}\n}}\n'


def to_pbtxt(ops: Iterable[Entry]) -> str:
    lines = [f"# format_version: {FORMAT_VERSION}"]
    for op in ops:
        lines += ["opList {", f"  name: {json.dumps(op['name'], ensure_ascii=False)}"]
        for each in op["arguments"]:
            lines += [
                "  argDescriptor {",
                f"    name: {json.dumps(each['name'], ensure_ascii=False)}",
                f"    argType: {each['type']}",
                f"    argIndex: {each['index']}",
                f"    argOptional: {json.dumps(each['optional'])}",
                f"    isArray: {json.dumps(each['is_array'])}",
                "  }",
            ]
        lines += ["  opDeclarationType: CUSTOM_OP_IMPL", "}"]
    return "\n".join(lines) + "\n"


# Each key with its type; one that ends in ? may be missing.
_BOUND = {"value": str, "included": bool}
_RULE: Entry = {"dtypes?": [str], "shapes?": [str], "low?": _BOUND, "high?": _BOUND, "length?": int}
_RULE |= dict.fromkeys(
    ["dtype_from?", "condition?", "splits?", "total?", "unless?", "handle_tag?"], str
)
_RULE |= {"may_be_absent?": bool, "finite?": bool}
_ARGUMENT: Entry = {"name": str, "type": str, "index": int, "is_array": bool, "optional": bool}
_ARGUMENT |= {"kind?": str, "choices?": [str], "legacy_names?": [str], "rule?": _RULE}
_ARGUMENT |= dict.fromkeys(["nullable?", "nullable_items?", "keyword_only?"], bool)
_OP: Entry = {"name": str, "arguments": [_ARGUMENT], "internal?": bool, "list_result?": bool}
_OP |= {key: [str] for key in ("aliases?", "legacy_names?", "requirements?", "gradients?")}
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}


def _check(value: Any, form: Any, where: str) -> None:
    wanted: Any = form if isinstance(form, type) else type(form)
    is_right = type(value) is wanted  # Not isinstance, for which true is an integer.
    if not is_right:
        described = _JSON_NAMES.get(wanted, "true or false")
        raise LibraryError(f"{where}: expected {described}, got {json.dumps(value)[:40]}")
    if isinstance(form, list):
        for place, item in enumerate(value):
            _check(item, form[0], f"{where}[{place}]")
    elif isinstance(form, dict):
        for key, inner in form.items():
            if (name := key.rstrip("?")) in value:
                _check(value[name], inner, f"{where}.{name}")
            elif name == key:
                raise LibraryError(f"{where}: lacks '{name}'")


def read_catalogue(path: str) -> list[Entry]:
    try:
        document = json.loads(read_bytes(path), parse_constant=lambda word: str(float(word)))
    except (ValueError, RecursionError) as error:
        raise LibraryError(f"{path}: is not JSON: {error}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise LibraryError(f"{path}: is not an op catalogue: it has no whole format_version")
    if version > FORMAT_VERSION:
        raise LibraryError(
            f"{path}: needs a newer open3dlike: it has format {version}, and this release reads "
            f"up to {FORMAT_VERSION}"
        )
    _check(document.get("ops"), [_OP], f"{path}: ops")
    ops: list[Entry] = document["ops"]
    for name, count in Counter(op["name"] for op in ops).items():
        if count > 1:
            raise LibraryError(f"{path}: has op '{name}' {count} times")
    for op in ops:
        for each in op["arguments"]:
            if each["type"] not in _TYPES:
                raise LibraryError(f"{path}: op '{op['name']}': unknown type {each['type']!r}")
        check_indices(op, path)
    return ops
