"""Between a cloud and the flat, named columns that most formats hold."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike._io.cloud import AXES, Cloud, coordinate_dtype

RGB = ("red", "green", "blue")
#: How files spell the columns of the common attributes, in lower case.
_SPELLINGS: dict[str, list[tuple[str, ...]]] = {
    "color": [RGB, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")],
    "normals": [
        ("nx", "ny", "nz"),
        ("normal_x", "normal_y", "normal_z"),
        ("normalx", "normaly", "normalz"),
    ],
    "intensity": [("intensity",), ("scalar_intensity",)],
}


def find(names: Sequence[str], wanted: Sequence[str]) -> list[str] | None:
    """The names that spell those wanted, in any letter case, if all are there."""
    spelled = {name.lower(): name for name in reversed(names)} | {name: name for name in names}
    return [spelled[each] for each in wanted] if spelled.keys() >= set(wanted) else None


def refuse_repeats(names: Iterable[str]) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}")


def numbered(count: int) -> list[str]:
    """Names for columns that have none."""
    return [*AXES, *(f"column_{i + 1}" for i in range(3, count))][:count]


def named_by_user(columns: Sequence[str], count: int | None = None) -> list[str]:
    """All names, from `columns`, which may leave out a leading x, y and z."""
    names = list(columns) if find(columns, "xy") else [*AXES, *columns]
    if count not in (None, len(names)):
        raise ValueError(f"it has {count} columns, but `columns` gives {len(names)}: {names}")
    return names


def group(names: Sequence[str]) -> dict[str, list[str]]:
    """For each attribute, the columns that make it up, in the order of the file."""
    parts: dict[str, list[str]] = {}
    for attribute, spellings in _SPELLINGS.items():
        for spelling in spellings:
            if attribute not in names and (found := find(names, spelling)):
                parts.setdefault(attribute, found)
    for name in names:
        stem = name.removesuffix("[0]")
        if stem != name and stem and stem not in (*names, *parts, *AXES):
            parts[stem] = []
            while (part := f"{stem}[{len(parts[stem])}]") in names:
                parts[stem].append(part)
    owners = {part: attribute for attribute, each in parts.items() for part in each}
    return {owners.get(name, name): parts.get(owners.get(name, ""), [name]) for name in names}


class Collector:
    """Fills a cloud from blocks of rows, so that a file's own layout is never held whole."""

    def __init__(self, names: Sequence[str], expected: int) -> None:
        refuse_repeats(names)
        axes = find(names, AXES) or find(names, "xy")
        if not axes:
            raise ValueError(f"it has no x and y among its columns {list(names)}")
        # No attribute has an empty name, so that stands for the points.
        self._parts = {"": axes, **group([name for name in names if name not in axes])}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._room = expected
        self.count = 0

    def add(self, block: Mapping[str, NDArray[Any]] | NDArray[Any]) -> None:
        rows = slice(self.count, self.count + len(block[self._parts[""][0]]))
        if rows.stop > self._room:
            self._resize(rows.stop + rows.stop // 8)
        for name, parts in self._parts.items():
            columns = [block[part] for part in parts]
            array = self._array_for(name, columns)
            if array.ndim == columns[0].ndim:
                array[rows] = columns[0]
            else:
                for place, column in enumerate(columns):
                    array[rows, place] = column
        self.count = rows.stop

    def _array_for(self, name: str, columns: list[NDArray[Any]]) -> NDArray[Any]:
        array = self._arrays.get(name)
        if array is not None and all(each.dtype == array.dtype for each in columns):
            return array
        dtype = np.result_type(*columns).newbyteorder("=")
        if array is None and not name:
            allocate = np.empty if len(columns) == 3 else np.zeros  # A flat scan has z = 0.
            array = allocate((self._room, 3), coordinate_dtype(dtype))
        elif array is None:
            is_stacked = len(columns) > 1 or self._parts[name] == [f"{name}[0]"]
            shape = (len(columns),) if is_stacked else columns[0].shape[1:]
            array = np.empty((self._room, *shape), dtype)
        elif name and array.dtype != dtype:  # A table's column may turn out to have fractions.
            common = np.result_type(array, dtype)
            for each in array[: self.count], *columns:
                require_exact(name, each, common)
            array = array.astype(common, copy=False)
        self._arrays[name] = array
        return array

    def _resize(self, room: int) -> None:
        for array in self._arrays.values():
            array.resize((room, *array.shape[1:]), refcheck=False)
        self._room = room

    def finish(self) -> Cloud:
        """At least one block must have been added, which may be empty."""
        self._resize(self.count)
        cloud = Cloud(self._arrays.pop(""))
        cloud.attributes = self._arrays
        return cloud


def collect(
    names: Sequence[str], blocks: Iterable[Mapping[str, NDArray[Any]] | NDArray[Any]], count: int
) -> Cloud:
    collector = Collector(names, count)
    for block in blocks:
        collector.add(block)
    require_count(collector.count, count)
    return collector.finish()


def require_count(found: int, promised: int) -> None:
    if found != promised:
        cause = "it is cut short: " if found < promised else ""
        raise ValueError(f"{cause}it announces {promised:,} points, but holds {found:,}")


def cannot_hold(format_name: str, what: str, instead: str) -> ValueError:
    return ValueError(f"{format_name} cannot hold {what}; write {instead} instead")


def refuse_crs(cloud: Cloud, format_name: str) -> None:
    if cloud.metadata.get("crs"):
        instead = 'the cloud after `del cloud.metadata["crs"]`, or .laz, .ply or .npz'
        raise cannot_hold(format_name, "the coordinate system", instead)


def flatten(
    cloud: Cloud, format_name: str, normals: Sequence[str] = ("nx", "ny", "nz")
) -> dict[str, NDArray[Any]]:
    """The reverse of a `Collector`."""
    columns = list(zip(AXES, cloud.points.T, strict=True))
    for name, values in cloud.attributes.items():
        if values.ndim == 1:
            columns.append((name, values))
            continue
        if values.ndim > 2 or not values.shape[1]:
            raise cannot_hold(format_name, f"{name!r}, of shape {values.shape}", ".npz")
        parts = {"color": RGB, "normals": normals}.get(name, ())
        if len(parts) != values.shape[1]:
            parts = [f"{name}[{i}]" for i in range(values.shape[1])]
        columns += zip(parts, values.T, strict=True)
    refuse_repeats(name for name, _ in columns)
    return dict(columns)


def require_name(name: str, pattern: str, format_name: str) -> None:
    if not re.fullmatch(pattern, name):
        raise cannot_hold(format_name, f"the name {name!r}", "it under another name, or .npz")


def as_numbers(name: str, values: NDArray[Any], format_name: str) -> NDArray[Any]:
    """In one of the ten dtypes that binary formats share."""
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        instead = ".csv or .npz" if values.dtype.kind == "U" else ".npz"
        raise cannot_hold(format_name, f"{name!r}, of dtype {values.dtype}", instead)
    code = values.dtype.str[1:]
    return values.astype({"b1": "u1", "f2": "f4"}.get(code, code), copy=False)


def exactly(values: NDArray[Any], dtype: Any) -> NDArray[Any] | None:
    """The numbers in that dtype, unless one would change."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        back = cast.astype(values.dtype)
    # == would round both sides alike, so cast back. That hides only a change of sign.
    is_same = np.array_equal(back, values, equal_nan=True) and ((cast < 0) == (values < 0)).all()
    return cast if is_same else None


def require_exact(name: str, values: NDArray[Any], dtype: Any) -> None:
    if exactly(values, dtype) is None:
        raise ValueError(f"{name!r} has long integers, which its fractions or gaps would round")


def has_color(cloud: Cloud) -> bool:
    return "color" in cloud and cloud["color"].shape[1:] == (3,)


def color_in_bits(color: NDArray[Any], bits: int) -> NDArray[Any]:
    """Floats up to 1, or numbers up to 255 or 65535, as integers of 8 or 16 bits."""
    dtype = np.dtype(f"u{bits // 8}")
    if color.dtype == dtype:
        return color
    if color.dtype.kind not in "biuf" or not ((color >= 0) & (color <= 65535)).all():
        raise ValueError("'color' must hold floats from 0 to 1, or numbers from 0 to 65535")
    most = color.max(initial=0)
    if color.dtype.kind in "bf" and most <= 1:
        return np.asarray(np.rint(color * np.float64(2**bits - 1)), dtype)
    wide = np.rint(color).astype(np.uint16) if color.dtype.kind == "f" else color.astype(np.uint16)
    if most <= 255:  # Many LAS files hold 8-bit colours in their 16-bit fields.
        wide *= 257
    return (wide >> (16 - bits)).astype(dtype)
