"""NumPy's own files, and the bare float32 rows of KITTI and nuScenes."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import AXES, Cloud

KITTI = (*AXES, "intensity")
NUSCENES = (*KITTI, "ring")
#: An array with more columns than this, and than rows, has its points in the columns.
_MOST_COLUMNS = 8


def _read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    form = np.lib.format
    is_first_version = form.read_magic(file) == (1, 0)
    read_header = form.read_array_header_1_0 if is_first_version else form.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"it is cut short or damaged: it has no room for an array of {shape}")
    records.require_memory(math.prod(shape[:1]), math.prod(shape[1:]) * dtype.itemsize)
    file.seek(0)
    return form.read_array(file, allow_pickle=False)  # type: ignore[no-any-return, unused-ignore]


def _from_columns(whole: Mapping[str, NDArray[Any]]) -> Cloud:
    names = list(whole)
    axes = [whole[name] for name in columns.find(names, AXES) or columns.find(names, "xy") or ()]
    if any(each.ndim != 1 or each.dtype.kind not in "fiu" for each in axes):
        raise ValueError("its x, y and z must each be one row of real numbers")
    count = len(axes[0]) if axes else 0
    return columns.collect(names, records.in_blocks(whole, count), count)


def _from_array(array: NDArray[Any], names: Sequence[str] | None) -> Cloud:
    if array.dtype.names and array.ndim == 1:
        fields = array.dtype.names
        names = columns.named_by_user(names, len(fields)) if names else fields
        return _from_columns({name: array[each] for name, each in zip(names, fields, strict=True)})
    is_table = array.ndim == 2 and array.dtype.kind in "fiu" and array.shape[1] >= 2
    is_transposed = is_table and not names and array.shape[1] > max(len(array), _MOST_COLUMNS)
    if not is_table or is_transposed:
        advice = "; if each column is a point, save the transpose" if is_transposed else ""
        raise ValueError(
            "expected real numbers of shape (N, 3) or a little wider, "
            f"got {array.dtype} of shape {array.shape}{advice}"
        )
    width = array.shape[1]
    names = columns.named_by_user(names, width) if names else columns.numbered(width)
    columns.refuse_repeats(names)
    return (
        Cloud(array)
        if tuple(names) == AXES
        else _from_columns(dict(zip(names, array.T, strict=True)))
    )


def read_npy(file: BinaryIO, names: Sequence[str] | None = None) -> Cloud:
    return _from_array(_read_array(file, records.file_size(file)), names)


def write_npy(file: BinaryIO, cloud: Cloud) -> None:
    columns.refuse_crs(cloud, "a .npy array")
    places = columns.numbered(3 + len(cloud.attributes))[3:]
    for (name, values), place in zip(cloud.attributes.items(), places, strict=True):
        if name != place or values.ndim != 1 or values.dtype != cloud.points.dtype:
            raise columns.cannot_hold("a .npy array", f"the attribute {name!r}", ".npz")
    np.save(file, np.column_stack([cloud.points, *cloud.attributes.values()]))


def _points_among(arrays: dict[str, NDArray[Any]]) -> Cloud:
    """Takes the points out of the arrays."""
    names = list(arrays)
    if axes := columns.find(names, AXES) or columns.find(names, "xy"):
        if len({arrays[name].shape for name in axes}) > 1:
            raise ValueError("its x, y and z differ in length")
        return _from_columns({name: arrays.pop(name) for name in axes})
    tables = [name for name, each in arrays.items() if each.ndim == 2 or each.dtype.names]
    found = columns.find(tables, ["points"]) or columns.find(tables, ["xyz"]) or tables
    if len(found) != 1:
        raise ValueError(
            f"none of its arrays {names} is named 'points', or 'x' and 'y'; "
            "say with `columns` which one holds the points"
        )
    return _from_array(arrays.pop(found[0]), None)


def read_npz(file: BinaryIO, names: Sequence[str] | None = None) -> Cloud:
    """`names` are the arrays to read, with the points first."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        for name in names or members:
            if name not in members:
                raise ValueError(f"it has no array {name!r}, only {list(members)}")
            if members[name].header_offset < 0:  # zipfile would pass that on to the system.
                raise ValueError("its table of contents is damaged")
            with archive.open(members[name]) as member:
                arrays[name] = _read_array(member, members[name].file_size)
    if names and arrays[names[0]].ndim == 2:
        cloud = _from_array(arrays.pop(names[0]), None)
    else:
        cloud = _points_among(arrays)
    if "crs" in arrays and arrays["crs"].ndim == 0:
        cloud.metadata["crs"] = str(arrays.pop("crs"))
    for name, values in arrays.items():
        if values.shape[:1] == (len(cloud),) and name not in cloud and not values.dtype.names:
            cloud[name] = values
        else:
            cloud.metadata.setdefault("arrays", {})[name] = values
    return cloud


