"""Checks that the stand-ins for point packages share. Each error names the caller's argument."""

import operator

import torch
from torch import Tensor


def check_shape(name: str, tensor: Tensor, *shape: int | str) -> None:
    """A str in `shape` names an axis of any length."""
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{name} must be a tensor, got {type(tensor).__name__}")
    pairs = zip(shape, tensor.shape, strict=False)
    if tensor.ndim != len(shape) or any(not isinstance(a, str) and a != b for a, b in pairs):
        wanted = ", ".join(map(str, shape)) + ("," if len(shape) == 1 else "")
        raise ValueError(f"{name} must have shape ({wanted}), got {tuple(tensor.shape)}")


def check_count(name: str, value: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if count < 0:
        raise ValueError(f"{name} must be >= 0, got {count}")
    return count


def check_radius(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be >= 0, got {value}")
    return float(value)


def as_int64(name: str, values: Tensor) -> Tensor:
    integers = values.long()
    if values.is_floating_point() and not torch.equal(integers.to(values.dtype), values):
        raise ValueError(f"{name} must hold whole numbers")
    return integers


def in_range(name: str, values: Tensor, low: int, high: int) -> Tensor:
    """The values as int64, if all are in [low, high]."""
    integers = as_int64(name, values)
    for extreme in map(int, integers.aminmax() if integers.numel() else ()):
        if not low <= extreme <= high:
            raise ValueError(f"{name} must be in [{low}, {high}], got {extreme}")
    return integers


def ascending(name: str, values: Tensor) -> Tensor:
    """The values as int64, if they are sorted and none is negative."""
    integers = as_int64(name, values).contiguous()
    if (integers[1:] < integers[:-1]).any():
        raise ValueError(f"{name} must be sorted in ascending order")
    if len(integers) and integers[0] < 0:
        raise ValueError(f"{name} must not be negative, got {int(integers[0])}")
    return integers


def check_splits(name: str, splits: Tensor, rows: int) -> Tensor:
    check_shape(name, splits, "B + 1")
    splits = ascending(name, splits)
    if not len(splits) or splits[0] != 0 or splits[-1] != rows:
        ends = f"{int(splits[0])} to {int(splits[-1])}" if len(splits) else "nothing"
        raise ValueError(f"{name} must run from 0 to the number of points, {rows}; got {ends}")
    return splits


def coordinates(points: Tensor) -> Tensor:
    """As the searches take them: f64 if they are, or else f32, and without a gradient."""
    if points.is_complex():
        raise TypeError(f"points must be real, got {points.dtype}")
    is_narrow = points.is_floating_point() and points.dtype != torch.float64
    return points.detach().to(torch.float32 if is_narrow else torch.float64)


def random_starts(lengths: Tensor) -> Tensor:
    """A row of each item, from PyTorch's generator."""
    return (torch.rand(len(lengths), dtype=torch.float64, device="cpu") * lengths).long()
