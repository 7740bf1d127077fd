"""Writing LAS and LAZ, with laspy and lazrs. A cloud that was read from one keeps its header."""

import io
import math
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, las_read, records
from open3dlike._io.cloud import AXES, Cloud

_NORMALS = ("NormalX", "NormalY", "NormalZ")
_OLD_FORMATS, _NEW_FORMATS = range(6), range(6, 11)
#: These records describe how the old file was compressed.
_STALE_RECORDS = ("laszip encoded", "copc")
_BLOCK_ROWS = 1_000_000
_MINOR_VERSION_AT, _OLD_COUNTS_AT, _WAVEFORMS_START_AT = 25, 107, 227


def _header_for(cloud: Cloud) -> tuple[Any, Any]:
    """The header and the extended records to start from."""
    laspy = records.library("laspy")
    header_bytes, extended_bytes = cloud.metadata.get("las_records", (None, b""))
    if header_bytes:
        header = laspy.LasHeader.read_from(io.BytesIO(header_bytes))
    else:
        header = laspy.LasHeader(version="1.4", point_format=0 if "scan_angle_rank" in cloud else 6)
        header.generating_software = "open3dlike"
        header.global_encoding.wkt = header.point_format.id in _NEW_FORMATS
    extended = las_read.parse_extended_records(header, extended_bytes)
    for vlrs in header.vlrs, extended:
        vlrs[:] = [each for each in vlrs if each.user_id not in _STALE_RECORDS]
    return header, extended


def _fields_of(cloud: Cloud, old_format: Any) -> dict[str, NDArray[Any]]:
    """The attributes, under the names of their dimensions."""
    parts = columns.group([*columns.RGB, *old_format.extra_dimension_names])
    parts.setdefault("normals", list(_NORMALS))
    fields: list[tuple[str, NDArray[Any]]] = []
    for name, given in cloud.attributes.items():
        values = columns.as_numbers(name, given, "LAS")
        if name == "color" and columns.has_color(cloud):
            values = columns.color_in_bits(given, 16)
        if name == "intensity" and columns.exactly(values, np.uint16) is None:
            fields.append((las_read.EXACT_INTENSITY, values))
        elif len(parts.get(name, ())) > 1 and values.shape[1:] == (len(parts[name]),):
            fields += zip(parts[name], values.T, strict=True)
        elif values.ndim == 1 or values.shape[1:] in [(2,), (3,)]:
            fields.append((name, values))
        elif values.ndim != 2 or not values.shape[1]:
            raise columns.cannot_hold("LAS", f"{name!r}, of shape {values.shape}", ".npz")
        elif values.dtype == np.uint8 and 3 < values.shape[1] < 256:
            fields.append((name, values))
        else:
            fields += [(f"{name}[{i}]", each) for i, each in enumerate(values.T)]
    columns.refuse_repeats(name for name, _ in fields)
    return dict(fields)


def _standard_format(old_format: Any, names: set[str]) -> Any:
    """The first point format of the same generation with the old dimensions and those named."""
    laspy = records.library("laspy")
    numbers = _OLD_FORMATS if old_format.id in _OLD_FORMATS else _NEW_FORMATS
    formats = [laspy.PointFormat(number) for number in numbers]
    wanted = names - set(old_format.extra_dimension_names) | {*old_format.standard_dimension_names}
    wanted &= set(formats[-1].dimension_names)
    return next(each for each in formats if wanted <= set(each.dimension_names))


def _on_grid(values: NDArray[Any], scales: Any, offsets: Any, dtype: Any) -> NDArray[Any] | None:
    """The stored numbers that give these values, if there are any."""
    stored = (values - offsets) / scales
    if np.dtype(dtype).kind == "f":
        stored = stored.astype(dtype)
        return stored if np.array_equal(stored * scales + offsets, values, equal_nan=True) else None
    whole = np.rint(stored)
    return columns.exactly(whole, dtype) if (np.abs(stored - whole) < 1e-3).all() else None


