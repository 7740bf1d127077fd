"""The import hook that gives our stand-ins the names of the originals.

A stand-in is an ordinary module under `open3dlike.compat`. The hook enters that same object in
`sys.modules` under the original's name too, so its code runs once, whichever name imports it.
"""

import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, all_suffixes
from types import ModuleType

from open3dlike.compat import _importer, _names, _patches
from open3dlike.compat._left_out import NAMED, RestLeftOut, stays_absent
from open3dlike.compat._names import MODULES

Path = Sequence[str] | None

# Held from the import of a stand-in until it is published, so that no thread gets half of one.
_loading = threading.RLock()


def _package_of(name: str) -> str:
    return name.partition(".")[0]


def _is_ours(module: ModuleType | None) -> bool:
    is_left_out = isinstance(getattr(module, "__dict__", {}).get("__getattr__"), RestLeftOut)
    return is_left_out or getattr(module, "__name__", "").startswith("open3dlike.")


def _publish(package: str) -> None:
    """Gives the original's names to the loaded modules of a stand-in, and to their classes.

    Pickles then name the original's classes. And a later `import package.x` finds x loaded, so it
    does not replace a function `package.x` with the module of the same name.
    """
    ours = MODULES[package]
    # A package comes after its modules, since other threads may use it at once.
    for name, module in sorted(sys.modules.copy().items(), reverse=True):
        if f"{name}.".startswith(f"{ours}."):
            original = package + name.removeprefix(ours)
            for value in list(vars(module).values()):
                if isinstance(value, type) and value.__module__ == name:
                    value.__module__ = original
            sys.modules[original] = module


class _Alias:
    """Loads one of our modules in the place of another."""

    def __init__(self, target: str) -> None:
        self.target = target

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """A thread that waits for this import gets the object that is returned here."""
        with _loading:
            module = importlib.import_module(self.target)
            self.own_spec = module.__spec__
            package = _package_of(spec.name)
            if package in MODULES:
                _publish(package)
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self.own_spec  # The import system has just replaced it.


class _LeftOut:
    """Loads a package in which everything is left out."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = RestLeftOut(module.__name__)


def _is_left_out(name: str) -> bool:
    parent = sys.modules.get(name.rpartition(".")[0])
    rest = getattr(parent, "__dict__", {}).get("__getattr__")
    return name in _names.LEFT_OUT or isinstance(rest, RestLeftOut)


def _holds_modules(location: str) -> bool:
    """The sources of an extension that was never built hold none."""
    if not os.path.isdir(location):  # an archive, or the hook of an editable install
        return True
    files = (name for _, _, names in os.walk(location) for name in names)
    return any(name.endswith(tuple(all_suffixes())) and name != "setup.py" for name in files)


def _patch_torch() -> None:
    importlib.import_module("open3dlike.compat._cuda_on_cpu").patch()


class Finder:
    """Stands first in `sys.meta_path`."""

    def __init__(self) -> None:
        self.where_missing: set[str] = set()
        self.cuda_on_cpu = False

    def add(self, names: Sequence[str], cuda_on_cpu: bool) -> None:
        for name in names:
            if name not in _names.NAMES:
                known = ", ".join(_names.NAMES)
                raise ValueError(f"install: unknown package {name!r}; expected {known}")
        named = {*names, *(each for name in names for each in _names.COMPANIONS.get(name, []))}
        for name in (*MODULES, *_names.LEFT_OUT):
            module = sys.modules.get(name)
            if _package_of(name) in named and module and not _is_ours(module):
                raise RuntimeError(
                    f"install: the real {name} has been imported already; call install() first"
                )
        NAMED.update(named)
        if not names:
            self.where_missing = set(_names.NAMES) - _names.ONLY_BY_NAME
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in _names.PATCHED:
            _patches.patch(name)
        if cuda_on_cpu and not self.cuda_on_cpu:
            self.cuda_on_cpu = True
            if "torch" in sys.modules:
                _patch_torch()

    def find_spec(
        self, name: str, path: Path = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "torch" and self.cuda_on_cpu:
            return self._find_and_patch(name, path, _patch_torch)
        if _patches.is_wanted(name):
            return self._find_and_patch(name, path, functools.partial(_patches.patch, name))
        # PyTorch Geometric 2.8 looks for it only to warn that it is no longer needed.
        if name == "torch_cluster" and _importer.is_only_probed_by("torch_geometric.typing"):
            return None
        return self.find_stand_in(name, path)

    def find_stand_in(self, name: str, path: Path = None) -> ModuleSpec | None:
        package = _package_of(name)
        if package not in NAMED and package not in self.where_missing:
            return None
        if name in MODULES or (name == package and name in _names.LEFT_OUT):
            if package not in NAMED and self._is_installed(name, path):
                return None
            return self._find_ours(name, MODULES.get(name))
        if _is_ours(sys.modules.get(package)):
            ours = MODULES.get(package)
            return self._find_ours(name, ours and ours + name.removeprefix(package))
        if package in _names.EMPTY_IF_ABSENT and not self._find_real(name, path):
            # Only on the way to a member, or it would hide the program's own from a later import.
            members = _importer.wanted_modules().intersection(MODULES)
            if any(each.startswith(f"{name}.") for each in members):
                return ModuleSpec(name, None, is_package=True)
        return None

    def _find_ours(self, name: str, ours: str | None) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        is_below_left_out = isinstance(getattr(parent, "__loader__", None), _LeftOut)
        if ours and not is_below_left_out and (found := importlib.util.find_spec(ours)):
            spec = ModuleSpec(name, _Alias(ours), origin=found.origin)  # type: ignore[arg-type]
            spec.submodule_search_locations = found.submodule_search_locations
            return spec
        if _is_left_out(name) and not stays_absent(name):
            return ModuleSpec(name, _LeftOut(), is_package=True)  # type: ignore[arg-type]
        return None

    def _find_real(self, name: str, path: Path) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        return next(filter(None, (each.find_spec(name, path) for each in others)), None)

    def _is_installed(self, name: str, path: Path) -> bool:
        """Python takes any folder of that name for a namespace package, so look into it."""
        real = self._find_real(name, path)
        if real is None or real.loader is not None:
            return real is not None
        return any(map(_holds_modules, real.submodule_search_locations or ()))

    def _find_and_patch(
        self, name: str, path: Path, patch: Callable[[], None]
    ) -> ModuleSpec | None:
        """The real module's spec, with a loader that patches it once it has run."""
        spec = self._find_real(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    patch()

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


FINDER = Finder()
