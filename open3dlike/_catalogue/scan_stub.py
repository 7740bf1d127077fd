"""Reads ops from a Python stub or module, without running it."""

import ast
from collections.abc import Iterator
from keyword import iskeyword
from pathlib import Path
from typing import Any

from open3dlike._catalogue.format import ARGUMENT_TYPES, RESULT, Entry, numbered, stored_default
from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.files import read_bytes

_SPELLINGS = {
    "Tensor": "tensor ndarray arraylike array out",
    "int": "int supportsindex integer int32 int64",
    "float": "float supportsfloat floating float32 float64",
    "bool": "bool",
    "str": "str",
    "ScalarType": "dtype dtypelike",
    "Handle": "handle",
}
_KINDS = {word: kind for kind, words in _SPELLINGS.items() for word in words.split()}
_LISTS = {"list", "sequence", "tuple", "iterable"}


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(read_bytes(path))
    except (SyntaxError, ValueError, RecursionError) as error:
        line = f"line {error.lineno}: " if isinstance(error, SyntaxError) and error.lineno else ""
        raise LibraryError(f"{path}: {line}not Python: {getattr(error, 'msg', error)}") from None


def _last_name(node: ast.expr | None) -> str:
    """`NDArray` for `np.typing.NDArray[Any]`."""
    if isinstance(node, ast.Subscript):
        return _last_name(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _word(node: ast.expr | None) -> str:
    return _last_name(node).strip("_").lower()


def _items(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def _declared(name: str) -> str:
    return name[:-1] if name.endswith("_") and iskeyword(name[:-1]) else name


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _statements(statement.body + statement.orelse)
        else:
            yield statement


class _Stub:
    def __init__(self, path: Path, files_read: set[str]) -> None:
        self.path, self.tree = path, _parse(path)
        beside = path.with_stem("return_types")
        files_read.add(str(beside))
        trees = [_parse(beside)] if beside.is_file() else []
        self.classes = {
            node.name: node
            for tree in [*trees, self.tree]
            for node in ast.walk(tree)
            if isinstance(node, ast.ClassDef)
        }
        self.aliases: dict[str, ast.expr] = {}
        for node in _statements(self.tree.body):
            if isinstance(node, ast.Assign):
                self.aliases[_last_name(node.targets[0])] = node.value
            elif isinstance(node, ast.AnnAssign) and node.value:
                self.aliases[_last_name(node.target)] = node.value

    def _members(self, node: ast.expr) -> list[ast.expr]:
        """The alternatives of a union."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self._members(ast.parse(node.value.strip(), mode="eval").body)
        if isinstance(node, ast.BinOp):
            return self._members(node.left) + self._members(node.right)
        if _word(node) in ("union", "optional"):
            none: list[ast.expr] = [ast.Constant(None)] * (_word(node) == "optional")
            return [each for item in _items(node) for each in self._members(item)] + none
        if _word(node) == "annotated":
            return self._members(_items(node)[0])
        if isinstance(node, ast.Name) and node.id in self.aliases and _word(node) not in _KINDS:
            return self._members(self.aliases[node.id])
        return [node]

    def _alternatives(self, node: ast.expr) -> tuple[list[ast.expr], bool]:
        members = self._members(node)
        real = [each for each in members if not isinstance(each, ast.Constant)]
        return real, len(real) < len(members)

    def _entry(self, name: str, annotation: ast.expr | None, is_result: bool) -> Entry:
        if annotation is None:
            raise ValueError(f"'{name}' has no annotation")
        members, nullable = self._alternatives(annotation)
        lists = [each for each in members if _word(each) in _LISTS and _items(each)]
        known: Entry = {"nullable": nullable}
        if lists:
            members, known["nullable_items"] = self._alternatives(_items(lists[0])[0])
        literals = [item for each in members if _word(each) == "literal" for item in _items(each)]
        choices = [ast.literal_eval(each) for each in literals]
        kinds = {_KINDS.get(_word(each)) for each in members}
        kinds |= {_KINDS.get(type(each).__name__) for each in choices}
        order = ["Tensor", "ScalarType", "float", "int", "bool", "str", "Handle"]
        kind = next((kind for kind in order if kind in kinds), None)
        if kind is None:
            raise ValueError(f"no op takes or returns the type `{ast.unparse(annotation)}`")
        if kind == "str":
            known["choices"] = [each for each in choices if isinstance(each, str)]
        return {
            "name": _declared(name),
            "type": RESULT if is_result else ARGUMENT_TYPES[kind],
            "index": 0,
            "is_array": bool(lists),
            "optional": is_result and nullable,
            "kind": kind,
        } | known

    def _argument(self, node: ast.arg, default: ast.expr | None, keyword_only: bool) -> Entry:
        entry = self._entry(node.arg, node.annotation, False)
        entry |= {"optional": default is not None, "keyword_only": keyword_only}
        if isinstance(default, ast.Attribute) and entry["kind"] == "ScalarType":
            return entry | {"default": default.attr.rstrip("_")}
        try:
            value: Any = stored_default(ast.literal_eval(default or "..."))
        except (ValueError, TypeError):
            return entry
        plain = str | int | float | None
        is_plain = all(
            isinstance(each, plain) for each in (value if type(value) is list else [value])
        )
        return entry | {"default": value} if is_plain else entry

    def _results(self, annotation: ast.expr | None) -> list[Entry]:
        """A result that the stub does not name has the name ""."""
        if annotation is None:
            raise ValueError("its result has no annotation")
        members, _ = self._alternatives(annotation)
        if not members:
            return []
        named = self.classes.get(_last_name(members[0]))
        if named and "namedtuple" in map(_word, named.bases):
            fields = [node for node in named.body if isinstance(node, ast.AnnAssign)]
            return [self._entry(_last_name(each.target), each.annotation, True) for each in fields]
        items = _items(members[0]) if _word(members[0]) == "tuple" else []
        if items and ast.unparse(items[-1]) != "...":
            return [self._entry("", each, True) for each in items]
        if _word(members[0]) == "list" and [_word(each) for each in _items(members[0])] == ["any"]:
            return []
        return [self._entry("", annotation, True)]

    def _op(self, name: str, function: ast.FunctionDef, internal: bool) -> Entry:
        given = function.args
        positional = [*given.posonlyargs, *given.args][function.name == "__call__" :]
        defaults = [None] * (len(positional) - len(given.defaults)) + list(given.defaults)
        try:
            if given.vararg or given.kwarg:
                raise ValueError("no op takes *args or **keywords")
            entries = [
                self._argument(*pair, False) for pair in zip(positional, defaults, strict=True)
            ]
            entries += [
                self._argument(*pair, True)
                for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)
            ]
            entries += self._results(function.returns)
        except (ValueError, SyntaxError, RecursionError) as error:
            raise LibraryError(f"{self.path}: line {function.lineno}: {name}: {error}") from None
        return {"name": _declared(name), "internal": internal, "arguments": numbered(entries)}

    def ops(self, body: list[ast.stmt], internal: bool = False) -> Iterator[Entry]:
        """Functions, and objects whose class has a `__call__`. Of overloads, the first counts."""
        seen = set()
        for node in _statements(body):
            if isinstance(node, ast.ClassDef) and node.name == "_internal":
                yield from self.ops(node.body, True)
            functions, name = [], ""
            if isinstance(node, ast.FunctionDef):
                functions, name = [node], node.name
            elif isinstance(node, ast.AnnAssign) and _last_name(node.annotation) in self.classes:
                members = self.classes[_last_name(node.annotation)].body
                methods = [each for each in members if isinstance(each, ast.FunctionDef)]
                functions = [each for each in methods if each.name == "__call__"]
                name = _last_name(node.target)
            if functions and not name.startswith("_") and name not in seen:
                seen.add(name)
                yield self._op(name, functions[0], internal)


def scan_stub(path: str, files_read: set[str]) -> list[Entry]:
    stub = _Stub(Path(path), files_read)
    return list(stub.ops(stub.tree.body))
