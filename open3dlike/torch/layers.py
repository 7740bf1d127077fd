"""Search, pooling and convolution layers, with the arguments and checkpoints of Open3D's."""

from open3dlike.torch._conv_layers import ContinuousConv, SparseConv, SparseConvTranspose
from open3dlike.torch._conv_layers import small_uniform_ as small_uniform_
from open3dlike.torch._search_layers import FixedRadiusSearch, KNNSearch, RadiusSearch, VoxelPooling

__all__ = [
    "ContinuousConv",
    "FixedRadiusSearch",
    "KNNSearch",
    "RadiusSearch",
    "SparseConv",
    "SparseConvTranspose",
    "VoxelPooling",
]

# Pickled models then name the public module, so the private ones stay free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
