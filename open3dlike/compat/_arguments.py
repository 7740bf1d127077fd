"""Checks that the stand-ins for point packages share. Each error names the caller's argument."""

import operator

import torch
from torch import Tensor

from open3dlike.compat._tracing import is_traced, may_hold, require


def assert_that(condition: object, message: str) -> None:
    """For where an original asserts, since programs catch that. It holds under `python -O` too."""
    if not condition:
        raise AssertionError(message)


def check_shape(name: str, tensor: Tensor, *shape: int | str) -> None:
    """A str in `shape` names an axis of any length."""
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{name} must be a tensor, got {type(tensor).__name__}")
    pairs = zip(shape, tensor.shape, strict=False)
    if tensor.ndim != len(shape) or not all(
        isinstance(a, str) or may_hold(a == b) for a, b in pairs
    ):
        wanted = ", ".join(map(str, shape)) + ("," if len(shape) == 1 else "")
        raise ValueError(f"{name} must have shape ({wanted}), got {tuple(tensor.shape)}")


def check_count(name: str, value: int) -> int:
    try:
        # The index of a symbol would be its value in this one call.
        count = value if isinstance(value, (int, torch.SymInt)) else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if not may_hold(count >= 0):
        raise ValueError(f"{name} must be >= 0, got {count}")
    return count + 0  # A bool becomes an int.


def check_radius(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be >= 0, got {value}")
    return float(value)


def as_int64(name: str, values: Tensor) -> Tensor:
    integers = values.long()
    if not values.is_floating_point():
        return integers
    return require(integers, integers.to(values.dtype) == values, f"{name} must hold whole numbers")


def in_range(name: str, values: Tensor, low: int, high: int) -> Tensor:
    """The values as int64, if all are in [low, high]."""
    integers = as_int64(name, values)
    if is_traced():
        return require(integers, (integers >= low) & (integers <= high), f"{name} is out of range")
    for extreme in map(int, integers.aminmax() if integers.numel() else ()):
        if not low <= extreme <= high:
            raise ValueError(f"{name} must be in [{low}, {high}], got {extreme}")
    return integers


def ascending(name: str, values: Tensor) -> Tensor:
    """The values as int64, if they are sorted and none is negative."""
    integers = as_int64(name, values).contiguous()
    if is_traced():  # A slice would make torch.export assume three values or more.
        before = (torch.arange(integers.shape[0], device=integers.device) - 1).clamp(min=0)
        rises = integers >= integers[before]
    else:
        rises = integers[1:] >= integers[:-1]
    integers = require(integers, rises, f"{name} must be sorted in ascending order")
    rule = f"{name} must not be negative"
    return require(integers, integers >= 0, rule, lambda: f", got {int(integers[0])}")


def check_splits(name: str, splits: Tensor, rows: int) -> Tensor:
    check_shape(name, splits, "B + 1")
    splits = ascending(name, splits)
    rule = f"{name} must run from 0 to the number of points"
    if not may_hold(splits.shape[0] > 0):
        raise ValueError(f"{rule}, {rows}; got nothing")
    fits = (splits[0] == 0) & (splits[-1] == rows)
    return require(
        splits, fits, rule, lambda: f", {rows}; got {int(splits[0])} to {int(splits[-1])}"
    )


def coordinates(points: Tensor) -> Tensor:
    """As the searches take them: f64 if they are, or else f32, and without a gradient."""
    if points.is_complex():
        raise TypeError(f"points must be real, got {points.dtype}")
    is_narrow = points.is_floating_point() and points.dtype != torch.float64
    return points.detach().to(torch.float32 if is_narrow else torch.float64)


def random_starts(lengths: Tensor) -> Tensor:
    """A row of each item, from PyTorch's generator."""
    return (torch.rand(lengths.shape[0], dtype=torch.float64, device="cpu") * lengths).long()
