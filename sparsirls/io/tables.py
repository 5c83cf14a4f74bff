"""Tables in text files, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from sparsirls.core.arrays import Array
from sparsirls.io import numbers

MAX_BYTES = 2**28
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|$)|%|sep=")  # but not a spreadsheet's #DIV/0!
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)

Row = tuple[int, list[str]]  # a line number, and its cells


@dataclass(frozen=True)
class Table:
    """Cells by column, with each row's line in the file, and notes on what was left out."""

    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    decimal: str
    notes: list[str]

    @cached_property
    def plain(self) -> list[Array | None]:
        """Each column that holds nothing but plain numbers, which are much quicker to read."""
        return [numbers.parse_plain(column, self.decimal) for column in self.columns]

    def missing(self, j: int) -> Array:
        """Return a mask of the rows in which column j has no value."""
        if self.plain[j] is not None:
            return np.zeros(len(self.lines), bool)
        return np.array([numbers.is_missing(cell) for cell in self.columns[j]])

    def values(self, j: int) -> Array:
        """Return column j as numbers, with NaN where one is missing."""
        if (plain := self.plain[j]) is not None:
            return plain
        values = {cell: numbers.parse(cell, self.decimal) for cell in set(self.columns[j])}
        for line, cell in zip(self.lines, self.columns[j], strict=True):
            if values[cell] is None and not numbers.is_missing(cell):
                raise ValueError(f"line {line}: {cell!r} in column {self.names[j]} is not a number")
        return np.array(
            [np.nan if values[cell] is None else values[cell] for cell in self.columns[j]]
        )

    def matrix(self) -> Array:
        """Return the whole table as numbers."""
        matrix = np.column_stack([self.values(j) for j in range(len(self.names))])
        if np.isnan(matrix).any():
            i, j = np.argwhere(np.isnan(matrix))[0]
            raise ValueError(f"line {self.lines[i]}: column {self.names[j]} has no value")
        return matrix


