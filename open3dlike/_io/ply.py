"""PLY. trimesh parses the header, and NumPy reads the vertices that it describes.

trimesh's own loader would read the faces too, and refuse those of mixed sizes. Its writer has only
float32 coordinates.
"""

import io
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import Cloud

_TYPES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"},
    **{"i4": "int", "u4": "uint", "f4": "float", "f8": "double"},
}
#: What separates the dtypes of a list's length and of its items, in trimesh's description.
_LIST = ", ($LIST,)"


def _has_list(element: Any) -> bool:
    return any(_LIST in dtype for dtype in element["properties"].values())


def _least_bytes(name: str, element: Any) -> int:
    """Of a binary element. A face has three corners or more, and other lists may be empty."""
    size = 0
    for field, description in element["properties"].items():
        first, _, item = description.partition(_LIST)
        size += np.dtype(first).itemsize
        if item and name == "face" and field.startswith("vertex_ind"):
            size += 3 * np.dtype(item).itemsize
    return int(size * element["length"])


def _require_rest(file: BinaryIO, rest: dict[str, Any], is_text: bool, row_bytes: int) -> None:
    """What follows the vertices must be about what the header says."""
    if is_text:
        surplus = sum(1 for _ in records.filled_lines(file))
        surplus -= sum(element["length"] for element in rest.values())
        has_more_points = surplus > 0
    else:
        surplus = records.file_size(file) - file.tell()
        surplus -= sum(_least_bytes(*each) for each in rest.items())
        has_more_points = surplus >= row_bytes
    if surplus < 0:
        raise ValueError(f"it is cut short, in its elements {list(rest)}")
    if has_more_points and not any(element["length"] for element in rest.values()):
        raise ValueError("it holds more points than it announces")


def _read_whole(file: BinaryIO, ply: Any, count: int) -> Cloud:
    """For vertices that hold lists, or come after other elements."""
    file.seek(0)
    loaded = ply.load_ply(file, fix_texture=False, skip_materials=True)
    vertices = loaded["metadata"]["_ply_raw"]["vertex"]
    block = {}
    for name, description in vertices["properties"].items():
        values = vertices["data"][name]
        if values.dtype.hasobject or (values.dtype.names and np.ptp(values["f0"])):
            raise ValueError(f"its vertices hold lists of unequal lengths in {name!r}")
        if values.dtype.names:
            values = values["f1"]
        block[name] = values if "," in description else values.reshape(-1)
    return columns.collect(list(block), [block], count)


def read(file: BinaryIO) -> Cloud:
    ply = records.library("trimesh.exchange.ply")
    lines = records.header_lines(file, "end_header")
    comments = [line[8:] for line in lines if line.split()[0] == "comment"]
    lines = [line for line in lines if line.split()[0] not in ("comment", "obj_info")]
    elements, is_text, _ = ply._parse_header(io.BytesIO("\n".join(lines).encode()))
    if sum(line.startswith("property") for line in lines) != sum(
        len(element["properties"]) for element in elements.values()
    ):
        raise ValueError("a property in its header is malformed, or has the name of another")
    if "vertex" not in elements:
        raise ValueError(f"it has no vertices, only the elements {list(elements)}")
    names = list(elements)
    before, after = names[: names.index("vertex")], names[names.index("vertex") + 1 :]
    properties, count = elements["vertex"]["properties"], elements["vertex"]["length"]
    if _has_list(elements["vertex"]) or any(elements[name]["length"] for name in before):
        records.require_rows(file, count, len(properties))
        cloud = _read_whole(file, ply, count)
    else:
        dtype = np.dtype(list(properties.items()))
        read_rows = records.read_text if is_text else records.read_binary
        cloud = read_rows(file, dtype, count, list(properties))
        _require_rest(file, {name: elements[name] for name in after}, is_text, dtype.itemsize)
    cloud.metadata = records.metadata_in_comments(comments)
    return cloud


def _as_property(name: str, values: NDArray[Any]) -> NDArray[Any]:
    columns.require_name(name, r"(?!end_header$)[!-~]+", "PLY")
    values = columns.as_numbers(name, values, "PLY")
    if values.dtype.str[1:] in _TYPES:
        return values
    for dtype in "i4", "u4", "f8":
        if (narrow := columns.exactly(values, dtype)) is not None:
            return narrow
    raise columns.cannot_hold("PLY", f"the 64-bit integers of {name!r}", ".pcd, .laz or .npz")


def write(file: BinaryIO, cloud: Cloud) -> None:
    source = cloud.metadata.get("format")
    if columns.has_color(cloud) and cloud["color"].dtype.kind in "iu":
        keeps_16_bits = cloud["color"].dtype == np.uint16 and source in (None, "ply")
        cloud = Cloud(
            cloud, color=columns.color_in_bits(cloud["color"], 16 if keeps_16_bits else 8)
        )
    flat = {name: _as_property(name, each) for name, each in columns.flatten(cloud, "PLY").items()}
    comments = [" ".join(str(each).split()) for each in cloud.metadata.get("comments", ())]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {each}" for each in comments + records.crs_comments(cloud, "PLY")),
        f"element vertex {len(cloud)}",
        *(f"property {_TYPES[each.dtype.str[1:]]} {name}" for name, each in flat.items()),
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    records.write_binary(file, flat)
