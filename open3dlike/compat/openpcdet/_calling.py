"""How OpenPCDet calls its extensions: by position, with the results allocated by the caller."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import _warn_once, other_device
from open3dlike.compat._tracing import may_hold, require

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: How far OpenPCDet's GPU kernels move the sides of a box outward.
MARGIN = 1e-5


def _plain(value: Any) -> Any:
    """Callers may pass a size as a tensor without axes."""
    if not isinstance(value, Tensor):
        return value
    return value.detach() if value.ndim else value.item()


def detached(function: _Function) -> _Function:
    """The function gets tensors without autograd, which it may fill in place on their device."""

    @functools.wraps(function)
    def wrapper(*args: Any) -> Any:
        return function(*map(_plain, args))

    return cast(_Function, wrapper)


def writes(*results: str) -> Callable[[_Function], _Function]:
    """As `detached`, but the function gets CPU tensors, of which it fills the named ones."""

    def decorate(function: _Function) -> _Function:
        names = list(inspect.signature(function).parameters)
        places = [names.index(name) for name in results]

        @functools.wraps(function)
        def wrapper(*args: Any) -> Any:
            if other_device(args) is None:
                return function(*args)
            _warn_once()
            on_cpu = [each.cpu() if isinstance(each, Tensor) else each for each in args]
            returned = function(*on_cpu)
            for place in places:
                args[place].copy_(on_cpu[place])
            return returned

        return detached(cast(_Function, wrapper))

    return decorate


def check_shape(name: str, tensor: Tensor, *shape: int | None) -> None:
    """None stands for any length."""
    if tensor.dim() != len(shape) or not all(
        wanted is None or may_hold(wanted == given)
        for wanted, given in zip(shape, tensor.shape, strict=True)
    ):
        spelled = ", ".join("_" if each is None else str(each) for each in shape)
        raise OpError(f"{name} has invalid shape {tuple(tensor.shape)}, expected ({spelled})")


def fill(name: str, result: Tensor, values: Tensor) -> None:
    check_shape(name, result, *values.shape)
    result.copy_(values)


def checked_indices(idx: Tensor, limit: int | Tensor) -> Tensor:
    """As int64. The limit may differ from row to row."""
    return require(
        idx.long(),
        (idx >= 0) & (idx < limit),
        "idx is out of range",
        lambda: f": it runs from {int(idx.min())} to {int(idx.max())}",
        OpError,
    )


def splits_of(name: str, counts: Tensor, total: int) -> Tensor:
    check_shape(name, counts, None)
    splits = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    return require(
        splits,
        torch.cat([counts >= 0, splits[-1:] == total]),
        f"{name} must be lengths that add up",
        lambda: f" to {total}, got {counts.tolist()}",
        OpError,
    )


def rows_and_ranks(splits: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry of ragged rows: its row, and its place in that row."""
    rows = torch.repeat_interleave(splits.diff())
    return rows, torch.arange(rows.shape[0]) - splits[rows]
