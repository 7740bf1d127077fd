"""The error for the rest of Open3D."""

from collections.abc import Callable
from typing import NoReturn


def missing_from(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module of that name."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"module '{module.removeprefix('open3dlike.compat.')}' has no attribute '{name}': "
            "open3dlike's stand-in supplies only what Open3D-ML's models import, which is "
            "open3d.ml.torch (ops, layers, classes), open3d.ml.contrib, and of open3d.core "
            "Tensor, nns.NearestNeighborSearch, cuda.device_count and sycl.is_available"
        )

    return refuse
