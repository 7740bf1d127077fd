"""Clouds larger than one machine, on Dask. Needs the `dask` extra."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from open3dlike import OpError, ops

__all__ = ["map_tiles"]

_SAMPLE_POINTS = 256
# Packing needs about ten times the memory of what it packs, so it goes by blocks of rows.
_BLOCK_ROWS = 1 << 16


def map_tiles(
    func: Callable[[NDArray[Any]], Any],
    points: Any,
    tile_size: float | Sequence[float],
    halo: float,
    *,
    meta: Any = None,
) -> Any:
    """Apply `func` to a cloud tile by tile, and return its result for each point, lazily.

    Parameters
    ----------
    func
        Given the rows of one tile and of its halo, in their original order, returns an array with
        one row for each, or a tuple of such arrays. The halo's results are dropped.
    points : dask.array.Array, shape (N, D)
        In any order, with known chunk sizes. The coordinates come first; `func` gets all columns.
    tile_size
        The side of square tiles over the first two columns, or one side for each leading column.
    halo
        How far beyond a tile `func` must see, at most the tile's size. If it looks no further,
        the result is that of `func` on the whole cloud.
    meta
        An array, or a tuple of them, with the dtypes and trailing shapes of the result. By default
        `func` is called once on a small made-up cloud to learn them.

    Returns
    -------
    A Dask array with the order and the chunks of `points`, or a tuple of them like `func`'s.
    """
    points = _checked_points(points)
    sizes = _checked_sizes(tile_size, halo, points.shape[1])
    if meta is None:
        meta = _try_out(func, points, sizes)
    examples = [np.asarray(each) for each in _as_tuple(meta)]
    if not examples or any(each.ndim == 0 or each.dtype.hasobject for each in examples):
        raise OpError("map_tiles: func must return arrays of numbers, with one row for each point")
    fields = [(f"f{i}", each.dtype, each.shape[1:]) for i, each in enumerate(examples)]
    plan = _Plan(
        func,
        sizes,
        float(halo),
        np.cumsum([0, *points.chunks[0]]),
        np.dtype(
            [
                ("row", np.int64),
                ("tile", np.int64, sizes.shape),
                ("point", points.dtype, points.shape[1:]),
            ]
        ),
        np.dtype([("row", np.int64), *fields]),
    )

    shared = dask.delayed(plan, traverse=False)
    chunks = enumerate(points.to_delayed().ravel())
    sent = [dask.delayed(_send_to_tiles, pure=True)(chunk, i, shared) for i, chunk in chunks]
    tiles = _deliver(dd.from_delayed(sent, meta=_parcels([], [])))
    results = _deliver(tiles.map_partitions(_run_tiles, plan, meta=_parcels([], []))).to_delayed()
    arrays = [
        da.concatenate(
            [
                da.from_delayed(
                    dask.delayed(_unpack, pure=True)(part, name, plan.result),
                    (count, *shape),
                    dtype,
                )
                for part, count in zip(results, points.chunks[0], strict=True)
            ]
        )
        for name, dtype, shape in fields
    ]
    if not isinstance(meta, tuple):
        return arrays[0]
    return getattr(meta, "_make", tuple)(arrays)


@dataclass(frozen=True)
class _Plan:
    func: Callable[[NDArray[Any]], Any]
    sizes: NDArray[np.float64]
    halo: float
    #: Of the input's chunks. The tiles are dealt to as many partitions.
    splits: NDArray[np.int64]
    #: The records on their way to the tiles, and back.
    member: np.dtype[Any]
    result: np.dtype[Any]


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _checked_points(points: Any) -> Any:
    if not isinstance(points, da.Array):
        raise TypeError(f"map_tiles: points must be a Dask array, got {type(points).__name__}")
    if np.isnan(points.shape).any():
        raise OpError("map_tiles: points has unknown chunk sizes; call compute_chunk_sizes() first")
    if points.ndim != 2 or not points.shape[1]:
        raise OpError(f"map_tiles: points has invalid shape {points.shape}; expected [N, D]")
    if points.dtype.kind not in "fiu":
        raise OpError(f"map_tiles: points must be real numbers, got {points.dtype}")
    return points.rechunk({1: -1})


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


# Records travel in parcels: one row of a data frame holds all of a block that go to the same
# partition, as bytes. So Dask's shuffle moves few rows, whatever the records' dtypes.


def _parcels(addresses: Sequence[int], contents: Sequence[bytes]) -> Any:
    column = pd.array(contents, pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({"to": np.array(addresses, np.int64), "records": column})


def _pack(records: NDArray[Any], addresses: NDArray[np.int64], count: int) -> Any:
    order, splits, _ = ops.invert_neighbors_list(
        count, addresses, np.arange(len(addresses) + 1), np.empty(0)
    )
    used = np.flatnonzero(np.diff(splits)).tolist()
    return _parcels(used, [records[order[splits[i] : splits[i + 1]]].tobytes() for i in used])


def _in_blocks(pack: Callable[[NDArray[Any], int], Any], rows: NDArray[Any]) -> Any:
    starts = range(0, max(len(rows), 1), _BLOCK_ROWS)
    return pd.concat([pack(rows[i : i + _BLOCK_ROWS], i) for i in starts], ignore_index=True)


def _deliver(parcels: Any) -> Any:
    return parcels.set_index("to", divisions=list(range(parcels.npartitions + 1)))


def _open(parcels: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(b"".join(parcels["records"]), dtype)


def _tiles_of(coords: NDArray[np.float64], plan: _Plan) -> NDArray[np.int64]:
    tiles = np.floor(coords / plan.sizes)
    if not (abs(tiles) < 2**31).all():
        raise OpError("map_tiles: points must be finite, and within 2^31 tiles of the origin")
    return tiles.astype(np.int64)


def _send_to_tiles(chunk: NDArray[Any], number: int, plan: _Plan) -> Any:
    if np.ma.is_masked(chunk):
        raise OpError("map_tiles: points has masked entries")
    return _in_blocks(lambda block, i: _pack_points(block, plan.splits[number] + i, plan), chunk)


def _pack_points(points: NDArray[Any], first_row: int, plan: _Plan) -> Any:
    coords = np.asarray(points[:, : len(plan.sizes)], np.float64)
    # A little further than asked, since func's rounding may take in a point just beyond the halo.
    reach = plan.halo * (1 + 1e-5) + abs(coords) * 2.0**-50 if plan.halo else 0
    first, last = _tiles_of(coords - reach, plan), _tiles_of(coords + reach, plan)
    rows, tiles = [], []
    for step in itertools.product(*map(range, (last - first).max(axis=0, initial=0) + 1)):
        rows.append(np.flatnonzero((first + step <= last).all(axis=1)))
        tiles.append(first[rows[-1]] + step)
    records = np.empty(sum(map(len, rows)), plan.member)
    records["tile"] = np.concatenate(tiles)
    records["point"] = points[np.concatenate(rows)]
    records["row"] = np.concatenate(rows) + first_row
    count = len(plan.splits) - 1
    mixed = pd.util.hash_pandas_object(pd.DataFrame(records["tile"]), index=False).to_numpy()
    return _pack(records, (mixed % np.uint64(count)).astype(np.int64), count)


def _each_tile(members: NDArray[Any]) -> Iterator[NDArray[Any]]:
    order = np.lexsort([members["row"], *members["tile"].T])
    tiles = members["tile"][order]
    for places in np.split(order, np.flatnonzero((tiles[1:] != tiles[:-1]).any(axis=1)) + 1):
        yield members[places]


def _run_tiles(parcels: Any, plan: _Plan) -> Any:
    done = [np.empty(0, plan.result)]
    names = (plan.result.names or ())[1:]
    for members in _each_tile(_open(parcels, plan.member)):
        coords = members["point"][:, : len(plan.sizes)].astype(np.float64)
        is_own = (_tiles_of(coords, plan) == members["tile"]).all(axis=1)
        if not is_own.any():
            continue
        arrays = [np.asarray(each) for each in _as_tuple(plan.func(members["point"].copy()))]
        got = [(each.dtype, each.shape) for each in arrays]
        wanted = [(plan.result[n].base, (len(members), *plan.result[n].shape)) for n in names]
        if got != wanted:
            raise OpError(f"map_tiles: func must return dtypes and shapes {wanted}, got {got}")
        done.append(np.empty(np.count_nonzero(is_own), plan.result))
        done[-1]["row"] = members["row"][is_own]
        for name, array in zip(names, arrays, strict=True):
            done[-1][name] = array[is_own]
    records = np.concatenate(done, dtype=plan.result)
    del done
    return _in_blocks(lambda block, _: _pack_results(block, plan), records)


def _pack_results(records: NDArray[Any], plan: _Plan) -> Any:
    chunks = np.searchsorted(plan.splits, records["row"], side="right") - 1
    return _pack(records, chunks, len(plan.splits) - 1)


def _unpack(parcels: Any, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    records = _open(parcels, dtype)
    values = np.empty_like(records[name])
    values[records["row"] - records["row"].min(initial=np.iinfo(np.int64).max)] = records[name]
    return values