def _stored_in(dimension: Any, values: NDArray[Any]) -> NDArray[Any] | None:
    """The values as the dimension holds them, unless one would change."""
    if values.shape[1:] != ((dimension.num_elements,) if dimension.num_elements > 1 else ()):
        return None
    if dimension.dtype is None:  # Some bits of a byte.
        stored = columns.exactly(values, np.uint8)
        return stored if stored is not None and stored.max(initial=0) <= dimension.max else None
    if dimension.is_scaled:
        with np.errstate(invalid="ignore", over="ignore"):
            return _on_grid(values, dimension.scales, dimension.offsets, dimension.dtype.base)
    return columns.exactly(values, dimension.dtype.base)


def _add_dimension(point_format: Any, name: str, values: NDArray[Any]) -> None:
    laspy = records.library("laspy")
    columns.require_name(name, r"[ -~]{1,32}", "LAS")
    if name in point_format.dtype().names or name in laspy.point.dims.OLD_LASPY_NAMES:
        raise columns.cannot_hold("LAS", f"the name {name!r}", "it under another name, or .ply")
    dtype = np.dtype((values.dtype, values.shape[1:]))
    point_format.add_extra_dimension(laspy.ExtraBytesParams(name, dtype))


def _set_dimensions(header: Any, fields: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Gives the header a dimension for each field, and returns the values to store."""
    old_format = header.point_format
    point_format = _standard_format(old_format, set(fields))
    standard = {each.name: each for each in point_format.dimensions[3:]}
    old_extras = {each.name: each for each in old_format.extra_dimensions}
    stored, kept = {}, set()
    for name in [*(each for each in old_extras if each in fields), *fields]:
        dimension = standard.get(name) or old_extras.get(name)
        if name in stored:
            continue
        values = _stored_in(dimension, fields[name]) if dimension else None
        if values is None and name in standard:
            field = standard[name]
            what = (
                f"these values of {name!r}, which point format {point_format.id} keeps as "
                f"{field.dtype or 'integers'} from {field.min} to {field.max}"
            )
            raise columns.cannot_hold("LAS", what, "them under another name, or .ply")
        if values is None:
            _add_dimension(point_format, name, fields[name])
        elif name not in standard:
            point_format.dimensions.append(dimension)
            kept.add(name)
        stored[name] = fields[name] if values is None else values
    _set_format(header, point_format, kept)
    return stored


def _set_format(header: Any, point_format: Any, kept: set[str]) -> None:
    """laspy would describe all extra dimensions anew, with bounds taken from one point."""
    laspy = records.library("laspy")
    vlrs = list(header.vlrs)
    old = header.vlrs.get("ExtraBytesVlr")
    described = {each.format_name(): each for vlr in old for each in vlr.extra_bytes_structs}
    least = 1 if point_format.id < 2 else 2 if point_format.id < 4 else 3
    version = laspy.header.Version(1, max(header.version.minor, least))
    header.set_version_and_point_format(version, point_format)
    place = vlrs.index(old[0]) if old else len(vlrs)
    replacement = []
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        data = b""
        for each in vlr.extra_bytes_structs:
            if each.data_type:
                each.options &= ~(each.MIN_BIT_MASK | each.MAX_BIT_MASK)
            name = each.format_name()
            data += bytes(described.get(name, each) if name in kept else each)
        description = old[0].description if old else vlr.description
        replacement.append(laspy.VLR(vlr.user_id, vlr.record_id, description, data))
    vlrs[place : place + 1] = replacement
    header.vlrs[:] = vlrs


def _new_grid(points: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Steps of a millimetre, or about a millionth of the cloud if that is less."""
    if not len(points):
        return np.full(3, 1e-3), np.zeros(3)
    low, high = points.min(axis=0).astype(np.float64), points.max(axis=0).astype(np.float64)
    with np.errstate(over="ignore"):
        extents = high - low
    if extents.max() > 4.29e6:
        what = f"a cloud that is {extents.max():.3g} wide to the millimetre"
        raise columns.cannot_hold("LAS", what, ".ply or .npz")
    # x and y may be degrees, and z then has another unit.
    sizes = [extents[:2].max(), extents[:2].max(), extents.max()]
    digits = [min(max(6 - math.floor(math.log10(size or 1)), 3), 9) for size in sizes]
    return np.array([float(f"1e-{each}") for each in digits]), np.rint(low / 2 + high / 2)


def _set_grid(header: Any, cloud: Cloud) -> dict[str, NDArray[Any]]:
    """The file's scales and offsets stay as long as the points lie on their grid."""
    if not np.isfinite(cloud.points).all():
        instead = "only the finite rows, or .ply, .pcd or .npz"
        raise columns.cannot_hold("LAS", "NaN or infinite coordinates", instead)
    stored = None
    if "scales" in cloud.metadata:
        scales = np.full(3, cloud.metadata["scales"], np.float64)
        offsets = np.full(3, cloud.metadata.get("offsets", 0), np.float64)
        stored = _on_grid(cloud.points, scales, offsets, np.int32)
    if stored is None:
        scales, offsets = _new_grid(cloud.points)
        stored = np.rint((cloud.points - offsets) / scales).astype(np.int32)
    header.scales, header.offsets = scales, offsets
    return {axis.upper(): each for axis, each in zip(AXES, stored.T, strict=True)}


def _set_crs(header: Any, extended: Any, crs: Any) -> None:
    if (crs or None) == las_read.crs_in([*header.vlrs, *extended]):
        return
    for vlrs in header.vlrs, extended:
        vlrs[:] = [each for each in vlrs if each.user_id != las_read.PROJECTION]
    if not crs:
        return
    laspy = records.library("laspy")
    text = str(crs)
    if "[" not in text:
        system = records.library("pyproj").CRS.from_user_input(crs)
        text = system.to_wkt("WKT1_GDAL") or system.to_wkt()
    header.version = max(header.version, laspy.header.Version(1, 4))
    header.global_encoding.wkt = True
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(text))


