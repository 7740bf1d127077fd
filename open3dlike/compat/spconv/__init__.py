"""Stands in for spconv 2. The layers are in `spconv.pytorch`."""

from open3dlike.compat.spconv import constants, core
from open3dlike.compat.spconv.core import ConvAlgo

__all__ = ["ConvAlgo", "constants", "core"]

# OpenPCDet reads this as a float from its third character on, so it can have no suffix.
__version__ = "2.3.8"
