"""Reading tables of text.

NumPy's loadtxt reads each block of lines. One that it refuses is read again cell by cell, which
allows for empty cells and rows, comments and grouped digits, or else names the line at fault.
"""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from open3dlike._io import columns, records
from open3dlike._io.cloud import AXES, Cloud
from open3dlike._io.table_layout import (
    Layout,
    find_layout,
    is_comment,
    is_missing,
    is_number,
    split,
)
from open3dlike._io.table_write import PTS_COLUMNS

_HEAD_LINES = 200
_INTEGER = re.compile(r"[-+]?\d+")
#: Up to here, float64 holds every integer.
_EXACT = 2**53


def _decimal_mark(cells: Iterable[str], delimiter: str | None) -> tuple[str | None, bool]:
    """The mark, if any cell shows it, and whether the other one is seen to group digits."""
    marked = [cell for cell in cells if is_number(cell) and ("," in cell or "." in cell)]
    for cell in marked:
        marks = re.findall(r"[.,]", cell)
        if len(marks) > 1:
            return marks[-1] if marks[0] != marks[-1] else ",."[marks[0] == ","], True
    if not marked:
        return None, False
    could_be_grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
    telling = next((cell for cell in marked if not could_be_grouped(cell)), None)
    if telling is None and "," in marked[0] and delimiter != ";":
        raise ValueError(
            f"{marked[0]!r} is ambiguous, since the comma may group thousands; "
            "save the table with decimal points, or with semicolons between the cells"
        )
    return "," if "," in (telling or marked[0]) else ".", False


def _is_text(cells: list[str]) -> bool:
    """Among measurements a word is a mistake, but a few whole numbers may be among names."""
    numbers = list(filter(is_number, cells))
    return 2 * len(numbers) <= len(cells) > 0 and all(map(_INTEGER.fullmatch, numbers))


