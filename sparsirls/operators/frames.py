"""Frames: operators L whose coefficients a prior holds to be sparse.

The `output_shape` of a frame is ``(bands, *grid)``. Signals come as ``(channels, samples)``.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pywt
import scipy.fft

from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.core.namespace import (
    Constant,
    along,
    fft,
    fft_input,
    is_complex,
    is_numpy,
    like,
    namespace,
    real_times,
    squared,
)
from sparsirls.operators.base import Operator
from sparsirls.operators.local import FiniteDifferences

_CACHED_NUMBERS = 100_000  # coefficients that stay in a processor's cache
_LEAST_GAIN = 1e-3  # of the mean, for an operator whose gains are only guessed


class Frame(Operator):
    """An operator that also tells a preconditioner what ``L^H W L`` is like."""

    def band_gains(self) -> Array:
        """Return each band's squared gain at each frequency, if L commuted with shifts."""
        raise NotImplementedError

    def gram_diagonal(self, weights: Array) -> Array:
        """Return the diagonal of ``L^H W L``, or its mean."""
        return namespace(weights).mean(weights) * self.mean_gain

    def energies(self, x: Array) -> Array:
        """Return ``|L x|^2``, averaged over the channels, which share their weights."""
        return _mean_squares(self._banded(self.apply(x)))

    @functools.cached_property
    def mean_gain(self) -> float:
        """The mean eigenvalue of ``L^H L``."""
        return float(self.band_gains().sum()) / self.shape[1]

    def _banded(self, y: Array) -> Array:
        return namespace(y).reshape(y, (*y.shape[:-1], *self.output_shape))


def _mean_squares(coefficients: Array) -> Array:
    squares = squared(coefficients)
    return squares[0, ...] if squares.shape[0] == 1 else namespace(squares).mean(squares, axis=0)


def _outer(factors: Sequence[Array]) -> Array:
    return functools.reduce(np.multiply.outer, factors)


