"""Writing tables of text. Floats get the shortest digits that read back as the same number."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import AXES, Cloud

#: A .pts file has no header, so the number of its columns says what they are.
PTS_COLUMNS = {
    len(names): names for names in [AXES, (*AXES, "intensity"), (*AXES, "intensity", *columns.RGB)]
}
#: One line, and nothing that a spreadsheet would take for a formula.
_TEXT = r"(?![=+@-])[^\x00-\x1f]*"


def _checked_columns(cloud: Cloud) -> dict[str, NDArray[Any]]:
    columns.refuse_crs(cloud, "a table")
    if not len(cloud):
        raise columns.cannot_hold("a table", "a cloud without points", ".ply or .npz")
    flat = columns.flatten(cloud, "a table")
    for name, values in flat.items():
        columns.require_name(name, rf"(?!\s){_TEXT}(?<!\s)", "a table")
        if values.dtype.kind != "U":
            flat[name] = columns.as_numbers(name, values, "a table")
            continue
        for text in np.unique(values).tolist():
            if not re.fullmatch(_TEXT, text):
                raise columns.cannot_hold("a table", f"the text {text!r} in {name!r}", ".npz")
    return flat


def _write(
    file: BinaryIO, flat: dict[str, NDArray[Any]], delimiter: str, first_row: Sequence[Any]
) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    if first_row:
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerow(first_row)
    writer = csv.writer(
        text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    try:
        for block in records.in_blocks(flat, len(flat["x"])):
            writer.writerows(zip(*(each.tolist() for each in block.values()), strict=True))
    finally:
        text.detach()


def write_csv(file: BinaryIO, cloud: Cloud) -> None:
    flat = _checked_columns(cloud)
    _write(file, flat, ",", list(flat))


def write_text(file: BinaryIO, cloud: Cloud) -> None:
    flat = _checked_columns(cloud)
    _write(file, flat, " ", list(flat) if cloud.attributes else [])


def write_pts(file: BinaryIO, cloud: Cloud) -> None:
    flat = _checked_columns(cloud)
    for names in PTS_COLUMNS.values():
        if set(names) == set(flat):
            return _write(file, {name: flat[name] for name in names}, " ", [len(cloud)])
    what = f"the attributes {list(cloud.attributes)}, only intensity, or intensity and color"
    raise columns.cannot_hold("a .pts file", what, ".csv or .ply")
