"""Our ops, which here also take tensors from other devices."""

from open3dlike.compat._torch import on_cpu
from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.ml.torch._constants import differentiating_only
from open3dlike.torch import ops as _ops
from open3dlike.torch.ops import return_types as return_types

_CONVOLVED = "filters", "inp_features"
#: The arguments that have gradients, for each op that Open3D has too.
_VARIABLES = {
    "continuous_conv": _CONVOLVED,
    "continuous_conv_transpose": _CONVOLVED,
    "fixed_radius_search": (),
    "invert_neighbors_list": (),
    "knn_search": (),
    "radius_search": (),
    "ragged_to_dense": (),
    "reduce_subarrays_sum": (),
    "roi_pool": (),
    "sparse_conv": _CONVOLVED,
    "sparse_conv_transpose": _CONVOLVED,
    "three_interpolate": ("points",),
    "three_nn": (),
    "trilinear_devoxelize_forward": ("features",),
    "voxel_pooling": ("features",),
}

__all__ = list(_ops.__all__)
globals().update({name: on_cpu(getattr(_ops, name)) for name in __all__})
for _name, _variables in _VARIABLES.items():
    globals()[_name] = differentiating_only(globals()[_name], *_variables)
for _name in __all__:  # Pickles find a function by this.
    globals()[_name].__module__ = __name__
__getattr__ = missing_from(__name__)
