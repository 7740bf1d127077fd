"""The shape of a kernel."""

import itertools
import math
import operator
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

#: An int, or one for each axis.
Size = Any
Sizes = tuple[int, ...]


class RegionType(IntEnum):
    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2


def check_dimension(dimension: int | None) -> int:
    if dimension is None or not 1 <= dimension <= 4:
        raise AssertionError(f"dimension must be from 1 to 4, got {dimension}")
    return dimension


def sizes_of(name: str, value: Size, dimension: int, least: int = 1) -> Sizes:
    given = value.tolist() if hasattr(value, "tolist") else value
    items = list(given) if isinstance(given, Sequence) else [given] * dimension
    try:
        sizes = tuple(operator.index(each) for each in items)
    except TypeError:
        raise TypeError(f"{name} must hold integers, got {value!r}") from None
    if len(sizes) != dimension:
        raise AssertionError(f"{name} must be an int or {dimension} of them, got {value}")
    if min(sizes) < least:
        raise AssertionError(f"{name} must be at least {least}, got {value}")
    return sizes


def times(a: Sizes, b: Sizes) -> Sizes:
    return tuple(x * y for x, y in zip(a, b, strict=True))


def convert_to_int_list(arg: Size, dimension: int) -> list[int]:
    return list(sizes_of("arg", arg, dimension, -(2**31)))


def convert_to_int_tensor(arg: Size, dimension: int) -> Tensor:
    return torch.tensor(convert_to_int_list(arg, dimension), dtype=torch.int32)


class KernelGenerator:
    """A box or a cross of cells, with a stride and a dilation."""

    def __init__(
        self,
        kernel_size: Size = -1,
        stride: Size = 1,
        dilation: Size = 1,
        is_transpose: bool = False,
        region_type: int = RegionType.HYPER_CUBE,
        region_offsets: Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: object = None,
        dimension: int | None = -1,
    ) -> None:
        self.dimension = check_dimension(dimension)
        self.region_type = RegionType(region_type)
        if self.region_type == RegionType.CUSTOM or axis_types is not None:
            raise NotImplementedError("RegionType.CUSTOM and axis_types are not supported")
        self.kernel_size = list(sizes_of("kernel_size", kernel_size, self.dimension))
        self.kernel_stride = list(sizes_of("stride", stride, self.dimension))
        self.kernel_dilation = list(sizes_of("dilation", dilation, self.dimension))
        self.is_transpose, self.expand_coordinates = is_transpose, expand_coordinates
        self.is_cross = self.region_type == RegionType.HYPER_CROSS
        if not self.is_cross:
            self.kernel_volume = math.prod(self.kernel_size)
        elif all(size % 2 for size in self.kernel_size):
            self.kernel_volume = 1 + sum(size - 1 for size in self.kernel_size)
        else:
            raise AssertionError(f"kernel_size must be odd in a HYPER_CROSS, got {kernel_size}")

    def __repr__(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, stride={self.kernel_stride}, "
            f"dilation={self.kernel_dilation}, region_type={self.region_type.name}"
        )

    def _offsets(self, tensor_stride: Sizes) -> Tensor:
        """A row for each cell, in no particular order, with a 0 for the item first."""
        axes = [
            range(-(size // 2), size // 2 + 1) if size % 2 else range(size)
            for size in self.kernel_size
        ]
        cells = [
            (0, *times(cell, self._step(tensor_stride)))
            for cell in itertools.product(*axes)
            if not self.is_cross or cell.count(0) >= self.dimension - 1
        ]
        return torch.tensor(cells, device="cpu")

    def _step(self, tensor_stride: Sizes) -> Sizes:
        return times(tuple(self.kernel_dilation), tensor_stride)
