"""The cells of a table as people save it: separators, titles, empty rows and decimal commas."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_choice
from neurodecode._core.labels import folded, quote
from neurodecode._engine.memory import check_memory
from neurodecode._engine.typing import Array, PathLike
from neurodecode.io._files import existing_file, reading

# These mark a gap among numbers. Among words they are words.
_GAPS = frozenset({"", "n/a", "#n/a", "na", "nan", "null", "none"})

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u00a0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SAMPLE_LINES = 200
_BYTES_PER_CHARACTER = 25  # what cells take as Python strings

Row = tuple[int, list[str]]  # a line number and its cells


def is_number(cell: str) -> bool:
    """Tell whether a cell spells a number, with either decimal mark."""
    cell = cell.replace("\u2212", "-")
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Tell whether a cell may stand in a column of numbers."""
    return is_number(cell) or cell.lower() in _GAPS


def _decimal_mark(cell: str) -> str:
    mark = cell[max(cell.rfind("."), cell.rfind(",")) :][:1]
    if mark in (".", ",") and cell.count(mark) > 1 and is_number(cell):
        return "," if mark == "." else "."  # a mark that repeats groups thousands
    plain = mark in (".", ",") and cell.count(mark) == 1 and is_number(cell)
    return mark if plain and not _AMBIGUOUS.fullmatch(cell.replace("\u2212", "-")) else ""


@dataclass
class Cells:
    """A rectangle of text, with the file and lines that it came from."""

    path: Path
    text: Array
    lines: list[int]
    titles: list[list[str]]  # the rows above the rectangle
    decimal: str | None = None

    def pop_header(self) -> list[str]:
        """Remove the first row, and its repeats in a table that was pasted together."""
        names = self.text[0].tolist()
        keep = (self.text != self.text[0]).any(axis=1)
        if len(names) == 1 or all(map(is_value, names)):
            keep[1:] = True
        self.text, self.lines = self.text[keep], np.compress(keep, self.lines).tolist()
        if not self.lines:
            raise ValueError(f"{self.path} has no rows below its header ({quote(names)}).")
        return names

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"line {self.lines[row]} of {self.path}"

    def holds_numbers(self, column: int, share: float = 0.5) -> bool:
        """Tell whether at least a share of the column's values are numbers."""
        cells = self.text[:, column]
        filled = (cell for cell in cells if cell.lower() not in _GAPS)
        values = list(itertools.islice(filled, None if share == 1 else _SAMPLE_LINES))
        if not values:
            return len(set(cells) - {""}) < 2  # one mark of a gap, not words like null and NA
        return sum(map(is_number, values)) >= share * len(values)

    def numbers(self, column: int, name: Any) -> Array:
        """Return a column as float64, with NaN for gaps."""
        cells = self.text[:, column]
        joined = "".join(cells)
        if self.decimal != "," and "_" not in joined and not self._has_commas:
            try:
                return cells.astype(np.float64)
            except ValueError:
                pass  # some cell needs a closer look
        return np.array([self._number(cell, row, column, name) for row, cell in enumerate(cells)])

    def _number(self, cell: str, row: int, column: int, name: Any) -> float:
        if cell.lower() in _GAPS:
            return np.nan
        if not is_number(cell):
            raise ValueError(
                f"Column {name!r} holds numbers, but {self.place(row)} has {cell!r} there. "
                "Correct that cell, or remove the line if it is a note or a second header."
            )
        cell = cell.replace("\u2212", "-")
        if _AMBIGUOUS.fullmatch(cell):
            mark = cell[-4]
            if self._is_decimal_mark(mark, column, f"{cell!r} on {self.place(row)}"):
                return float(cell.replace(",", "."))
            return float(cell.replace(mark, ""))
        if grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        return float(cell.replace(",", "."))

    def _is_decimal_mark(self, mark: str, column: int, where: str) -> bool:
        """Settle a number such as 1,234 by the other numbers of its column, or else the table."""
        if self.decimal is not None:
            return mark == self.decimal
        marks = self._marks[column] or set().union(*self._marks)
        if marks == {mark} or (mark == "." and marks != {","}):
            return True
        raise ValueError(
            f"In {where}, {mark!r} may mark decimals or thousands. Save the numbers with decimal "
            "points and no thousands marks, or read the table with nd.io.read_table(decimal=...)."
        )

    @functools.cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(row) for row in self.text)

    @functools.cached_property
    def _marks(self) -> list[set[str]]:
        """Each column's decimal marks, from the numbers that can be read in one way only."""
        return [set(map(_decimal_mark, set(cells))) - {""} for cells in self.text.T]

    def typed(self, column: int, name: Any, share: float = 0.5) -> Array:
        """Return a column as integers, floats or text, whichever it holds."""
        cells = self.text[:, column]
        if not self.holds_numbers(column, share):
            return np.where((cells == "") | (cells == "n/a"), None, cells)  # type: ignore[call-overload]
        values = self.numbers(column, name)
        whole = all(re.fullmatch(r"[-+]?\d{1,15}", cell) for cell in cells)
        return values.astype(np.int64) if whole else values


