"""`read` and `write`: from a file's name to its format, and errors that name the file."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from numpy.typing import ArrayLike

from open3dlike._io import arrays, las_read, las_write, pcd, ply, table_read, table_write
from open3dlike._io.cloud import Cloud, as_attribute
from open3dlike._runtime.files import unknown

READING = "read, and may be cut short or damaged"


class FileError(ValueError):
    """A file holds no cloud, or cannot hold this one."""


class _Format(NamedTuple):
    read: Callable[..., Cloud]
    write: Callable[[BinaryIO, Cloud], None]
    takes_columns: bool = True


_FORMATS = {
    "las": _Format(las_read.read, partial(las_write.write, compress=False), False),
    "laz": _Format(las_read.read, partial(las_write.write, compress=True), False),
    "ply": _Format(ply.read, ply.write, False),
    "pcd": _Format(pcd.read, pcd.write, False),
    **{
        suffix: _Format(partial(arrays.read_rows, names), partial(arrays.write_rows, names))
        for suffix, names in [("pcd.bin", arrays.NUSCENES), ("bin", arrays.KITTI)]
    },
    "csv": _Format(table_read.read, table_write.write_csv),
    **dict.fromkeys(["txt", "xyz", "asc"], _Format(table_read.read, table_write.write_text)),
    "pts": _Format(partial(table_read.read, is_pts=True), table_write.write_pts),
    "npy": _Format(arrays.read_npy, arrays.write_npy),
    "npz": _Format(arrays.read_npz, arrays.write_npz),
}
#: How the files begin, of the formats that can be told by that.
_SIGNATURES = {
    ("las", "laz"): rb"LASF",
    ("ply",): rb"(\xef\xbb\xbf)?ply\s*[\r\n]",
    ("pcd",): rb"(\xef\xbb\xbf)?(#.*\n)*(# \.PCD|VERSION 0?\.\d\s+FIELDS |FIELDS )",
    ("npy",): rb"\x93NUMPY",
    ("npz",): rb"PK(\x03\x04|\x05\x06)",
}


def format_of(path: str | os.PathLike[str], given: str | None = None) -> str:
    if given is not None:
        if (name := str(given).lower().removeprefix(".")) not in _FORMATS:
            raise ValueError(unknown("format", given, _FORMATS))
        return name
    for name in _FORMATS:
        if os.fspath(path).lower().endswith(f".{name}"):
            return name
    raise ValueError(
        f"its suffix names no format; use, or pass as `format`, one of: {', '.join(_FORMATS)}"
    )


@contextlib.contextmanager
def naming(path: str | os.PathLike[str], doing: str) -> Iterator[None]:
    """The libraries meet a damaged file with any kind of error, and lazrs with a Rust panic."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{path}: {error}", name=error.name) from error
    except (OSError, MemoryError, Warning):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if type(error) is ValueError:
            raise FileError(f"{path}: {error}") from None
        cause = " ".join(str(error).split())
        raise FileError(f"{path}: cannot be {doing}: {type(error).__name__}: {cause}") from error


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], format_name: str) -> Iterator[BinaryIO]:
    """The file, unless it is empty or plainly of another format."""
    with open(path, "rb") as file:
        start = file.read(256)
        if not start:
            raise ValueError("it is empty")
        for names, signature in _SIGNATURES.items():
            if format_name not in names and re.match(signature, start):
                raise ValueError(
                    f"it is a .{names[0]} file and no .{format_name} file; "
                    f"rename it, or pass format={names[0]!r}"
                )
        for names, signature in _SIGNATURES.items():
            # Comments of any length may come before a PCD header.
            if format_name in names and format_name != "pcd" and not re.match(signature, start):
                raise ValueError(f"it is not a .{format_name} file: it begins with {start[:16]!r}")
        file.seek(0)
        yield file


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place only once it is whole."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        if target.exists():
            open(target, "ab").close()  # A rename would go over a read-only file.
        with open(temporary, "x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if error.filename is not None:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _require_path(function: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{function}: path must be a str or a Path, got {type(path).__name__}")


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: Sequence[str] | None = None,
) -> Cloud:
    """Read a point cloud with all its attributes. LAS, PLY and PCD need the `io` extra.

    Parameters
    ----------
    path : str or Path
        Ends in .las, .laz, .ply, .pcd, .bin, .pcd.bin, .csv, .txt, .xyz, .asc, .pts, .npy or .npz.
    format : str, optional
        One of those suffixes, in place of the file's own.
    columns : list of str, optional
        Names for the columns of a table, a .bin file or a .npy array: all of them, or those after
        x, y and z. For a .npz archive, the arrays to read, with the points first.

    Returns
    -------
    Cloud
        Its points are float32 if the file stores that, and otherwise float64.

    Raises
    ------
    ValueError
        If the file is empty, cut short, of another format, or an ambiguous table.

    See Also
    --------
    open3dlike.write, open3dlike.dask.read
    """
    _require_path("read", path)
    if columns is not None:
        names = None if isinstance(columns, str) else list(columns)
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f"read: columns must be a list of names, got {columns!r}")
        columns = names
    with naming(path, READING):
        name = format_of(path, format)
        if columns and not all(columns):
            raise ValueError(f"a name in `columns` is empty: {columns}")
        if columns and not _FORMATS[name].takes_columns:
            raise ValueError(f"a .{name} file names its own columns, so leave out `columns`")
        with opened(path, name) as file:
            cloud = _FORMATS[name].read(file, columns) if columns else _FORMATS[name].read(file)
    cloud.metadata["format"] = name
    return cloud


def write(
    path: str | os.PathLike[str], cloud: Cloud | ArrayLike, *, format: str | None = None
) -> None:
    """Write a point cloud with all its attributes. A failure leaves an older file as it was.

    Parameters
    ----------
    path : str or Path
        Ends in one of the suffixes that `read` takes.
    cloud : Cloud, or (N, 3) array
    format : str, optional
        One of those suffixes, in place of the file's own.

    Raises
    ------
    ValueError
        If the format cannot hold an attribute, the coordinate system or the coordinates. The
        message names one that can.

    See Also
    --------
    open3dlike.read
    """
    _require_path("write", path)
    checked = Cloud(cloud)
    with naming(path, "written"):
        for name, values in checked.attributes.items():  # The dict may have been filled directly.
            checked.attributes[name] = as_attribute(name, values, len(checked))
        writer = _FORMATS[format_of(path, format)].write
        with replacing(path) as file:
            writer(file, checked)
