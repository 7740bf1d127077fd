"""An op's NumPy-style docstring, composed from its declaration."""

import textwrap

from open3dlike._runtime.modules import python_name
from open3dlike.schema import Parameter, Schema

_WIDTH = 88


def compose(schema: Schema) -> str:
    paragraphs = schema.doc.split("\n\n") if schema.doc else [f"The op `{schema}`."]
    if schema.deprecation:
        paragraphs.insert(1, schema.deprecation.message)
    parts = [_wrap(paragraph) for paragraph in paragraphs]
    history = [f"Version {each.version}: {each}" for each in schema.history]
    sections = {
        "Parameters": "\n".join(_entry(each, is_result=False) for each in schema.arguments),
        "Returns": "\n".join(_entry(each, is_result=True) for each in schema.returns),
        "See Also": _wrap(", ".join(schema.see_also)),
        "Notes": _wrap("\n".join(filter(None, [" ".join(notes(schema)), *history]))),
        "Examples": schema.example,
    }
    parts += [f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(parts) + "\n"


def _wrap(text: str, indent: str = "") -> str:
    """Keeps the author's line breaks, and adds those that long lines need."""
    return "\n".join(
        textwrap.fill(
            line, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )
        for line in text.splitlines()
    )


def _alternatives(words: tuple[str, ...]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _shape(text: str) -> str:
    axes = text[1:-1].strip().replace("[*", "[").replace(", *", ", ").removeprefix("*")
    return f"({axes},)" if axes and "," not in axes and "..." not in axes else f"({axes})"


def _array_type(parameter: Parameter, is_result: bool) -> str:
    text = "ndarray" if is_result else "array_like"
    if parameter.dtype_from:
        text += f" of {parameter.dtype_from}"
    elif parameter.dtypes:
        text += f" of {_alternatives(parameter.dtypes)}"
    shapes = tuple(map(_shape, parameter.shapes)) + ("(0,)",) * parameter.may_be_absent
    if parameter.condition:
        return f"{text}, shape {shapes[0]} if {parameter.condition} else {shapes[1]}"
    return f"{text}, shape {_alternatives(shapes)}" if shapes else text


def _item_type(parameter: Parameter, is_result: bool) -> str:
    if parameter.kind == "Tensor":
        return _array_type(parameter, is_result)
    if parameter.choices:
        return "{" + ", ".join(map(repr, parameter.choices)) + "}"
    if parameter.kind == "ScalarType":
        return "{" + ", ".join(parameter.dtypes) + "}" if parameter.dtypes else "dtype"
    return f"Handle({parameter.handle_tag})" if parameter.handle_tag else parameter.kind


def _limits(parameter: Parameter) -> str:
    if parameter.splits:
        return f"Row splits {parameter.splits} {parameter.total} items."
    low, high = parameter.low, parameter.high
    words = ["finite"] if parameter.finite else []
    if low and high:
        words.append(f"in {'(['[low.included]}{low.value}, {high.value}{')]'[high.included]}")
    elif low:
        words.append(f"{'>=' if low.included else '>'} {low.value}")
    elif high:
        words.append(f"{'<=' if high.included else '<'} {high.value}")
    if parameter.total:
        words.append(f"of sum {parameter.total}")
    return " and ".join(words)


def type_in_words(parameter: Parameter, is_result: bool) -> str:
    text = _item_type(parameter, is_result)
    if parameter.is_list:
        length = f"{parameter.list_length} " if parameter.list_length else ""
        text = f"list of {length}{'None or ' if parameter.optional_items else ''}{text}"
    if parameter.optional:
        text += ", or None"
    return text


def meaning(parameter: Parameter, is_result: bool) -> str:
    """The author's text, and what the declaration adds to it."""
    limits = _limits(parameter)
    if limits and not parameter.splits:
        unless = f" unless ``{parameter.unless}``" if parameter.unless else ""
        limits = f"{'Always' if is_result else 'Must be'} {limits}{unless}."
    return " ".join(filter(None, [parameter.doc, limits, *_formerly(parameter.legacy_names)]))


def _formerly(names: tuple[str, ...]) -> list[str]:
    return [f"Formerly `{'`, `'.join(names)}`."] if names else []


def _entry(parameter: Parameter, is_result: bool) -> str:
    text = type_in_words(parameter, is_result)
    if parameter.has_default:
        is_name = parameter.kind == "ScalarType" and not parameter.is_list
        text += f", default {parameter.default if is_name else repr(parameter.default)}"
    name = python_name(parameter.name)
    return f"{name} : {text}\n{_wrap(meaning(parameter, is_result), '    ')}".rstrip()


def notes(schema: Schema) -> list[str]:
    said = [
        f"{name} is {_alternatives(dtypes) if dtypes else 'any dtype'}, the same throughout a call."
        for name, dtypes in schema.type_variables.items()
    ]
    for each in schema.promotions:
        when = f" if ``{each.condition}``" if each.condition else ""
        given = _alternatives(each.dtypes or ("any dtype",))
        said.append(f"`{each.argument}` of {given} counts as {each.to}{when}.")
    said += [f"Requires ``{requirement}``." for requirement in schema.requirements]
    for bound in schema.bounds:
        when = f" if ``{bound.condition}``" if bound.condition else ""
        said.append(f"{bound.size} is at most ``{bound.limit}``{when}.")
    said += [f"`{each.op}` gives the gradient of `{each.argument}`." for each in schema.gradients]
    if schema.list_result:
        said.append("The results come in a plain list.")
    said += [f"Also called `{'`, `'.join(schema.aliases)}`."] if schema.aliases else []
    return said + _formerly(schema.legacy_names)
