"""Points go to their tiles, and what is found there goes back to their rows."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from open3dlike import OpError
from open3dlike.dask._shuffle import deliver, no_parcels, pack, pack_in_blocks, unpack

# Packing needs about ten times the memory of what it packs, so it goes by blocks of rows.
# Smaller chunks are joined into one block, since a partition costs as much as many thousand rows.
_BLOCK_ROWS = 1 << 16
# A record's "row" holds its row in a partition in these bits, and the partition above them.
_ROW_BITS = 40
# The tile of rows that are not finite. Real ones lie within 2^31 of the origin.
_NO_TILE = np.iinfo(np.int64).min


class Tiling:
    """How a cloud is cut into tiles. It travels with every task, so it holds no points.

    A member is a point in one tile or in its halo, with the fields "row", "tile" and "point".
    If the first `finite_columns` of a row are not finite, it is omitted or is an error.
    """

    def __init__(
        self,
        caller: str,
        points: Any,
        sizes: NDArray[np.float64],
        halo: float,
        *,
        finite_columns: int,
        omit: bool,
    ) -> None:
        self.caller, self.sizes, self.halo = caller, sizes, float(halo)
        self.finite_columns, self.omit = finite_columns, omit
        self.block_rows = _BLOCK_ROWS
        self.partition_count = len(_join_small_chunks(points.chunks[0]))
        self.member = np.dtype(
            [
                ("row", np.int64),
                ("tile", np.int64, sizes.shape),
                ("point", points.dtype, points.shape[1:]),
            ]
        )

    def tiles_of(self, coords: NDArray[np.float64]) -> NDArray[np.int64]:
        tiles = np.floor(coords / self.sizes)
        if not (abs(tiles) < 2**31).all():
            raise OpError(f"{self.caller}: points must be within 2^31 tiles of the origin")
        return tiles.astype(np.int64)

    def is_own(self, members: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each lies in its tile, and not in the halo."""
        coords = members["point"][:, : len(self.sizes)].astype(np.float64)
        return np.asarray((self.tiles_of(coords) == members["tile"]).all(axis=1))


def is_omitted(members: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(members["tile"][:, 0] == _NO_TILE)


def by_tile(members: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """An order in which each tile's members follow their rows, and the tiles' row splits in it."""
    order = np.lexsort([members["row"], *members["tile"].T])
    tiles = members["tile"][order]
    borders = np.flatnonzero((tiles[1:] != tiles[:-1]).any(axis=1)) + 1
    return order, np.concatenate([[0], borders, [len(members)]])


def rows_in_partition(records: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(records["row"] & ((1 << _ROW_BITS) - 1))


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


def _pack_chunks(chunks: Sequence[NDArray[Any]], partition: int, tiling: Tiling) -> Any:
    if any(map(np.ma.is_masked, chunks)):
        raise OpError(f"{tiling.caller}: points has masked entries")
    points = np.asarray(chunks[0] if len(chunks) == 1 else np.concatenate(chunks))
    return pack_in_blocks(
        lambda block, start: _pack_points(block, partition, start, tiling),
        points,
        tiling.block_rows,
    )


def _finite_rows(points: NDArray[Any], tiling: Tiling) -> NDArray[np.bool_]:
    finite = np.asarray(np.isfinite(points[:, : tiling.finite_columns]).all(axis=1))
    if not tiling.omit and not finite.all():
        raise OpError(
            f"{tiling.caller}: points must be finite unless nan_policy == 'omit', "
            f"got the row {points[finite.argmin()].tolist()}"
        )
    return finite


def _pack_points(points: NDArray[Any], partition: int, start: int, tiling: Tiling) -> Any:
    finite = _finite_rows(points, tiling)
    kept, omitted = np.flatnonzero(finite), np.flatnonzero(~finite)
    coords = np.asarray(points[kept, : len(tiling.sizes)], np.float64)
    # A little further than asked, since rounding may take in a point just beyond the halo.
    reach = tiling.halo * (1 + 1e-5) + abs(coords) * 2.0**-50 if tiling.halo else 0
    first, last = tiling.tiles_of(coords - reach), tiling.tiles_of(coords + reach)
    rows, tiles = [omitted], [np.full((len(omitted), len(tiling.sizes)), _NO_TILE)]
    for step in itertools.product(*map(range, (last - first).max(axis=0, initial=0) + 1)):
        reached = np.flatnonzero((first + step <= last).all(axis=1))
        rows.append(kept[reached])
        tiles.append(first[reached] + step)
    records = np.empty(sum(map(len, rows)), tiling.member)
    records["tile"] = np.concatenate(tiles)
    records["point"] = points[np.concatenate(rows)]
    records["row"] = np.concatenate(rows) + ((partition << _ROW_BITS) + start)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(records["tile"]), index=False).to_numpy()
    addresses = (hashes % np.uint64(tiling.partition_count)).astype(np.int64)
    addresses[: len(omitted)] = partition
    return pack(records, addresses, tiling.partition_count)


def _send(points: Any, tiling: Tiling) -> Any:
    """The Dask frame of the points' parcels, before they are delivered."""
    # One layer holds all tasks. With a Delayed for each chunk, Dask would copy the graph as often.
    name = f"send-to-tiles-{uuid.uuid4().hex}"
    layer = {
        (name, i): (
            partial(_pack_chunks, partition=i, tiling=tiling),
            [(points.name, c, 0) for c in chunks],
        )
        for i, chunks in enumerate(_join_small_chunks(points.chunks[0]))
    }
    graph = dict(HighLevelGraph.from_collections(name, layer, [points]))
    return dd.from_graph(graph, no_parcels(), (None,) * (len(layer) + 1), list(layer), name)


def _visit(parcels: Any, work: Callable[[NDArray[Any]], NDArray[Any]], tiling: Tiling) -> Any:
    return pack_in_blocks(
        lambda block, _: pack(block, block["row"] >> _ROW_BITS, tiling.partition_count),
        work(unpack(parcels, tiling.member)),
        tiling.block_rows,
    )


def visit_tiles(
    points: Any, tiling: Tiling, work: Callable[[NDArray[Any]], NDArray[Any]]
) -> tuple[dict[Any, Any], list[Any]]:
    """`work` turns the members of some whole tiles into records, which go back to their "row".

    Returns a task graph, and in it the key of the parcels that each partition of the points gets.
    """
    found = deliver(_send(points, tiling)).map_partitions(
        partial(_visit, work=work, tiling=tiling), meta=no_parcels(), clear_divisions=True
    )
    returned = deliver(found).optimize()
    return dict(returned.dask), returned.__dask_keys__()


def _take_field(records: NDArray[Any], name: str, rows: slice) -> NDArray[Any]:
    return np.array(records[name][rows])


def field_as_array(
    graph: dict[Any, Any], name: str, field: str, dtype: np.dtype[Any], chunks: Sequence[Any]
) -> Any:
    """A Dask array with the points' `chunks`. The task (name, i) has partition i's records."""
    field_name = f"{name}-{field}"
    layer = {
        (field_name, chunk, *[0] * dtype.ndim): (
            partial(_take_field, name=field, rows=rows),
            (name, i),
        )
        for i, partition in enumerate(_join_small_chunks(chunks))
        for chunk, rows in partition.items()
    }
    layers = HighLevelGraph({name: graph, field_name: layer}, {name: set(), field_name: {name}})
    shape = [(size,) for size in dtype.shape]
    return da.Array(layers, field_name, (chunks, *shape), dtype=dtype.base)
