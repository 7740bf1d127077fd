"""Joining tensors that share a key, and going between sparse and dense."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from open3dlike.compat._arguments import assert_that
from open3dlike.compat.MinkowskiEngine._pointwise import MinkowskiLinear as MinkowskiLinear
from open3dlike.compat.MinkowskiEngine._sparse_tensor import Device
from open3dlike.compat.MinkowskiEngine._sparse_tensor import SparseTensor as SparseTensor
from open3dlike.compat.MinkowskiEngine._sparse_tensor import TensorField as TensorField
from open3dlike.compat.MinkowskiEngine._tensor import Rows


def _join(given: Sequence[Any], function: Callable[[list[Tensor]], Tensor]) -> Rows:
    tensors = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    assert_that(len(tensors) and isinstance(tensors[0], Rows), "expected sparse tensors or fields")
    first: Rows = tensors[0]
    for each in tensors:
        first._require_same_key(each)
    return first._with(function([each.F for each in tensors]))


def cat(*sparse_tensors: Any) -> Rows:
    """The features side by side."""
    return _join(sparse_tensors, lambda features: torch.cat(features, 1))


def sum(*sparse_tensors: Any) -> Rows:
    return _join(sparse_tensors, lambda features: torch.stack(features).sum(0))


def mean(*sparse_tensors: Any) -> Rows:
    return _join(sparse_tensors, lambda features: torch.stack(features).mean(0))


def var(*sparse_tensors: Any) -> Rows:
    """The biased variance."""

    def variance(features: list[Tensor]) -> Tensor:
        stacked = torch.stack(features)
        return (stacked - stacked.mean(0)).square().mean(0)

    return _join(sparse_tensors, variance)


def _at(x: Tensor, coordinates: Tensor, device: Device = None) -> SparseTensor:
    """`x` has its channels last."""
    return SparseTensor(x[coordinates.long().unbind(1)], coordinates, device=device)


def to_sparse(x: Tensor, format: str | None = None, device: Device = None) -> SparseTensor:
    """The sites of `[B, C, ...]` that are not all zero. `format`, as "BXXC", may move the C."""
    format = format or "BC".ljust(x.ndim, "X")
    assert_that(
        x.ndim > 2 and len(format) == x.ndim and format[0] == "B" and format.count("C") == 1,
        f"x must have a batch axis, a channel axis and more, got {tuple(x.shape)} as {format!r}",
    )
    x = x.movedim(format.index("C"), -1)
    return _at(x, (x != 0).any(-1).nonzero(), device)


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """Every site of a `[B, C, ...]` tensor."""
    return torch.ones(shape[0], *shape[2:], dtype=torch.bool).nonzero().int()


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    """Every site of `[B, C, ...]`, zeros too."""
    sites = dense_coordinates(dense_tensor.shape) if coordinates is None else coordinates
    return _at(dense_tensor.movedim(1, -1), sites)


class MinkowskiToSparseTensor(nn.Module):
    """A field's `sparse()`, or the sites of a dense tensor."""

    def __init__(self, remove_zeros: bool = True, coordinates: Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: TensorField | Tensor) -> SparseTensor:
        if isinstance(input, TensorField):
            return input.sparse()
        assert_that(
            isinstance(input, Tensor), f"expected a field or a tensor, got {type(input).__name__}"
        )
        if self.remove_zeros and self.coordinates is None:
            return to_sparse(input)
        return to_sparse_all(input, self.coordinates)


class MinkowskiToDenseTensor(nn.Module):
    def __init__(self, shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> Tensor:
        return input.dense(self.shape)[0]


class MinkowskiToFeature(nn.Module):
    def forward(self, x: Rows) -> Tensor:
        return x.F


class MinkowskiStackCat(nn.Sequential):
    """Gives each child the same input, and joins their results."""

    def forward(self, x: Rows) -> Rows:
        return cat([module(x) for module in self])


class MinkowskiStackSum(nn.Sequential):
    def forward(self, x: Rows) -> Rows:
        return sum([module(x) for module in self])


class MinkowskiStackMean(nn.Sequential):
    def forward(self, x: Rows) -> Rows:
        return mean([module(x) for module in self])


class MinkowskiStackVar(nn.Sequential):
    def forward(self, x: Rows) -> Rows:
        return var([module(x) for module in self])
