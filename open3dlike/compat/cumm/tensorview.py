"""cumm's array type, as a wrapper around a NumPy array."""

import types
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.compat.cumm.core_cc.tensorview_bind import Activation

__all__ = ["Tensor", "from_numpy", "gemm"]

gemm = types.SimpleNamespace(Activation=Activation)


class Tensor:
    """Shares the memory of the array that it was made from."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return list(self._array.shape)

    def cpu(self) -> "Tensor":
        """The tensor itself."""
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy of the values."""
        return self._array.copy()

    def numpy_view(self) -> NDArray[Any]:
        """The values, without a copy."""
        return self._array


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Wraps an array, without a copy."""
    return Tensor(np.asanyarray(array))
