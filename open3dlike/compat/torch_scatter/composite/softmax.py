"""The softmax of each group."""

from torch import Tensor

from open3dlike.compat._torch import scriptable
from open3dlike.compat._tracing import is_known
from open3dlike.compat.torch_scatter import _rows
from open3dlike.compat.torch_scatter._groups import Groups, in_dtype, widened


def _centered(groups: Groups, values: Tensor) -> Tensor:
    return values - groups.gather(groups.extreme(values.detach(), "max")[0])


@scriptable("torch_scatter", copies=False)
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The weight of each value among those that share its index."""
    groups, values = Groups(src, index, dim, None, dim_size), widened(src)
    if not is_known(src.numel() <= groups.length) and _rows.suits_our_ops(src):
        return in_dtype(groups.softmax(values), src.dtype)
    # The fused op has the channels in its vector lanes, so a single one is quicker in steps.
    powers = _centered(groups, values).exp()
    return in_dtype(powers / groups.gather(groups.reduce(powers, "sum")), src.dtype)


@scriptable("torch_scatter", copies=False)
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, with `eps` added to each sum."""
    groups, values = Groups(src, index, dim, None, dim_size), widened(src)
    centered = _centered(groups, values)
    log_sums = (groups.reduce(centered.exp(), "sum") + eps).log()
    return in_dtype(centered - groups.gather(log_sums), src.dtype)
