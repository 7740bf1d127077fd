"""The tasks of `map_tiles`: points go to their tiles, and results back to their rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from open3dlike import OpError
from open3dlike.dask._shuffle import pack, pack_in_blocks, unpack

# A record's "row" holds its row in a partition in these bits, and the partition above them.
_ROW_BITS = 40
# The tile of rows that are not finite. Real ones lie within 2^31 of the origin.
_NO_TILE = np.iinfo(np.int64).min


@dataclass(frozen=True, kw_only=True)
class Plan:
    func: Callable[[NDArray[Any]], Any]
    sizes: NDArray[np.float64]
    halo: float
    partition_count: int
    block_rows: int
    #: The records on their way to the tiles, and back.
    member: np.dtype[Any]
    result: np.dtype[Any]
    #: The results of a row that is not finite, or None if such a row is an error.
    omitted: NDArray[Any] | None


def as_arrays(result: Any) -> list[NDArray[Any]]:
    """What `func` has returned."""
    arrays = []
    for each in result if isinstance(result, tuple) else [result]:
        array = np.ma.asarray(each.compute() if dask.is_dask_collection(each) else each)
        if np.ma.is_masked(array):
            raise OpError(
                "map_tiles: func returned masked entries; fill them, as with np.ma.filled"
            )
        arrays.append(np.asarray(array))
    return arrays


def _tiles_of(coords: NDArray[np.float64], plan: Plan) -> NDArray[np.int64]:
    tiles = np.floor(coords / plan.sizes)
    if not (abs(tiles) < 2**31).all():
        raise OpError("map_tiles: points must be finite, and within 2^31 tiles of the origin")
    return tiles.astype(np.int64)


def send_to_tiles(chunks: Sequence[NDArray[Any]], partition: int, plan: Plan) -> Any:
    if any(map(np.ma.is_masked, chunks)):
        raise OpError("map_tiles: points has masked entries")
    points = np.asarray(chunks[0] if len(chunks) == 1 else np.concatenate(chunks))
    return pack_in_blocks(
        lambda block, start: _pack_points(block, partition, start, plan), points, plan.block_rows
    )


def _finite_rows(points: NDArray[Any], plan: Plan) -> NDArray[np.bool_]:
    if plan.omitted is not None:
        return np.asarray(np.isfinite(points[:, :3]).all(axis=1))
    finite = np.asarray(np.isfinite(points[:, : len(plan.sizes)]).all(axis=1))
    if not finite.all():
        raise OpError(
            "map_tiles: points must be finite unless nan_policy == 'omit', "
            f"got the row {points[finite.argmin()].tolist()}"
        )
    return finite


def _pack_points(points: NDArray[Any], partition: int, start: int, plan: Plan) -> Any:
    finite = _finite_rows(points, plan)
    kept, omitted = np.flatnonzero(finite), np.flatnonzero(~finite)
    coords = np.asarray(points[kept, : len(plan.sizes)], np.float64)
    # A little further than asked, since func's rounding may take in a point just beyond the halo.
    reach = plan.halo * (1 + 1e-5) + abs(coords) * 2.0**-50 if plan.halo else 0
    first, last = _tiles_of(coords - reach, plan), _tiles_of(coords + reach, plan)
    rows, tiles = [omitted], [np.full((len(omitted), len(plan.sizes)), _NO_TILE)]
    for step in itertools.product(*map(range, (last - first).max(axis=0, initial=0) + 1)):
        reached = np.flatnonzero((first + step <= last).all(axis=1))
        rows.append(kept[reached])
        tiles.append(first[reached] + step)
    records = np.empty(sum(map(len, rows)), plan.member)
    records["tile"] = np.concatenate(tiles)
    records["point"] = points[np.concatenate(rows)]
    records["row"] = np.concatenate(rows) + ((partition << _ROW_BITS) + start)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(records["tile"]), index=False).to_numpy()
    addresses = (hashes % np.uint64(plan.partition_count)).astype(np.int64)
    addresses[: len(omitted)] = partition
    return pack(records, addresses, plan.partition_count)


def _each_tile(members: NDArray[Any]) -> Iterator[NDArray[Any]]:
    order = np.lexsort([members["row"], *members["tile"].T])
    tiles = members["tile"][order]
    for places in np.split(order, np.flatnonzero((tiles[1:] != tiles[:-1]).any(axis=1)) + 1):
        if len(places):
            yield members[places]


def _run_tile(members: NDArray[Any], plan: Plan) -> NDArray[Any]:
    """The results of the tile's own points."""
    if members["tile"][0, 0] == _NO_TILE:
        results = np.full(len(members), plan.omitted, plan.result)
        results["row"] = members["row"]
        return results
    coords = members["point"][:, : len(plan.sizes)].astype(np.float64)
    is_own = (_tiles_of(coords, plan) == members["tile"]).all(axis=1)
    results = np.empty(np.count_nonzero(is_own), plan.result)
    if not len(results):
        return results
    names = (plan.result.names or ())[1:]
    arrays = as_arrays(plan.func(members["point"].copy()))
    got = [(each.dtype, each.shape) for each in arrays]
    wanted = [(plan.result[n].base, (len(members), *plan.result[n].shape)) for n in names]
    if got != wanted:
        raise OpError(f"map_tiles: func must return dtypes and shapes {wanted}, got {got}")
    results["row"] = members["row"][is_own]
    for name, array in zip(names, arrays, strict=True):
        results[name] = array[is_own]
    return results


def run_tiles(parcels: Any, plan: Plan) -> Any:
    done = [_run_tile(members, plan) for members in _each_tile(unpack(parcels, plan.member))]
    records = np.concatenate([np.empty(0, plan.result), *done], dtype=plan.result)
    del done
    return pack_in_blocks(
        lambda block, _: pack(block, block["row"] >> _ROW_BITS, plan.partition_count),
        records,
        plan.block_rows,
    )


def restore_order(parcels: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    records = unpack(parcels, dtype)
    ordered = np.empty_like(records)
    ordered[records["row"] & ((1 << _ROW_BITS) - 1)] = records
    return ordered


def take_field(records: NDArray[Any], name: str, rows: slice) -> NDArray[Any]:
    return np.array(records[name][rows])
