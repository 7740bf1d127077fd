"""Reading LAS and LAZ, with laspy and lazrs.

laspy trusts the header: it gives fewer points for a cut file, and allocates whatever is announced.
So the header is held against the file's size first.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import AXES, Cloud

#: The extra dimension that holds an intensity which is no 16-bit integer.
EXACT_INTENSITY = "exact_intensity"
PROJECTION = "LASF_Projection"
_RECORD_HEADER_BYTES = 54
#: More than a table of chunks and an empty chunk take.
_EMPTY_LAZ_BYTES = 200
#: lazrs gives each thread a chunk, which usually has 50,000 points.
_COMPRESSED_BLOCK_ROWS = 1_000_000
#: GeoTIFF's keys, and the metres in its units of length.
_GEOGRAPHIC, _PROJECTED, _VERTICAL, _UNIT, _VERTICAL_UNIT = 2048, 3072, 4096, 3076, 4099
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


class _WholeReads(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > len(self.getbuffer()) - self.tell():
            raise ValueError("it is cut short, in the records after its points")
        return super().read(size)


def _numbers_at(file: BinaryIO, position: int, layout: str) -> tuple[int, ...]:
    if not 0 <= position <= records.file_size(file) - struct.calcsize(layout):
        raise ValueError("it is cut short or damaged: its header points beyond its end")
    file.seek(position)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _extended_records_at(header: Any) -> tuple[int, int]:
    """Their start and count. Version 1.3 can have only one, the waveforms."""
    if header.version.minor == 3 and header.global_encoding.waveform_data_packets_internal:
        start = header.start_of_waveform_data_packet_record
        return start, 1 if start else 0
    return header.start_of_first_evlr, header.number_of_evlrs


def parse_extended_records(header: Any, data: bytes) -> Any:
    count = _extended_records_at(header)[1]
    kind = records.library("laspy.vlrs.vlrlist").VLRList
    return kind.read_from(_WholeReads(data), count, extended=True)


def _require_points(header: Any, end: int) -> None:
    count, surplus = divmod(max(end - header.offset_to_point_data, 0), header.point_format.size)
    if count < header.point_count or not surplus or not header.point_count:
        columns.require_count(count, header.point_count)


def _require_chunks(file: BinaryIO, header: Any) -> None:
    """The points begin with the position of a table of their chunks, which follows them."""
    lazrs = records.library("lazrs")
    description = header.vlrs.get("LasZipVlr")[0].record_data
    if description[0] == 1:  # The first LASzip had no chunks.
        return
    [table] = _numbers_at(file, header.offset_to_point_data, "<q")
    if table == -1:  # A writer that could not seek has put the position last.
        [table] = _numbers_at(file, records.file_size(file) - 8, "<q")
    if _numbers_at(file, table, "<II")[1] > table:  # lazrs would abort for want of memory.
        raise ValueError("its table of compressed chunks is damaged")
    file.seek(header.offset_to_point_data)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(description))
    if sum(size for _, size in chunks) > table:
        raise ValueError("its table of compressed chunks is damaged")
    counts = [count for count, size in chunks if size]
    if header.point_count > sum(counts) or header.point_count < sum(counts[:-1]):
        raise ValueError(
            f"it announces {header.point_count:,} points, but its compressed chunks hold "
            f"{sum(counts[:-1]):,} to {sum(counts):,}"
        )


def _code(keys: dict[int, int], key: int) -> int | None:
    return keys[key] if 1024 <= keys.get(key, 0) < 32767 else None


def geo_keys(vlrs: list[Any]) -> dict[int, int]:
    return {key.id: key.value_offset for each in vlrs for key in getattr(each, "geo_keys", ())}


def crs_in(vlrs: list[Any]) -> str | None:
    """A WKT, or an EPSG code with that of the heights after a plus."""
    vlrs = [each for each in vlrs if each.user_id == PROJECTION]
    for each in vlrs:
        if each.record_id == 2112 and "[" in getattr(each, "string", ""):
            return str(each.string)
    keys = geo_keys(vlrs)
    code = _code(keys, _PROJECTED if _PROJECTED in keys else _GEOGRAPHIC)
    if code is None:
        return records.CUSTOM_CRS if keys.get(_PROJECTED) or keys.get(_GEOGRAPHIC) else None
    vertical = _code(keys, _VERTICAL)
    # GeoTIFF 1.0 also took the codes of ellipsoids and datums, which name no system.
    if vertical is None or 5000 < vertical < 5200:
        return f"EPSG:{code}"
    return f"EPSG:{code}+{vertical}"


def is_same_crs(first: str, second: str) -> bool:
    """One system has many spellings."""
    if first == second or records.CUSTOM_CRS in (first, second):
        return first == second
    return bool(records.library("pyproj").CRS(first).equals(second, ignore_axis_order=True))


def open_checked(file: BinaryIO) -> tuple[Any, dict[str, Any]]:
    """laspy's reader, and the metadata. That has the records as bytes, so it pickles plainly."""
    laspy = records.library("laspy")
    points_start, record_count = _numbers_at(file, 96, "<II")
    if not record_count * _RECORD_HEADER_BYTES < points_start <= records.file_size(file):
        raise ValueError("it is cut short or damaged: it has no room for the records it announces")
    file.seek(0)
    header_bytes = file.read(points_start)
    header = laspy.LasHeader.read_from(io.BytesIO(header_bytes))
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise ValueError(f"it has the scales {header.scales} and the offsets {header.offsets}")
    end, extended_count = _extended_records_at(header)
    end = min(end, records.file_size(file)) if extended_count else records.file_size(file)
    if not header.are_points_compressed:
        _require_points(header, end)
    elif header.point_count:
        _require_chunks(file, header)
    elif end - header.offset_to_point_data > _EMPTY_LAZ_BYTES:
        raise ValueError("it announces 0 points, but holds some; its writer may not have finished")
    file.seek(end)
    extended_bytes = file.read()
    vlrs = [*header.vlrs, *parse_extended_records(header, extended_bytes)]
    metadata = {
        "version": str(header.version),
        "point_format": header.point_format.id,
        "scales": tuple(header.scales.tolist()),
        "offsets": tuple(header.offsets.tolist()),
        "las_records": (header_bytes, extended_bytes),
    }
    if crs := crs_in(vlrs):
        metadata["crs"] = crs
    keys = geo_keys(vlrs)
    if (unit := _METRES.get(keys.get(_UNIT, 0))) is not None:
        metadata["units"] = (unit, unit, _METRES.get(keys.get(_VERTICAL_UNIT, 0), unit))
    file.seek(0)
    return laspy.open(file, closefd=False, read_evlrs=False), metadata


