"""Named arrays in files. Nothing here unpickles or evaluates what it reads."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.io.tables import read_table

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
TEXT = (".csv", ".tsv", ".txt", ".dat")


@dataclass(frozen=True)
class Contents:
    """A file's arrays by name, with a sound's sampling rate, and what to tell the user."""

    path: Path
    arrays: dict[str, Any]
    rate: int | None = None
    notes: list[str] = field(default_factory=list)

    def find(self, usual: Sequence[str]) -> str | None:
        """Return the first of the usual names that the file holds."""
        return next((name for name in usual if name in self.arrays), None)

    def pick(self, chosen: str | None, usual: Sequence[str], option: str, *, alone: bool) -> Any:
        """Return the chosen array, or one with a usual name, or (if ``alone``) the only one."""
        name = self.find([chosen] if chosen else usual)
        if name is None and alone and not chosen and len(self.arrays) == 1:
            (name,) = self.arrays
        if name is None:
            held = ", ".join(f"{k} {'x'.join(map(str, v.shape))}" for k, v in self.arrays.items())
            wanted = chosen or " or ".join(usual)
            raise ValueError(
                f"{self.path} has no {wanted}. It holds {held or 'no arrays'}; "
                f"pick one with {option} NAME"
            )
        return self.arrays[name]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever a library raises on a damaged file as bad input, with the file's name."""
    try:
        yield
    except MemoryError as error:
        advice = "The file is damaged, or too large to load: save a part, or a sparse matrix"
        raise MemoryError(f"cannot read {path}: {error}. {advice}") from error
    except Exception as error:
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error


def read(path: Path, decimal: str | None = None) -> Contents:
    """Read a file, choosing the format by its suffix."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in TEXT:
            table = read_table(path, needs_header=False, decimal=decimal)
            return Contents(path, {path.stem: table.matrix()}, notes=table.notes)
        if suffix == ".wav":
            with warnings.catch_warnings(action="ignore"):
                warnings.filterwarnings("error", "Reached EOF")
                rate, samples = scipy.io.wavfile.read(path)
            return Contents(path, {path.stem: samples}, rate)
        if suffix not in _READERS:
            raise ValueError(f"its suffix is none of {' '.join([*_READERS, *TEXT, '.wav'])}")
        found = _READERS[suffix](path)
        named = found if isinstance(found, dict) else {path.stem: found}
        return Contents(path, {k: v for k, v in named.items() if _is_numeric(v)})


def dense(name: str, value: Any) -> Array:
    """Return an array from a file as a NumPy array, even if it was stored as sparse."""
    if not sparse.issparse(value):
        return value
    size = float(value.dtype.itemsize) * math.prod(value.shape)
    checks.affordable(f"{name}, of shape {value.shape},", size, "check that it is the right array")
    return value.toarray()


def _is_numeric(value: Any) -> bool:
    return (isinstance(value, np.ndarray) or sparse.issparse(value)) and value.dtype.kind in "biufc"


def _numpy(path: Path) -> Any:
    with path.open("rb") as file:
        found = np.load(file, allow_pickle=False)
        if isinstance(found, np.ndarray):
            return found
        return sparse.load_npz(path) if {"format", "data", "shape"} <= set(found) else dict(found)


def _matlab(path: Path) -> Any:
    if scipy.io.matlab.matfile_version(path)[0] < 2:
        return scipy.io.loadmat(path, spmatrix=False)
    import mat73

    return mat73.loadmat(path, verbose=False)


def _picture(path: Path) -> Array:
    import imagecodecs

    # Unlike Pillow, this keeps all 16 bits of a colour picture.
    image = np.asarray(imagecodecs.imread(path))
    if (
        path.suffix.lower() in (".jpg", ".jpeg")
        and b"\xff\xd9" not in path.read_bytes().rpartition(b"\xff\xda")[2]
    ):
        raise ValueError("the picture is cut short")  # the decoder would fill the rest with grey
    if image.ndim == 3 and image.shape[2] in (2, 4):
        return image[..., 0] if image.shape[2] == 2 else image[..., :3]  # without transparency
    return image


_READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": _numpy,
    ".npz": _numpy,
    ".mat": _matlab,
    ".mtx": partial(scipy.io.mmread, spmatrix=False),
    **dict.fromkeys(PICTURES, _picture),
}
