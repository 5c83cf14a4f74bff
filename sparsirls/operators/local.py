"""Operators that act on single samples or on their neighbourhoods."""

import math
import numbers
from typing import Any, Literal

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from sparsirls.core import checks
from sparsirls.core.arrays import Array, Seed, in_precision_of
from sparsirls.operators.base import Operator, affordable_shape


class Sample(Operator):
    """Keep some samples: ``A @ x.ravel() == x[mask]``.

    Parameters
    ----------
    mask
        An array of booleans, or of zeros and ones, shaped like the signal. A size or a
        tuple of sizes keeps everything.
    """

    _BYTES_EACH = 16

    def __init__(self, mask: Any, dtype: Any = float) -> None:
        if isinstance(mask, tuple | numbers.Integral):
            affordable_shape(mask, self._BYTES_EACH)
        self.mask = checks.mask(mask)
        self.index = np.flatnonzero(self.mask)
        super().__init__(self.index.size, self.mask.shape, dtype, row_gain=1.0)

    def apply(self, x: Array) -> Array:
        return x.take(self.index, axis=-1)

    def apply_adjoint(self, y: Array) -> Array:
        x = np.zeros((*y.shape[:-1], self.shape[1]), y.dtype)
        x.T[self.index] = y.T
        return x


class Diagonal(Operator):
    """Multiply each sample by its own factor."""

    def __init__(self, factors: ArrayLike) -> None:
        array = checks.finite_array("factors", factors)
        self.factors = array.ravel()
        gains = np.abs(self.factors) ** 2
        gain = float(gains[0]) if np.ptp(gains) <= 1e-14 * gains[0] else None
        super().__init__(array.size, array.shape, array.dtype, gain)

    def apply(self, x: Array) -> Array:
        return in_precision_of(x, self.factors) * x

    def apply_adjoint(self, y: Array) -> Array:
        return in_precision_of(y, self.factors).conj() * y


class SignFlips(Diagonal):
    """Multiply each sample by a random sign, which makes any fixed basis incoherent."""

    def __init__(self, shape: int | tuple[int, ...], *, rng: Seed = None) -> None:
        super().__init__(
            np.random.default_rng(rng).choice([-1.0, 1.0], affordable_shape(shape, 24))
        )


class Convolution(Operator):
    """Convolve with a kernel, in any number of dimensions.

    Parameters
    ----------
    mode
        "same", "full" and "valid" are as in ``scipy.signal.convolve``, with zeros outside the
        signal. "wrap" is "same" for a periodic signal.
    """

    def __init__(
        self,
        kernel: ArrayLike,
        shape: int | tuple[int, ...],
        mode: Literal["same", "full", "valid", "wrap"] = "same",
    ) -> None:
        kernel, shape = checks.finite_array("kernel", kernel), affordable_shape(shape, 48)
        checks.choice("mode", mode, ["same", "full", "valid", "wrap"])
        if kernel.ndim != len(shape):
            raise ValueError(f"kernel has {kernel.ndim} dimensions, but shape has {len(shape)}")
        sizes, spans = np.array(shape), np.array(kernel.shape) - 1
        if mode in ("valid", "wrap") and (spans >= sizes).any():
            raise ValueError(f"with mode {mode!r} the kernel must fit inside shape {shape}")
        by_mode = {"full": (0 * spans, sizes + spans), "valid": (spans, sizes - spans)}
        shifts, kept = by_mode.get(mode, (spans // 2, sizes))
        self.output_shape = tuple(map(int, kept))
        self._period = shape
        if mode != "wrap":
            self._period = tuple(scipy.fft.next_fast_len(n, True) for n in sizes + spans)
        super().__init__(int(kept.prod()), shape, kernel.dtype)
        margins = [(0, n - k) for n, k in zip(self._period, kernel.shape, strict=True)]
        padded = np.pad(kernel, margins)
        self.spectrum = scipy.fft.fftn(np.roll(padded, -shifts, self._axes))
        self._conjugate = self.spectrum.conj()

    def _filter(self, v: Array, spectrum: Array, shapes: tuple[tuple[int, ...], ...]) -> Array:
        v, period, axes = v.reshape(*v.shape[:-1], *shapes[0]), self._period, self._axes
        if v.dtype.kind == "c" or self.dtype.kind == "c":
            gains = in_precision_of(v, spectrum)
            v = scipy.fft.ifftn(scipy.fft.fftn(v, period, axes) * gains, period, axes)
        else:
            half = in_precision_of(v, spectrum[..., : period[-1] // 2 + 1])
            v = scipy.fft.irfftn(scipy.fft.rfftn(v, period, axes) * half, period, axes)
        corner: Any = (..., *map(slice, shapes[1]))
        return self._flatten(v[corner])

    def apply(self, x: Array) -> Array:
        return self._filter(x, self.spectrum, (self.signal_shape, self.output_shape))

    def apply_adjoint(self, y: Array) -> Array:
        return self._filter(y, self._conjugate, (self.output_shape, self.signal_shape))


class FiniteDifferences(Operator):
    """``x[i + 1] - x[i]`` along each axis in turn, giving an array of shape ``(ndim, *shape)``.

    The last difference along an axis is zero, or wraps around if ``periodic``.
    """

    def __init__(self, shape: int | tuple[int, ...], periodic: bool = False) -> None:
        shape = checks.shape(shape)
        super().__init__(len(shape) * math.prod(shape), shape)
        self.periodic = periodic

    def apply(self, x: Array) -> Array:
        signal = self._unflatten(x)
        bands = [np.roll(signal, -1, axis) - signal for axis in self._axes]
        if not self.periodic:
            for axis, band in zip(self._axes, bands, strict=True):
                np.moveaxis(band, axis, 0)[-1] = 0
        return np.concatenate([self._flatten(band) for band in bands], axis=-1)

    def apply_adjoint(self, y: Array) -> Array:
        total = self._unflatten(np.zeros((*y.shape[:-1], self.shape[1]), y.dtype))
        for axis, flat in zip(self._axes, np.split(y, len(self._axes), axis=-1), strict=True):
            band = self._unflatten(flat.copy())
            if not self.periodic:
                np.moveaxis(band, axis, 0)[-1] = 0
            total += np.roll(band, 1, axis) - band
        return self._flatten(total)
