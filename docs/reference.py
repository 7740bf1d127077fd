"""Writes docs/reference.md from the docstrings of the public names that are not ops.

It reads the source, so it needs none of the frameworks. With --check it only compares.
"""

import inspect
import re
import sys
from operator import attrgetter
from pathlib import Path

import griffe

import open3dlike
from open3dlike.codegen import text

ROOT = Path(__file__).parents[1]
#: Modules whose functions are the ops, which have a page of their own.
OPS = ("ops", "return_types")
TABLES = {
    "parameters": "Argument",
    "returns": "Result",
    "attributes": "Attribute",
    "raises": "Error",
}
HEAD = """<!-- Written by docs/reference.py. Do not edit. -->

# Python reference

Every public name but the ops, which have [their own page](ops.md).
"""


def public_modules(module):
    """The module and those below it. The stand-ins follow their originals' docs."""
    yield module
    if module.name != "compat":
        for name, member in sorted(module.members.items()):
            is_own = not member.is_alias and member.is_module
            if is_own and not name.startswith("_") and name not in (*OPS, "cli"):
                yield from public_modules(member)


def public_members(module):
    for name in sorted(map(str, module.exports or []), key=str.lower):
        if name not in OPS:
            member = module.members[name]
            member = member.final_target if member.is_alias else member
            if member.is_class or member.is_function:
                yield name, member


def call_form(name, function):
    parameters = [
        inspect.Parameter(
            each.name,
            getattr(inspect.Parameter, each.kind.name.upper()),
            default=Source(each.default) if is_optional(each) else inspect.Parameter.empty,
        )
        for each in function.parameters
        if each.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


class Source(str):
    """A default, as it is written."""

    def __repr__(self):
        return str(self)


def is_optional(parameter):
    return parameter.default is not None and not parameter.kind.name.startswith("var_")


def prose(source):
    """Indented lines are code, as in reStructuredText."""
    return re.sub(r"::$", ":", source, flags=re.M)


def table(section):
    rows = [f"| {TABLES[section.kind.value]} | Meaning |", "| --- | --- |"]
    for each in section.value:
        name, kind = getattr(each, "name", ""), str(each.annotation or "")
        if not name and " : " in kind:  # Several results on one line.
            name, kind = kind.split(" : ", 1)
        meaning = ". ".join(filter(None, [text.markdown(kind) if name else "", each.description]))
        cells = text.markdown_code(name or kind), " ".join(meaning.split())
        rows.append(f"| {' | '.join(map(text.table_cell, cells))} |")
    return "\n".join(rows)


def admonition(section):
    if section.title != "See Also":
        return prose(section.value.contents)
    items = re.split(r"\n(?=\S)", section.value.contents)
    pairs = (" ".join(item.split()).partition(" : ") for item in items)
    return "\n".join(
        f"- `{'`, `'.join(names.split(', '))}`{': ' if what else ''}{what}"
        for names, _, what in pairs
    )


def describe(member):
    if member.module.name == "_open3dlike":  # Its stub has no docstrings.
        source = inspect.getdoc(attrgetter(member.path.removeprefix("open3dlike."))(open3dlike))
    else:
        source = member.docstring.value if member.docstring else ""
    # Without a parent, types come from the docstring alone.
    sections = griffe.Docstring(source or "").parse("numpy", warnings=False)
    parts = []
    for section in sections:
        match section.kind.value:
            case "text":
                parts.append(prose(section.value))
            case "admonition":
                parts += [f"**{section.title}**", admonition(section)]
            case "examples":
                examples = "\n".join(example for _, example in section.value)
                parts.append(text.markdown_block(examples + "\n", "pycon"))
            case _:
                parts.append(table(section))
    return parts


def entry(level, title, member):
    parts = [f"{'#' * level} `{title}`"]
    members = member.all_members if member.is_class else {}
    maker = members.get("__init__", member)
    if maker.is_function:
        parts.append(text.markdown_block(call_form(title.rpartition(".")[2], maker), "python"))
    parts += describe(member)
    for name, each in members.items():
        if not name.startswith("_") and each.docstring:
            parts += entry(level + 1, f"{title.rpartition('.')[2]}.{name}", each)
    return parts


def page():
    package = griffe.load("open3dlike", search_paths=[ROOT], allow_inspection=False)
    contents, entries, seen = ["| Module | Names |", "| --- | --- |"], [], set()
    for module in public_modules(package):
        links = []
        for name, member in public_members(module):
            if member.path not in seen:
                seen.add(member.path)
                title = f"{module.path}.{name}".removeprefix("open3dlike.")
                links.append(f"[`{name}`](#{title.replace('.', '').lower()})")
                entries += entry(2, title, member)
        if links:
            contents.append(f"| `{module.path}` | {', '.join(links)} |")
    return "\n\n".join(filter(None, [HEAD.rstrip(), "\n".join(contents), *entries])) + "\n"


if __name__ == "__main__":
    target = ROOT / "docs/reference.md"
    if "--check" not in sys.argv:
        target.write_text(page(), "utf-8")
    elif target.read_text("utf-8") != page():
        sys.exit("docs/reference.md: is stale")
