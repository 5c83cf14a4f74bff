"""From a table to the cases of a regression."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.io import numbers
from sparsirls.io.tables import Table

_DECORATED = re.compile(
    r"\(?[-+]?\s*[$€£¥]?\s*[-+]?\d[\d.,\s]*\s*[%$€£¥]?\)?|[-+]?inf(inity)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Cases:
    """Predictors that pass for a data frame, other columns by name, and what to tell the user."""

    X: Array
    columns: list[str]
    others: dict[str, Array]
    notes: list[str]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.X


def cases(table: Table, response: str, predictors: list[str] | None, others: list[str]) -> Cases:
    """Pick columns, turn text into indicators, and drop the rows with a value missing."""
    picked = {name: _find(table, name) for name in [response, *others]}
    rest = [j for j in range(len(table.names)) if j not in picked.values()]
    used = [_find(table, name) for name in predictors] if predictors else rest
    if picked[response] in used:
        raise ValueError(f"{response} cannot be both the response and a predictor")
    rows, notes = _complete_rows(table, [*picked.values(), *used])

    terms: dict[str, Array] = {}
    for j in used:
        name = table.names[j]
        if name in ("", "intercept") or table.names.count(name) > 1:
            raise ValueError(f"column {j + 1} needs a name of its own, not {name!r}")
        terms |= _encoded(table, j, rows)
        if name not in terms:
            tally = sorted(Counter(table.columns[j][i] for i in rows).items())
            listed = ", ".join(f"{level} ({count})" for level, count in tally[:12])
            notes.append(f"{name} has {len(tally)} categories; the first is the base: {listed}")

    found = {name: table.values(picked[name])[rows] for name in others}
    outcome = _encoded(table, picked[response], rows)
    if len(outcome) != 1:
        raise ValueError(f"the response {response} must be numbers, or text with two values")
    ((label, found[response]),) = outcome.items()
    if label != table.names[picked[response]]:
        notes.append(f"the response is 1 where {label}")
    X = np.column_stack(list(terms.values())) if terms else np.zeros((rows.size, 0))
    return Cases(X, list(terms), found, table.notes + notes)


def _complete_rows(table: Table, columns: list[int]) -> tuple[Array, list[str]]:
    """Return the rows that have a value in all these columns, and a note on the others."""
    missing = np.array([table.missing(j) for j in columns])
    gaps = missing.sum(axis=0)
    if gaps.all():
        worst = table.names[columns[missing.sum(axis=1).argmax()]]
        raise ValueError(f"no row is complete; column {worst} has most gaps")
    dropped = [str(table.lines[i]) for i in np.flatnonzero(gaps)]
    where = ", ".join(dropped[:5] + ["..."] * (len(dropped) > 5))
    note = f"{len(dropped)} of {gaps.size} rows were dropped for missing values (line {where})"
    return np.flatnonzero(gaps == 0), [note] * bool(dropped)


def _find(table: Table, name: str) -> int:
    for same in (name.__eq__, lambda heading: heading.casefold() == name.strip().casefold()):
        if len(matches := [j for j, heading in enumerate(table.names) if same(heading)]) == 1:
            return matches[0]
    how_many = "more than one" if matches else "no"
    message = f"there is {how_many} column {name!r}; the columns are {', '.join(table.names)}"
    raise ValueError("; ".join([message, *table.notes[:3]]))  # the names may be in a row above


def _encoded(table: Table, j: int, rows: Array) -> dict[str, Array]:
    """Return a column of numbers, or an indicator for each of its texts but the first."""
    if table.is_plain(j):
        return {table.names[j]: table.values(j)[rows]}
    name, cells = table.names[j], np.array(table.columns[j])[rows]
    levels = sorted(set(cells.tolist()))
    # A typo or a currency sign must not quietly turn measurements into categories.
    if any(numbers.looks_numeric(level) or _DECORATED.fullmatch(level) for level in levels):
        return {name: table.values(j)[rows]}
    if len(levels) > max(cells.size // 2, 2) or len(levels) > 1000:
        raise ValueError(
            f"column {name} has {len(levels)} different texts, such as {levels[0]!r}, so it is no "
            "category; choose the columns with --predictors"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        bare = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if (other := spellings.setdefault(bare, level)) != level:
            raise ValueError(
                f"column {name} has texts that differ only in case, width or a full stop: "
                f"{other!r} and {level!r}"
            )
    size = 16.0 * cells.size * len(levels)
    checks.affordable(f"encoding column {name}", size, "leave it out with --predictors")
    return {f"{name}={level}": (cells == level) * 1.0 for level in levels[1:]}
