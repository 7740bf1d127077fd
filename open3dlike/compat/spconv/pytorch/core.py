"""The sparse tensor, and the pairs that it carries from layer to layer."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from open3dlike.compat._arguments import assert_that
from open3dlike.compat._tracing import is_traced, may_hold, require, require_same_length


class Pairs(NamedTuple):
    """Output i has the pairs from `row_splits[i]` up to the next. They stay on the CPU."""

    inputs: Tensor
    cells: Tensor
    row_splits: Tensor


@dataclass
class IndiceData:
    """What a layer stores under its `indice_key`."""

    indices: Tensor
    out_indices: Tensor
    spatial_shape: list[int]
    out_spatial_shape: list[int]
    ksize: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    is_subm: bool
    pairs: Pairs


def _check_features(features: Tensor) -> None:
    if features.ndim != 2:
        raise AssertionError(f"features must be [N, C], got {list(features.shape)}")


def _scatter_by_sums(
    features: Tensor, places: Tensor, batch: int, shape: list[int], channels_first: bool
) -> Tensor:
    """`dense` for a traced model, with no sort and no length that depends on the data."""
    volume, (count, channels) = math.prod(shape), features.shape
    rows, columns = (torch.arange(each, device=places.device) for each in (count, channels))
    last = places.new_zeros(batch * volume).scatter_reduce(0, places, rows, "amax")
    kept = torch.where((last[places] == rows)[:, None], features, 0)
    if channels_first:
        starts = places // volume * (volume * channels) + places % volume
        targets, sizes = starts[:, None] + columns * volume, (batch, channels, *shape)
    else:
        targets, sizes = places[:, None] * channels + columns, (batch, *shape, channels)
    out = features.new_zeros(batch * volume * channels)
    return out.scatter_add(0, targets.flatten(), kept.flatten()).view(sizes)


def as_size(size: Any) -> int:
    """`int` would fix a size that a traced model leaves free."""
    return size if isinstance(size, torch.SymInt) else int(size)  # type: ignore[return-value]


def are_equal(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(
        may_hold(a == b) for a, b in zip(first, second, strict=True)
    )


class SparseConvTensor:
    """Features `[N, C]` at int32 `indices` `[N, 1 + D]`: the batch item, then the coordinates."""

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Iterable[Any],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[str, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: object = None,
    ) -> None:
        self.spatial_shape = [as_size(size) for size in spatial_shape]
        columns = 1 + len(self.spatial_shape)
        _check_features(features)
        if indices.ndim != 2 or not may_hold(indices.shape[1] == columns):
            raise AssertionError(
                f"indices must be [N, {columns}] for this spatial_shape, got {list(indices.shape)}"
            )
        assert_that(indices.dtype == torch.int32, f"indices must be int32, got {indices.dtype}")
        if not may_hold(batch_size > 0):
            raise AssertionError(f"batch_size must be at least 1, got {batch_size}")
        self._features = features
        self.indices = indices
        self.batch_size = batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid: Tensor | None = torch.empty(0) if grid is None else grid
        self.voxel_num = voxel_num
        self.benchmark = benchmark
        self.benchmark_record: dict[str, Any] = {}
        self.force_algo = force_algo

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"

    @property
    def features(self) -> Tensor:
        """One row for each site. Use `replace_feature` to change it."""
        return self._features

    @features.setter
    def features(self, features: Tensor) -> None:
        raise ValueError("features cannot be assigned; write x = x.replace_feature(features)")

    @property
    def spatial_size(self) -> int:
        """The number of cells in the grid."""
        return math.prod([as_size(size) for size in self.spatial_shape])

    def replace_feature(self, feature: Tensor) -> Self:
        """A tensor with these features, which shares the indices and `indice_dict`."""
        _check_features(feature)
        result = copy.copy(self)
        result._features = feature
        result.spatial_shape = [as_size(size) for size in self.spatial_shape]
        return result

    def shadow_copy(self) -> Self:
        """A tensor that shares the features, the indices and `indice_dict`."""
        return self.replace_feature(self._features)

    def select_by_index(self, valid_indices: Tensor) -> Self:
        """A tensor of these rows. It has no stored pairs, since those name the old rows."""
        result = self.replace_feature(self._features[valid_indices])
        result.indices, result.indice_dict = self.indices[valid_indices], {}
        return result

    def find_indice_pair(self, key: str | None) -> IndiceData | None:
        """What is stored under the key, or None."""
        return None if key is None else self.indice_dict.get(key)

    def minus(self) -> Self:
        """A tensor with the features negated."""
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> Self:
        addend = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self._features + addend)

    __radd__ = __add__

    @classmethod
    def from_dense(cls, x: Tensor) -> Self:
        """The sites of a channels-last tensor that have a channel other than zero, sorted."""
        active = (x != 0).any(dim=-1)
        return cls(x[active], active.nonzero().int().contiguous(), x.shape[1:-1], x.shape[0])

    def _check_rows(self, caller: str) -> None:
        if not may_hold(self._features.shape[0] == self.indices.shape[0]):
            raise ValueError(
                f"{caller}: features has {len(self._features)} rows, "
                f"but indices has {len(self.indices)}"
            )

    def _checked_indices(self, caller: str) -> Tensor:
        self._check_rows(caller)
        rule = f"{caller}: features and indices must have the same number of rows"
        return require_same_length(self.indices, self._features, rule)

    def _columns_within(self, caller: str, limits: list[int]) -> Tensor:
        """As many columns of the indices as there are limits."""
        columns = self._checked_indices(caller)[:, : len(limits)]
        outside = (columns < 0) | (columns >= torch.tensor(limits, device=columns.device))
        if is_traced():
            rule = f"{caller}: indices must be within batch_size and spatial_shape"
            return require(columns, ~outside, rule)
        if outside.any():
            row, column = outside.nonzero()[0].tolist()
            raise ValueError(
                f"{caller}: indices[{row}, {column}] is {int(columns[row, column])}, but "
                f"{'spatial_shape' if column else 'batch_size'} allows [0, {limits[column]})"
            )
        return columns

    def dense(self, channels_first: bool = True) -> Tensor:
        """`[B, C, *shape]` or `[B, *shape, C]`, zero elsewhere. Of equal sites the last counts."""
        batch, *shape = (as_size(size) for size in (self.batch_size, *self.spatial_shape))
        indices = self._columns_within("dense", [batch, *shape])
        features, volume = self._features, self.spatial_size
        strides = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
        places = (indices * torch.tensor(strides, device=features.device)).sum(dim=1)
        if is_traced():
            return _scatter_by_sums(features, places, batch, shape, channels_first)
        places, order = places.sort(stable=True)
        is_last = places.diff(append=places.new_full((1,), -1)) != 0
        places, features = places[is_last], features.index_select(0, order[is_last])
        channels = features.shape[1]
        if not channels_first:
            out = features.new_zeros(batch * volume, channels)
            return out.index_copy_(0, places, features).view(batch, *shape, channels)
        out = features.new_zeros(batch, channels, volume)
        out[places // volume, :, places % volume] = features
        return out.view(batch, channels, *shape)
