"""Rows of a known layout, as bytes or text, and the checks that come before reading them."""

import importlib
import itertools
import os
import textwrap
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io.cloud import AXES, Cloud
from open3dlike._io.columns import cannot_hold, collect, require_count

#: A block of this many rows, or lines of text, stays in the CPU's cache while it is taken apart.
BLOCK_ROWS = 1 << 14
BLOCK_LINES = 1 << 12
#: How the "crs" of a LAS file begins if it has neither a code nor a text.
CUSTOM_CRS = "custom GeoTIFF keys"
_LONGEST_HEADER = 1 << 20


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this format needs {name.partition('.')[0]}: pip install 'open3dlike[io]'",
            name=error.name,
        ) from error


def file_size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def require_memory(count: int, row_bytes: int) -> None:
    """Windows, which has no sysconf, refuses an allocation that it cannot back."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if count * row_bytes > memory:
            raise ValueError(
                f"its {count:,} points need {count * row_bytes / 1e9:,.1f} GB, and this machine "
                f"has {memory / 1e9:,.1f} GB; open3dlike.dask.read streams LAS and LAZ"
            )


def require_rows(file: BinaryIO, count: int, least_bytes: int) -> None:
    """The rest of the file must have room for the rows."""
    room = max(file_size(file) - file.tell(), 0) // least_bytes
    if not 0 <= count <= room:
        raise ValueError(
            f"it is cut short or damaged: it announces {count:,} points, "
            f"but has room for at most {room:,}"
        )


def header_lines(file: BinaryIO, last: str) -> list[str]:
    """Up to the line that begins with the word `last`, without empty ones."""
    lines = []
    while file.tell() < _LONGEST_HEADER and (raw := file.readline(_LONGEST_HEADER)):
        if line := raw.decode("utf-8-sig", "replace").strip():
            lines.append(line)
            if line.split()[0] == last:
                return lines
    raise ValueError(f"it is cut short or of another format: its header has no {last!r}")


def in_blocks(whole: Mapping[str, NDArray[Any]], count: int) -> Iterator[dict[str, NDArray[Any]]]:
    for start in range(0, max(count, 1), BLOCK_ROWS):
        yield {name: values[start : start + BLOCK_ROWS] for name, values in whole.items()}


def _blocks_of_bytes(file: BinaryIO, dtype: np.dtype[Any], count: int) -> Iterator[NDArray[Any]]:
    for start in range(0, max(count, 1), BLOCK_ROWS):
        yield np.frombuffer(file.read(min(BLOCK_ROWS, count - start) * dtype.itemsize), dtype)


def read_binary(file: BinaryIO, dtype: np.dtype[Any], count: int, names: list[str]) -> Cloud:
    """The fields `names` of the next `count` records."""
    require_rows(file, count, dtype.itemsize)
    require_memory(count, dtype.itemsize)
    if dtype in [np.dtype([(axis, each) for axis in AXES]) for each in ("f4", "f8")]:
        points = np.fromfile(file, dtype[0], 3 * count)
        require_count(len(points) // 3, count)
        return Cloud(points.reshape(-1, 3))
    return collect(names, _blocks_of_bytes(file, dtype, count), count)


def _blocks_of_text(lines: Iterator[bytes], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    yield np.empty(0, dtype)
    for start in itertools.count(0, BLOCK_LINES):
        if not (block := list(itertools.islice(lines, BLOCK_LINES))):
            return
        try:
            yield np.loadtxt(block, dtype, comments=None, ndmin=1)
        except ValueError as error:
            cause = str(error).partition("; use `usecols`")[0]
            where = f", counted from point {start:,}" if start else ""
            raise ValueError(f"it is cut short or damaged: {cause}{where}") from None


def filled_lines(file: BinaryIO) -> Iterator[bytes]:
    return itertools.filterfalse(bytes.isspace, file)


def read_text(file: BinaryIO, dtype: np.dtype[Any], count: int, names: list[str]) -> Cloud:
    """Likewise, with a line for each record."""
    require_rows(file, count, 2 * len(dtype.names or ()) - 1)
    require_memory(count, dtype.itemsize)
    return collect(
        names, _blocks_of_text(itertools.islice(filled_lines(file), count), dtype), count
    )


def write_binary(file: BinaryIO, columns: Mapping[str, NDArray[Any]]) -> None:
    """As little-endian records."""
    fields = [
        (name, each.dtype.newbyteorder("<"), each.shape[1:]) for name, each in columns.items()
    ]
    for block in in_blocks(columns, len(columns["x"])):
        file.write(np.rec.fromarrays(list(block.values()), fields).tobytes())


def crs_text(cloud: Cloud, format_name: str) -> str:
    """The coordinate system, for a format that keeps it as text."""
    crs = str(cloud.metadata.get("crs") or "")
    if crs.startswith(CUSTOM_CRS):
        instead = 'the cloud after setting cloud.metadata["crs"] to a code, a WKT or None, or .laz'
        raise cannot_hold(format_name, f"a coordinate system of {CUSTOM_CRS}", instead)
    return crs


def crs_comments(cloud: Cloud, format_name: str) -> list[str]:
    """Quoted as in a URL, so that it stays a comment, and in pieces, since readers limit lines."""
    quoted = urllib.parse.quote(crs_text(cloud, format_name), safe='[](),":+=/')
    return [f"crs= {piece}" for piece in textwrap.wrap(quoted, 200, break_on_hyphens=False)]


def metadata_in_comments(comments: Iterable[str]) -> dict[str, Any]:
    pieces, others = [], []
    for comment in comments:
        if comment.startswith("crs= "):
            pieces.append(comment.removeprefix("crs= "))
        else:
            others.append(comment)
    metadata = {"crs": urllib.parse.unquote("".join(pieces)), "comments": others}
    return {key: value for key, value in metadata.items() if value}
