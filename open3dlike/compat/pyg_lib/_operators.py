"""Defines the operators in `torch.ops.pyg`. They are torch_cluster's, with row splits."""

from torch import Tensor

from open3dlike.compat import _flat_clouds
from open3dlike.compat._arguments import check_splits
from open3dlike.compat._flat_clouds import Clouds
from open3dlike.compat._torch import scriptable


@scriptable("pyg", exact=True)
def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """The indices of ceil(n * ratio) points of each item, each the furthest from those before."""
    ratios = _flat_clouds.ratio_like(src, ratio)
    return _flat_clouds.fps(src, check_splits("ptr", ptr, src.shape[0]), ratios, random_start)


@scriptable("pyg", exact=True)
def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return Clouds(x, y).with_splits(ptr_x, ptr_y).knn(k, cosine)


@scriptable("pyg", exact=True)
def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    clouds = Clouds(x, y).with_splits(ptr_x, ptr_y)
    return clouds.radius(r, max_num_neighbors, loop=not ignore_same_index)


@scriptable("pyg", exact=True)
def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """For each of `x`, the index of the closest of `y` in the same item."""
    return Clouds(x, y).with_splits(ptr_x, ptr_y).nearest()


@scriptable("pyg", exact=True)
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell, first axis fastest. The grid spans `pos` by default."""
    return _flat_clouds.grid_cluster(pos, size, start, end)
