"""Tables in text files, as spreadsheets and people save them."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from sparsirls.core.arrays import Array
from sparsirls.io import layout, numbers

MAX_BYTES = 2**28
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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
    delimiter = layout.find_delimiter(text, decimal, needs_header)
    header, rows, notes = layout.find_layout(layout.split(text, delimiter), needs_header)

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
    lines = [row.line for row in rows]
    return Table([names[j] for j in kept], [columns[j] for j in kept], lines, mark, notes)
