"""The rule by which a scatter's index meets its values."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. A 1-D one lies along `dim`; any other gains trailing axes."""
    # Plain enough for TorchScript, so that the result stays a view there too.
    shape = list(src.shape)
    if len(shape) == 1:
        shape = [1] * (dim if dim >= 0 else dim + other.dim()) + shape
    return src.reshape(shape + [1] * (other.dim() - len(shape))).expand_as(other)
