"""Names of an original that its stand-in exports but does not implement."""

import functools
from collections.abc import Callable
from typing import NoReturn

from open3dlike.compat import _importer

#: The packages that were given to `install` by name.
NAMED: set[str] = set()


def left_out(name: str) -> Callable[..., NoReturn]:
    """A function that raises when called. `name` is whole, as in "torch_cluster.random_walk"."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{name} is left out of open3dlike's stand-in")

    refuse.__name__ = refuse.__qualname__ = name.rpartition(".")[2]
    refuse.__doc__ = "Left out of open3dlike's stand-in: raises NotImplementedError."
    return refuse


def stays_absent(name: str) -> bool:
    """A program that can do without something we lack is better served by its own fallback."""
    return name.partition(".")[0] not in NAMED and _importer.has_fallback()


@functools.cache
def _left_out_class(module: str, name: str) -> type:
    """A class serves for a function too, and can stand in `isinstance` or as a base."""
    refuse = left_out(f"{module}.{name}")
    return type(name, (), {"__init__": refuse, "__doc__": refuse.__doc__, "__module__": module})


class RestLeftOut:
    """As a module's `__getattr__`, makes all its other names and submodules left-out ones."""

    def __init__(self, module: str) -> None:
        self.module = module.removeprefix("open3dlike.compat.")

    def __call__(self, name: str) -> type:
        if name.startswith("_") or stays_absent(self.module):
            raise AttributeError(f"module '{self.module}' has no attribute '{name}'")
        return _left_out_class(self.module, name)