def find_column(names: list[Any], wanted: Any, owner: Any, remedy: str) -> int:
    """Return the position of a column, by its exact name or else in any letter case."""
    found = [k for k, name in enumerate(names) if name == wanted] or [
        k for k, name in enumerate(names) if folded(name) == folded(wanted)
    ]
    if len(found) != 1:
        raise ValueError(
            f"{owner} has {len(found) or 'no'} columns named {wanted!r}. "
            f"Its columns are {quote(names, 30)}. {remedy}"
        )
    return found[0]


def read_cells(
    path: PathLike,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    decimal: str | None = None,
    phrases: bool = False,
) -> Cells:
    """Read delimited text or a workbook, less its titles, comments, empty rows and columns.

    With `phrases`, spaces do not separate the cells of a file that holds text alone.
    """
    check_choice(decimal, "decimal", [None, ".", ","])
    file = existing_file(path)
    check_memory(
        file.stat().st_size * _BYTES_PER_CHARACTER,
        f"Reading {file} as a table",
        "For a large file of word vectors use nd.models.WordVectors.",
    )
    excel = file.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    raw = _sheet_rows(file, sheet) if excel else _text_rows(file, encoding, phrases)
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in raw]
    rows = [row for row in rows if any(row[1])]
    if not rows:
        raise ValueError(f"{file} is empty.")
    start = _first_row(rows)
    titles, rows = [cells for _, cells in rows[:start]], rows[start:]
    text = _rectangle(rows, file)
    filled = (text != "").any(axis=0)
    return Cells(file, text[:, filled], [line for line, _ in rows], titles, decimal)


def _sheet_rows(file: Path, sheet: str | int | None) -> Iterator[Row]:
    with reading(file, "an Excel workbook"):
        book = pd.read_excel(file, sheet_name=sheet, header=None, dtype=object, na_filter=False)
    sheets = book if sheet is None else {sheet: book}
    sheets = {name: frame for name, frame in sheets.items() if frame.size}
    if len(sheets) > 1:
        raise ValueError(
            f"{file} has the sheets {quote(sheets)}. Save the table alone, or choose one with "
            "sheet= in nd.io.read_table or nd.io.read_similarity."
        )
    for frame in sheets.values():
        yield from enumerate(([str(cell) for cell in row] for row in frame.to_numpy()), start=1)


