"""Linear maps L whose coefficients a prior holds to be sparse.

A signal has shape ``(channels, *shape)``, and its coefficients ``(bands, channels, *grid)``.
"""

import abc
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pywt
import scipy.fft

from sparsirls.core import checks
from sparsirls.core.arrays import Array, in_precision_of
from sparsirls.operators import Operator

_STRIP = 400_000  # bytes


class Frame(abc.ABC):
    """The map L, its adjoint, and what a preconditioner needs to know of ``L^H W L``."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.axes = tuple(range(-len(shape), 0))

    @abc.abstractmethod
    def analyse(self, x: Array) -> Array:
        """Return ``L x``."""

    @abc.abstractmethod
    def synthesise(self, coefficients: Array) -> Array:
        """Return ``L^H c``."""

    @property
    @abc.abstractmethod
    def responses(self) -> Array:
        """Each band's squared gain at each frequency, if L commuted with shifts."""

    def energies(self, x: Array) -> Array:
        """Return ``|L x|^2``, averaged over the channels, which share their weights."""
        return _mean_squares(self.analyse(x))

    def weighted(self, v: Array, weights: Array) -> Array:
        """Return ``L^H W L v``."""
        coefficients = self.analyse(v)
        coefficients *= weights
        return self.synthesise(coefficients)

    def diagonal(self, weights: Array) -> Array:
        """Return the diagonal of ``L^H W L``, or its mean."""
        return np.asarray(weights.mean() * self.responses.sum(axis=0).mean())


def _mean_squares(coefficients: Array) -> Array:
    squares = (coefficients.conj() * coefficients).real
    return squares if squares.shape[1] == 1 else squares.mean(axis=1, keepdims=True)


