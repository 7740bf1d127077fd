"""Moves records between partitions, through Dask's shuffle of data frames.

Records travel in parcels. A parcel is one row of a frame, and holds as bytes all the records of a
block that go to the same partition. So the shuffle moves few rows, whatever the records' dtypes.

Dask pays for each pair of partitions that exchange anything. So parcels go in stages, in each of
which a partition sends to a bounded number of others: the cost is n log n in the partitions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from open3dlike import ops

_MAX_FAN_OUT = 32


def _parcels(addresses: NDArray[np.int64], offsets: NDArray[np.int64], data: NDArray[Any]) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.view(np.uint8))]
    contents = pa.Array.from_buffers(pa.large_binary(), len(addresses), buffers)
    return pd.DataFrame({"to": addresses, "records": pd.arrays.ArrowExtensionArray(contents)})


def no_parcels() -> Any:
    return _parcels(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0))


def pack(records: NDArray[Any], addresses: NDArray[np.int64], partition_count: int) -> Any:
    order, splits, _ = ops.invert_neighbors_list(
        partition_count, addresses, np.arange(len(addresses) + 1), np.empty(0)
    )
    used = np.flatnonzero(np.diff(splits))
    offsets = np.append(splits[used], len(records)) * records.itemsize
    return _parcels(used, offsets, records[order])


def pack_in_blocks(
    pack_block: Callable[[NDArray[Any], int], Any], rows: NDArray[Any], block_rows: int
) -> Any:
    """`pack_block` gets each block of rows, and the number of its first."""
    starts = range(0, max(len(rows), 1), block_rows)
    return pd.concat([pack_block(rows[i : i + block_rows], i) for i in starts], ignore_index=True)


def unpack(parcels: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    contents = pa.concat_arrays([pa.array([], pa.large_binary()), *_pieces(parcels)])
    _, offsets, data = contents.buffers()
    size = np.frombuffer(offsets, np.int64)[len(contents)]
    return np.frombuffer(data or b"", dtype, size // dtype.itemsize)


def _pieces(parcels: Any) -> list[Any]:
    return list(pa.chunked_array(pa.array(parcels["records"].array)).chunks)


def _address(parcels: Any, width: int, count: int, partition_info: Any = None) -> Any:
    """Sends each parcel into the run of `width` partitions that holds its destination.

    Within that run it keeps the place of this partition, which spreads the load evenly.
    """
    here = partition_info["number"] if partition_info else 0
    first = parcels["to"].to_numpy() // width * width
    return parcels.reset_index(drop=True).assign(
        via=first + here % np.minimum(width, count - first)
    )


def deliver(parcels: Any) -> Any:
    """The same Dask frame of parcels, with each in the partition that it is addressed to."""
    count, stages = parcels.npartitions, 1
    if count == 1:
        return parcels
    while _MAX_FAN_OUT**stages < count:
        stages += 1
    fan_out = next(each for each in range(2, _MAX_FAN_OUT + 1) if each**stages >= count)
    meta = _address(no_parcels(), 1, 1)
    for stage in reversed(range(stages)):
        addressed = parcels.map_partitions(
            _address, fan_out**stage, count, meta=meta, clear_divisions=True
        )
        parcels = addressed.set_index("via", divisions=list(range(count + 1)))
    return parcels
