"""Checks of the points and of the tiles. `caller` begins the message of an error."""

from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from open3dlike import OpError
from open3dlike._io.columns import exactly


def require_exact(columns: Any, dtype: np.dtype[Any], whose: str) -> None:
    """`columns` has pairs of a name and a column, which are about to become one array."""
    for name, column in columns:
        if column.dtype.kind in "iu" and dtype.kind == "f" and column.dtype.itemsize == 8:
            values = np.asarray(pd.Series(column).dropna(), f"{column.dtype.kind}8")
            if exactly(values, dtype) is None:
                raise OpError(
                    f"{whose} would be one array of {dtype}, which rounds the integers of column "
                    f"{name!r}; subtract a base from them, or keep them apart"
                )


def _as_one_dtype(frame: Any, dtype: np.dtype[Any], caller: str) -> Any:
    require_exact(frame.items(), dtype, f"{caller}: points")
    return frame.astype(dtype)


def _frame_to_array(caller: str, frame: Any) -> Any:
    """A nullable column of integers becomes float64, so that a missing value can be NaN."""
    dtypes = []
    for column, dtype in frame.dtypes.items():
        plain = getattr(dtype, "numpy_dtype", dtype)
        if not isinstance(plain, np.dtype) or plain.kind not in "biuf":
            raise OpError(
                f"{caller}: points must be real numbers, got {dtype} in column {column!r}"
            )
        dtypes.append(plain if plain is dtype or plain.kind == "f" else np.float64)
    common = np.result_type(*dtypes or [np.float64])
    meta = pd.DataFrame(columns=frame.columns, dtype=common)
    return frame.map_partitions(_as_one_dtype, common, caller, meta=meta).to_dask_array()


def checked_points(caller: str, points: Any) -> Any:
    if isinstance(points, dd.DataFrame):
        points = _frame_to_array(caller, points)
    if not isinstance(points, da.Array):
        raise TypeError(
            f"{caller}: points must be a Dask array or data frame, got {type(points).__name__}"
        )
    if points.ndim != 2 or not points.shape[1] > 0:
        raise OpError(f"{caller}: points has invalid shape {points.shape}; expected [N, D]")
    if points.dtype.kind not in "fiu":
        raise OpError(f"{caller}: points must be real numbers, got {points.dtype}")
    return points.rechunk({1: -1})


def checked_sizes(caller: str, tile_size: Any, columns: int) -> NDArray[np.float64]:
    sizes = np.asarray(tile_size, np.float64)
    if sizes.ndim == 0:
        sizes = np.full(min(columns, 2), sizes)
    if sizes.ndim != 1 or not 1 <= len(sizes) <= min(columns, 3):
        raise OpError(
            f"{caller}: tile_size has invalid shape {sizes.shape}; "
            f"expected a number or 1 to {min(columns, 3)} of them"
        )
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise OpError(f"{caller}: tile_size must be finite and > 0, got {tile_size}")
    return sizes


def omits(caller: str, nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise OpError(f"{caller}: nan_policy must be 'raise' or 'omit', got {nan_policy!r}")
    return nan_policy == "omit"
