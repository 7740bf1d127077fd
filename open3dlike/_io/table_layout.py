"""From the first lines of a table: its delimiter, where its rows begin, and the columns' names."""

import collections
import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from open3dlike._io import columns
from open3dlike._io.cloud import AXES

_NO_ROWS = "it has no rows of two or more numbers"
#: An empty cell, as programs write it, or a spreadsheet's error such as #DIV/0!.
_MISSING = re.compile(r"|n/?a|nan|null|none|#n/a|#[a-z/0]+[!?]", re.I)
_COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")
#: In order of preference. None stands for any run of spaces and tabs.
_DELIMITERS = (";", "\t", ",", "|", None)
#: A number as any language writes it.
_NUMBER = re.compile(
    r"[-+\u2212]?([.,]?\d+([.,'\xa0\u202f]\d+)*\.?(e[-+]?\d+)?|nan|inf(inity)?)", re.I
)
_AXIS_NAMES = {
    "x": r"x|easting|east|points[:_]0",
    "y": r"y|northing|north|points[:_]1",
    "z": r"z|elevation|elev|altitude|points[:_]2",
}
_UNIT = r"( *[(\[].*[)\]]|_(m|cm|mm|ft))?"


@dataclass
class Layout:
    delimiter: str | None
    #: The number of lines before the first row.
    start: int
    #: For each column. One that has no name, and no value in the first rows, has "".
    names: list[str]
    #: The cells of the header, if there is one.
    header: list[str] | None
    #: The number of points that a line above the rows announces.
    count: int | None
    #: The first rows that are as wide as `names`.
    sample: list[list[str]]


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    if delimiter is None:
        line, delimiter = line.replace("\t", " ").strip(), " "
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def _count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _choose_delimiter(lines: list[str]) -> str | None:
    """The one that gives the most numbers, and then rows of one width."""

    def merit(delimiter: str | None) -> tuple[int, int]:
        rows = [split(line, delimiter) for line in lines if not is_comment(line)]
        rows = [cells for cells in rows if _count_numbers(cells) >= 2]
        return sum(map(_count_numbers, rows)), -len(set(map(len, rows)))

    return max(_DELIMITERS, key=merit)


def _with_axes(cells: list[str]) -> list[str] | None:
    """The names, with the coordinates as x, y and z, if at least x and y are among them."""
    names = list(cells)
    for axis, pattern in _AXIS_NAMES.items():
        found = [cell for cell in cells if cell == axis]
        found = found or [cell for cell in cells if re.fullmatch(axis + _UNIT, cell, re.I)]
        found = found or [cell for cell in cells if re.fullmatch(f"({pattern}){_UNIT}", cell, re.I)]
        if len(found) > 1:
            raise ValueError(f"its header has several columns that could be {axis}: {found}")
        if found:
            names[cells.index(found[0])] = axis
    return names if {"x", "y"} <= set(names) else None


def _header_cells(line: str, delimiter: str | None) -> list[str]:
    """CloudCompare and NumPy write the header as a comment. NumPy's is free text."""
    line = re.sub(r"^( *\"?)(#+|//) *", r"\1", line)
    if delimiter is None:
        if '"' not in line:
            line = re.sub(r" +(?=[(\[])", "", line)  # "X (m)" is one name.
        return split(line, "," if re.match(r"\w+,", line) else None)
    return split(line, delimiter if delimiter in line else None)


def _find_header(
    above: list[str], delimiter: str | None, width: int, is_named: bool
) -> tuple[list[str] | None, list[str] | None]:
    """Its cells, and the names that they give. A line with other words may be a title."""
    worded = [line for line in above if re.search(r"[^\W\d]", line)]
    for line in reversed(worded):
        cells = _header_cells(line, delimiter)
        if is_named:
            return cells, None
        names = _with_axes(cells)
        if names and (len(cells) == width or not is_comment(line) or names[:2] == ["x", "y"]):
            return cells, names
    if worded and not is_comment(worded[-1]):
        cells = split(worded[-1], delimiter)
        if len(cells) == width and sum(map(bool, cells)) > 1 and not _count_numbers(cells):
            raise ValueError(f"its header {cells} has no x and y; name the columns with `columns`")
    return None, None


def _first_row(lines: list[str], rows: list[list[str]], width: int, delimiter: str | None) -> int:
    """A title may have numbers in it, but a row with a mistake must not pass for one."""
    doubtful = None
    for place, (line, cells) in enumerate(zip(lines, rows, strict=True)):
        numbers, filled = _count_numbers(cells), sum(map(bool, cells))
        if is_comment(line) or not filled:
            continue
        if not is_number(cells[0]) and _with_axes(_header_cells(line, delimiter)):
            return place + 1
        if filled < 2:
            continue
        if len(cells) == width and (numbers == filled or numbers > 2):
            return place if doubtful is None else doubtful
        is_like_a_row = len(cells) == width and (numbers > 1 or is_number(cells[0]))
        if doubtful is None and (numbers == filled or is_like_a_row):
            doubtful = place
    if doubtful is None:
        raise ValueError(_NO_ROWS)
    return doubtful


def _default_names(
    filled: list[int], width: int, given: Sequence[str] | None, usual: Mapping[int, Sequence[str]]
) -> list[str]:
    """`filled` are the columns that have values."""
    if given:
        plain = columns.named_by_user(given, len(filled))
        axes = columns.find(plain, AXES) or columns.find(plain, "xy") or []
        plain = [name.lower() if name in axes else name for name in plain]
    else:
        plain = list(usual.get(len(filled)) or columns.numbered(len(filled)))
    by_place = dict(zip(filled, plain, strict=True))
    return [by_place.get(place, "") for place in range(width)]


def _fit_names(names: list[str], filled: list[int], width: int) -> list[str]:
    """The header or the rows may end in empty cells that the other lacks."""
    if any(names[width:]) or max(filled) >= len(names):
        raise ValueError(
            f"its header has {len(names)} names, but its rows have {width} cells; "
            "if they have decimal commas, divide them by semicolons"
        )
    if "z" not in names and len(filled) > 2:
        raise ValueError(f"its header {names} has no z; name the columns with `columns`")
    names = (names + [""] * width)[:width]
    return [name or (f"column_{i + 1}" if i in filled else "") for i, name in enumerate(names)]


def find_layout(
    lines: list[str], given: Sequence[str] | None, usual: Mapping[int, Sequence[str]]
) -> Layout:
    """`usual` has the names of the columns for some widths, if the table has no header."""
    if lines and lines[0].lower().startswith("ncols"):
        raise ValueError("it is an Esri raster, whose rows are no points")
    delimiter = _choose_delimiter(lines)
    rows = [split(line, delimiter) for line in lines]
    numeric = {
        place: cells
        for place, cells in enumerate(rows)
        if _count_numbers(cells) >= 2 and not is_comment(lines[place])
    }
    widths = collections.Counter(map(len, numeric.values()))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    start = _first_row(lines, rows, width, delimiter)
    sample = [cells for place, cells in numeric.items() if place >= start and len(cells) == width]
    if not sample:
        raise ValueError(_NO_ROWS)
    filled = [place for place in range(width) if any(cells[place] for cells in sample)]
    header, names = _find_header(lines[:start], delimiter, width, bool(given))
    names = (
        _fit_names(names, filled, width) if names else _default_names(filled, width, given, usual)
    )
    counts = [cells[0] for cells in rows[:start] if cells and not any(cells[1:])]
    count = next((int(each) for each in reversed(counts) if each.isdecimal()), None)
    return Layout(delimiter, start, names, header, count, sample)