def _text_rows(file: Path, encoding: str, phrases: bool) -> Iterator[Row]:
    remedy = "Save it as UTF-8, or pass encoding= to nd.io.read_table or nd.io.read_similarity."
    try:
        text = file.read_text(encoding=encoding).removeprefix("\ufeff").rstrip("\x1a")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{file} is not {encoding} text ({error}). {remedy}") from None
    if "\0" in text:
        raise ValueError(f"{file} is not {encoding} text: it holds null bytes. {remedy}")
    lines = ["" if re.match(r"# |\"?sep=.\"?$", line) else line for line in text.split("\n")]
    separator = _separator([line for line in lines if line.strip()][:_SAMPLE_LINES], phrases)
    reader = _split(lines, separator, strict=separator != "\t")
    try:
        for cells in reader:
            if any("\n" in cell and cell.count(separator) >= len(cells) - 1 for cell in cells):
                raise csv.Error("a quoted cell swallows whole rows")
            yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(
            f"{file} has an unmatched quotation mark on or above line {reader.line_num} ({error})."
        ) from None


def _split(lines: list[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    lines = [line.rstrip(" ") + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str], phrases: bool) -> str:
    """Return the separator that gives the most lines one same number of cells."""

    def agreement(separator: str) -> int:
        try:
            width, count = _commonest([len(cells) for cells in _split(lines, separator)])
        except csv.Error:
            return 0
        return count if width > 1 else 0

    best = max("\t;|,", key=agreement)
    if not agreement(best) and not any('"' in line for line in lines):
        rows = [line.split() for line in lines]
        numbered = 2 * sum(any(map(is_number, row)) for row in rows) >= len(rows)
        if not numbered and (phrases or len(set(map(len, rows))) > 1):
            return best  # one word or phrase a line
    only_decimal_commas = not any(re.search(r"\D,|,\D", line) for line in lines[-3:])
    may_be_spaced = not agreement(best) or (best == "," and only_decimal_commas)
    return " " if may_be_spaced and agreement(" ") > agreement(best) else best


def _commonest(widths: list[int]) -> tuple[int, int]:
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(0, 0))


def _extent(cells: list[str]) -> int:
    """Count the cells up to the last that is filled."""
    return next(k for k in range(len(cells), 0, -1) if cells[k - 1])


def _first_row(rows: list[Row]) -> int:
    """Find the first row that is no title: it is as wide as most, or it holds data."""
    extents = [_extent(cells) for _, cells in rows[:_SAMPLE_LINES]]
    width, _ = _commonest(extents)
    start = next(k for k, extent in enumerate(extents) if extent >= width)
    if width == 1:
        return start
    # A title can be as wide as a narrow table. An empty line then sets it off from the header.
    texts = itertools.takewhile(
        lambda k: not any(map(is_number, rows[k][1])), range(start, len(extents))
    )
    if start < (last := max(texts, default=start)) < len(extents) - 1:
        set_off = rows[last][0] > rows[last - 1][0] + 1 and rows[last + 1][0] == rows[last][0] + 1
        if set_off and extents[last] >= width and not any(map(is_value, rows[last][1][1:width])):
            return last
    length = len(rows[start][1])
    headerless = any(is_number(cell) and not cell.isdecimal() for cell in rows[start][1])
    while start:  # a row of data whose last cells are empty is not a title
        cells = rows[start - 1][1]
        mostly_filled = len(cells) == length and 2 * sum(map(bool, cells)) > width + 1
        adjoins = headerless and len(cells) == length and rows[start - 1][0] + 1 == rows[start][0]
        rated = adjoins and all(map(is_value, cells[1:])) and any(map(is_number, cells[1:]))
        if not (mostly_filled or rated or all(map(is_value, cells))):
            break
        start -= 1
    return start


def _rectangle(rows: list[Row], file: Path) -> Array:
    first_line, first = rows[0]
    width = max(_extent(first), min(len(cells) for _, cells in rows))
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise ValueError(
                f"Line {line} of {file} has {len(cells)} cells ({quote(cells, 4)}), but line "
                f"{first_line} has {width}. Give each row one cell a column, put quotes around "
                "cells that hold the separator, and remove notes."
            )
    return np.array([cells[:width] for _, cells in rows], dtype=object)
