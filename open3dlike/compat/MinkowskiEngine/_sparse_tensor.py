"""Sparse tensors, with a row for each site, and fields, with a row for each point."""

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat import _tracing
from open3dlike.compat._arguments import assert_that, check_shape
from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat.MinkowskiEngine import _sites
from open3dlike.compat.MinkowskiEngine._kernel import Size, sizes_of
from open3dlike.compat.MinkowskiEngine._manager import CoordinateManager, CoordinateMapKey
from open3dlike.compat.MinkowskiEngine._tensor import Binary, Rows, check_rows
from open3dlike.compat.MinkowskiEngine._tensor import SparseTensorQuantizationMode as Mode

Device = torch.device | str | int | None


def _merged(features: Tensor, first: Tensor, inverse: Tensor, mode: Mode) -> Tensor:
    match Mode(mode):
        case Mode.RANDOM_SUBSAMPLE:
            return features.index_select(0, first)
        case Mode.NO_QUANTIZATION:
            check_rows("the map", first, features, "under NO_QUANTIZATION, features")
            return features
        case Mode.UNWEIGHTED_AVERAGE:
            reduce = "mean"
        case Mode.UNWEIGHTED_SUM:
            reduce = "sum"
        case Mode.MAX_POOL:
            reduce = "max"
    return _sites.reduce_rows(features, inverse, first.shape[0], reduce)


@on_cpu
def _blend(features: Tensor, pairs: _sites.Pairs, weights: Tensor) -> Tensor:
    terms = features.index_select(0, pairs.inputs) * weights.to(features.dtype)
    blended: Tensor = ops.segment_reduce(terms, pairs.row_splits).values
    return blended.to(features.dtype)