def read_table(path: Path, *, needs_header: bool, decimal: str | None = None) -> Table:
    """Read a table, passing over titles, comments, blank rows and a column of row labels."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"text files may hold at most {MAX_BYTES >> 20} MB; use .npy or .mat")
    match = from_bytes(path.read_bytes(), threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None or "\0" in (text := str(match).lstrip("\ufeff").rstrip("\x1a")):
        raise ValueError("it is not a text file; save a spreadsheet as CSV first")
    text = unicodedata.normalize("NFC", text)
    delimiter = _delimiter(text, decimal, needs_header)
    rows = _split(text, delimiter)
    header, rows, notes = _body(rows, needs_header)

    width = max(len(header or ()), Counter(len(cells) for _, cells in rows).most_common(1)[0][0])
    if header and len(header) == width - 1 and _is_index([cells[0] for _, cells in rows]):
        header = ["", *header]  # R's write.table gives row labels no heading
    for line, cells in rows:
        # Only a spreadsheet's habit of dropping empty last cells may shorten a row.
        if len(cells) > len(header or [""] * width) or (len(cells) < width and delimiter is None):
            raise ValueError(
                f"line {line} has {len(cells)} values, but the table has {len(header or [''] * width)} columns"
            )
    columns = [list(column) for column in zip_longest(*(cells for _, cells in rows), fillvalue="")]
    columns += [[""] * len(rows)] * (width - len(columns))
    names = header or [str(j + 1) for j in range(width)]
    kept = [j for j in range(width) if any(columns[j]) or (header and header[j])]
    if header and not header[kept[0]] and len(kept) > 1:
        notes.append("the first column has no heading, and was taken for row labels")
        kept = kept[1:]
    mark = decimal or numbers.decimal_mark(
        ((i, cell) for i, cells in rows for cell in cells), delimiter
    )
    return Table(
        [names[j] for j in kept],
        [columns[j] for j in kept],
        [line for line, _ in rows],
        mark,
        notes,
    )


def _is_index(cells: list[str]) -> bool:
    return cells == [str(i + 1) for i in range(len(cells))]


def _split(text: str, delimiter: str | None) -> list[Row]:
    """Return the rows that hold anything, without their empty last cells."""
    if delimiter is None:
        text = re.sub(r"[ \t]+", " ", text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter or " ", skipinitialspace=True
    )
    rows = []
    for cells in reader:
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells and not _COMMENT.match(cells[0]):
            rows.append((reader.line_num, cells))
    return rows


def _delimiter(text: str, decimal: str | None, has_header: bool) -> str | None:
    """Return the mark that parts most lines, or None for spaces."""
    lines = [
        line.strip()
        for line in text[:1_000_000].splitlines()[:200]
        if re.search(r"\d", line) and line.lstrip()[0] not in "#%"
    ]
    bare = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    for mark in ";\t|":
        if 2 * sum(mark in line for line in bare) > len(bare):
            return mark
    if decimal == "," or 2 * sum("," in line for line in bare) <= len(bare):
        return None
    data = [line for line in bare if not re.search(r"[A-DF-Za-df-z]", line)]
    spaced = data and all(
        re.fullmatch(r"([-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*)+", re.sub(r"\s+", " ", line))
        if len(line) < 40
        else "." not in line
        and all(cell.count(",") < 2 and cell[-1] != "," for cell in line.split())
        for line in data
    )
    if spaced and any(" " in line for line in data):
        return None
    if spaced and not (decimal or has_header):
        raise ValueError(
            f"{data[0]!r} may be two numbers, or one with a decimal comma; give the decimal mark with --decimal"
        )
    return ","


def _body(rows: list[Row], needs_header: bool) -> tuple[list[str] | None, list[Row], list[str]]:
    """Return the header if there is one, the rows of data, and notes on the other rows."""

    def has_numbers(cells: list[str]) -> bool:
        return any(map(numbers.looks_numeric, cells))

    widths = Counter(sum(map(bool, cells)) for _, cells in rows[:1000] if has_numbers(cells))
    if not widths:
        raise ValueError("it holds no numbers")
    usual = max(widths, key=lambda width: (widths[width], width))

    def is_data(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        if needs_header:
            return has_numbers(filled) and len(filled) >= usual
        return 2 * sum(map(numbers.looks_numeric, filled)) > len(filled)

    first = next((i for i, (_, cells) in enumerate(rows) if is_data(cells)), 0)
    # A heading fills its row; a title does not. Pandas leaves the first heading blank.
    full = [i for i in range(first) if sum(map(bool, rows[i][1])) >= max(usual - 1, min(usual, 2))]
    full = [i for i in full if needs_header or len(rows[i][1]) <= usual]
    if needs_header and not full:
        if 2 * sum(map(numbers.looks_numeric, rows[first][1])) > usual:
            raise ValueError("it needs a row of column names above the data")
        full = [first]
    at = (
        next((i for i in reversed(full) if not has_numbers(rows[i][1])), full[-1])
        if full
        else first - 1
    )
    header = rows[at][1] if full else None
    notes = [
        f"line {line} is above the table, and was passed over"
        for line, _ in rows[: at + (not full)]
    ]
    if header and not needs_header:
        notes.append(f"line {rows[at][0]} ({header[0][:30]!r}) was taken for column names")
    body = [row for row in rows[at + 1 :] if row[1] != header]
    while len(body) > 1 and usual > 1:
        line, cells = body[-1]
        is_note = sum(map(bool, cells)) == 1 and not has_numbers(cells)
        if not (is_note or any(map(_SUMMARY.fullmatch, cells[:1]))):
            break
        notes.append(f"line {line} ({cells[0][:30]!r}) is below the data, and was dropped")
        body.pop()
    if not body:
        raise ValueError("it has no rows of data")
    return header, body, notes
