"""Finds the op declarations in a C file without a compiler.

It follows `#include "..."` and expands macros, since declarations share text that way. The texts
then go through the runtime's own parser.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from open3dlike._open3dlike import LibraryError
from open3dlike._overlay.declarations import pack
from open3dlike._runtime.files import read_text
from open3dlike._runtime.modules import open_ops
from open3dlike.schema import Schema

_STRING = r'(?:u8)?"(?:\\.|[^"\\\n])*"'
_TOKEN = re.compile(
    rf"""//[^\n]*|/\*.*?\*/|{_STRING}|'(?:\\.|[^'\\\n])*'|\w+|\#\#|\.\.\.|\s|.""", re.S
)
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_FIELDS = ["signature", "contract", "doc", "run"]
_MOST_TOKENS = 2_000_000


@dataclass
class _Macro:
    parameters: list[str] | None
    body: list[str]


def _lines(text: str) -> Iterator[list[str]]:
    """Tokens, with one " " for any run of spaces and comments."""
    line: list[str] = []
    for token in _TOKEN.findall(re.sub(r"\\[ \t]*\n", "", text) + "\n"):
        if token == "\n":
            yield line
            line = []
        elif not (token.isspace() or token.startswith(("//", "/*"))):
            line.append(token)
        elif line and line[-1] != " ":
            line.append(" ")


def _solid(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token != " "]


def _split(tokens: list[str], start: int) -> tuple[list[list[str]], int]:
    """The items between the bracket at `start` and its partner, and the place after that."""
    items: list[list[str]] = [[]]
    depth = 0
    for place in range(start, len(tokens)):
        token = tokens[place]
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if not depth:
            return items, place + 1
        if token == "," and depth == 1:
            items.append([])
        elif place > start:
            items[-1].append(token)
    raise ValueError(f"a '{tokens[start]}' is never closed")


class _Preprocessor:
    def __init__(self) -> None:
        self.macros: dict[str, _Macro] = {}
        self.tokens: list[str] = []
        self._open: list[Path] = []
        self._once: set[Path] = set()
        self._budget = _MOST_TOKENS

    def read(self, path: Path) -> None:
        if (path := path.resolve()) in self._once or path in self._open:
            return
        self._open.append(path)
        # For each open #if: whether this branch is read, and whether an earlier one surely held.
        branches: list[tuple[bool, bool]] = []
        pending: list[str] = []
        for line in _lines(read_text(path, errors="surrogateescape")):
            is_read = all(read for read, _ in branches)
            if line[:1] != ["#"]:
                pending += [*line, " "] * is_read
                continue
            directive, *rest = _solid(line[1:]) or [""]
            if directive in ("if", "ifdef", "ifndef"):
                branches.append((False, False))
            if branches and directive in ("if", "ifdef", "ifndef", "elif", "else"):
                holds, settled = self._holds(directive, rest), branches[-1][1]
                branches[-1] = (not settled and holds is not False, settled or holds is True)
            elif branches and directive == "endif":
                branches.pop()
            elif is_read and rest and directive in ("define", "undef", "include", "pragma"):
                self.tokens += self._expand(pending, frozenset())
                pending = []
                self._obey(path, directive, line[line.index(rest[0], line.index(directive) + 1) :])
        self.tokens += self._expand(pending, frozenset())
        self._open.pop()

    def _holds(self, directive: str, words: list[str]) -> bool | None:
        """None if it takes a compiler to tell."""
        if directive == "else":
            return True
        words = [word for word in words if word not in ("(", ")")]
        words = {"ifdef": ["defined"], "ifndef": ["!", "defined"]}.get(directive, []) + words
        negated = words[:1] == ["!"]
        words = words[negated:]
        if len(words) == 2 and words[0] == "defined":
            return (words[1] in self.macros) != negated
        value = "".join(_solid(self._expand(words, frozenset())))
        return (int(value) != 0) != negated if re.fullmatch("[0-9]+", value) else None

    def _obey(self, path: Path, directive: str, tokens: list[str]) -> None:
        name = tokens[0]
        if directive == "undef":
            self.macros.pop(name, None)
        elif directive == "pragma" and name == "once":
            self._once.add(path)
        elif directive == "include" and name[0] == '"':
            # With no -I flags to go by, the folders above the file stand for the search path.
            headers = (folder / name[1:-1] for folder in path.parents)
            if header := next(filter(Path.is_file, headers), None):
                self.read(header)
        elif directive == "define" and tokens[1:2] == ["("]:
            items, end = _split(tokens, 1)
            names = ["".join(_solid(each)).replace("...", "__VA_ARGS__") for each in items]
            self.macros[name] = _Macro(names, tokens[end:])
        elif directive == "define":
            self.macros[name] = _Macro(None, tokens[1:])

    def _expand(self, tokens: list[str], active: frozenset[str]) -> list[str]:
        self._budget -= len(tokens)
        if self._budget < 0:
            raise ValueError(f"expands to over {_MOST_TOKENS:,} tokens")
        done: list[str] = []
        place = 0
        while place < len(tokens):
            name, place = tokens[place], place + 1
            macro = None if name in active else self.macros.get(name)
            bracket = place + (tokens[place : place + 1] == [" "])
            if macro and macro.parameters is None:
                done += self._expand(macro.body, active | {name})
            elif macro and tokens[bracket : bracket + 1] == ["("]:
                given, place = _split(tokens, bracket)
                done += self._expand(self._substitute(macro, given, active), active | {name})
            else:
                done.append(name)
        return done

    def _substitute(
        self, macro: _Macro, given: list[list[str]], active: frozenset[str]
    ) -> list[str]:
        names = macro.parameters or []
        values = dict(zip(names, given, strict=False))
        if "__VA_ARGS__" in names:
            rest = given[len(names) - 1 :]
            values["__VA_ARGS__"] = [token for each in rest for token in [",", *each]][1:]
        body = _solid(macro.body)
        done: list[str] = []
        for before, token, after in zip(["", *body], body, [*body[1:], ""], strict=False):
            value = values.get(token, [token])
            if before == "#":
                done.append('"' + re.sub(r'["\\]', r"\\\g<0>", "".join(value).strip()) + '"')
            elif before == "##" and done and _solid(value):
                done[-1:] = [done[-1] + _solid(value)[0], *_solid(value)[1:]]
            elif after == "##":
                done += _solid(value)
            elif token not in ("#", "##"):
                done += self._expand(value, active) if token in values else value
        return done


