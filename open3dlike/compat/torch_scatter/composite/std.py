"""The standard deviation of each group."""

from torch import Tensor

from open3dlike.compat._torch import scriptable
from open3dlike.compat.torch_scatter._groups import Groups, in_dtype, widened


@scriptable("torch_scatter", copies=False)
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """sqrt(sum((x - mean)^2) / (c + 1e-6)), where c is the count, less one if `unbiased`."""
    groups, values = Groups(src, index, dim, out, dim_size), widened(src)
    squares = groups.reduce((values - groups.gather(groups.reduce(values, "mean"))).square(), "sum")
    if out is not None:
        squares = squares + out
    divisors = (groups.counts() - int(unbiased)).clamp_(min=1).to(values.dtype) + 1e-6
    # The root has no derivative at 0, where equal values get the gradient 0.
    variances = squares / divisors
    is_zero = variances == 0
    result = variances.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)
    return in_dtype(result, src.dtype) if out is None else out.copy_(result)
