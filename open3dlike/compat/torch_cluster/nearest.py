"""The closest point of another cloud."""

from torch import Tensor

from open3dlike.compat._flat_clouds import Clouds
from open3dlike.compat._torch import scriptable


@scriptable("torch_cluster")
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each of `x`, the index of the closest of `y` in the same item."""
    return Clouds(x, y).with_batches(batch_x, batch_y).nearest()