class Stencil(Frame):
    """Small filters, applied wherever they fit inside the signal."""

    def __init__(self, shape: tuple[int, ...], filters: Array) -> None:
        super().__init__(shape)
        self.filters, used = filters, np.count_nonzero(filters, axis=0) > 0
        self._grid = tuple(n - s + 1 for n, s in zip(shape, used.shape, strict=True))
        self._taps, self._reach = filters[:, used], len(used) - 1
        # Counting from both ends lets a window fit a strip of the signal as well as all of it.
        self._windows: list[Any] = [
            (..., *(slice(i, i + 1 - s or None) for i, s in zip(corner, used.shape, strict=True)))
            for corner in np.argwhere(used).tolist()
        ]

    @staticmethod
    def _mix(matrix: Array, stack: Array) -> Array:
        flat = stack.view(stack.real.dtype).reshape(len(stack), -1)
        mixed = in_precision_of(stack, matrix) @ flat
        return mixed.view(stack.dtype).reshape(-1, *stack.shape[1:])

    def _gather(self, stack: Array, into: Array | None = None) -> Array:
        x = np.zeros((stack.shape[1], *self.shape), stack.dtype) if into is None else into
        for window, layer in zip(self._windows, stack, strict=True):
            x[window] += layer
        return x

    def _strips(self, x: Array) -> Iterator[tuple[slice, slice]]:
        """Yield rows of coefficients that fit in the cache, with the rows of x that they need."""
        height = max(_STRIP // (x[:, 0].nbytes * len(self._windows)), 1)
        for start in range(0, self._grid[0], height):
            yield slice(start, start + height), slice(start, start + height + self._reach)

    def analyse(self, x: Array) -> Array:
        return self._mix(self._taps, np.array([x[window] for window in self._windows]))

    def synthesise(self, coefficients: Array) -> Array:
        return self._gather(self._mix(self._taps.T, coefficients))

    def energies(self, x: Array) -> Array:
        result = np.empty((len(self._taps), 1, *self._grid), x.real.dtype)
        for rows, needed in self._strips(x):
            result[:, :, rows] = _mean_squares(self.analyse(x[:, needed]))
        return result

    def weighted(self, v: Array, weights: Array) -> Array:
        result = np.zeros_like(v)
        for rows, needed in self._strips(v):
            coefficients = self.analyse(v[:, needed])
            coefficients *= weights[:, :, rows]
            self._gather(self._mix(self._taps.T, coefficients), result[:, needed])
        return result

    @functools.cached_property
    def responses(self) -> Array:
        result = np.empty((len(self.filters), *self.shape), np.float32)
        for band, spectrum in zip(result, self.filters, strict=True):
            for axis in self.axes:  # one axis at a time, so that the padding comes last
                spectrum = scipy.fft.fft(spectrum.astype(np.complex64), self.shape[axis], axis)
            band[...] = spectrum.real**2 + spectrum.imag**2
        return result

    def diagonal(self, weights: Array) -> Array:
        each = np.broadcast_to(weights, (len(self._taps), *weights.shape[1:])).copy()
        return self._gather(self._mix(self._taps.T**2, each))


def differences(shape: tuple[int, ...]) -> Frame:
    """Return forward differences along each axis that is longer than 1."""
    size, origin = [min(n, 2) for n in shape], (0,) * len(shape)
    steps = [unit for unit, n in zip(np.eye(len(shape), dtype=int), shape, strict=True) if n > 1]
    filters = np.zeros((len(steps), *size))
    for f, unit in zip(filters, steps, strict=True):
        f[origin], f[tuple(unit)] = -1, 1
    return _Padded(Stencil(tuple(n + (n > 1) for n in shape), filters), shape)


class _Padded(Frame):
    """A stencil on a signal whose far edges are repeated, so that no pair of samples is missed."""

    def __init__(self, inner: Stencil, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self._inner, self._plain = inner, Stencil(shape, inner.filters)

    def analyse(self, x: Array) -> Array:
        margins = [(0, 0), *((0, int(n > 1)) for n in self.shape)]
        return self._inner.analyse(np.pad(x, margins, "edge"))

    def _fold(self, x: Array) -> Array:
        for axis, n in enumerate(self.shape, 1):
            lines = np.moveaxis(x, axis, 0)
            lines[n - 1] += lines[n:].sum(axis=0)
            x = np.moveaxis(lines[:n], 0, axis)
        return x

    def synthesise(self, coefficients: Array) -> Array:
        return self._fold(self._inner.synthesise(coefficients))

    @property
    def responses(self) -> Array:
        return self._plain.responses

    def diagonal(self, weights: Array) -> Array:
        return self._fold(self._inner.diagonal(weights))


def _outer(factors: Sequence[Array]) -> Array:
    return functools.reduce(np.multiply.outer, factors)


def patches(shape: tuple[int, ...], size: int) -> Frame:
    """Return the cosine transform of every patch, without its mean."""
    bands = math.prod(min(size, n) for n in shape)
    needed = 8.0 * bands * (math.prod(shape) + 2 * bands)
    checks.affordable(f"a prior on patches of size {size}", needed, "use smaller patches")
    bases = [scipy.fft.dct(np.eye(min(size, n)), norm="ortho", axis=0) for n in shape]
    return Stencil(shape, np.array([_outer(rows) for rows in itertools.product(*bases)][1:]))


class Undecimated(Frame):
    """The detail bands of the stationary wavelet transform, by FFT."""

    def __init__(self, shape: tuple[int, ...], wavelet: str, level: int) -> None:
        super().__init__(shape)
        needed = 32.0 * level * (2 ** len(shape) - 1) * math.prod(shape)
        checks.affordable(f"an undecimated prior of {level} levels", needed, "use fewer levels")
        taps = np.array(pywt.Wavelet(wavelet).filter_bank[:2]) / np.sqrt(2)
        coarse, bands = np.ones(shape, complex), []
        for j in range(level):
            turns = (np.outer(np.arange(taps.shape[1]), 2**j * np.fft.fftfreq(n)) for n in shape)
            pairs = [taps @ np.exp(-2j * np.pi * turn) for turn in turns]
            coarse, *details = (coarse * _outer(gains) for gains in itertools.product(*pairs))
            bands += details
        self._gains = np.array(bands)[:, None]

    def _inverse(self, spectrum: Array, like: Array) -> Array:
        result = scipy.fft.ifftn(spectrum, axes=self.axes, overwrite_x=True)
        return result if like.dtype.kind == "c" else result.real.copy()

    def analyse(self, x: Array) -> Array:
        return self._inverse(in_precision_of(x, self._gains) * scipy.fft.fftn(x, axes=self.axes), x)

    def synthesise(self, coefficients: Array) -> Array:
        spectra = scipy.fft.fftn(coefficients, axes=self.axes)
        spectra *= self._gains.conj()
        return self._inverse(spectra.sum(axis=0), coefficients)

    @functools.cached_property
    def responses(self) -> Array:
        return np.abs(self._gains[:, 0]) ** 2


class FromOperator(Frame):
    """Any operator on the flattened signal, less the coefficients that are left ``free``."""

    def __init__(
        self, shape: tuple[int, ...], operator: Operator, free: Array | None = None
    ) -> None:
        super().__init__(shape)
        self._operator, self._free = operator, free
        self._grid = shape if operator.shape[0] == operator.shape[1] else operator.shape[:1]
        self._real = True

    def analyse(self, x: Array) -> Array:
        self._real = x.dtype.kind != "c"
        coefficients = in_precision_of(x, self._operator.apply(x.reshape(len(x), -1)))
        if self._free is not None:
            coefficients[:, self._free] = 0
        return coefficients.reshape(1, len(x), *self._grid)

    def synthesise(self, coefficients: Array) -> Array:
        x = self._operator.apply_adjoint(coefficients.reshape(coefficients.shape[1], -1))
        return in_precision_of(coefficients, x.real if self._real else x).reshape(-1, *self.shape)

    @functools.cached_property
    def responses(self) -> Array:
        if self._operator.column_gain is not None:
            return np.full((1, *self.shape), self._operator.column_gain, np.float32)
        impulse = np.zeros(self.shape)
        impulse[tuple(n // 2 for n in self.shape)] = 1
        echo = self._operator.apply_adjoint(self._operator.apply(impulse.ravel()))
        gains = np.abs(scipy.fft.fftn(echo.reshape(self.shape)))
        return (gains + 1e-3 * gains.mean())[None]
