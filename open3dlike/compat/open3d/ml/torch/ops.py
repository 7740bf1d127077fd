"""Our ops, which here also take tensors from other devices."""

from open3dlike.compat._torch import on_cpu
from open3dlike.compat.open3d._missing import missing_from
from open3dlike.torch import ops as _ops
from open3dlike.torch.ops import return_types as return_types

__all__ = list(_ops.__all__)
globals().update({name: on_cpu(getattr(_ops, name)) for name in __all__})
for _name in __all__:  # Pickles find a function by this.
    globals()[_name].__module__ = __name__
__getattr__ = missing_from(__name__)
