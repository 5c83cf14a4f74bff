"""Tables in text files, as spreadsheets and people save them."""

import io
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from sparsirls.core.arrays import Array
from sparsirls.io import layout, numbers

MAX_BYTES = 2**28
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD = 50  # lines


@dataclass(frozen=True)
class Table:
    """Columns, with each row's line in the file, and notes on what was left out.

    A column of nothing but plain numbers is an array. Any other is a list of its cells.
    """

    names: list[str]
    columns: list[Array | list[str]]
    lines: list[int]
    decimal: str
    notes: list[str]

    def is_plain(self, j: int) -> bool:
        """Say whether column j holds nothing but plain numbers."""
        return isinstance(self.columns[j], np.ndarray)

    def missing(self, j: int) -> Array:
        """Return a mask of the rows in which column j has no value."""
        if self.is_plain(j):
            return np.zeros(len(self.lines), bool)
        return np.array([numbers.is_missing(cell) for cell in self.columns[j]])

    def values(self, j: int) -> Array:
        """Return column j as numbers, with NaN where one is missing."""
        cells = self.columns[j]
        if isinstance(cells, np.ndarray):
            return cells
        values = {cell: numbers.parse(cell, self.decimal) for cell in set(cells)}
        for line, cell in zip(self.lines, cells, strict=True):
            if values[cell] is None and not numbers.is_missing(cell):
                raise ValueError(f"line {line}: {cell!r} in column {self.names[j]} is not a number")
        return np.array([np.nan if values[cell] is None else values[cell] for cell in cells])

    def matrix(self) -> Array:
        """Return the whole table as numbers."""
        matrix = np.column_stack([self.values(j) for j in range(len(self.names))])
        if np.isnan(matrix).any():
            i, j = np.argwhere(np.isnan(matrix))[0]
            raise ValueError(f"line {self.lines[i]}: column {self.names[j]} has no value")
        return matrix


def read_table(path: Path, *, needs_header: bool, decimal: str | None = None) -> Table:
    """Read a table, passing over titles, comments, blank rows and a column of row labels."""
    text = _text(path)
    delimiter = layout.find_delimiter(text, decimal, needs_header)
    lines = io.StringIO(text.rstrip(), newline=None).readlines()
    # Most long files go on as they begin, in plain numbers, which need no look at each cell.
    if len(lines) > _HEAD:
        with suppress(ValueError):  # what is wrong is for the whole file to tell
            head = _parse(lines[:_HEAD], delimiter, decimal, needs_header)
            if table := _continued(head, lines, delimiter):
                return table
    return _parse(lines, delimiter, decimal, needs_header)


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"text files may hold at most {MAX_BYTES >> 20} MB; use .npy or .mat")
    # The first valid encoding must win: judged as language, numbers look garbled in any.
    unjudged: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": 100}
    match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, **unjudged).best()
    if match is None or "\0" in (text := str(match).lstrip("\ufeff").rstrip("\x1a")):
        raise ValueError("it is not a text file; save a spreadsheet as CSV first")
    return unicodedata.normalize("NFC", text)


def _continued(head: Table, lines: list[str], delimiter: str) -> Table | None:
    """Return the head with the rest of the lines, if all of it is plain numbers."""
    width = len(head.names)
    mark_in_doubt = (delimiter, head.decimal) in ((";", "."), (",", ","))
    if mark_in_doubt or head.lines[-1] != _HEAD or not all(map(head.is_plain, range(width))):
        return None
    # One line of overlap shows that the head has left out no column.
    rest = numbers.parse_plain(lines[_HEAD - 1 :], head.decimal, delimiter)
    if rest is None or rest.shape[1] != width:
        return None
    columns = np.hstack([np.array(head.columns), rest[1:].T])
    numbered = [*head.lines, *range(_HEAD + 1, len(lines) + 1)]
    return replace(head, columns=list(columns), lines=numbered)


def _parse(lines: list[str], delimiter: str, decimal: str | None, needs_header: bool) -> Table:
    header, rows, notes = layout.find_layout(layout.split(lines, delimiter), needs_header)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    numbered = all(row.cells[0] == str(i) for i, row in enumerate(rows, 1))
    if header and len(header) == width - 1 and numbered:
        header = ["", *header]  # R's write.table gives row labels no heading
    names = header or [str(j + 1) for j in range(width)]
    for line, cells in rows:
        # Spreadsheets drop empty last cells, but between blanks nothing shows which are missing.
        if len(cells) > len(names) or (len(cells) < len(names) and delimiter == " "):
            raise ValueError(f"line {line} has {len(cells)} values, not {len(names)}")
    columns = [list(column) for column in zip_longest(*(row.cells for row in rows), fillvalue="")]
    columns += [[""] * len(rows)] * (len(names) - len(columns))

    kept = [j for j, column in enumerate(columns) if any(column) or (header and header[j])]
    if not names[kept[0]] and len(kept) > 1:
        notes.append("the first column has no heading, and was taken for row labels")
        del kept[0]
    every_cell = ((line, cell) for line, cells in rows for cell in cells)
    mark = decimal or numbers.decimal_mark(every_cell, delimiter)
    parsed = [_numbers_if_plain(columns[j], mark) for j in kept]
    return Table([names[j] for j in kept], parsed, [row.line for row in rows], mark, notes)


def _numbers_if_plain(cells: list[str], decimal: str) -> Array | list[str]:
    values = numbers.parse_plain(cells, decimal)
    return cells if values is None or values.shape[1] > 1 else values[:, 0]
