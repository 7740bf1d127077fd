"""From torch_scatter's layouts to those of the ops, which reduce along the first axis."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from open3dlike import OpError
from open3dlike.compat._torch import ops
from open3dlike.compat._tracing import (
    at_least_one,
    count_of_groups,
    is_empty,
    is_known,
    is_traced,
    may_hold,
    require,
)
from open3dlike.compat.torch_scatter import _rows


def reducer(reduce: str, *further: str) -> str:
    known = ("sum", "add", "mean", "min", "max", *further)
    if reduce not in known:
        raise ValueError(f"reduce must be one of {', '.join(known)}; got {reduce!r}")
    return "sum" if reduce == "add" else reduce


def broadcasts(length: int, wanted: int) -> bool:
    return is_known(length == 1) or may_hold(length == wanted)


def expand(name: str, index: Tensor, src: Tensor, dim: int) -> Tensor:
    """A 1-D index lies along `dim`. Any gains trailing axes, and then the shape of `src`."""
    shape = (1,) * dim + tuple(index.shape) if index.ndim == 1 else tuple(index.shape)
    shape += (1,) * (src.ndim - len(shape))
    if len(shape) > src.ndim or not all(map(broadcasts, shape, src.shape)):
        raise OpError(
            f"{name} of shape {tuple(index.shape)} does not fit src of shape {tuple(src.shape)} "
            f"along axis {dim}"
        )
    return index.reshape(shape).expand(src.shape)


def axis(dim: int, src: Tensor) -> int:
    if not -src.ndim <= dim < src.ndim:
        raise IndexError(f"dim must be an axis of src, which has {src.ndim}; got {dim}")
    return dim % src.ndim


def check_integers(name: str, index: Tensor) -> None:
    if index.dtype not in (torch.int64, torch.int32):
        raise OpError(f"{name} must be int64, got {index.dtype}")


def check_range(index: Tensor, size: int) -> Tensor:
    if is_traced():
        return require(index, (index >= 0) & (index < size), "index is out of range")
    for extreme in map(int, index.aminmax() if index.numel() else ()):
        if not 0 <= extreme < size:
            raise OpError(f"index must be in [0, {size}), got {extreme}") from None
    return index


def check_out(out: Tensor, src: Tensor, dim: int, size: int | None = None) -> int:
    """Returns the length of `out` along `dim`."""
    if size is None and out.ndim == src.ndim:
        size = out.shape[dim]
    shape = (*src.shape[:dim], size, *src.shape[dim + 1 :])
    if size is None or out.shape != shape or out.dtype != src.dtype:
        raise OpError(
            f"out must be {src.dtype} of shape {shape}, got {out.dtype} of shape {tuple(out.shape)}"
        )
    return size


def in_dtype(values: Tensor, dtype: torch.dtype) -> Tensor:
    return values if values.dtype == dtype else values.to(dtype)


def widened(src: Tensor) -> Tensor:
    """Floats in at least 32 bits, for a composite."""
    if not src.is_floating_point():
        raise ValueError(f"src must hold floats, got {src.dtype}")
    return src if src.dtype == torch.float64 else src.float()


def _has_length(index: Tensor, length: int) -> bool:
    """Otherwise it may still have one value for all."""
    given = index.shape[0]
    return is_known(length == 1) if is_known(given == 1) else may_hold(given == length)


def _is_long(length: int) -> bool:
    return not is_known(length <= 1)


class Groups:
    """The groups that an index makes along one axis of `src`.

    The axes along which the index varies become the rows of the op, with `dim` last among them, and
    the others its channels. Each place on the other row axes has `size` groups of its own.
    """

    def __init__(
        self, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
    ) -> None:
        check_integers("index", index)
        self.dim = dim = axis(dim, src)
        self._shape, self.length = src.shape, src.shape[dim]
        #: Whether `src` and the index suit the ops as they are.
        self.is_plain = dim == 0 and index.ndim == 1 and _has_length(index, self.length)
        self._has_no_negatives = False
        if out is not None:
            self.size = check_out(out, src, dim)
        elif dim_size is None and is_traced():
            self.size = count_of_groups(index)
        elif dim_size is None:
            lowest, highest = torch.stack(index.aminmax()).tolist() if index.numel() else (0, -1)
            self.size, self._has_no_negatives = max(highest + 1, 0), lowest >= 0
        elif may_hold(dim_size >= 0):
            self.size = dim_size
        else:
            raise OpError(f"dim_size must be >= 0, got {dim_size}")
        self.index = index
        if is_traced():  # No later failure could be caught and explained.
            self.index, self._has_no_negatives = check_range(index, self.size), True
        if self.is_plain:
            return
        self._expanded = expand("index", index, src, dim)
        strides = self._expanded.stride()
        if self.index is not index:
            self._expanded = expand("index", self.index, src, dim)
        others = [each for each in range(src.ndim) if each != dim]
        self._outer = [
            each for each in others if _is_long(src.shape[each]) and not is_empty(strides[each])
        ]
        self._inner = [each for each in others if each not in self._outer]
        self._order = [*self._outer, dim, *self._inner]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a result."""
        return (*self._shape[: self.dim], self.size, *self._shape[self.dim + 1 :])

    @property
    def moves_axes(self) -> bool:
        """Whether `src` must be transposed for the ops."""
        moved = [] if self.is_plain else [at for at in self._order if _is_long(self._shape[at])]
        return moved != sorted(moved)

    def _compact(self) -> Tensor:
        """The index with the axes of `src`, of length 1 where it does not vary."""
        if self.is_plain:
            return self.index.reshape(self.length, *[1] * (len(self._shape) - 1))
        cuts = [slice(0, 1 if at in self._inner else None) for at in range(len(self._shape))]
        return self._expanded[tuple(cuts)]

    def checked(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls a function that checks the index itself, but names it wrongly or not at all."""
        try:
            return function(*args)
        except (RuntimeError, IndexError):
            check_range(self.index, self.size)
            raise

    def scatter(self, method: Callable[..., Tensor], values: Tensor, *options: str) -> Tensor:
        """Calls one of a tensor's `scatter` methods."""
        index = self._compact().long().expand(values.shape)
        result: Tensor = self.checked(method, self.dim, index, values, *options)
        return result

    def counts(self) -> Tensor:
        """How many members each group has, in a shape that broadcasts to a result's."""
        index = self._compact()
        shape = (*index.shape[: self.dim], self.size, *index.shape[self.dim + 1 :])
        ones = torch.ones_like(index, dtype=torch.int64, memory_format=torch.contiguous_format)
        if self.is_plain:
            return self.reduce(ones, "sum")
        return self.scatter(ones.new_zeros(shape).scatter_add_, ones)

    def gather(self, values: Tensor) -> Tensor:
        """Each member's value, from one for each group."""
        if self.is_plain:
            return values.index_select(0, self.index)
        return values.gather(self.dim, self._expanded.long())

    def _as_rows(self, src: Tensor) -> tuple[Tensor, Tensor, int]:
        """The values, the index and the size for an op."""
        if self.is_plain:
            return src, self.index, self.size
        outer = math.prod([self._shape[at] for at in self._outer])
        channels = math.prod([self._shape[at] for at in self._inner])
        rows = src.permute(self._order).reshape(outer * self.length, channels)
        if is_empty(channels):  # The expanded index is empty, so any will do.
            return rows[:0], self.index.new_zeros(0), outer * self.size
        index = self._compact().permute(self._order).reshape(outer, self.length)
        if _is_long(outer):
            check_range(self.index, self.size)
            index = index + torch.arange(outer, device=index.device)[:, None] * self.size
        return rows, index.reshape(-1), outer * self.size

    def _from_rows(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        if self.is_plain:
            return rows
        back = [self._order.index(at) for at in range(len(shape))]
        return rows.reshape([shape[at] for at in self._order]).permute(back).contiguous()

    def _reduce_rows(
        self, rows: Tensor, index: Tensor, size: int, reduce: str
    ) -> tuple[Tensor, Tensor]:
        if not self._has_no_negatives and _rows.suits_our_ops(rows):
            if index.numel() and int(index.min()) < 0:
                check_range(self.index, self.size)
            self._has_no_negatives = True
        results: tuple[Tensor, Tensor] = self.checked(_rows.by_index, rows, index, size, reduce)
        return results

    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        """The sum, or the mean of floats."""
        if reduce == "sum" and self.moves_axes:
            return self.scatter(src.new_zeros(self.shape).scatter_add_, src)
        values, _ = self._reduce_rows(*self._as_rows(src), reduce)
        return self._from_rows(in_dtype(values, src.dtype), self.shape)

    def extreme(self, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        """The minimum or the maximum, and where along `dim` it is."""
        rows, index, size = self._as_rows(src)
        values, arg = self._reduce_rows(rows, index, size, reduce)
        if not is_known(rows.shape[0] <= self.length):
            arg = (arg % at_least_one(self.length)).masked_fill_(arg == rows.shape[0], self.length)
        values = in_dtype(values, src.dtype)
        return self._from_rows(values, self.shape), self._from_rows(arg, self.shape)

    def softmax(self, src: Tensor) -> Tensor:
        weights = self.checked(ops.scatter_softmax, *self._as_rows(src))
        if weights.requires_grad:  # The op keeps its result, which callers may change in place.
            weights = weights.clone()
        return self._from_rows(weights, self._shape)