def write_npz(file: BinaryIO, cloud: Cloud) -> None:
    arrays = [("points", cloud.points), *cloud.attributes.items()]
    arrays += cloud.metadata.get("arrays", {}).items()
    if crs := records.crs_text(cloud, "a .npz archive"):
        arrays.append(("crs", np.array(crs)))
    columns.refuse_repeats(name for name, _ in arrays)
    # np.savez takes the names as keywords, among its own.
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays:
            if "\0" in name:
                raise ValueError(f"no format can hold the name {name!r}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def _has_rings(values: NDArray[Any], width: int) -> bool:
    """Whether the last of `width` columns holds the numbers of a sensor's beams."""
    last = values[width - 1 :: width]
    return len(last) > 20 and bool(last.any() and np.isin(last, np.arange(256)).all())


def read_rows(usual: Sequence[str], file: BinaryIO, names: Sequence[str] | None = None) -> Cloud:
    """Such a file says nothing of itself, so only its size and its numbers can show a mistake."""
    fields = columns.named_by_user(names) if names else list(usual)
    columns.refuse_repeats(fields)
    start = file.read(8000)
    file.seek(0)
    if len(start) > 16 and start.isascii() and b"".join(start.split()).decode().isprintable():
        raise ValueError("it holds text, and not float32; pass format='txt' if that is a table")
    count, rest = divmod(records.file_size(file), 4 * len(fields))
    if rest:
        raise ValueError(
            f"its size is no multiple of {len(fields)} float32 ({', '.join(fields)}): "
            "it is cut short, or has other columns, which `columns` can name"
        )
    values = np.frombuffer(start, "<f4", len(start) // 4)
    if not names and usual == KITTI and _has_rings(values, 5) and not _has_rings(values, 1):
        raise ValueError("it seems to have five columns; pass format='pcd.bin', or `columns`")
    return records.read_binary(file, np.dtype([(name, "<f4") for name in fields]), count, fields)


def _in_float32(points: NDArray[Any]) -> NDArray[np.float32]:
    """Rounding may move a point by half a millimetre, and by less in a small cloud."""
    with np.errstate(over="ignore"):
        narrow = points.astype(np.float32)
    rows = np.isfinite(points).all(axis=1)
    if rows.any():
        moved = np.abs(narrow[rows] - points[rows]).max()
        if moved > min(5e-4, np.ptp(points[rows], axis=0).max() * 1e-5 or 1):
            what = f"these coordinates, which float32 would move by {moved:.2g}"
            raise columns.cannot_hold("a .bin file", what, ".laz, .ply or .pcd")
    return narrow


def write_rows(names: Sequence[str], file: BinaryIO, cloud: Cloud) -> None:
    if not len(cloud):
        raise columns.cannot_hold("a .bin file", "a cloud without points", ".ply or .npz")
    fields = dict(zip(AXES, _in_float32(cloud.points).T, strict=True))
    fields |= dict.fromkeys(names[3:], np.zeros(len(cloud), np.float32))
    for name, values in cloud.attributes.items():
        if name not in names or values.ndim != 1:
            raise columns.cannot_hold("a .bin file", f"the attribute {name!r}", ".ply or .npz")
        narrow = columns.exactly(columns.as_numbers(name, values, "a .bin file"), np.float32)
        if narrow is None:
            what = f"{name!r}, which float32 would round"
            raise columns.cannot_hold("a .bin file", what, "it as float32, or .ply or .npz")
        fields[name] = narrow
    columns.refuse_crs(cloud, "a .bin file")
    records.write_binary(file, fields)
