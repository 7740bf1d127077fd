"""Puts our classes in the place of a few in real packages, which otherwise stay as they are."""

import importlib
import sys
from typing import Any

from open3dlike.compat._left_out import NAMED
from open3dlike.compat._names import PATCHED

_replaced: dict[tuple[str, str], Any] = {}


def original(module_name: str, class_name: str) -> Any:
    """The real package's own class, whether or not ours has taken its place."""
    current = getattr(importlib.import_module(module_name), class_name)
    return _replaced.get((module_name, class_name), current)


def is_wanted(module_name: str) -> bool:
    return module_name in PATCHED and module_name.partition(".")[0] in NAMED


def patch(module_name: str) -> None:
    """Does nothing unless its package has been named, and the module imported."""
    real = sys.modules.get(module_name)
    if real is None or not is_wanted(module_name):
        return
    # If it is our module that is importing the real one, it has no names yet. It calls this again.
    ours = importlib.import_module(PATCHED[module_name])
    for name in getattr(ours, "__all__", ()):
        _replaced.setdefault((module_name, name), getattr(real, name))
        setattr(real, name, getattr(ours, name))
