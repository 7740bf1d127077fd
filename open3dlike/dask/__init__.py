"""Clouds larger than one machine, on Dask. Needs the `dask` extra."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from open3dlike import OpError
from open3dlike.dask._shuffle import deliver, no_parcels
from open3dlike.dask._tiles import (
    Plan,
    as_arrays,
    restore_order,
    run_tiles,
    send_to_tiles,
    take_field,
)

__all__ = ["map_tiles"]

_SAMPLE_POINTS = 256
# Packing needs about ten times the memory of what it packs, so it goes by blocks of rows.
# Smaller chunks are joined into one block, since a partition costs as much as many thousand rows.
_BLOCK_ROWS = 1 << 16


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

    Parameters
    ----------
    func
        Given the rows of one tile and of its halo, in their original order, returns an array with
        one row for each, or a tuple of such arrays. The halo's results are dropped.
    points : Dask array of shape (N, D), or Dask data frame
        In any order. The coordinates come first; `func` gets all columns, as one array.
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
    points = _checked_points(points)
    sizes = _checked_sizes(tile_size, halo, points.shape[1])
    if nan_policy not in ("raise", "omit"):
        raise OpError(f"map_tiles: nan_policy must be 'raise' or 'omit', got {nan_policy!r}")
    if meta is None:
        meta = _try_out(func, points, sizes)
    examples = as_arrays(meta)
    if not examples or any(each.ndim == 0 or each.dtype.hasobject for each in examples):
        raise OpError("map_tiles: func must return arrays of numbers, with one row for each point")
    fields = [(f"f{i}", each.dtype, each.shape[1:]) for i, each in enumerate(examples)]
    result = np.dtype([("row", np.int64), *fields])
    member = [
        ("row", np.int64),
        ("tile", np.int64, sizes.shape),
        ("point", points.dtype, points.shape[1:]),
    ]
    partitions = _join_small_chunks(points.chunks[0])
    plan = Plan(
        func=func,
        sizes=sizes,
        halo=float(halo),
        partition_count=len(partitions),
        block_rows=_BLOCK_ROWS,
        member=np.dtype(member),
        result=result,
        omitted=_omitted_result(result, fill_value) if nan_policy == "omit" else None,
    )
    tiles = deliver(_send(points, partitions, plan))
    results = tiles.map_partitions(
        partial(run_tiles, plan=plan), meta=no_parcels(), clear_divisions=True
    )
    arrays = _collect(deliver(results), partitions, points.chunks[0], plan)
    if not isinstance(meta, tuple):
        return arrays[0]
    return getattr(meta, "_make", tuple)(arrays)


def _join_small_chunks(chunks: Sequence[Any]) -> list[dict[int, slice]]:
    """For each partition, its chunks and their rows in it. Chunks of unknown size stand alone."""
    if np.isnan(chunks).any():
        return [{chunk: slice(None)} for chunk in range(len(chunks))]
    partitions: list[dict[int, slice]] = []
    filled = _BLOCK_ROWS
    for chunk, rows in enumerate(chunks):
        if filled >= _BLOCK_ROWS or filled + rows > 2 * _BLOCK_ROWS:
            partitions.append({})
            filled = 0
        partitions[-1][chunk] = slice(filled, filled + rows)
        filled += rows
    return partitions


def _send(points: Any, partitions: list[dict[int, slice]], plan: Plan) -> Any:
    """The Dask frame of the points' parcels, before they are delivered."""
    # One layer holds all tasks. With a Delayed for each chunk, Dask would copy the graph as often.
    name = f"map-tiles-send-{uuid.uuid4().hex}"
    layer = {
        (name, i): (
            partial(send_to_tiles, partition=i, plan=plan),
            [(points.name, c, 0) for c in chunks],
        )
        for i, chunks in enumerate(partitions)
    }
    graph = dict(HighLevelGraph.from_collections(name, layer, [points]))
    return dd.from_graph(graph, no_parcels(), (None,) * (len(layer) + 1), list(layer), name)


def _collect(
    results: Any, partitions: list[dict[int, slice]], chunks: Any, plan: Plan
) -> list[Any]:
    """A Dask array for each field of the delivered results."""
    results = results.optimize()
    graph, name = dict(results.dask), f"map-tiles-{uuid.uuid4().hex}"
    for i, key in enumerate(results.__dask_keys__()):
        graph[name, i] = (partial(restore_order, dtype=plan.result), key)
    arrays = []
    for field in (plan.result.names or ())[1:]:
        dtype, field_name = plan.result[field], f"{name}-{field}"
        layer = {
            (field_name, chunk, *[0] * dtype.ndim): (
                partial(take_field, name=field, rows=rows),
                (name, i),
            )
            for i, partition in enumerate(partitions)
            for chunk, rows in partition.items()
        }
        layers = HighLevelGraph({name: graph, field_name: layer}, {name: set(), field_name: {name}})
        shape = [(size,) for size in dtype.shape]
        arrays.append(da.Array(layers, field_name, (chunks, *shape), dtype=dtype.base))
    return arrays


def _frame_to_array(frame: Any) -> Any:
    """A nullable column of integers becomes float64, so that a missing value can be NaN."""
    dtypes = []
    for column, dtype in frame.dtypes.items():
        plain = getattr(dtype, "numpy_dtype", dtype)
        if not isinstance(plain, np.dtype) or plain.kind not in "biuf":
            raise OpError(
                f"map_tiles: points must be real numbers, got {dtype} in column {column!r}"
            )
        dtypes.append(plain if plain is dtype or plain.kind == "f" else np.float64)
    common = np.result_type(*dtypes) if dtypes else np.float64
    return frame.astype(common).to_dask_array()


def _checked_points(points: Any) -> Any:
    if isinstance(points, dd.DataFrame):
        points = _frame_to_array(points)
    if not isinstance(points, da.Array):
        raise TypeError(
            f"map_tiles: points must be a Dask array or data frame, got {type(points).__name__}"
        )
    if points.ndim != 2 or not points.shape[1] > 0:
        raise OpError(f"map_tiles: points has invalid shape {points.shape}; expected [N, D]")
    if points.dtype.kind not in "fiu":
        raise OpError(f"map_tiles: points must be real numbers, got {points.dtype}")
    return points.rechunk({1: -1})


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


def _checked_sizes(tile_size: Any, halo: float, columns: int) -> NDArray[np.float64]:
    sizes = np.asarray(tile_size, np.float64)
    if sizes.ndim == 0:
        sizes = np.full(min(columns, 2), sizes)
    if sizes.ndim != 1 or not 1 <= len(sizes) <= min(columns, 3):
        raise OpError(
            f"map_tiles: tile_size has invalid shape {sizes.shape}; "
            f"expected a number or 1 to {min(columns, 3)} of them"
        )
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise OpError(f"map_tiles: tile_size must be finite and > 0, got {tile_size}")
    if not 0 <= halo <= sizes.min():
        raise OpError(f"map_tiles: halo must be in [0, tile_size], got {halo}")
    return sizes


def _try_out(func: Callable[[NDArray[Any]], Any], points: Any, sizes: NDArray[np.float64]) -> Any:
    sample = np.random.default_rng(0).random((_SAMPLE_POINTS, points.shape[1])) * sizes.min()
    try:
        return func(sample.astype(points.dtype))
    except Exception as error:
        error.add_note("map_tiles called func on a made-up cloud; pass `meta` to avoid that.")
        raise
