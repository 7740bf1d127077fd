"""Finds the op declarations in a C file, which need not link or be a whole library.

The compiler preprocesses it. The texts of each `o3l_op` then go through the runtime's own parser.
"""

import re
from collections.abc import Iterator

from open3dlike._build.compiler import preprocess
from open3dlike._open3dlike import LibraryError
from open3dlike._overlay.declarations import pack
from open3dlike._runtime.modules import open_ops
from open3dlike.schema import Schema

_STRING = r'(?:u8)?"(?:\\.|[^"\\\n])*"'
_TOKEN = re.compile(rf"""{_STRING}|'(?:\\.|[^'\\\n])*'|\w+|\S""")
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_FIELDS = ["signature", "contract", "doc", "run", "names", "choices"]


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
    if value in ([], ["0"], ["void", "*", "0"], ["nullptr"]):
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


def _texts(items: list[list[str]], tokens: list[str]) -> list[str]:
    """The signature, the contract and the doc. A field without a name follows the one before."""
    fields, place = {}, 0
    for item in filter(None, items):
        if item[0] == ".":
            if "=" not in item or item[1] not in _FIELDS:
                raise ValueError(f"an o3l_op has no field '{''.join(item[:2])}'")
            place, item = _FIELDS.index(item[1]), item[item.index("=") + 1 :]
        fields[place] = item
        place += 1
    return [_text(fields.get(place, []), tokens) for place in range(3)]


def scan_c(path: str, files_read: set[str]) -> list[Schema]:
    """Adds the headers that the file includes to `files_read`."""
    code = preprocess(path).decode(errors="surrogateescape")
    markers = set(re.findall(rf"^# \d+ ({_STRING})", code, re.M))
    files_read.update(map(_unescaped, markers))
    tokens = _TOKEN.findall(re.sub(r"^[ \t]*#.*", "", code, flags=re.M))
    schemas = []
    try:
        for items in _initialisers(tokens):
            signature, contract, doc = _texts(items, tokens)
            if signature:
                [(op, _)] = open_ops("", pack([("", [], signature, contract, doc)]))
                schemas.append(op.schema)
    except (ValueError, LibraryError) as error:
        raise LibraryError(f"{path}: {error}") from None
    return schemas
