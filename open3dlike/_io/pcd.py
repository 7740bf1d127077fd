"""PCD. pypcd4 parses and composes the header.

Its own reader gives fewer points for a cut file, and holds a compressed one three times over. So
NumPy and LZF read the rows that the header describes.
"""

import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import AXES, Cloud

_NORMALS = ("normal_x", "normal_y", "normal_z")
_PACKED_COLORS = ("rgb", "rgba")
#: Three bytes of LZF stand for at most 264.
_MOST_COMPRESSION = 88


def _parse_header(lines: list[str]) -> tuple[Any, np.dtype[Any], list[str]]:
    """pypcd4's header, the dtype of a row, and the names of its fields but for padding."""
    words = {line.split()[0]: line.split()[1:] for line in lines}
    fields = words.get("FIELDS", [])
    # Versions before 0.7, which pypcd4 refuses, differ only in that COUNT may be missing.
    known = [f"COUNT{' 1' * len(fields)}", *(x for x in lines if not x.startswith("VERSION"))]
    header = records.library("pypcd4").MetaData.parse_header(known)
    if not len(fields) == len(header.size) == len(header.type) == len(header.count):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT in its header differ in length")
    if header.width * header.height != header.points:
        raise ValueError(
            f"it announces {header.points:,} points, but {header.width:,} by {header.height:,}"
        )
    names = [name for name in fields if name != "_"]
    columns.refuse_repeats(names)
    layout = zip(fields, header.type, header.size, header.count, strict=True)
    dtype = [
        (f"_ {i}" if name == "_" else name, f"<{kind.lower()}{size}", (count,) if count > 1 else ())
        for i, (name, kind, size, count) in enumerate(layout)
    ]
    return header, np.dtype(dtype), names


def _read_compressed(file: BinaryIO, dtype: np.dtype[Any], count: int, names: list[str]) -> Cloud:
    """Two sizes, and then the fields one after the other, compressed as one."""
    sizes = file.read(8)
    packed, whole = struct.unpack("<II", sizes.ljust(8, b"\xff"))
    if packed > records.file_size(file) - file.tell():
        raise ValueError("it is cut short, in its compressed points")
    columns.require_count(min(whole, packed * _MOST_COMPRESSION) // dtype.itemsize, count)
    records.require_memory(count, 2 * dtype.itemsize)
    data = records.library("lzf").decompress(file.read(packed), whole)
    if data is None or len(data) != whole:
        raise ValueError("its compressed points are damaged")
    fields: Any = dtype.fields
    block = {
        name: np.frombuffer(data, dtype[name], count, count * fields[name][1]) for name in names
    }
    return columns.collect(names, records.in_blocks(block, count), count)


def _unpack_color(cloud: Cloud) -> None:
    """Four bytes hold blue, green, red and alpha, whether they are declared a float or not."""
    for name in _PACKED_COLORS:
        packed = cloud.attributes.get(name)
        if packed is not None and packed.strides == (4,) and "color" not in cloud:
            channels = cloud.attributes.pop(name).view(np.uint8).reshape(-1, 4)
            cloud["color"] = np.stack([channels[:, i] for i in (2, 1, 0)], axis=1)
            if name == "rgba":
                cloud.attributes.setdefault("alpha", channels[:, 3].copy())


def read(file: BinaryIO) -> Cloud:
    lines = records.header_lines(file, "DATA")
    header, dtype, names = _parse_header([line for line in lines if line[0] != "#"])
    if header.data == "ascii":
        cloud = records.read_text(file, dtype, header.points, names)
        columns.require_count(len(cloud) + sum(1 for _ in records.filled_lines(file)), len(cloud))
    elif header.data == "binary" or not header.points:
        cloud = records.read_binary(file, dtype, header.points, names)
    else:
        cloud = _read_compressed(file, dtype, header.points, names)
    _unpack_color(cloud)
    comments = records.metadata_in_comments(line[1:].strip() for line in lines if line[0] == "#")
    cloud.metadata = {"width": header.width, "height": header.height, "viewpoint": header.viewpoint}
    if "crs" in comments:
        cloud.metadata["crs"] = comments["crs"]
    return cloud


def _pack_color(attributes: dict[str, NDArray[Any]]) -> tuple[str, NDArray[Any]]:
    """Takes the colour out of the attributes, and its alpha if that is a byte."""
    color = columns.color_in_bits(attributes.pop("color"), 8)
    channels = np.zeros((len(color), 4), np.uint8)
    channels[:, :3] = color[:, ::-1]
    alpha = attributes.get("alpha")
    if alpha is None or alpha.dtype != np.uint8 or alpha.ndim != 1:
        return "rgb", channels.view("<f4")[:, 0]
    channels[:, 3] = attributes.pop("alpha")
    return "rgba", channels.view("<u4")[:, 0]


def _fields(cloud: Cloud) -> dict[str, NDArray[Any]]:
    attributes = dict(cloud.attributes)
    fields = list(zip(AXES, cloud.points.T, strict=True))
    for name, values in cloud.attributes.items():
        if name in _PACKED_COLORS and values.ndim == 1 and values.itemsize == 4:
            raise columns.cannot_hold("PCD", f"{name!r} but as a packed colour", ".ply or .npz")
    if columns.has_color(cloud):
        fields.append(_pack_color(attributes))
    if "normals" in cloud and cloud["normals"].shape[1:] == (3,):
        fields += zip(_NORMALS, attributes.pop("normals").T, strict=True)
    fields += attributes.items()
    columns.refuse_repeats(name for name, _ in fields)
    for name, values in fields:
        columns.require_name(name, r"(?!_$)[A-Za-z0-9_.+-]+", "PCD")
        if values.ndim > 2 or values.shape[1:] == (0,):
            raise columns.cannot_hold("PCD", f"{name!r}, of shape {values.shape}", ".npz")
    return {name: columns.as_numbers(name, values, "PCD") for name, values in fields}


def write(file: BinaryIO, cloud: Cloud) -> None:
    fields = _fields(cloud)
    grid = {key: cloud.metadata.get(key, 0) for key in ("width", "height")}
    if not len(cloud) or grid["width"] * grid["height"] != len(cloud):
        grid = {"width": len(cloud), "height": 1}
    header = records.library("pypcd4").MetaData(
        fields=tuple(fields),
        size=[each.itemsize for each in fields.values()],
        type=[each.dtype.kind.upper() for each in fields.values()],
        count=[each.shape[1] if each.ndim == 2 else 1 for each in fields.values()],
        points=len(cloud),
        viewpoint=tuple(cloud.metadata.get("viewpoint", (0, 0, 0, 1, 0, 0, 0))),
        data="binary",
        **grid,
    )
    comments = [".PCD v0.7 - Point Cloud Data file format", *records.crs_comments(cloud, "PCD")]
    file.write(("".join(f"# {each}\n" for each in comments) + header.compose_header()).encode())
    records.write_binary(file, fields)
