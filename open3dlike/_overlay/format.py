"""The overlay format: checks the form of each overlay, and merges them. docs/overlays.md has it."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.files import require_extra, unknown
from open3dlike._runtime.modules import Overlays

#: An overlay that gives no format_version has version 1, in every release.
FORMAT_VERSION = 1
Key = tuple[str, ...]


def _shown(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    return "nothing" if value is None else repr(value)


def _text(value: object) -> str:
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"expected text, got {_shown(value)}")
    return value


def _prose(value: object) -> str:
    return _text(value).strip()


def _name(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", value):
        raise ValueError(
            f"expected a name (a letter, then letters, digits or underscores), got {_shown(value)}"
        )
    return value


def _names(value: object) -> list[str]:
    names = [_name(each) for each in (value if isinstance(value, list | tuple) else [value])]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"lists {name!r} twice")
    return names


def _version(value: object) -> str:
    if not isinstance(value, str | int) or not re.fullmatch(r"[0-9]+(\.[0-9]+)*", str(value)):
        raise ValueError(f"expected a version such as '2.1', as text, got {_shown(value)}")
    return str(value)


def version_order(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.sub(r"(\.0+)+$", "", version).split(".")))


def _visibility(value: object) -> str:
    choices = ["visible", "hidden", "skipped"]
    if _text(value) not in choices:
        raise ValueError(unknown("visibility", value, choices))
    return str(value)


def _default_item(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    return value if isinstance(value, int | float | None) else _text(value)


def _default(value: object) -> Any:
    """As JSON can hold it. Its type is checked later, against the argument."""
    if isinstance(value, list | tuple):
        return [_default_item(each) for each in value]
    return _default_item(value)


# A dict is a mapping with those keys, or with any name for "*". A list holds such mappings.
_Form = dict[str, Any] | list[Any] | Callable[[Any], Any]
_RESULT = {"name": _name, "doc": _prose}
_CHECKPOINT = {"version": _version, "fixed": _prose, "note": _prose}
_OP = {
    **_RESULT,
    "visibility": _visibility,
    "aliases": _names,
    "legacy_names": _names,
    "deprecated": {"version": _version, "message": _prose},
    "example": _prose,
    "order": _names,
    "arguments": {"*": {**_RESULT, "default": _default, "legacy_names": _names}},
    "results": {"*": _RESULT},
    "history": [{**_CHECKPOINT, "added": _names, "removed": _names, "changed": _names}],
}
_OVERLAY = {"version": _version, "default_visibility": _visibility, "ops": {"*": _OP}}


@dataclass
class Overlay:
    """Merged overlays, and the file that each key last came from."""

    settings: dict[str, Any] = field(default_factory=lambda: {"format_version": FORMAT_VERSION})
    origins: dict[Key, str] = field(default_factory=dict)

    def error(self, key: Key, problem: str) -> LibraryError:
        known = next(key[:end] for end in range(len(key), -1, -1) if key[:end] in self.origins)
        return LibraryError(": ".join(filter(None, [self.origins[known], ".".join(key), problem])))

    def add(self, document: Any, origin: str) -> None:
        self.origins[()] = self.origins[("format_version",)] = origin
        if isinstance(document, Mapping):
            document = dict(document)
            version = document.pop("format_version", 1)
            if str(version) != "1":
                newer = "needs a newer open3dlike: " * (str(version).isdigit() and version != "0")
                problem = f"{newer}this release reads format 1, got {_shown(version)}"
                raise self.error(("format_version",), problem)
        self._merge(self.settings, document, _OVERLAY, (), origin)

    def _merge(
        self, into: dict[str, Any], given: Any, form: dict[str, Any], at: Key, origin: str
    ) -> None:
        if not isinstance(given, Mapping | None):
            keys = "names" if "*" in form else ", ".join(form)
            raise self.error(at, f"expected a mapping of {keys}, got {_shown(given)}")
        for name, value in (given or {}).items():
            key = (*at, str(name))
            self.origins[key] = origin
            inner: _Form | None = form.get("*", form.get(name))
            if inner is None:
                raise self.error(key, unknown("key", name, form))
            if value is None and "*" not in form and name not in ("default", "ops"):
                into.pop(name, None)
            elif isinstance(inner, dict):
                self._merge(into.setdefault(str(name), {}), value, inner, key, origin)
            elif isinstance(inner, list):
                self._extend(into.setdefault(name, []), value, inner[0], key, origin)
            else:
                try:
                    into[name] = inner(value)
                except ValueError as error:
                    raise self.error(key, str(error)) from None

    def _extend(self, into: list[Any], given: Any, form: Any, at: Key, origin: str) -> None:
        if not isinstance(given, list | tuple):
            raise self.error(at, f"expected a list, got {_shown(given)}")
        for each in given:
            key = (*at, str(len(into)))
            self.origins[key] = origin
            entry: dict[str, Any] = {}
            self._merge(entry, each, form, key, origin)
            if entry not in into:
                into.append(entry)


def read_overlays(overlays: Overlays) -> Overlay:
    merged = Overlay()
    for each in overlays if isinstance(overlays, list | tuple) else [overlays]:
        if isinstance(each, Mapping):
            merged.add(each, "overlay")
        elif isinstance(each, str | os.PathLike):
            require_extra("yaml", "an overlay file")
            from open3dlike._overlay.yaml_text import read_yaml

            merged.add(read_yaml(os.fspath(each)), os.fspath(each))
        else:
            raise TypeError(f"overlay must be a path, a dict or a list of them, got {each!r}")
    return merged
