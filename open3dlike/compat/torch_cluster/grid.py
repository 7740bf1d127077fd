"""Cells of a regular grid."""

from torch import Tensor

from open3dlike.compat import _flat_clouds
from open3dlike.compat._torch import scriptable


@scriptable("torch_cluster")
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell, first axis fastest. The grid spans `pos` by default."""
    return _flat_clouds.grid_cluster(pos, size, start, end)
