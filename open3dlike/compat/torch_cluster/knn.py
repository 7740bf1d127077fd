"""The k nearest neighbours, as edges."""

from torch import Tensor

from open3dlike.compat._flat_clouds import Clouds, is_query_first
from open3dlike.compat._torch import scriptable


# PyTorch Geometric 2.7 looks for the text "batch_size" in this docstring.
@scriptable("torch_cluster")
def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The k nearest of `x` around each of `y`, nearest first: row 0 indexes `y`, and row 1 `x`.

    The batch vectors give each point's item, ascending and under `batch_size`.
    """
    return Clouds(x, y).with_batches(batch_x, batch_y, batch_size).knn(k, cosine)


@scriptable("torch_cluster")
def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges to each point from its k nearest. Among duplicates, a point may get k + 1."""
    clouds = Clouds(x, x).with_batch(batch, batch_size)
    return clouds.knn(k, cosine, loop=loop, query_first=is_query_first(flow))
