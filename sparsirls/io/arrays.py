"""Named arrays in files."""

from pathlib import Path

import numpy as np

from sparsirls.core.arrays import Array


def read_problem(path: Path) -> tuple[Array, Array]:
    """Return A and y from a ``.npz`` file."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            held = dict(archive)
    except Exception as error:
        raise ValueError(f"cannot read {path} as a .npz file: {error}") from error
    y = held.get("y", held.get("b"))
    if "A" not in held or y is None:
        raise ValueError(f"{path} must hold A, and y or b, but holds {', '.join(held)}")
    return held["A"], y