class SparseTensor(Rows):
    """Features at the sites of a coordinate map. Give coordinates, or a key and its manager."""

    #: For a tensor that was made from coordinates: which rows were kept, and the site of each row.
    unique_index: Tensor | None = None
    inverse_mapping: Tensor | None = None

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Size = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.RANDOM_SUBSAMPLE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: Device = None,
    ) -> None:
        self._start(features, coordinates, coordinate_map_key, coordinate_manager, device)
        self.quantization_mode = quantization_mode
        if coordinates is not None:
            self._key, rows = self._manager.insert_and_map(coordinates, tensor_stride)
            first, inverse = (each.to(self.device) for each in rows)
            self.unique_index, self.inverse_mapping = first, inverse
            self._F = _merged(self._F, first, inverse, quantization_mode)
        elif coordinate_map_key is not None:
            self._key = coordinate_map_key
            check_rows("features", features, self._coordinates, "the key's map")
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    @property
    def _coordinates(self) -> Tensor:
        return self._manager.get_coordinates(self._key)

    @property
    def coordinate_map_key(self) -> CoordinateMapKey:
        return self._key

    def _combine(self, other: "Rows | Tensor | builtins.float", function: Binary) -> Rows:
        if not isinstance(other, SparseTensor) or self._key._id == other._key._id:
            return super()._combine(other, function)
        key, (left, right) = unite([self, other])
        features = self.F.new_zeros(self._manager.size(key), self.F.shape[1])
        features = features.index_copy(0, left, self.F)
        combined = function(features.index_select(0, right), other.F)
        return on_key(self, key, features.to(combined.dtype).index_copy(0, right, combined))

    def dense(
        self,
        shape: Sequence[int] | None = None,
        min_coordinate: Tensor | int | None = None,
        contract_stride: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The features as `[B, C, *size]`, the least coordinates, and the tensor stride."""
        sites = self._coordinates[:, 1:].long()
        spacing = tuple(max(each, 1) for each in self.tensor_stride)
        if min_coordinate is None:
            highest = torch.iinfo(torch.int32).max
            least = torch.cat([sites, sites.new_full((1, self.D), highest)]).amin(0, keepdim=True)
        else:
            least = torch.as_tensor(min_coordinate).cpu().long().reshape(1, -1).expand(1, self.D)
            rule = f"dense: min_coordinate must be a multiple of the tensor stride, {list(spacing)}"
            is_aligned = least % torch.tensor(spacing, device="cpu") == 0
            sites = sites - _tracing.require(least, is_aligned, rule, error=AssertionError)
        if contract_stride:
            sites = sites.div(torch.tensor(spacing, device="cpu"), rounding_mode="floor")
        places = torch.cat([self._items()[:, None], sites], 1)
        rule = "dense: a coordinate is negative; give a min_coordinate below all"
        places = _tracing.require(places, places >= 0, rule)
        if shape is None:
            sizes = [_tracing.count_of_groups(column) for column in places.unbind(1)]
        else:
            assert_that(len(shape) == self.D + 2, f"dense: shape must have {self.D + 2} sizes")
            sizes = [shape[0], *shape[2:]]
            fits = places < torch.tensor(sizes, device="cpu")
            places = _tracing.require(places, fits, "dense: shape does not hold the sites")
        dense = self.F.new_zeros(*sizes, self.F.shape[1])
        dense = dense.index_put(places.to(self.device).unbind(1), self.F).movedim(-1, 1)
        stride = torch.tensor(self.tensor_stride, dtype=torch.int32, device="cpu")
        return dense.contiguous(), least.int(), stride

    def slice(self, X: Rows) -> "TensorField":
        """For each point of a field, the row of its site, or zeros if the site was pruned.

        For a sparse tensor with the same key, its duplicates are restored.
        """
        if isinstance(X, SparseTensor):
            self._require_same_key(X)
            if X.inverse_mapping is None:
                raise AssertionError("slice: X must be a field, or made from coordinates")
            coordinates = self.C[X.inverse_mapping]
            return TensorField(
                self.F[X.inverse_mapping], coordinates, coordinate_manager=self._manager
            )
        field = self._check_field(X)
        sites = _sites.snapped(_sites.floored(field._coordinates), self._key._id[0])
        return field._with(_sites.reduce_pairs(self.F, _sites.locate(self._coordinates, sites)))

    def cat_slice(self, X: Rows) -> "TensorField":
        sliced = self.slice(X)
        own = X.F[X.inverse_mapping] if isinstance(X, SparseTensor) else X.F
        return sliced._with(torch.cat([sliced.F, own], 1))

    def interpolate(self, X: Rows) -> "TensorField":
        field = self._check_field(X)
        return field._with(self.features_at_coordinates(field._coordinates))

    def features_at_coordinates(self, query_coordinates: Tensor) -> Tensor:
        """Multilinear interpolation at rows of an item and a position. Absent sites count as 0."""
        pairs, weights = self._corners(query_coordinates)
        return _blend(self.F, pairs, weights)

    def _corners(self, queries: Tensor) -> tuple[_sites.Pairs, Tensor]:
        check_shape("query_coordinates", queries, "Q", self.D + 1)
        points, stride = queries.detach().cpu(), self._key._id[0]
        lowest = _sites.snapped(_sites.floored(points), stride)
        pairs = _sites.find_pairs(self._coordinates, lowest, (2,) * self.D, stride)
        corners = self._coordinates.index_select(0, pairs.inputs)
        return pairs, _sites.corner_weights(points[pairs.outputs()], corners, stride)

    def _check_field(self, X: Rows) -> "TensorField":
        if not isinstance(X, TensorField):
            raise AssertionError(f"X must be a TensorField, got {type(X).__name__}")
        self._require_same_manager(X)
        return X


class TensorField(Rows):
    """Features at points with continuous coordinates, which are not merged."""

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Size = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.UNWEIGHTED_AVERAGE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: Device = None,
    ) -> None:
        self._start(features, coordinates, coordinate_field_map_key, coordinate_manager, device)
        self.quantization_mode = quantization_mode
        if coordinates is not None:
            self._key = self._manager.insert_field(coordinates, tensor_stride)
        elif coordinate_field_map_key is not None:
            self._key = coordinate_field_map_key
            check_rows("features", features, self._coordinates, "the key's field")
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    @property
    def _coordinates(self) -> Tensor:
        return self._manager.get_coordinate_field(self._key)

    @property
    def C(self) -> Tensor:
        coordinates = self._coordinates.to(self.device)
        return coordinates if coordinates.is_floating_point() else coordinates.float()

    @property
    def coordinate_field_map_key(self) -> CoordinateMapKey:
        return self._key

    def sparse(
        self, tensor_stride: Size = 1, quantization_mode: Mode | None = None
    ) -> SparseTensor:
        """Snaps the points and merges them, on a new map."""
        stride = sizes_of("tensor_stride", tensor_stride, self.D)
        return SparseTensor(
            self.F,
            _sites.snapped(_sites.floored(self._coordinates), stride),
            stride,
            coordinate_manager=self._manager,
            quantization_mode=quantization_mode or self.quantization_mode,
        )

    def splat(self) -> SparseTensor:
        """Spreads each point's features over the sites around it: interpolation's transpose."""
        offsets = [(0, *each) for each in itertools.product((0, 1), repeat=self.D)]
        corners = _sites.floored(self._coordinates)[:, None] + torch.tensor(offsets, device="cpu")
        points = self._coordinates.repeat_interleave(len(offsets), 0)
        weights = _sites.corner_weights(points, corners.flatten(0, 1), (1,) * self.D)
        return SparseTensor(
            self.F.repeat_interleave(len(offsets), 0) * weights.to(self.F),
            corners.flatten(0, 1),
            coordinate_manager=self._manager,
            quantization_mode=Mode.UNWEIGHTED_SUM,
        )


def on_key(x: Rows, key: CoordinateMapKey, features: Tensor) -> SparseTensor:
    """Features on another map of the same manager."""
    return SparseTensor(features, coordinate_map_key=key, coordinate_manager=x._manager)


def check_sparse(caller: object, x: Any) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        name = type(caller).__name__
        raise AssertionError(f"{name} takes a SparseTensor, got {type(x).__name__}")
    return x


def unite(tensors: Sequence[SparseTensor]) -> tuple[CoordinateMapKey, list[Tensor]]:
    """A new map of all their sites, and each tensor's rows in it."""
    x = tensors[0]
    for other in tensors:
        x._require_same_manager(other)
        if (other.tensor_stride, other.F.shape[1]) != (x.tensor_stride, x.F.shape[1]):
            raise AssertionError(
                f"the tensors must have the same tensor stride and channels, got {x.tensor_stride} "
                f"with {x.F.shape[1]}, and {other.tensor_stride} with {other.F.shape[1]}"
            )
    sites = torch.cat([each._coordinates for each in tensors])
    first, inverse = _sites.group(sites)
    key = x._manager._add(sites.index_select(0, first), x._key._id[0])
    return key, list(torch.split(inverse.to(x.device), [each.F.shape[0] for each in tensors]))