def _blocks(reader: Any, count: int) -> Iterator[dict[str, NDArray[Any]]]:
    header = reader.header
    dimensions = header.point_format.dimensions[3:]
    packed = records.library("laspy.point.dims").get_sub_fields_dict(header.point_format.id)
    step = _COMPRESSED_BLOCK_ROWS if header.are_points_compressed else records.BLOCK_ROWS
    for start in range(0, max(count, 1), step):
        array = reader.read_points(min(step, count - start)).array
        for block in records.in_blocks(
            {name: array[name] for name in array.dtype.names}, len(array)
        ):
            for axis, scale, offset in zip(AXES, header.scales, header.offsets, strict=True):
                block[axis] = block[axis.upper()] * scale
                block[axis] += offset
            # Several fields share a byte, and NumPy is much quicker on bytes that are adjacent.
            block |= {byte: block[byte].copy() for byte in {byte for byte, _ in packed.values()}}
            for name, (byte, field) in packed.items():
                block[name] = (block[byte] & field.mask) // (field.mask & -field.mask)
            for each in dimensions:
                if each.is_scaled:
                    block[each.name] = block[each.name] * each.scales + each.offsets
            yield block


def read_part(reader: Any, start: int, count: int) -> Cloud:
    point_format = reader.header.point_format
    records.require_memory(count, point_format.size + 20)
    if start:
        reader.seek(start)
    names = [*AXES, *list(point_format.dimension_names)[3:]]
    cloud = columns.collect(names, _blocks(reader, count), count)
    if EXACT_INTENSITY in cloud:
        cloud["intensity"] = cloud.attributes.pop(EXACT_INTENSITY)
    return cloud


def read(file: BinaryIO) -> Cloud:
    reader, metadata = open_checked(file)
    cloud = read_part(reader, 0, reader.header.point_count)
    cloud.metadata = metadata
    return cloud
