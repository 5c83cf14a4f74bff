"""Numbers as people write them, with either decimal mark."""

import re
from collections.abc import Iterable

import numpy as np

from sparsirls.core.arrays import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "\u2014", ".", "?"}
_SPACES = " '\u2019\u00a0\u2009\u202f"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+)"
    return re.compile(
        rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+]?\d+)?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    mark: str.maketrans(
        {mark: ".", other: None, "\u2212": "-", "d": "e", "D": "e"} | dict.fromkeys(_SPACES)
    )
    for mark, other in (".,", ",.")
}
_COMPLEX = re.compile(r"\(?[-+\d.][-+\d.eE ]*[ij]\)?")


def is_missing(cell: str) -> bool:
    """Say whether a cell stands for no value."""
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    """Say whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in (*_PATTERNS.values(), _COMPLEX))


def parse(cell: str, decimal: str) -> complex | None:
    """Return a cell's value, or None if it is no number."""
    if _PATTERNS[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PLAIN[decimal]))
    if _COMPLEX.fullmatch(cell):
        try:
            return complex(cell.replace(" ", "").replace("i", "j"))
        except ValueError:
            return None
    return None


def parse_plain(lines: list[str], decimal: str, delimiter: str = " ") -> Array | None:
    """Return a row for each line if all hold finite numbers with no grouping; otherwise None."""
    if decimal == ",":
        if any("." in line for line in lines):
            return None
        lines = [line.replace(",", ".") for line in lines]
    if not lines[0].strip():  # NumPy would warn if all were blank
        return None
    try:
        values = np.loadtxt(lines, delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if len(values) == len(lines) and np.isfinite(values).all() else None


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str | None) -> str:
    """Return the mark that the numbered cells prove; refuse to guess where it would matter."""
    doubtful = None
    for line, cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # 1.234 is in doubt only where semicolons hint at a continental spreadsheet.
            if marks and doubtful is None and ("," in cell or delimiter == ";"):
                doubtful = line, cell
    if doubtful:
        raise ValueError(
            f"line {doubtful[0]}: the mark in {doubtful[1]} may be decimal or may group thousands; "
            "give the decimal mark with --decimal"
        )
    return "."
