"""Neighbours within a radius, as edges."""

from torch import Tensor

from open3dlike.compat._flat_clouds import Clouds, is_query_first
from open3dlike.compat._torch import scriptable


@scriptable("torch_cluster")
def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """The lowest indices of `x` closer than `r` to each of `y`: row 0 indexes `y`, row 1 `x`."""
    clouds = Clouds(x, y).with_batches(batch_x, batch_y, batch_size)
    return clouds.radius(r, max_num_neighbors, loop=not ignore_same_index)


@scriptable("torch_cluster")
def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges to each point from the lowest indices closer than `r`."""
    clouds = Clouds(x, x).with_batch(batch, batch_size)
    return clouds.radius(r, max_num_neighbors, loop=loop, query_first=is_query_first(flow))
