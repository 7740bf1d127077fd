"""An example of a package of ops: `cloudops.ops.clip`."""

from pathlib import Path
from typing import TYPE_CHECKING

import open3dlike

__all__ = ["ops"]

if TYPE_CHECKING:
    from . import ops  # ops.pyi, from `open3dlike gen pyi`
else:
    ops = open3dlike.load_library(Path(__file__).with_name("cloudops_ops.so"))
