"""RaggedTensor: rows of different lengths in one tensor."""

import operator
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NoReturn, Self, SupportsIndex

import numpy as np
import torch

__all__ = ["RaggedTensor"]


def _binary(function: Callable[[Any, Any], torch.Tensor]) -> Callable[..., "RaggedTensor"]:
    def method(self: "RaggedTensor", other: object) -> "RaggedTensor":
        return self._with_values(function(self._values, self._operand(other)))

    return method


def _in_place(function: Callable[[Any, Any], torch.Tensor]) -> Callable[..., "RaggedTensor"]:
    def method(self: "RaggedTensor", other: object) -> "RaggedTensor":
        self._values = function(self._values, self._operand(other))
        return self

    return method


def _as_tensor(name: str, value: object, list_dtype: torch.dtype, copy: bool) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return (value.clone() if copy else value).contiguous()
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries; remove or fill them first")
        # Shared, unless PyTorch cannot use it as it lies.
        return torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "A", "W"]))
    if isinstance(value, list):
        return torch.tensor(value, dtype=list_dtype)
    raise TypeError(f"{name} must be a tensor, an ndarray or a list, got {type(value).__name__}")


def _validate(values: torch.Tensor, row_splits: torch.Tensor) -> None:
    if values.dim() == 0:
        raise RuntimeError("values must have at least one axis")
    if row_splits.dim() != 1 or len(row_splits) == 0:
        raise RuntimeError(f"row_splits must have shape [rows + 1], got {list(row_splits.shape)}")
    first, last = int(row_splits[0]), int(row_splits[-1])
    if first != 0 or last != len(values):
        raise RuntimeError(
            f"row_splits must run from 0 to len(values) = {len(values)}, got {first} to {last}"
        )
    if (row_splits[1:] < row_splits[:-1]).any():
        raise RuntimeError("row_splits must not decrease")


class RaggedTensor:
    """Row i is `values[row_splits[i]:row_splits[i + 1]]`. Make one with `from_row_splits`.

    The operators `+ - * / //` and their in-place forms work on `values`. The right operand is a
    RaggedTensor with the same splits, a tensor that broadcasts against `values`, or a number.
    """

    _values: torch.Tensor
    _row_splits: torch.Tensor

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ValueError("make a RaggedTensor with RaggedTensor.from_row_splits")

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, validate: bool = True, copy: bool = True
    ) -> Self:
        """Make a RaggedTensor from tensors, NumPy arrays or lists.

        Parameters
        ----------
        values
            The rows, one after another. A list becomes float64.
        row_splits
            int64 positions that ascend from 0 to `len(values)`.
        validate
            Whether to check the positions.
        copy
            Whether to clone tensors. NumPy arrays are shared either way.
        """
        if isinstance(row_splits, list) and any(isinstance(each, float) for each in row_splits):
            raise RuntimeError("row_splits must have dtype int64, got a list of floats")
        self = object.__new__(cls)
        self._values = _as_tensor("values", values, torch.float64, copy)
        self._row_splits = _as_tensor("row_splits", row_splits, torch.int64, copy)
        if self._row_splits.dtype != torch.int64:
            raise RuntimeError(f"row_splits must have dtype int64, got {self._row_splits.dtype}")
        if validate:
            _validate(self._values, self._row_splits)
        return self

    def _with_values(self, values: torch.Tensor) -> Self:
        if values.shape[:1] != self._values.shape[:1] or values.dim() != self._values.dim():
            raise ValueError(
                f"the operand would turn values of shape {list(self._values.shape)} into "
                f"{list(values.shape)}, which the row splits do not describe"
            )
        return self.from_row_splits(values, self._row_splits, validate=False, copy=False)

    def _operand(self, other: object) -> object:
        if isinstance(other, RaggedTensor):
            if not torch.equal(self._row_splits, other._row_splits):
                raise ValueError("the two RaggedTensors have different row_splits")
            return other._values
        if not isinstance(other, torch.Tensor | int | float):
            raise ValueError(
                "the operand must be a RaggedTensor, a tensor or a number, "
                f"got {type(other).__name__}"
            )
        return other

    @property
    def values(self) -> torch.Tensor:
        """The rows, one after another."""
        return self._values

    @property
    def row_splits(self) -> torch.Tensor:
        """Where each row starts, and where the last one ends."""
        return self._row_splits

    @property
    def dtype(self) -> torch.dtype:
        """That of `values`."""
        return self._values.dtype

    @property
    def device(self) -> torch.device:
        """That of `values`."""
        return self._values.device

    @property
    def requires_grad(self) -> bool:
        """That of `values`. It can be assigned."""
        return self._values.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._values.requires_grad_(value)

    @property
    def shape(self) -> list[int | None]:
        """The number of rows, None for their lengths, and the shape of an item."""
        return [len(self), None, *self._values.shape[1:]]

    def __len__(self) -> int:
        return len(self._row_splits) - 1

    def __getitem__(self, row: SupportsIndex) -> torch.Tensor:
        place = operator.index(row)
        if not -len(self) <= place < len(self):
            raise IndexError(f"row {place} is out of range for {len(self)} rows")
        place %= len(self)
        return self._values[int(self._row_splits[place]) : int(self._row_splits[place + 1])]

    def __iter__(self) -> Iterator[torch.Tensor]:
        splits = self._row_splits.tolist()
        return (self._values[start:end] for start, end in pairwise(splits))

    def to_list(self) -> list[torch.Tensor]:
        """Each row as a view of `values`."""
        return list(self)

    def clone(self) -> Self:
        """Copy `values`, and share `row_splits`."""
        return self._with_values(self._values.clone())

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        # Otherwise NumPy, and so each op, would read rows of equal length as one dense array.
        raise TypeError("a RaggedTensor is not one array; pass its values and its row_splits")

    def __repr__(self) -> str:
        return f"RaggedTensor(values={self._values}, row_splits={self._row_splits})"

    __add__ = _binary(operator.add)
    __sub__ = _binary(operator.sub)
    __mul__ = _binary(operator.mul)
    __truediv__ = _binary(operator.truediv)
    __floordiv__ = _binary(operator.floordiv)
    __iadd__ = _in_place(operator.iadd)
    __isub__ = _in_place(operator.isub)
    __imul__ = _in_place(operator.imul)
    __itruediv__ = _in_place(operator.itruediv)
    __ifloordiv__ = _in_place(operator.ifloordiv)
