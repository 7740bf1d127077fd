"""A user's function on each tile."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from open3dlike import OpError, return_types
from open3dlike.dask._arguments import checked_points, checked_sizes, omits, require_exact
from open3dlike.dask._shuffle import unpack
from open3dlike.dask._tiles import (
    Tiling,
    by_tile,
    field_as_array,
    is_omitted,
    rows_in_partition,
    visit_tiles,
)

_SAMPLE_POINTS = 256


def map_tiles(
    func: Callable[[NDArray[Any]], Any],
    points: Any,
    tile_size: float | Sequence[float],
    halo: float,
    *,
    meta: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    fill_value: Any = None,
) -> Any:
    """Apply `func` to a cloud tile by tile, and return its result for each point, lazily.

    Labels that `func` counts out start anew in each tile, so for clusters use `dbscan` of this
    module, and not `ops.dbscan` in `func`.

    Parameters
    ----------
    func
        Given the rows of one tile and of its halo, in their original order, returns an array with
        one row for each, or a tuple of such arrays. The halo's results are dropped.
    points : Dask array of shape (N, D), or Dask data frame
        In any order. The coordinates come first; `func` gets all columns, as one array. Integers
        that this would round are an error.
    tile_size
        The side of square tiles over the first two columns, or one side for each leading column.
    halo
        How far beyond a tile `func` must see, at most the tile's size. If it looks no further,
        the result is that of `func` on the whole cloud.
    meta
        An array, or a tuple of them, with the dtypes and trailing shapes of the result. By default
        `func` is called once on a small made-up cloud to learn them.
    nan_policy
        With "omit", `func` never gets a row with NaN or infinity in its first three columns.
    fill_value
        The result of such a row: a number, or a tuple with one for each array. By default it is
        NaN for floats, and otherwise 0 or false.

    Returns
    -------
    A Dask array with the order and the chunks of `points`, or a tuple of them like `func`'s.
    """
    points = checked_points("map_tiles", points)
    sizes = checked_sizes("map_tiles", tile_size, points.shape[1])
    if not 0 <= halo <= sizes.min():
        raise OpError(f"map_tiles: halo must be in [0, tile_size], got {halo}")
    omit = omits("map_tiles", nan_policy)
    if meta is None:
        meta = _try_out(func, points, sizes)
    examples = _as_arrays(meta)
    if not examples or any(each.ndim == 0 or each.dtype.hasobject for each in examples):
        raise OpError("map_tiles: func must return arrays of numbers, with one row for each point")
    fields = [(f"f{i}", each.dtype, each.shape[1:]) for i, each in enumerate(examples)]
    result = np.dtype([("row", np.int64), *fields])
    omitted = _omitted_result(result, fill_value if omit else None)
    tiling = Tiling(
        "map_tiles", points, sizes, halo, finite_columns=3 if omit else len(sizes), omit=omit
    )
    work = partial(_run_tiles, func=func, tiling=tiling, omitted=omitted)
    graph, keys = visit_tiles(points, tiling, work)
    name = f"map-tiles-{uuid.uuid4().hex}"
    for i, key in enumerate(keys):
        graph[name, i] = (partial(_restore_order, dtype=result), key)
    arrays = [field_as_array(graph, name, f, result[f], points.chunks[0]) for f, _, _ in fields]
    if not isinstance(meta, tuple):
        return arrays[0]
    return getattr(meta, "_make", tuple)(arrays)


def _as_arrays(result: Any) -> list[NDArray[Any]]:
    """What `func` has returned."""
    if isinstance(result, return_types.dbscan | return_types.dbscan_with_cores):
        raise OpError(
            "map_tiles: ops.dbscan would cut clusters at the tiles' borders, and count them anew "
            "in each tile; use open3dlike.dask.dbscan"
        )
    arrays = []
    for each in result if isinstance(result, tuple) else [result]:
        value = each.compute() if dask.is_dask_collection(each) else each
        array = np.ma.asarray(value)
        if np.ma.is_masked(array):
            raise OpError(
                "map_tiles: func returned masked entries; fill them, as with np.ma.filled"
            )
        if isinstance(value, pd.DataFrame | pd.Series):
            require_exact(pd.DataFrame(value).items(), array.dtype, "map_tiles: func's result")
        arrays.append(np.asarray(array))
    return arrays


def _omitted_result(result: np.dtype[Any], fill_value: Any) -> NDArray[Any]:
    names = (result.names or ())[1:]
    values = fill_value if isinstance(fill_value, tuple) else (fill_value,) * len(names)
    if len(values) != len(names):
        raise OpError(f"map_tiles: fill_value must be one number or {len(names)}, got {fill_value}")
    record = np.zeros((), result)
    for name, value in zip(names, values, strict=True):
        dtype = result[name].base
        if value is None:
            value = np.nan if dtype.kind in "fc" else 0
        elif dtype.kind in "biu":
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if not low <= value <= high or value % 1:
                raise OpError(f"map_tiles: fill_value {value} does not fit a result of {dtype}")
        record[name] = value
    return record


def _try_out(func: Callable[[NDArray[Any]], Any], points: Any, sizes: NDArray[np.float64]) -> Any:
    sample = np.random.default_rng(0).random((_SAMPLE_POINTS, points.shape[1])) * sizes.min()
    try:
        return func(sample.astype(points.dtype))
    except Exception as error:
        error.add_note("map_tiles called func on a made-up cloud; pass `meta` to avoid that.")
        raise


def _run_tile(
    members: NDArray[Any],
    func: Callable[[NDArray[Any]], Any],
    tiling: Tiling,
    omitted: NDArray[Any],
) -> NDArray[Any]:
    """The results of the tile's own points. `omitted` is that of a row which is not finite."""
    dtype = omitted.dtype
    if is_omitted(members).all():
        results = np.full(len(members), omitted, dtype)
        results["row"] = members["row"]
        return results
    is_own = tiling.is_own(members)
    results = np.empty(np.count_nonzero(is_own), dtype)
    if not len(results):
        return results
    names = (dtype.names or ())[1:]
    arrays = _as_arrays(func(members["point"].copy()))
    got = [(each.dtype, each.shape) for each in arrays]
    wanted = [(dtype[n].base, (len(members), *dtype[n].shape)) for n in names]
    if got != wanted:
        raise OpError(f"map_tiles: func must return dtypes and shapes {wanted}, got {got}")
    results["row"] = members["row"][is_own]
    for name, array in zip(names, arrays, strict=True):
        results[name] = array[is_own]
    return results


def _run_tiles(
    members: NDArray[Any],
    func: Callable[[NDArray[Any]], Any],
    tiling: Tiling,
    omitted: NDArray[Any],
) -> NDArray[Any]:
    order, splits = by_tile(members)
    done = [
        _run_tile(members[order[start:stop]], func, tiling, omitted)
        for start, stop in itertools.pairwise(splits)
    ]
    return np.concatenate(done, dtype=omitted.dtype)


def _restore_order(parcels: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    records = unpack(parcels, dtype)
    ordered = np.empty_like(records)
    ordered[rows_in_partition(records)] = records
    return ordered
