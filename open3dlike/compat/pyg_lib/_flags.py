"""The flags by which PyTorch Geometric remembers what pyg_lib can do."""

import sys


def _with_pyg_lib(name: str) -> bool:
    """True for programs, which ask before they use the point ops, and false for PyTorch Geometric.

    It would send its samplers and random walks to operators that we lack, and lose its fallbacks.
    """
    if name != "WITH_PYG_LIB":
        raise AttributeError(f"module 'torch_geometric.typing' has no attribute '{name}'")
    reader = str(sys._getframe(1).f_globals.get("__name__"))
    return reader.partition(".")[0] != "torch_geometric"


def set_flags() -> None:
    """If PyTorch Geometric has looked for us already, or is doing so."""
    if module := sys.modules.get("torch_geometric.typing"):
        flags = vars(module)
        flags.update(WITH_FPS=True, WITH_GRID_CLUSTER=True, WITH_KNN=True)
        flags.update(WITH_NEAREST=True, WITH_RADIUS=True, __getattr__=_with_pyg_lib)
        flags.pop("WITH_PYG_LIB", None)
