"""The import hook that gives our stand-ins the names of the originals.

A stand-in is the ordinary module `open3dlike.compat.NAME`. The hook enters that same object in
`sys.modules` under NAME too, so its code runs once, whichever name imports it.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOME = "open3dlike.compat."
NAMES = (
    "cumm",
    "flash_attn",
    "open3d",
    "pcdet",
    "pointnet2_ops",
    "pointops",
    "pyg_lib",
    "pytorch3d",
    "spconv",
    "torch_cluster",
    "torch_scatter",
)
_ONLY_BY_NAME = {"open3d"}
# The stand-in for spconv exchanges cumm's tensors with its callers.
_COMPANIONS = {"spconv": ["cumm"]}

Path = Sequence[str] | None


def _is_ours(module: ModuleType | None) -> bool:
    return getattr(module, "__name__", "").startswith("open3dlike.")


def _stand_ins(package: str) -> dict[str, str]:
    """The modules that we replace, each with ours. Of pcdet, we replace only some members."""
    if package == "pcdet":
        members: dict[str, str] = importlib.import_module(_HOME + "openpcdet").MODULES
        return members
    return {package: _HOME + package}


def _publish(package: str) -> None:
    """Gives the original's names to the loaded modules of a stand-in, and to their classes.

    Pickles then name the original's classes. And a later `import package.x` finds x loaded, so it
    does not replace a function `package.x` with the module of the same name.
    """
    for name, module in sys.modules.copy().items():
        if f"{name}.".startswith(f"{_HOME}{package}."):
            original = name.removeprefix(_HOME)
            sys.modules[original] = module
            for value in list(vars(module).values()):
                if isinstance(value, type) and value.__module__ == name:
                    value.__module__ = original


class _Alias:
    """Loads one of our modules in the place of another."""

    def __init__(self, target: str) -> None:
        self.target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns what it finds in sys.modules after this call.
        sys.modules[module.__name__] = importlib.import_module(self.target)
        _publish(module.__name__.partition(".")[0])


def _patch_torch() -> None:
    importlib.import_module(_HOME + "_cuda_on_cpu").patch(sys.modules["torch"])


class Finder:
    """Stands first in `sys.meta_path`."""

    def __init__(self) -> None:
        self.named: set[str] = set()
        self.where_missing: set[str] = set()
        self.cuda_on_cpu = False

    def add(self, names: Sequence[str], cuda_on_cpu: bool) -> None:
        for name in names:
            if name not in NAMES:
                raise ValueError(f"install: unknown package {name!r}; expected {', '.join(NAMES)}")
        named = [*names, *(each for name in names for each in _COMPANIONS.get(name, []))]
        for module in (each for name in named for each in _stand_ins(name)):
            if sys.modules.get(module) and not _is_ours(sys.modules[module]):
                raise RuntimeError(
                    f"install: the real {module} has been imported already; call install() first"
                )
        self.named.update(named)
        if not names:
            self.where_missing = set(NAMES) - _ONLY_BY_NAME
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if cuda_on_cpu and not self.cuda_on_cpu:
            self.cuda_on_cpu = True
            if "torch" in sys.modules:
                _patch_torch()

    def find_spec(
        self, name: str, path: Path = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "torch" and self.cuda_on_cpu:
            return self._find_torch()
        return self.find_stand_in(name, path)

    def find_stand_in(self, name: str, path: Path = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in self.named and package not in self.where_missing:
            return None
        ours = _stand_ins(package).get(name)
        if ours and package not in self.named and self._is_installed(name, path):
            return None
        if not ours and _is_ours(sys.modules.get(package)):
            ours = _HOME + name
        found = importlib.util.find_spec(ours) if ours else None
        if found is None:
            return None
        spec = ModuleSpec(name, _Alias(found.name), origin=found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def _find_real(self, name: str, path: Path) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        return next(filter(None, (each.find_spec(name, path) for each in others)), None)

    def _is_installed(self, name: str, path: Path) -> bool:
        """A bare folder of that name, which Python takes for a namespace package, is not."""
        real = self._find_real(name, path)
        return real is not None and real.origin is not None

    def _find_torch(self) -> ModuleSpec | None:
        """PyTorch's own spec, with a loader that patches it once it has run."""
        spec = self._find_real("torch", None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "torch":
                    _patch_torch()

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


FINDER = Finder()