def _unescaped(literal: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        escape = found[0][1:]
        if escape[0] in "uU":
            return chr(int(escape[1:], 16))
        if escape[0] not in "x01234567":
            return _ESCAPES.get(escape, escape)
        code = int(escape[1:], 16) if escape[0] == "x" else int(escape, 8)
        return bytes([code]).decode(errors="surrogateescape")

    escapes = r"\\(x[0-9a-fA-F]+|[0-7]{1,3}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
    return re.sub(escapes, meaning, literal.removeprefix("u8")[1:-1])


def _text(value: list[str], tokens: list[str]) -> str:
    value = [token for token in value if token not in ("(", ")")]
    if value in ([], ["NULL"], ["0"], ["nullptr"]):
        return ""
    if len(value) == 1 and value[0].isidentifier():
        for place in (place for place, token in enumerate(tokens) if token == value[0]):
            start = place + (3 if tokens[place + 1 : place + 3] == ["[", "]"] else 1)
            if tokens[start : start + 1] == ["="] and ";" in tokens[start:]:
                value = tokens[start + 1 : tokens.index(";", start)]
                break
    for token in value:
        if not re.fullmatch(_STRING, token):
            raise ValueError(
                f"cannot tell what text '{token}' stands for: describe the built library"
            )
    return "".join(map(_unescaped, value)).partition("\0")[0]


def _initialisers(tokens: list[str]) -> Iterator[list[list[str]]]:
    """The fields of each `o3l_op name = {...}`, of an array of them, and of `(o3l_op){...}`."""
    for place in (place for place, token in enumerate(tokens) if token == "o3l_op"):
        ahead = " ".join(tokens[place + 1 : place + 12])
        found = re.match(r"(const )?(\) |\w+ (?P<array>\[ [^\]]*\] )?= )\{", ahead)
        if found:
            items, _ = _split(tokens, place + len(found[0].split()))
            if not found["array"]:
                yield items
            else:
                yield from (_split(each, each.index("{"))[0] for each in items if "{" in each)


def scan_c(path: str) -> list[Schema]:
    schemas = []
    try:
        preprocessor = _Preprocessor()
        preprocessor.read(Path(path))
        tokens = _solid(preprocessor.tokens)
        for items in _initialisers(tokens):
            fields, place = {}, 0
            for item in filter(None, items):
                if item[0] == "." and item[1:2] and item[1] in _FIELDS:
                    place, item = _FIELDS.index(item[1]), item[3:]
                fields[place] = item
                place += 1
            signature, contract, doc = (_text(fields.get(place, []), tokens) for place in range(3))
            if signature:
                [(op, _)] = open_ops("", pack([("", [], signature, contract, doc)]))
                schemas.append(op.schema)
    except (ValueError, RecursionError) as error:
        raise LibraryError(f"{path}: {error}") from None
    except LibraryError as error:
        raise LibraryError(
            f"{path}: {str(error).removeprefix(f'{Path(path).resolve()}: ')}"
        ) from None
    return schemas
