"""What sparse tensors and fields share: features on the rows of a manager's key."""

import builtins
import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, Self

import torch
from torch import Tensor

from open3dlike.compat._arguments import assert_that, check_shape
from open3dlike.compat._tracing import may_hold, require_same_length
from open3dlike.compat.MinkowskiEngine._manager import (
    CoordinateManager,
    CoordinateMapKey,
    default_manager,
)

Binary = Callable[[Any, Any], Any]


class SparseTensorQuantizationMode(Enum):
    """How rows at one site are merged. `RANDOM_SUBSAMPLE` keeps the first."""

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4


def check_rows(name: str, tensor: Tensor, other: Tensor, of: str) -> None:
    if not may_hold(tensor.shape[0] == other.shape[0]):
        raise AssertionError(f"{name} has {tensor.shape[0]} rows, but {of} has {other.shape[0]}")


def _arithmetic(function: Binary) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._combine(other, function)


def _reflected(function: Binary) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._with(function(other, self.F))


def _in_place(function: Binary) -> Callable[[Any, Any], Any]:
    def update(self: "Rows", other: Any) -> "Rows":
        if isinstance(other, Rows):
            self._require_same_key(other)
            other = other.F
        self._F = function(self._F, other)
        return self

    return update


class Rows:
    _F: Tensor
    _key: CoordinateMapKey
    _manager: CoordinateManager
    quantization_mode: SparseTensorQuantizationMode

    def _start(
        self,
        features: Tensor,
        coordinates: Tensor | None,
        key: CoordinateMapKey | None,
        manager: CoordinateManager | None,
        device: torch.device | str | int | None,
    ) -> None:
        """Checks the arguments of a constructor, and sets the features and the manager."""
        _check_matrix("features", features, "C")
        assert_that((coordinates is None) != (key is None), "give either coordinates or a key")
        if coordinates is not None:
            _check_matrix("coordinates", coordinates, "1 + D")
            columns = int(coordinates.shape[1])
            assert_that(2 <= columns <= 5, f"coordinates must have 2 to 5 columns, got {columns}")
            check_rows("features", features, coordinates, "coordinates")
            features = require_same_length(
                features, coordinates, "features needs a row for each site"
            )
            manager = manager or default_manager(columns - 1)
        if manager is None:
            raise AssertionError("a key needs its coordinate_manager")
        self._F, self._manager = features if device is None else features.to(device), manager

    @property
    def _coordinates(self) -> Tensor:
        """As the manager holds them."""
        raise NotImplementedError

    def _with(self, features: Tensor) -> Self:
        """Other features on the same rows."""
        other = object.__new__(type(self))
        other._F, other._key, other._manager = features, self._key, self._manager
        other.quantization_mode = self.quantization_mode
        return other

    @property
    def F(self) -> Tensor:
        return self._F

    @property
    def C(self) -> Tensor:
        return self._coordinates.to(self._F.device)

    features = F

    @property
    def coordinates(self) -> Tensor:
        return self.C

    @property
    def coordinate_manager(self) -> CoordinateManager:
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        return self._key

    @property
    def tensor_stride(self) -> list[int]:
        return self._key.get_tensor_stride()

    @property
    def D(self) -> int:
        return self._manager.D

    dimension = D

    @property
    def shape(self) -> torch.Size:
        return self._F.shape

    @property
    def dtype(self) -> torch.dtype:
        return self._F.dtype

    @property
    def device(self) -> torch.device:
        return self._F.device

    @property
    def requires_grad(self) -> bool:
        return self._F.requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self._F.requires_grad_(requires_grad)
        return self

    def size(self, dim: int | None = None) -> Any:
        return self._F.size() if dim is None else self._F.size(dim)

    def __len__(self) -> int:
        return len(self._F)

    def float(self) -> Self:
        self._F = self._F.float()
        return self

    def double(self) -> Self:
        self._F = self._F.double()
        return self

    def detach(self) -> Self:
        self._F = self._F.detach()
        return self

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(\n  coordinates={self.C}\n  features={self.F}\n"
            f"  {self._key}\n  spatial dimension={self.D})"
        )

    def _items(self) -> Tensor:
        return self._coordinates[:, 0].long()

    def _by_item(self, rows: Tensor) -> list[Tensor]:
        items = self._items()
        if (items < 0).any():
            raise ValueError("coordinates has a negative batch item in its first column")
        in_order = rows.index_select(0, items.argsort(stable=True).to(rows.device))
        # Not `split`, whose results refuse to be edited in place once they have a gradient.
        return list(in_order.tensor_split(items.bincount().cumsum(0).tolist())[:-1])

    @property
    def decomposition_permutations(self) -> list[Tensor]:
        return self._by_item(torch.arange(len(self), device=self.device))

    @property
    def decomposed_coordinates(self) -> list[Tensor]:
        return self._by_item(self.C[:, 1:])

    @property
    def decomposed_features(self) -> list[Tensor]:
        return self._by_item(self.F)

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[Tensor], list[Tensor]]:
        return self.decomposed_coordinates, self.decomposed_features

    def coordinates_at(self, batch_index: int) -> Tensor:
        return self.C[self._items() == batch_index, 1:]

    def features_at(self, batch_index: int) -> Tensor:
        return self.F[self._items() == batch_index]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[Tensor, Tensor]:
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    def _require_same_manager(self, other: "Rows") -> None:
        assert_that(
            self._manager is other._manager,
            "the tensors have different coordinate managers: make the second with "
            "coordinate_manager=first.coordinate_manager",
        )

    def _require_same_key(self, other: "Rows") -> None:
        if not isinstance(other, type(self)) and not isinstance(self, type(other)):
            raise AssertionError(f"expected a {type(self).__name__}, got {_describe(other)}")
        self._require_same_manager(other)
        if self._key._id != other._key._id:
            raise AssertionError(f"the tensors must share a key, got {self._key} and {other._key}")

    def _combine(self, other: "Rows | Tensor | builtins.float", function: Binary) -> "Rows":
        if isinstance(other, Rows):
            self._require_same_key(other)
            other = other.F
        features = function(self.F, other)
        check_shape("the result", features, self.F.shape[0], "C")
        return self._with(features)

    __add__, __sub__ = _arithmetic(operator.add), _arithmetic(operator.sub)
    __mul__, __truediv__ = _arithmetic(operator.mul), _arithmetic(operator.truediv)
    __pow__ = _arithmetic(operator.pow)
    __radd__, __rsub__ = _reflected(operator.add), _reflected(operator.sub)
    __rmul__, __rtruediv__ = _reflected(operator.mul), _reflected(operator.truediv)
    __iadd__, __isub__ = _in_place(operator.iadd), _in_place(operator.isub)
    __imul__, __itruediv__ = _in_place(operator.imul), _in_place(operator.itruediv)

    def __neg__(self) -> Self:
        return self._with(-self.F)


def _check_matrix(name: str, value: object, columns: str) -> None:
    if not isinstance(value, Tensor) or value.ndim != 2:
        raise AssertionError(
            f"{name} must be a tensor of shape (N, {columns}), got {_describe(value)}"
        )


def _describe(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
