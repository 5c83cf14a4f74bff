"""Trials on disk, in an SQLite file. The format is described in ``docs/phase.md``."""

import json
import math
import sqlite3
import time
from pathlib import Path
from typing import Any

from sparsirls.phase.trial import Trial

_APPLICATION = 0x49524C53  # "IRLS"
_VERSION = 1
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE trials (
    solver TEXT, m INTEGER, k INTEGER, trial INTEGER,
    outcome TEXT, error REAL, seconds REAL, status TEXT,
    PRIMARY KEY (solver, m, k, trial)
);
COMMIT;
"""


class Store:
    """An open store. With no path it lives in memory."""

    def __init__(self, path: str | Path | None) -> None:
        self.path, self._saved = path, -math.inf
        try:
            self._db = sqlite3.connect(":memory:" if path is None else path)
        except sqlite3.Error as error:
            raise ValueError(f"cannot open the store {path}: {error}") from error
        try:
            self._check_or_create()
        except ValueError:
            self._db.close()
            raise

    def _check_or_create(self) -> None:
        try:
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._db.executescript(_SCHEMA)
            owner, version = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
        except sqlite3.Error as error:
            raise ValueError(f"{self.path} is not a store of trials: {error}") from error
        if owner != _APPLICATION:
            raise ValueError(f"{self.path} is not a store of trials, but another database")
        if version > _VERSION:
            raise ValueError(f"{self.path} has format {version}; upgrade sparsirls to read it")

    def settings(self) -> dict[str, Any]:
        """Return the stored settings, which are empty in a new store."""
        rows = self._db.execute("SELECT * FROM settings")
        return {name: json.loads(value) for name, value in rows}

    def claim(self, settings: dict[str, Any]) -> None:
        """Record the settings, or refuse them if the store was made with others."""
        stored = self.settings()
        for name, value in settings.items():
            if stored and stored.get(name) != value:
                raise ValueError(
                    f"the store {self.path} was made with other settings: {name} was "
                    f"{stored.get(name)!r}, and is now {value!r}. Use another file."
                )
        with self._db:
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            self._db.executemany("INSERT OR IGNORE INTO settings VALUES (?, ?)", rows)

    def trials(self) -> list[Trial]:
        """Return every stored trial."""
        rows = map(Trial._make, self._db.execute("SELECT * FROM trials"))
        return [row._replace(error=math.nan) if row.error is None else row for row in rows]

    def add(self, trials: list[Trial]) -> None:
        """Store trials. They reach the disk within a second or so, or at `close`."""
        self._db.executemany(
            "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)", trials
        )
        if time.monotonic() - self._saved > 0.5 or sum(t.seconds for t in trials) > 0.5:
            self._db.commit()
            self._saved = time.monotonic()

    def close(self) -> None:
        """Write what is pending, and close the file."""
        self._db.commit()
        self._db.close()
