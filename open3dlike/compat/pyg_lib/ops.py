"""The point ops. `k` and `r` come earlier here than in the operators."""

from torch import Tensor

from open3dlike.compat._torch import scriptable
from open3dlike.compat.pyg_lib import _operators
from open3dlike.compat.pyg_lib._operators import fps, grid_cluster, nearest

__all__ = ["fps", "grid_cluster", "knn", "nearest", "radius"]


@scriptable("pyg_lib")
def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """The k nearest of `x` around each of `y`, nearest first: row 0 indexes `y`, and row 1 `x`."""
    return _operators.knn(x, y, ptr_x, ptr_y, k, cosine)


@scriptable("pyg_lib")
def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """The lowest indices of `x` closer than `r` to each of `y`: row 0 indexes `y`, row 1 `x`."""
    return _operators.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, 1, ignore_same_index)
