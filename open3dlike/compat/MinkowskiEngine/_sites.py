"""Operations on rows of coordinates, which are the item and then a site. All are on the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat.MinkowskiEngine._kernel import Sizes


class Pairs(NamedTuple):
    """The inputs that each output reads, and through which cell of the kernel."""

    inputs: Tensor
    cells: Tensor
    row_splits: Tensor

    def outputs(self) -> Tensor:
        """How many rows have ended before each pair. ONNX lacks `repeat_interleave`."""
        ends, count = self.row_splits[1:], self.inputs.shape[0]
        ended = ends.new_zeros(count + 1).scatter_add(0, ends, torch.ones_like(ends))
        return ended.cumsum(0).narrow(0, 0, count)

    def inverted(self, input_count: int) -> "Pairs":
        inputs, row_splits, cells = ops.invert_neighbors_list(
            input_count, self.inputs, self.row_splits, self.cells
        )
        return Pairs(inputs, cells, row_splits)


def floored(coordinates: Tensor) -> Tensor:
    """As int64. What is not finite becomes a number that `group` refuses."""
    coordinates = coordinates.detach().cpu()
    if coordinates.is_floating_point():
        beyond, floors = 2.0**40, coordinates.double().floor()
        return floors.where(floors.abs() < beyond, beyond).long()
    return coordinates.long()


def snapped(sites: Tensor, stride: Sizes) -> Tensor:
    if max(stride) <= 1:
        return sites
    return sites.long() - sites.long() % torch.tensor((1, *stride), device="cpu")


def group(sites: Tensor) -> tuple[Tensor, Tensor]:
    """Where each distinct row first occurs, and for each row which of those it equals."""
    try:
        first, inverse = ops.group_sites(sites)
    except OpError as error:
        if sites.ndim != 2 or not 1 <= sites.shape[1] <= 8:
            shape = tuple(sites.shape)
            raise ValueError(f"coordinates must be (N, 1) to (N, 8), got {shape}") from None
        raise ValueError("coordinates must be finite, and fit int32") from error
    return first, inverse


def distinct(sites: Tensor) -> Tensor:
    return sites.index_select(0, group(sites)[0]).int()


def find_pairs(
    inputs: Tensor, outputs: Tensor, size: Sizes, step: Sizes, cross: bool = False
) -> Pairs:
    return Pairs(*ops.site_pairs(inputs, outputs, list(size), list(step), cross))


def locate(sites: Tensor, wanted: Tensor) -> Pairs:
    """Each wanted row reads the site that equals it, if there is one."""
    ones = (1,) * (sites.shape[1] - 1)
    return find_pairs(sites, wanted, ones, ones)


@on_cpu
def reduce_pairs(features: Tensor, pairs: Pairs, reduce: str = "sum") -> Tensor:
    """An output without pairs is 0, but its maximum is the lowest number."""
    fill = torch.finfo(features.dtype).min if reduce == "max" else 0
    inputs = features.index_select(0, pairs.inputs)
    values: Tensor = ops.segment_reduce(inputs, pairs.row_splits, reduce, fill=fill).values
    return values.to(features.dtype)


@on_cpu
def reduce_rows(features: Tensor, rows: Tensor, count: int, reduce: str) -> Tensor:
    """Merges the features that go to the same row."""
    values: Tensor = ops.scatter_reduce(features, rows, count, reduce).values
    return values.to(features.dtype) if features.is_floating_point() else values


def corner_weights(points: Tensor, corners: Tensor, stride: Sizes) -> Tensor:
    """The share of each corner in multilinear interpolation at its point."""
    spacing = torch.tensor(stride, dtype=torch.float64, device="cpu")
    return (1 - (points[:, 1:].double() - corners[:, 1:]).abs() / spacing).prod(1, keepdim=True)
