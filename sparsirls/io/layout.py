"""Finding the table in a text file: its delimiter, its headings, and where its data end."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from sparsirls.io import numbers

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|$)|%|sep=")  # but not a spreadsheet's #DIV/0!
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf(inity)?)|n/?a|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
_UNIT = re.compile(r"\(.*\)|\[.*\]|-?")
_COMMA_DECIMAL = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


class Row(NamedTuple):
    """A line's number, and its cells up to the last that holds anything."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> int:
        return sum(map(numbers.looks_numeric, self.cells))

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.cells[0]))

    @property
    def is_units(self) -> bool:
        return all(map(_UNIT.fullmatch, self.cells))

    def __str__(self) -> str:
        return f"line {self.line} ({self.cells[0][:30]!r})"


class Layout(NamedTuple):
    """The headings if there are any, the rows of data, and notes on the other rows."""

    header: list[str] | None
    rows: list[Row]
    notes: list[str]


def find_delimiter(text: str, decimal: str | None, has_header: bool) -> str:
    """Return the mark that parts most lines; a space stands for any run of blanks."""
    first_lines = (line.strip() for line in text[:1_000_000].splitlines()[:200])
    with_digits = (line for line in first_lines if re.search(r"\d", line) and line[0] not in "#%")
    lines = [re.sub(r'"[^"]*"', "x", line) for line in with_digits]
    mark = next((m for m in ";\t|," if 2 * sum(m in line for line in lines) > len(lines)), " ")
    if mark != "," or decimal == ".":
        return mark
    # The commas may instead be decimal marks, in one column or in several parted by blanks.
    data = [line.split() for line in lines if not re.search(r"[A-DF-Za-df-z]", line)]
    if not data or not all(_COMMA_DECIMAL.fullmatch(word) for words in data for word in words):
        return ","
    if decimal == "," or max(map(len, data)) > 1:
        return " "
    if has_header:
        return ","
    raise ValueError(
        f"{data[0][0]} may be two numbers, or one with a decimal comma; "
        "give the decimal mark with --decimal"
    )


def split(lines: list[str], delimiter: str) -> list[Row]:
    """Return the rows that hold anything."""
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    reader, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), []
    for raw in reader:
        cells = list(map(str.strip, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(reader.line_num, cells))
    return rows


def find_layout(rows: list[Row], needs_header: bool) -> Layout:
    """Tell the data from titles, headings, comments and totals."""
    widths = Counter(row.filled for row in rows[:1000] if not row.is_comment and row.numbers)
    if not widths:
        raise ValueError("it holds no numbers")
    width = max(widths, key=lambda size: (widths[size], size))

    def is_data(row: Row) -> bool:
        if needs_header:  # beside categories, one number is enough
            return not row.is_comment and row.numbers > 0 and row.filled >= width
        failed = sum(bool(_NOT_FINITE.fullmatch(cell)) for cell in row.cells)
        return not row.is_comment and 2 * (row.numbers + failed) > row.filled

    first = next((i for i, row in enumerate(rows) if is_data(row)), 0)
    at = _header_position(rows, first, width, needs_header)
    header = None if at is None else _uncommented(rows[at]).cells
    above, below = (rows[:first], rows[first:]) if at is None else (rows[:at], rows[at + 1 :])
    notes = [
        f"{row} is above the table, and was passed over" for row in above if not row.is_comment
    ]
    if at is not None and not needs_header:
        notes.append(f"{rows[at]} was taken for column names")

    data = [row for row in below if not row.is_comment and row.cells != header]
    if len(data) < len(below):
        notes.append(f"{len(below) - len(data)} comments or repeated headings were passed over")
    while len(data) > 1 and width > 1 and _is_footer(data[-1]):
        notes.append(f"{data.pop()} is below the data, and was dropped")
    if not data:
        raise ValueError("it has no rows of data")
    return Layout(header, data, notes)


def _uncommented(row: Row) -> Row:
    """NumPy writes a header as a comment."""
    first = row.cells[0].lstrip("#% ")
    return Row(row.line, [first] * bool(first) + row.cells[1:]) if row.is_comment else row


def _header_position(rows: list[Row], first: int, width: int, needs_header: bool) -> int | None:
    # Headings fill their row, but for a first one that pandas leaves blank. A title does not.
    full = [i for i in range(first) if rows[i].filled >= max(width - 1, min(width, 2))]
    plain = [i for i in full if not rows[i].is_comment]
    if not needs_header:
        return max((i for i in plain if len(rows[i].cells) <= width), default=None)
    if candidates := plain or full:
        return max(candidates, key=lambda i: (not rows[i].numbers, not rows[i].is_units, i))
    if 2 * rows[first].numbers > width:
        raise ValueError("it needs a row of column names above the data")
    return first  # some of its names are numbers, such as years


def _is_footer(row: Row) -> bool:
    return (row.filled == 1 and not row.numbers) or bool(_SUMMARY.fullmatch(row.cells[0]))