def _finish(file: BinaryIO, header: Any, extended: Any, minor_version: int) -> None:
    """What laspy leaves out: version 1.0, the counts that older readers go by, and waveforms."""
    if minor_version == 0 and header.version.minor == 1:  # The two have the same layout.
        file.seek(_MINOR_VERSION_AT)
        file.write(b"\0")
    if header.point_format.id in _OLD_FORMATS and header.point_count < 2**32:
        file.seek(_OLD_COUNTS_AT)
        file.write(struct.pack("<6I", header.point_count, *header.number_of_points_by_return[:5]))
    end = file.seek(0, io.SEEK_END)
    if header.version.minor == 3:
        end += extended.write_to(file, as_extended=True, encoding_errors="ignore")
    for each in reversed(extended):
        end -= 60 + len(each.record_data_bytes())
        if (each.user_id, each.record_id) == ("LASF_Spec", 65535):
            file.seek(_WAVEFORMS_START_AT)
            file.write(struct.pack("<Q", end))


def write(file: BinaryIO, cloud: Cloud, *, compress: bool) -> None:
    laspy = records.library("laspy")
    if compress:
        records.library("lazrs")
    header, extended = _header_for(cloud)
    minor_version = header.version.minor
    stored = _set_grid(header, cloud)
    stored |= _set_dimensions(header, _fields_of(cloud, header.point_format))
    for name in "return_number", "number_of_returns":
        stored.setdefault(name, np.ones(len(cloud), np.uint8))
    _set_crs(header, extended, cloud.metadata.get("crs"))
    # With "ignore", laspy lets the old header's bytes through that are not ASCII.
    with laspy.LasWriter(file, header, compress, closefd=False, encoding_errors="ignore") as writer:
        for start in range(0, len(cloud), _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, len(cloud) - start)
            points = laspy.PackedPointRecord.zeros(count, writer.header.point_format)
            for name, values in stored.items():
                target = points.array if name in points.array.dtype.names else points
                target[name][:] = values[start : start + count]
            writer.write_points(points)
        if header.version.minor >= 4:
            writer.write_evlrs(extended)
    _finish(file, writer.header, extended, minor_version)
