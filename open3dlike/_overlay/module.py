"""A library's module under an overlay.

The runtime opens the library again with rewritten declarations, so an overlaid op is an ordinary
`Op`: it is as fast, and its errors, docstring and dispatch go by the new names.
"""

import json
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from open3dlike._open3dlike import LibraryError, Op
from open3dlike._overlay.declarations import pack
from open3dlike._overlay.format import Overlay, read_overlays
from open3dlike._overlay.reshape import needed, reshape
from open3dlike._runtime.modules import (
    OWN_LIBRARY,
    Overlays,
    make_module,
    open_ops,
    python_name,
)

# What a pickle calls: it takes the library's path, the stored overlay and the name of an op.
Restore = Callable[[str | None, str, str], Op]

_modules: dict[tuple[str, str], ModuleType] = {}


class WarningOp:
    """Stands for an op that is deprecated, is called by a legacy name, or takes legacy keywords."""

    def __init__(self, op: Op, name: str, messages: list[str], restore: Restore) -> None:
        self.__wrapped__, self._messages, self._restore = op, messages, restore
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__doc__ = op.__module__, op.__doc__
        self._keywords = {
            python_name(legacy): python_name(argument.name)
            for argument in op.schema.arguments
            for legacy in argument.legacy_names
        }

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        for message in self._messages:
            warnings.warn(message, DeprecationWarning, stacklevel=2)
        for old in [name for name in keywords if name in self._keywords]:
            new = self._keywords[old]
            if new in keywords:
                raise TypeError(f"{self.__name__}() got both '{new}' and its legacy name '{old}'")
            message = f"{self.__name__}: argument '{old}' is now called '{new}'."
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            keywords[new] = keywords.pop(old)
        return self.__wrapped__(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: object, owner: type | None = None) -> "WarningOp":
        return self  # As for Op: this makes inspect and help() see a routine.

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        path = None if self._path == OWN_LIBRARY else self._path
        return self._restore, (path, self._overlay, self.__name__)


def apply_overlays(base: ModuleType, overlays: Overlays, restore: Restore) -> ModuleType:
    overlay = read_overlays(overlays)
    key = str(base.__file__), json.dumps(overlay.settings, sort_keys=True)
    return _modules.get(key) or _modules.setdefault(key, _make(base, overlay, *key, restore))


def _make(
    base: ModuleType, overlay: Overlay, path: str, stored: str, restore: Restore
) -> ModuleType:
    all_ops = reshape([op.schema for op in base._ops], overlay)
    plans = needed(all_ops)
    declarations = pack(
        (
            plan.declared.name,
            [each.declared_place for each in plan.arguments],
            plan.signature(),
            plan.contract(all_ops),
            "",
        )
        for plan in plans
    )
    try:
        opened = open_ops(path, declarations)
    except LibraryError as error:
        raise overlay.error((), f"gives a declaration that is not valid: {error}") from None
    exposed = []
    for plan, (op, is_internal) in zip(plans, opened, strict=True):
        vars(op).update(_overlay=stored, _amend=partial(plan.amend, ops=all_ops))
        if plan.visibility != "skipped":
            exposed.append((op, is_internal))
    module = make_module("open3dlike_ops" if path == OWN_LIBRARY else base.__name__, path, exposed)
    vars(module)["__version__"] = overlay.settings.get("version")
    for plan, (op, is_internal) in zip(plans, opened, strict=True):
        if plan.entry and plan.visibility != "skipped":
            _add_names(module._internal if is_internal else module, op, restore)
    return module


def _add_names(home: ModuleType, op: Op, restore: Restore) -> None:
    schema = op.schema
    messages = [schema.deprecation.message] if schema.deprecation else []
    warns = messages or any(each.legacy_names for each in schema.arguments)
    current = WarningOp(op, op.__name__, messages, restore) if warns else op
    aliases = [python_name(name) for name in schema.aliases]
    vars(home).update(dict.fromkeys([op.__name__, *aliases], current))
    if not schema.internal:
        vars(home)["__all__"] = sorted(home.__all__ + aliases)
    for name in map(python_name, schema.legacy_names):
        setattr(
            home,
            name,
            WarningOp(op, name, [f"{name} is now called {op.__name__}.", *messages], restore),
        )
