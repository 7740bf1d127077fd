"""Coordinate maps under their keys, and the pairs between them."""

from enum import Enum
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat._arguments import check_shape
from open3dlike.compat._tracing import is_traced
from open3dlike.compat.MinkowskiEngine import _sites
from open3dlike.compat.MinkowskiEngine._kernel import (
    KernelGenerator,
    Size,
    Sizes,
    check_dimension,
    sizes_of,
    times,
)
from open3dlike.compat.MinkowskiEngine._sites import Pairs


class MinkowskiAlgorithm(Enum):
    """Accepted, and changes nothing."""

    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class CoordinateMapKey:
    """The tensor stride and the name of a map."""

    def __init__(self, stride: Size, name: str = "") -> None:
        self._id = tuple(int(each) for each in stride), name

    def get_key(self) -> tuple[list[int], str]:
        return list(self._id[0]), self._id[1]

    def get_tensor_stride(self) -> list[int]:
        return list(self._id[0])

    def get_coordinate_size(self) -> int:
        return len(self._id[0]) + 1

    def is_key_set(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CoordinateMapKey) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"coordinate map key:{list(self._id[0])}:{self._id[1]}".removesuffix(":")


class CoordinateManager:
    """Holds the maps that sparse tensors share, on the CPU, and the pairs that layers find."""

    def __init__(
        self,
        D: int = 0,
        num_threads: int = -1,
        coordinate_map_type: object = None,
        allocator_type: object = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
    ) -> None:
        self.D = check_dimension(D)
        self.minkowski_algorithm = minkowski_algorithm or MinkowskiAlgorithm.DEFAULT
        self._maps: dict[tuple[Sizes, str], Tensor] = {}
        self._fields: dict[tuple[Sizes, str], Tensor] = {}
        self._pairs: dict[tuple[Any, ...], Pairs] = {}

    def __repr__(self) -> str:
        maps = (f"{list(key[0])} {key[1]!r}: {len(sites)}" for key, sites in self._maps.items())
        return f"CoordinateManager(D={self.D}, sites={{{', '.join(maps)}}})"

    def get_coordinates(self, coords_key: CoordinateMapKey) -> Tensor:
        return _under(coords_key, self._maps)

    def get_coordinate_field(self, coords_key: CoordinateMapKey) -> Tensor:
        return _under(coords_key, self._fields)

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        return self.get_coordinates(coordinate_map_key).shape[0]

    def exists(self, coordinate_map_key: CoordinateMapKey) -> bool:
        return coordinate_map_key._id in self._maps

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: Size = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """A new map of the distinct rows, with each site's first row and each row's site."""
        check_shape("coordinates", coordinates, "N", self.D + 1)
        stride = sizes_of("tensor_stride", tensor_stride, self.D)
        sites = _sites.floored(coordinates)
        first, inverse = _sites.group(sites)
        key = self._add(sites.index_select(0, first).int(), stride, string_id)
        return key, (first.to(coordinates.device), inverse.to(coordinates.device))

    def insert_field(
        self, coordinates: Tensor, tensor_stride: Size = 1, string_id: str = ""
    ) -> CoordinateMapKey:
        check_shape("coordinates", coordinates, "N", self.D + 1)
        stride = sizes_of("tensor_stride", tensor_stride, self.D)
        return _store(self._fields, coordinates.detach().to("cpu", copy=True), stride, string_id)

    def stride(self, coordinate_map_key: CoordinateMapKey, stride: Size) -> CoordinateMapKey:
        """The map of the same name at a coarser stride, which is made by snapping if it is new."""
        sites = self.get_coordinates(coordinate_map_key)
        own, name = coordinate_map_key._id
        key = CoordinateMapKey(times(own, sizes_of("stride", stride, self.D)), name)
        if not self.exists(key):
            self._add(_sites.distinct(_sites.snapped(sites, key._id[0])), *key._id)
        return key

    def kernel_map(
        self,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey,
        stride: Size = 1,
        kernel_size: Size = 3,
        dilation: Size = 1,
        region_type: int = 0,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each cell that has pairs, their input rows over their output rows."""
        kernel = KernelGenerator(
            kernel_size, stride, dilation, False, region_type, dimension=self.D
        )
        pairs = self._pairs_of(in_key, out_key, kernel, is_transpose, is_pool)
        cells, order = pairs.cells.sort(stable=True)
        rows = torch.stack([pairs.inputs, pairs.outputs().int()])[:, order]
        used, counts = (
            each.tolist() for each in torch.unique_consecutive(cells, return_counts=True)
        )
        return dict(zip(used, torch.split(rows, counts, dim=1), strict=True))

    def _add(self, sites: Tensor, stride: Sizes, name: str = "") -> CoordinateMapKey:
        return _store(self._maps, sites, stride, name)

    def _reached(self, key: CoordinateMapKey, offsets: Tensor) -> Tensor:
        return (self.get_coordinates(key)[:, None] + offsets).flatten(0, 1)

    def _output_key(
        self, key: CoordinateMapKey, kernel: KernelGenerator, transposed: bool, expands: bool
    ) -> CoordinateMapKey:
        own, factors = key._id[0], tuple(kernel.kernel_stride)
        if not transposed and not expands:
            return self.stride(key, factors)
        if not transposed:
            sites, stride = self._reached(key, -kernel._offsets(own)), times(own, factors)
            is_aligned = (sites == _sites.snapped(sites, stride)).all(1)
            return self._add(_sites.distinct(sites[is_aligned]), stride)
        if any(each % factor for each, factor in zip(own, factors, strict=True)):
            raise RuntimeError(
                f"stride {list(factors)} does not divide the input's tensor stride, {list(own)}"
            )
        stride = tuple(each // factor for each, factor in zip(own, factors, strict=True))
        if not expands and (stride, "") in self._maps:
            return CoordinateMapKey(stride)
        return self._add(_sites.distinct(self._reached(key, kernel._offsets(stride))), stride)

    def _pairs_of(
        self,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey,
        kernel: KernelGenerator,
        transposed: bool,
        pools: bool = False,
    ) -> Pairs:
        """A transposed layer has the pairs of the layer that goes the other way, ends swapped."""
        size, factors = tuple(kernel.kernel_size), tuple(kernel.kernel_stride)
        step = kernel._step(in_key._id[0])
        snaps = pools and size == factors
        name = in_key._id, out_key._id, size, step, kernel.is_cross, transposed, snaps
        if name not in self._pairs:
            inputs, outputs = self.get_coordinates(in_key), self.get_coordinates(out_key)
            if transposed != snaps:
                other_way = self._pairs_of(out_key, in_key, kernel, not transposed, pools)
                pairs = other_way.inverted(outputs.shape[0])
            elif snaps:
                pairs = _sites.locate(inputs, _sites.snapped(outputs, in_key._id[0]))
            else:
                pairs = _sites.find_pairs(inputs, outputs, size, step, kernel.is_cross)
            self._pairs[name] = pairs
        return self._pairs[name]

    def _origin(self, items: Tensor) -> tuple[CoordinateMapKey, Tensor]:
        """The map with a row for each of these items, and the row of each."""
        first, inverse = _sites.group(items[:, None])
        present, order = items.index_select(0, first).sort()
        sites = torch.nn.functional.pad(present.int()[:, None], (0, self.D))
        rows = order.argsort().index_select(0, inverse)
        for key, origin in self._maps.items():
            # A trace cannot compare them. If their lengths differ, it fails where they are joined.
            if not any(key[0]) and (is_traced() or torch.equal(origin, sites)):
                return CoordinateMapKey(*key), rows
        return self._add(sites, (0,) * self.D), rows


def _under(key: CoordinateMapKey, table: dict[tuple[Sizes, str], Tensor]) -> Tensor:
    if not isinstance(key, CoordinateMapKey):
        raise TypeError(f"expected a CoordinateMapKey, got {type(key).__name__}")
    if key._id not in table:
        raise RuntimeError(f"this coordinate manager has no {key}")
    return table[key._id]


def _store(
    table: dict[tuple[Sizes, str], Tensor], rows: Tensor, stride: Sizes, name: str
) -> CoordinateMapKey:
    while (stride, name) in table:
        name = f"{name}-{len(table)}"
    table[stride, name] = rows
    return CoordinateMapKey(stride, name)


class SparseTensorOperationMode(Enum):
    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


class _Sharing:
    mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
    manager: CoordinateManager | None = None


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    _Sharing.mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    return _Sharing.mode


def global_coordinate_manager() -> CoordinateManager | None:
    return _Sharing.manager


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    _Sharing.manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    _Sharing.manager = None


def default_manager(dimension: int) -> CoordinateManager:
    if _Sharing.mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    if _Sharing.manager is None:
        _Sharing.manager = CoordinateManager(dimension)
    return _Sharing.manager
