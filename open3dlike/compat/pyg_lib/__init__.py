"""Stands in for the point ops of pyg_lib, on which PyTorch Geometric 2.8 depends.

PyTorch Geometric takes its own fallback for each name that is absent here, so none is a stub.
"""

from open3dlike.compat.pyg_lib import _flags, ops, sampler

__version__ = "0.6.0"
__all__ = ["ops", "sampler"]

_flags.set_flags()
