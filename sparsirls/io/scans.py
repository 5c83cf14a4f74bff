"""From the arrays in a file to an imaging problem, and from its answer back to a file's type."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsirls import ensembles, operators
from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.imaging import masks
from sparsirls.io import arrays

_EXACT = (".npy", ".npz", ".mat")


@dataclass(frozen=True)
class Scan:
    """An operator and its measurements, the truth if it is known, and the type of the source."""

    A: operators.Operator
    y: Array
    real: bool
    dtype: np.dtype
    truth: Array | None = None

    def zero_filled(self, like: Array) -> Array:
        """Return ``A^H y``."""
        back = (self.A.H @ self.y).reshape(like.shape)
        return back if like.dtype.kind == "c" else back.real

    def suffixes(self, *, is_sound: bool) -> list[str]:
        """Return the formats that can hold the answer, the most natural first."""
        is_picture = len(self.A.signal_shape) == 2
        media = [".wav"] * is_sound + [".png", ".tif", ".tiff"] * is_picture
        return [*media, *_EXACT]

    def for_file(self, x: Array, suffix: str) -> Array:
        """Return x as that format holds it: in the source's integers, or as scaled magnitudes."""
        if suffix in _EXACT:
            return x
        if self.dtype.name in ("uint8", "uint16") or (suffix == ".wav" and self.dtype.kind == "i"):
            limits = np.iinfo(self.dtype)
            return np.clip(x.round(), limits.min, limits.max).astype(self.dtype)
        x = np.abs(x) if x.dtype.kind == "c" else x
        if suffix != ".png":
            return x.astype(np.float32)
        x = x - min(x.min(), 0)
        return (x * (65535 / (x.max() or 1))).round().astype(np.uint16)


def _dense(name: str, value: Any) -> Array:
    return np.squeeze(checks.numeric(name, arrays.dense(name, value)))


def simulated(
    signal: Any,
    is_sound: bool,
    rate: float,
    measure: str | None,
    pattern: str | None,
    noise_std: float | None,
    seed: int,
) -> Scan:
    """Measure a signal: by Fourier samples unless it has one axis, and then by its own."""
    signal, rng = _dense("the signal", signal), np.random.default_rng(seed)
    truth = checks.finite_array("the signal", signal)
    has_channels = truth.ndim == 2 if is_sound else truth.ndim == 3 and truth.shape[2] == 3
    shape = truth.shape[:-1] if has_channels else truth.shape
    measure = measure or ("samples" if len(shape) == 1 else "fourier")
    pattern = pattern or ("variable-density" if measure == "fourier" else "uniform")
    draw = getattr(masks, pattern.replace("-", "_"))
    rate = checks.number("--rate", rate, 0, 1)
    mask = draw(shape, rate) if pattern == "radial" else draw(shape, rate, rng=rng)
    A: operators.Operator = operators.Sample(mask)
    if measure == "fourier":
        A = operators.Fourier(mask)
    elif measure == "single-pixel":  # Hadamard patterns where they exist, else cosine ones
        transform = operators.DCT if mask.size & (mask.size - 1) else operators.Hadamard
        A = transform(mask) @ operators.SignFlips(shape, rng=rng)
    y = A @ truth.reshape(mask.size, *truth.shape[len(shape) :])
    noise = ensembles.LAWS["complex" if y.dtype.kind == "c" else "gaussian"](rng, y.size)
    y = y + (noise_std or 0) * noise.reshape(y.shape)
    return Scan(A, y, truth.dtype.kind != "c", signal.dtype, truth)


def measured(data: Any, mask: Any, is_media: bool) -> Scan:
    """Take whole k-space, or a picture or sound of which a mask tells what is known."""
    data = _dense("the data", data)
    if not is_media and data.dtype.kind != "c":
        raise ValueError(
            "the data are real, so they are no k-space; to simulate from an image, give --rate"
        )
    known = data != 0 if mask is None else _dense("mask", mask)
    known = known[..., 0] if is_media and known.ndim == 3 else known
    A = (operators.Sample if is_media else operators.Fourier)(known)
    if data.shape[: known.ndim] != known.shape:
        raise ValueError(
            f"the mask has shape {known.shape}, but the data have {data.shape}; "
            "give the data whole, with zeros where nothing was measured"
        )
    if not is_media and data.ndim > known.ndim:
        raise ValueError(
            f"the k-space has shape {data.shape} and the mask {known.shape}; "
            "give one coil or slice at a time"
        )
    return Scan(A, data[A.mask], is_media, data.dtype)
