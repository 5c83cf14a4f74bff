"""From a table to the cases of a regression."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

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
    used = [_find(table, name) for name in predictors or ()] or [
        j for j in range(len(table.names)) if j not in picked.values()
    ]
    if picked[response] in used:
        raise ValueError(f"{response} cannot be both the response and a predictor")
    for j in used:
        if (
            not table.names[j]
            or table.names.count(table.names[j]) > 1
            or table.names[j] == "intercept"
        ):
            raise ValueError(f"column {j + 1} needs a name of its own, not {table.names[j]!r}")
    columns = [*picked.values(), *used]
    missing = np.array([table.missing(j) for j in columns])
    complete, notes = ~missing.any(axis=0), list(table.notes)
    if not complete.any():
        raise ValueError(
            f"no row is complete; column {table.names[columns[missing.sum(axis=1).argmax()]]} has most gaps"
        )
    if dropped := [str(table.lines[i]) for i in np.flatnonzero(~complete)]:
        notes.append(
            f"{len(dropped)} of {complete.size} rows were dropped for missing values (line {', '.join(dropped[:5])}{', ...' * (len(dropped) > 5)})"
        )

    terms: dict[str, Array] = {}
    for j in used:
        encoded = _encoded(table, j, complete)
        terms |= encoded
        if table.names[j] not in encoded:
            tally = sorted(Counter(np.array(table.columns[j])[complete].tolist()).items())
            listed = ", ".join(f"{level} ({count})" for level, count in tally[:12])
            notes.append(
                f"{table.names[j]} has {len(tally)} categories, measured against the first: {listed}"
            )
    found = {name: table.values(j)[complete] for name, j in picked.items() if name != response}
    outcome = _encoded(table, picked[response], complete)
    if len(outcome) != 1:
        raise ValueError(f"the response {response} must be numbers, or text with two values")
    ((label, found[response]),) = outcome.items()
    if label != table.names[picked[response]]:
        notes.append(f"the response is 1 where {label}")
    X = np.column_stack(list(terms.values())) if terms else np.zeros((complete.sum(), 0))
    return Cases(X, list(terms), found, notes)


def _find(table: Table, name: str) -> int:
    matches = [j for j, heading in enumerate(table.names) if heading == name]
    matches = matches or [
        j for j, heading in enumerate(table.names) if heading.casefold() == name.strip().casefold()
    ]
    if len(matches) != 1:
        raise ValueError(
            f"there is {'more than one' if matches else 'no'} column {name!r}; the columns are {', '.join(table.names)}"
        )
    return matches[0]


def _encoded(table: Table, j: int, rows: Array) -> dict[str, Array]:
    """Return a column of numbers, or an indicator for each of its texts but the first."""
    if table.plain[j] is not None:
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
    if len({level.casefold() for level in levels}) < len(levels):
        raise ValueError(
            f"column {name} has texts that differ only in case: {', '.join(levels[:10])}"
        )
    return {f"{name}={level}": (cells == level) * 1.0 for level in levels[1:]}
