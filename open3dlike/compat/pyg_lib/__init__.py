"""Stands in for the point ops of pyg_lib, on which PyTorch Geometric 2.8 depends.

PyTorch Geometric takes its own fallback for each name that is absent here, so none is a stub.
"""

import sys as _sys

from open3dlike.compat.pyg_lib import ops, sampler

__version__ = "0.6.0"
__all__ = ["ops", "sampler"]

# PyTorch Geometric may have looked for us in vain already. It reads these flags at each call.
if _flags := _sys.modules.get("torch_geometric.typing"):
    vars(_flags).update({f"WITH_{name.upper()}": True for name in ops.__all__})
