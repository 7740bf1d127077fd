"""LAS and LAZ files as one Dask data frame."""

import contextlib
import errno
import glob
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd

from open3dlike._io import files, las_read
from open3dlike._io.cloud import AXES
from open3dlike._io.columns import flatten
from open3dlike._runtime.files import unknown

_Path = str | os.PathLike[str]


class _Part(NamedTuple):
    path: str
    start: int
    stop: int
    #: The number of its first row, among those of all files.
    first_row: int


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    with files.naming(path, files.READING):
        if files.format_of(path) not in ("las", "laz"):
            raise ValueError("only LAS and LAZ are streamed; open it with open3dlike.read")
        with files.opened(path, files.format_of(path)) as file:
            yield las_read.open_checked(file)


def _frame(reader: Any, part: _Part) -> Any:
    cloud = las_read.read_part(reader, part.start, part.stop - part.start)
    index = pd.RangeIndex(part.first_row, part.first_row + len(cloud))
    return pd.DataFrame(flatten(cloud, "a data frame"), index, copy=False)


def _read_part(part: _Part, dtypes: dict[str, Any], columns: list[str] | None = None) -> Any:
    """Dask passes `columns` when a computation needs only some."""
    with _opened(part.path) as (reader, _):
        return _frame(reader, part)[list(dtypes) if columns is None else columns]


def _expand(paths: _Path | Iterable[_Path]) -> list[str]:
    """Absolute, since workers may run in another folder."""
    found = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        if os.path.isdir(path):
            names = [each for each in os.listdir(path) if each.lower().endswith((".las", ".laz"))]
            matches = [os.path.join(path, name) for name in names]
        else:
            matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
        if not matches:
            raise FileNotFoundError(errno.ENOENT, "No LAS or LAZ file matches", path)
        found += sorted(map(os.path.abspath, matches))
    if not found:
        raise ValueError("read: paths is empty")
    return found


def _dtypes_in(reader: Any, path: str, columns: Sequence[str] | None) -> dict[str, Any]:
    dtypes = _frame(reader, _Part(path, 0, 0, 0)).dtypes.to_dict()
    for name in columns or ():
        if name not in dtypes:
            raise ValueError(unknown("column", name, dtypes))
    return dict(dtypes) if columns is None else {name: dtypes[name] for name in (*AXES, *columns)}


def read(
    paths: _Path | Iterable[_Path],
    *,
    chunk_size: int = 1_000_000,
    columns: Sequence[str] | None = None,
) -> Any:
    """Open LAS or LAZ files as one lazy data frame. Needs the `io` extra too.

    Only the headers are read at once, and a file that is cut short is an error then.

    Parameters
    ----------
    paths
        A file, a folder, a pattern such as "tiles/*.laz", or a list of them. The files must have
        the same coordinate system and the same columns.
    chunk_size : int
        The most points in a partition. A point takes about 60 bytes with all its attributes.
    columns : list of str, optional
        The columns to keep beside x, y and z, in place of all.

    Returns
    -------
    Dask data frame
        x, y and z, and then the attributes of `open3dlike.read`, with the colour as red, green and
        blue. Its index counts the rows of all files, in order.
    """
    if operator.index(chunk_size) < 1:
        raise ValueError(f"read: chunk_size must be >= 1, got {chunk_size}")
    if isinstance(columns, str):
        raise TypeError(f"read: columns must be a list of names, got {columns!r}")
    found, parts, total = _expand(paths), [], 0
    dtypes: dict[str, Any] = {}
    crs = ""
    for path in found:
        with _opened(path) as (reader, metadata):
            own_dtypes, own_crs = _dtypes_in(reader, path, columns), metadata.get("crs", "")
            dtypes, crs = dtypes or own_dtypes, crs or own_crs
            if differing := sorted({name for name, _ in dtypes.items() ^ own_dtypes.items()}):
                raise ValueError(
                    f"it differs from {found[0]} in the columns {differing}; "
                    "name those that both have in `columns`"
                )
            if own_crs and not las_read.is_same_crs(own_crs, crs):
                raise ValueError("it has another coordinate system than the files before it")
        count = reader.header.point_count
        for start in range(0, count, chunk_size):
            parts.append(_Part(path, start, min(start + chunk_size, count), total + start))
        total += count
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    if not parts:
        return dd.from_pandas(meta, npartitions=1)
    divisions = (*(part.first_row for part in parts), total - 1)
    return dd.from_map(_read_part, parts, dtypes=dtypes, meta=meta, divisions=divisions)
