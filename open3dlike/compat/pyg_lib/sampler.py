"""No samplers, but the one name that PyTorch Geometric inspects when it is imported."""

import sys
from typing import Any

from open3dlike.compat._left_out import left_out


def __getattr__(name: str) -> Any:
    if name != "neighbor_sample":
        raise AttributeError(f"module 'pyg_lib.sampler' has no attribute '{name}'")
    # PyTorch Geometric asks for this after it has set WITH_PYG_LIB. That flag would send its
    # samplers and random walks to operators that we lack, so clear it.
    if flags := sys.modules.get("torch_geometric.typing"):
        vars(flags)["WITH_PYG_LIB"] = False
    return left_out("pyg_lib.sampler.neighbor_sample")