class Patches(Frame):
    """The cosine transform of every patch that fits inside the signal, without its mean."""

    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        patch = [min(size, n) for n in shape]
        taps = math.prod(patch)
        needed = 8.0 * taps * (math.prod(shape) + 2 * taps)
        checks.affordable(f"a prior on patches of size {size}", needed, "use smaller patches")
        self._grid = tuple(n - side + 1 for n, side in zip(shape, patch, strict=True))
        super().__init__((taps - 1, *self._grid), shape)
        self._bases = [scipy.fft.dct(np.eye(side), norm="ortho", axis=0) for side in patch]
        self._filters = Constant(functools.reduce(np.kron, self._bases)[1:])
        # Counting from both ends lets a window fit a strip of the signal as well as all of it.
        self._windows: list[Any] = [
            (..., *(slice(i, i + 1 - side or None) for i, side in zip(corner, patch, strict=True)))
            for corner in np.ndindex(*patch)
        ]

    @staticmethod
    def _mix(matrix: Array, layers: Array) -> Array:
        """Combine the layers, which are the second axis."""
        xp, (channels, count, *grid) = namespace(layers), layers.shape
        mixed = real_times(matrix, xp.reshape(layers, (channels, count, -1)))
        return xp.reshape(mixed, (channels, -1, *grid))

    def _analyse(self, signal: Array) -> Array:
        patches = namespace(signal).stack([signal[window] for window in self._windows], axis=1)
        return self._mix(self._filters.like(signal), patches)

    def _overlap_add(self, matrix: Array, coefficients: Array, total: Array) -> Array:
        patches = self._mix(matrix, coefficients)
        for tap, window in enumerate(self._windows):
            total[window] += patches[:, tap, ...]
        return total

    def _zeros(self, x: Array) -> Array:
        shape = (x.shape[0], *self.signal_shape)
        return namespace(x).zeros(shape, dtype=x.dtype, device=x.device)

    def _strips(self, x: Array) -> Iterator[tuple[Any, Any]]:
        """Yield rows of coefficients that fit in the cache, with the rows of x that they need."""
        rows, reach = self._grid[0], self.signal_shape[0] - self._grid[0]
        per_row = x.shape[0] * (1 + is_complex(x)) * self.shape[0] // rows
        height = max(_CACHED_NUMBERS // per_row, 1) if is_numpy(x) else rows
        for start in range(0, rows, height):
            stop, axis = min(start + height, rows), -len(self._grid)
            yield along(axis, slice(start, stop)), along(axis, slice(start, stop + reach))

    def apply(self, x: Array) -> Array:
        xp = namespace(x)
        coefficients = self._analyse(xp.reshape(x, (-1, *self.signal_shape)))
        return xp.reshape(coefficients, (*x.shape[:-1], -1))

    def apply_adjoint(self, y: Array) -> Array:
        xp = namespace(y)
        coefficients = xp.reshape(y, (-1, *self.output_shape))
        total = self._overlap_add(self._filters.like(y).T, coefficients, self._zeros(coefficients))
        return xp.reshape(total, (*y.shape[:-1], -1))

    def gram(self, x: Array, weights: Array | None = None) -> Array:
        if weights is None or x.ndim != 2:
            return super().gram(x, weights)
        signal, total, synthesis = self._unflatten(x), self._zeros(x), self._filters.like(x).T
        for rows, needed in self._strips(x):
            coefficients = self._analyse(signal[needed])
            coefficients *= weights[rows]
            self._overlap_add(synthesis, coefficients, total[needed])
        return self._flatten(total)

    def energies(self, x: Array) -> Array:
        xp, signal = namespace(x), self._unflatten(x)
        result = xp.empty(self.output_shape, dtype=self._filters.like(x).dtype, device=x.device)
        for rows, needed in self._strips(x):
            result[rows] = _mean_squares(self._analyse(signal[needed]))
        return result

    def band_gains(self) -> Array:
        by_axis = [
            np.abs(scipy.fft.fft(basis, n)).astype(np.float32) ** 2
            for basis, n in zip(self._bases, self.signal_shape, strict=True)
        ]
        return np.array([_outer(gains) for gains in itertools.product(*by_axis)][1:])

    def gram_diagonal(self, weights: Array) -> Array:
        weights, squares = weights[None, ...], self._filters.like(weights).T ** 2
        return self._overlap_add(squares, weights, self._zeros(weights))[0, ...]


class Differences(FiniteDifferences, Frame):
    """The gradient, along each axis that is longer than 1."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(tuple(n for n in shape if n > 1))

    def _pairs(self, weights: Array) -> Iterator[tuple[Any, Any, Array]]:
        """Yield for each axis the earlier and the later of all neighbours, and their weights."""
        for band, axis in enumerate(self._axes):
            earlier, later = along(axis, slice(None, -1)), along(axis, slice(1, None))
            yield earlier, later, weights[band % weights.shape[0], ...][earlier]

    def gram(self, x: Array, weights: Array | None = None) -> Array:
        if weights is None:
            return super().gram(x)
        signal = self._unflatten(x)
        total = namespace(x).zeros_like(signal)
        for earlier, later, stiffness in self._pairs(weights):
            flow = signal[later] - signal[earlier]
            flow *= stiffness
            total[later] += flow
            total[earlier] -= flow
        return self._flatten(total)

    def band_gains(self) -> Array:
        shape = self.signal_shape
        lines = np.ix_(*(4 * np.sin(np.pi * np.arange(n) / n) ** 2 for n in shape))
        return np.array(np.broadcast_arrays(*lines), np.float32)

    def gram_diagonal(self, weights: Array) -> Array:
        total = namespace(weights).zeros_like(weights[0, ...])
        for earlier, later, stiffness in self._pairs(weights):
            total[later] += stiffness
            total[earlier] += stiffness
        return total


class Undecimated(Frame):
    """The detail bands of the stationary wavelet transform, by FFT."""

    def __init__(self, shape: tuple[int, ...], wavelet: str, level: int) -> None:
        count = level * (2 ** len(shape) - 1)
        needed = 32.0 * count * math.prod(shape)
        checks.affordable(f"an undecimated prior of {level} levels", needed, "use fewer levels")
        super().__init__((count, *shape), shape)
        taps = np.array(pywt.Wavelet(wavelet).filter_bank[:2]) / np.sqrt(2)
        coarse, bands = np.ones(shape, complex), []
        for j in range(level):
            turns = (np.outer(np.arange(taps.shape[1]), 2**j * np.fft.fftfreq(n)) for n in shape)
            pairs = [taps @ np.exp(-2j * np.pi * turn) for turn in turns]
            coarse, *details = (coarse * _outer(gains) for gains in itertools.product(*pairs))
            bands += details
        self._gains = Constant(np.array(bands))

    def _inverse(self, spectrum: Array, given: Array) -> Array:
        xp, result = namespace(given), fft(given).ifftn(spectrum, axes=self._axes)
        return xp.reshape(result if is_complex(given) else xp.real(result), (*given.shape[:-1], -1))

    def apply(self, x: Array) -> Array:
        spectrum = fft(x).fftn(fft_input(self._unflatten(x[..., None, :])), axes=self._axes)
        return self._inverse(self._gains.like(x) * spectrum, x)

    def apply_adjoint(self, y: Array) -> Array:
        xp, spectra = namespace(y), fft(y).fftn(fft_input(self._banded(y)), axes=self._axes)
        spectra *= xp.conj(self._gains.like(y))
        return self._inverse(xp.sum(spectra, axis=y.ndim - 1), y)

    def band_gains(self) -> Array:
        return squared(self._gains.values)


class OneBand(Frame):
    """Any operator on the flattened signal, less the coefficients that are left ``free``."""

    def __init__(
        self, shape: tuple[int, ...], operator: Operator, free: Array | None = None
    ) -> None:
        rows, columns = operator.shape
        super().__init__((1, *shape) if rows == columns else (1, rows), shape, operator.dtype)
        self.operand = operator
        self._penalised = None if free is None else Constant(1.0 - free)

    def _masked(self, y: Array) -> Array:
        return y if self._penalised is None else y * self._penalised.like(y)

    def apply(self, x: Array) -> Array:
        return self._masked(like(x, self.operand.apply(x)))

    def apply_adjoint(self, y: Array) -> Array:
        return like(y, self.operand.apply_adjoint(self._masked(y)))

    def band_gains(self) -> Array:
        shape = self.signal_shape
        if self.operand.column_gain is not None:
            return np.full((1, *shape), self.operand.column_gain, np.float32)
        impulse = np.zeros(shape)
        impulse[tuple(n // 2 for n in shape)] = 1
        gains = np.abs(scipy.fft.fftn(self.operand.gram(impulse.ravel()).reshape(shape)))
        return (gains + _LEAST_GAIN * gains.mean())[None]
