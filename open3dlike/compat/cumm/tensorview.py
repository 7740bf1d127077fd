"""cumm's array type, as a wrapper around a NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Tensor", "from_numpy"]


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