class _Rows:
    """Turns blocks of lines into columns."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.announced = layout.count
        self.mark: str | None = None
        self.is_grouped = False
        samples = {
            place: [row[place] for row in layout.sample if not is_missing(row[place])]
            for place, name in enumerate(layout.names)
            if name not in AXES
        }
        self.texts = {i for i, cells in samples.items() if not layout.names[i] or _is_text(cells)}
        self._learn_mark(layout.sample)
        has_fraction = re.compile(f"[{self.mark or '.'}a-z]", re.I).search
        self.integers = {
            place
            for place, cells in samples.items()
            if cells and place not in self.texts and not any(map(has_fraction, cells))
        }

    def _learn_mark(self, rows: list[list[str]]) -> None:
        cells = (cell for row in rows for i, cell in enumerate(row) if i not in self.texts)
        self.mark, self.is_grouped = _decimal_mark(cells, self.layout.delimiter)

    def read(self, lines: list[str], first_line: int) -> dict[str, NDArray[Any]]:
        try:
            arrays = self._read_at_once(lines)
        except ValueError:
            arrays = self._read_by_cell(lines, first_line)
        named = {}
        for place, (name, values) in enumerate(zip(self.layout.names, arrays, strict=True)):
            if name:
                named[name] = values
            elif (values != "").any():
                raise ValueError(
                    f"column {place + 1} has no name, and is empty at first but not after line "
                    f"{first_line}; give it a name in a header"
                )
        return named

    def _read_at_once(self, lines: list[str]) -> list[NDArray[Any]]:
        layout = self.layout
        if not any(map(str.strip, lines)):
            raise ValueError("no rows")
        if self.mark == ",":
            text = "".join(lines)
            if "." in text or any(layout.names[place] for place in self.texts):
                raise ValueError("not every comma is a decimal mark")
            lines = text.replace(",", ".").split("\n")
        dtype = [(f"f{i}", object if i in self.texts else float) for i in range(len(layout.names))]
        table = np.loadtxt(lines, dtype, None, layout.delimiter, ndmin=1, quotechar='"')
        arrays = [table[name] for name, _ in dtype]
        for place in self.texts:
            arrays[place] = np.char.strip(arrays[place].astype(str))
        for place in self.integers:
            if (np.abs(arrays[place]) >= _EXACT).any():
                raise ValueError("an integer may be rounded")
            if (whole := columns.exactly(arrays[place], np.int64)) is not None:
                arrays[place] = whole
        return arrays

    def _rows_in(self, lines: list[str], first_line: int) -> dict[int, list[str]]:
        layout, rows = self.layout, {}
        width = len(layout.names)
        for number, line in enumerate(lines, first_line):
            cells = split(line.rstrip("\x1a"), layout.delimiter)  # DOS ends a file with that.
            if not any(cells) or is_comment(line) or cells == layout.header:
                continue
            if len(cells) == 1 and cells[0].isdecimal() and self.announced is not None:
                self.announced += int(cells[0])  # A .pts file has a count before each scan.
                continue
            if any(cells[width:]) or any(layout.names[len(cells) :]):
                raise ValueError(
                    f"line {number} has {len(cells)} cells, where the others have {width}, "
                    f"so the table is cut short or damaged: {line.strip()[:80]!r}"
                )
            rows[number] = (cells + [""] * width)[:width]
        return rows

    def _number(self, cell: str) -> int | float:
        if is_missing(cell):
            return np.nan
        cell = cell.replace("\u2212", "-")
        mark = self.mark or "."
        other = "." if mark == "," else ","
        groupers = "' \xa0\u202f" + (other if self.is_grouped else "")
        if re.fullmatch(rf"[-+]?\d{{1,3}}([{groupers}]\d{{3}})+([{mark}]\d*)?", cell):
            cell = re.sub(f"[{groupers}]", "", cell)
        if not is_number(cell):
            raise ValueError("is not a number")
        if other in cell or cell.count(mark) > 1:
            raise ValueError(f"is ambiguous, since other numbers have the decimal mark {mark!r}")
        return int(cell) if _INTEGER.fullmatch(cell) else float(cell.replace(mark, "."))

    def _numbers(self, rows: dict[int, list[str]], place: int) -> NDArray[Any]:
        name, values = self.layout.names[place], []
        for number, cells in rows.items():
            try:
                values.append(self._number(cells[place]))
            except ValueError as error:
                raise ValueError(
                    f"line {number}: {cells[place][:40]!r} in {name!r} {error}"
                ) from None
        if place not in self.integers:
            return np.array(values, np.float64)
        if all(isinstance(each, int) for each in values):
            return np.array(values, np.uint64 if max(values, default=0) >= 2**63 else np.int64)
        whole = np.array([abs(each) for each in values if isinstance(each, int)], np.uint64)
        columns.require_exact(name, whole, np.float64)
        return np.array(values, np.float64)

    def _read_by_cell(self, lines: list[str], first_line: int) -> list[NDArray[Any]]:
        rows = self._rows_in(lines, first_line)
        if self.mark is None:
            self._learn_mark(list(rows.values()))
        return [
            np.array([cells[place] for cells in rows.values()], str)
            if place in self.texts
            else self._numbers(rows, place)
            for place in range(len(self.layout.names))
        ]


def _read_lines(text: io.TextIOWrapper, given: Sequence[str] | None, is_pts: bool) -> Cloud:
    head = list(itertools.islice(text, _HEAD_LINES))
    if any("\0" in line for line in head):
        raise ValueError("it is not UTF-8 text: it has zero bytes")
    layout = find_layout(head, given, PTS_COLUMNS if is_pts else {})
    rows = _Rows(layout)
    collector = columns.Collector([name for name in layout.names if name], 0)
    lines, number, last = head[layout.start :], layout.start + 1, ""
    while lines:
        collector.add(rows.read(lines, number))
        number, last = number + len(lines), lines[-1]
        lines = list(itertools.islice(text, records.BLOCK_LINES))
    ends_early = layout.delimiter and last.rstrip(" ").endswith(layout.delimiter)
    if (
        ends_early
        and any(split(last, layout.delimiter))
        and all(row[-1] for row in layout.sample[:-1])
    ):
        raise ValueError(f"it is cut short: line {number - 1} ends before its last cell")
    if rows.announced is not None:
        columns.require_count(collector.count, rows.announced)
    return collector.finish()


def read(file: BinaryIO, given: Sequence[str] | None = None, *, is_pts: bool = False) -> Cloud:
    is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    file.seek(0)
    try:
        with io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig") as text:
            cloud = _read_lines(text, given, is_pts)
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as that") from None
    if columns.has_color(cloud) and cloud["color"].dtype == np.int64:
        for dtype in np.uint16, np.uint8:
            if (narrow := columns.exactly(cloud["color"], dtype)) is not None:
                cloud["color"] = narrow
    return cloud
