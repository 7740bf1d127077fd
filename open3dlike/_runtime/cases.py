"""Names in snake_case, PascalCase and the other usual cases."""

import re


def words(name: str) -> list[str]:
    """Of snake_case, camelCase or PascalCase alike."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name)
    return re.findall(r"[^\W_]+", parted.lower())


def snake_case(name: str) -> str:
    return "_".join(words(name))


def kebab_case(name: str) -> str:
    return "-".join(words(name))


def constant_case(name: str) -> str:
    return snake_case(name).upper()


def pascal_case(name: str) -> str:
    return "".join(word.capitalize() for word in words(name))


def camel_case(name: str) -> str:
    first, *rest = words(name) or [""]
    return first + "".join(word.capitalize() for word in rest)
