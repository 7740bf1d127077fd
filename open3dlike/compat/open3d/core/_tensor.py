from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Tensor:
    """Holds a NumPy array."""

    def __init__(self, array: ArrayLike) -> None:
        self._array = np.array(array, subok=True)

    @classmethod
    def from_numpy(cls, array: NDArray[Any]) -> Self:
        """Shares the array's memory."""
        self = object.__new__(cls)
        self._array = np.asanyarray(array)
        return self

    def numpy(self) -> NDArray[Any]:
        return self._array

    def cpu(self) -> Self:
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asanyarray(self._array, dtype)
        return array.copy() if copy else array
