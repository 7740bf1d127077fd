"""No samplers, but the one name that PyTorch Geometric inspects when it is imported."""

from typing import Any

from open3dlike.compat._left_out import left_out
from open3dlike.compat.pyg_lib._flags import set_flags


def __getattr__(name: str) -> Any:
    if name != "neighbor_sample":
        raise AttributeError(f"module 'pyg_lib.sampler' has no attribute '{name}'")
    set_flags()  # PyTorch Geometric asks for this just after it has set them.
    return left_out("pyg_lib.sampler.neighbor_sample")
