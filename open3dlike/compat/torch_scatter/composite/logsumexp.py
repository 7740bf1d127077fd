"""The logarithm of the sum of exponentials."""

import torch
from torch import Tensor

from open3dlike.compat._torch import scriptable
from open3dlike.compat.torch_scatter._groups import Groups, in_dtype, widened

#: A sum is at least 1 unless all terms are 0, so this much `eps` could only spoil the last bits.
_NEGLIGIBLE = 1e-12


@scriptable("torch_scatter", copies=False)
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`torch.logsumexp` of each group, or 0 for an empty one. `out` counts as one more member."""
    groups, values = Groups(src, index, dim, out, dim_size), widened(src)
    shifts, arg = groups.extreme(values.detach(), "max")
    if out is not None:
        shifts = torch.maximum(shifts.masked_fill(arg == groups.length, -torch.inf), out.detach())
    shifts = shifts.nan_to_num(0, 0, 0)
    # PyTorch's own sum rounds each step, as `torch.logsumexp` does.
    powers = (values - groups.gather(shifts)).exp()
    sums = groups.scatter(powers.new_zeros(groups.shape).scatter_add_, powers)
    sums = sums.masked_fill(groups.counts() == 0, 1) if out is None else sums + (out - shifts).exp()
    result = (sums + eps if eps > _NEGLIGIBLE else sums).log() + shifts
    return in_dtype(result, src.dtype) if out is None else out.copy_(result)
