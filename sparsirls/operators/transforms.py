"""Orthonormal transforms of which only some coefficients are kept.

Each takes a mask shaped like the signal, or a shape alone to keep every coefficient.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.lib.array_utils import normalize_axis_tuple

from sparsirls.core.arrays import Array
from sparsirls.core.namespace import Constant, Selection, dct, fft, fft_input, namespace
from sparsirls.operators.gram import Filter, GramModel
from sparsirls.operators.local import Masked


class Fourier(Masked):
    """``A @ x.ravel() == fftshift(fftn(ifftshift(x), norm="ortho"))[mask]``.

    The zero frequency is at the centre of the mask, as in MRI data.

    Parameters
    ----------
    mask
        Shaped like the whole signal.
    axes
        The axes to transform; by default all. The others, such as time, are left alone.
    """

    _BYTES_EACH = 64

    def __init__(self, mask: Any, axes: int | Sequence[int] | None = None) -> None:
        super().__init__(mask, complex)
        shape, ndim = self.signal_shape, self.mask.ndim
        self.axes = None if axes is None else normalize_axis_tuple(axes, ndim, "axes")
        if self.axes == ():
            raise ValueError("axes is empty; to keep samples without a transform, use Sample")
        self._transformed = tuple(sorted(axis - ndim for axis in self.axes or range(ndim)))
        # Both shifts are done on the samples alone: one as an index, the other as a phase.
        positions, turns = list(self.mask.nonzero()), np.zeros(self.shape[0])
        for axis in self._transformed:
            n = shape[axis]
            positions[axis] = (positions[axis] - n // 2) % n
            turns += positions[axis] * (n // 2) % n / n
        self._kept = Selection(np.ravel_multi_index(positions, shape), self.mask.size)
        self._phases = Constant(np.exp(2j * np.pi * turns))

    def apply(self, x: Array) -> Array:
        signal = fft_input(self._unflatten(x))
        spectrum = fft(x).fftn(signal, axes=self._transformed, norm="ortho")
        return self._kept.take(self._flatten(spectrum)) * self._phases.like(x)

    def apply_adjoint(self, y: Array) -> Array:
        turned = y * namespace(y).conj(self._phases.like(y))
        spectrum = self._unflatten(self._kept.put(turned))
        return self._flatten(fft(y).ifftn(spectrum, axes=self._transformed, norm="ortho"))

    def gram(self, x: Array, weights: Array | None = None) -> Array:
        return self._projection(x) if weights is None else super().gram(x, weights)

    @cached_property
    def _projection(self) -> Filter:
        return Filter(self.gram_model.gains, self._transformed, keeps_real=False)

    @property
    def gram_model(self) -> GramModel:
        seen = np.fft.ifftshift(self.mask, self._transformed)
        return GramModel(seen.astype(float), self._transformed)


class DCT(Masked):
    """``A @ x.ravel() == dctn(x, norm="ortho")[mask]``."""

    def __init__(self, mask: Any) -> None:
        super().__init__(mask)

    def apply(self, x: Array) -> Array:
        return self._kept.take(self._flatten(dct(self._unflatten(x), self._axes)))

    def apply_adjoint(self, y: Array) -> Array:
        return self._flatten(dct(self._unflatten(self._kept.put(y)), self._axes, inverse=True))


class Hadamard(Masked):
    """``A @ x.ravel() == (hadamard(x.size) @ x.ravel() / sqrt(x.size))[mask.ravel()]``.

    Rows are in Sylvester's order, as in ``scipy.linalg.hadamard``.
    """

    def __init__(self, mask: Any) -> None:
        super().__init__(mask)
        bits = self.shape[1].bit_length() - 1
        if self.shape[1] != 1 << bits:
            raise ValueError(
                f"a Hadamard transform needs a power of two, not {self.shape[1]} samples"
            )
        # The matrix is a Kronecker product of small ones, so it takes a few dense products.
        sizes = [1 << part.size for part in np.array_split(np.arange(bits), bits // 5 + 1)]
        self._factors = [Constant(scipy.linalg.hadamard(size) / np.sqrt(size)) for size in sizes]

    def _transform(self, x: Array) -> Array:
        xp, batch = namespace(x), x.shape[:-1]
        for factor in self._factors:
            blocks = xp.reshape(x, (*batch, len(factor.values), -1))
            x = blocks.mT @ xp.astype(factor.like(x), x.dtype, copy=False)
        return xp.reshape(x, (*batch, -1))

    def apply(self, x: Array) -> Array:
        return self._kept.take(self._transform(x))

    def apply_adjoint(self, y: Array) -> Array:
        return self._transform(self._kept.put(y))
