"""The discrete wavelet transform, square and with an exact adjoint at any size."""

import copy
import math
from typing import Any

import numpy as np
import pywt

from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.operators.base import Operator, affordable_shape


class Wavelet(Operator):
    """From a signal to its wavelet coefficients, in an array of the same shape.

    The signal is taken as periodic. Where a level has an odd length, its last sample joins the
    coarse band unchanged, so an orthogonal family gives an orthogonal matrix at every size.
    For a signal that is sparse in wavelets use ``A @ W.inverse``, which for an orthogonal
    family is ``A @ W.H``.

    Parameters
    ----------
    shape
        The signal's shape, in any number of dimensions.
    wavelet
        The name of any discrete PyWavelets family.
    level
        The number of halvings; by default, as many as the filter fits into.

    Attributes
    ----------
    coarse
        A flat mask of the coarsest band, which is seldom sparse.
    """

    def __init__(
        self, shape: int | tuple[int, ...], wavelet: str = "db4", level: int | None = None
    ) -> None:
        shape = affordable_shape(shape, 16)
        if wavelet not in pywt.wavelist(kind="discrete"):
            raise ValueError(f"wavelet must be in pywt.wavelist(kind='discrete'), not {wavelet!r}")
        family = pywt.Wavelet(wavelet)
        if level is None:
            level = max(pywt.dwt_max_level(min((n for n in shape if n > 1), default=1), family), 1)
        level = min(checks.count("level", level), max(shape).bit_length())  # more change nothing
        self._filters = family
        self._dual_filters = pywt.Wavelet(filter_bank=family.inverse_filter_bank)
        orthogonal = family.orthogonal and wavelet != "dmey"  # dmey is only nearly so
        super().__init__(math.prod(shape), shape, float, 1.0 if orthogonal else None)
        corners: list[Any] = [
            (..., *(slice(-(-n // 2**j)) for n in shape)) for j in range(level + 1)
        ]
        self._corners = corners[:-1]
        coarse = np.zeros(shape, bool)
        coarse[corners[-1]] = True
        self.coarse = coarse.ravel()

    @property
    def inverse(self) -> Operator:
        """From coefficients back to the signal."""
        dual = copy.copy(self)
        dual._filters, dual._dual_filters = self._dual_filters, self._filters
        return dual.H

    def apply(self, x: Array) -> Array:
        result = self._unflatten(x.copy())
        for corner in self._corners:
            for axis in self._axes:
                lines = np.moveaxis(result[corner], axis, 0)
                if half := len(lines) // 2:
                    low, high = pywt.dwt(lines[: 2 * half], self._filters, "periodization", 0)
                    lines[half:-half] = lines[2 * half :]
                    lines[:half], lines[-half:] = low, high
        return self._flatten(result)

    def apply_adjoint(self, y: Array) -> Array:
        result = self._unflatten(y.copy())
        for corner in reversed(self._corners):
            for axis in reversed(self._axes):
                lines = np.moveaxis(result[corner], axis, 0)
                if half := len(lines) // 2:
                    low, high = lines[:half], lines[-half:]
                    merged = pywt.idwt(low, high, self._dual_filters, "periodization", 0)
                    lines[2 * half :] = lines[half:-half]
                    lines[: 2 * half] = merged
        return self._flatten(result)
