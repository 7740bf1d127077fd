"""Open3D's tensors, as far as its neighbour search needs them."""

from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.core import cuda, nns, sycl
from open3dlike.compat.open3d.core._tensor import Tensor

__all__ = ["Tensor", "cuda", "nns", "sycl"]
__getattr__ = missing_from(__name__)
