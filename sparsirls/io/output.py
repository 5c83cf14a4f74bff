"""Writing a result without ever damaging what is already there."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_destination(path: Path, suffixes: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is an input; choose another name for the output")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` only once it is written whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sparsirls-") as folder:
        draft = Path(folder) / path.with_suffix(path.suffix.lower()).name
        yield draft
        os.replace(draft, path)
