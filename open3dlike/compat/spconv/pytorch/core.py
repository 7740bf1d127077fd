"""The sparse tensor, and the pairs that it carries from layer to layer."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor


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


def _require(condition: object, message: str) -> None:
    """The original asserts, so its callers expect this type."""
    if not condition:
        raise AssertionError(message)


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
        self.spatial_shape = [int(size) for size in spatial_shape]
        columns = 1 + len(self.spatial_shape)
        _require(features.ndim == 2, f"features must be [N, C], got {list(features.shape)}")
        _require(
            indices.ndim == 2 and indices.shape[1] == columns,
            f"indices must be [N, {columns}] for this spatial_shape, got {list(indices.shape)}",
        )
        _require(indices.dtype == torch.int32, f"indices must be int32, got {indices.dtype}")
        _require(batch_size > 0, f"batch_size must be at least 1, got {batch_size}")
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
        return math.prod(int(size) for size in self.spatial_shape)

    def replace_feature(self, feature: Tensor) -> Self:
        """A tensor with these features, which shares the indices and `indice_dict`."""
        _require(feature.ndim == 2, f"features must be [N, C], got {list(feature.shape)}")
        result = copy.copy(self)
        result._features = feature
        result.spatial_shape = [int(size) for size in self.spatial_shape]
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
        return cls(x[active], active.nonzero().int().contiguous(), x.shape[1:-1], len(x))

    def _check_rows(self, caller: str) -> None:
        if len(self._features) != len(self.indices):
            raise ValueError(
                f"{caller}: features has {len(self._features)} rows, "
                f"but indices has {len(self.indices)}"
            )

    def _check_bounds(self, caller: str, limits: list[int]) -> None:
        """Of as many columns as there are limits."""
        columns = self.indices[:, : len(limits)]
        outside = (columns < 0) | (columns >= torch.tensor(limits, device=columns.device))
        if outside.any():
            row, column = outside.nonzero()[0].tolist()
            raise ValueError(
                f"{caller}: indices[{row}, {column}] is {int(columns[row, column])}, but "
                f"{'spatial_shape' if column else 'batch_size'} allows [0, {limits[column]})"
            )

    def dense(self, channels_first: bool = True) -> Tensor:
        """`[B, C, *shape]` or `[B, *shape, C]`, zero elsewhere. Of equal sites the last counts."""
        batch, *shape = (int(size) for size in (self.batch_size, *self.spatial_shape))
        self._check_rows("dense")
        self._check_bounds("dense", [batch, *shape])
        features, volume = self._features, self.spatial_size
        strides = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
        places = (self.indices * torch.tensor(strides, device=features.device)).sum(dim=1)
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
