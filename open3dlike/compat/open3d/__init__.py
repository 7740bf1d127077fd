"""Stands in for the part of Open3D that the PyTorch models of Open3D-ML import."""

from open3dlike.compat.open3d import core, ml
from open3dlike.compat.open3d._missing import missing_from

__all__ = ["core", "ml"]
__version__ = "0.20.0"
_build_config = {
    "BUILD_PYTORCH_OPS": True,
    "BUILD_TENSORFLOW_OPS": False,
    "BUILD_GUI": False,
    "BUILD_CUDA_MODULE": False,
    "BUILD_SYCL_MODULE": False,
    "BUILD_JUPYTER_EXTENSION": False,
    "BUNDLE_OPEN3D_ML": False,
}
__getattr__ = missing_from(__name__)
