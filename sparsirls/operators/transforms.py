"""Orthonormal transforms of which only some coefficients are kept.

Each takes a mask shaped like the signal, or a shape alone to keep every coefficient.
"""

from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg

from sparsirls.core.arrays import Array
from sparsirls.operators.local import Sample


class Fourier(Sample):
    """``A @ x.ravel() == fftshift(fftn(ifftshift(x), norm="ortho"))[mask]``.

    The zero frequency is at the centre of the mask, as in MRI data.
    """

    _BYTES_EACH = 64

    def __init__(self, mask: Any) -> None:
        super().__init__(mask, complex)
        # Both shifts are done on the samples alone: one as an index, the other as a phase.
        shape = self.signal_shape
        frequencies = [(i - n // 2) % n for i, n in zip(self.mask.nonzero(), shape, strict=True)]
        turns = sum(f * (n // 2) % n / n for f, n in zip(frequencies, shape, strict=True))
        self.index = np.ravel_multi_index(frequencies, shape)
        self.phases = np.exp(2j * np.pi * turns)

    def apply(self, x: Array) -> Array:
        spectrum = scipy.fft.fftn(self._unflatten(x), axes=self._axes, norm="ortho")
        phases = self.phases.astype(spectrum.dtype, copy=False)
        return super().apply(self._flatten(spectrum)) * phases

    def apply_adjoint(self, y: Array) -> Array:
        turned = np.multiply(y, self.phases.conj(), dtype=np.result_type(y, np.complex64))
        spectrum = self._unflatten(super().apply_adjoint(turned))
        return self._flatten(scipy.fft.ifftn(spectrum, None, self._axes, "ortho", overwrite_x=True))


class DCT(Sample):
    """``A @ x.ravel() == dctn(x, norm="ortho")[mask]``."""

    def __init__(self, mask: Any) -> None:
        super().__init__(mask)

    def apply(self, x: Array) -> Array:
        spectrum = scipy.fft.dctn(self._unflatten(x), axes=self._axes, norm="ortho")
        return super().apply(self._flatten(spectrum))

    def apply_adjoint(self, y: Array) -> Array:
        spectrum = self._unflatten(super().apply_adjoint(y))
        signal = scipy.fft.idctn(spectrum, axes=self._axes, norm="ortho", overwrite_x=True)
        return self._flatten(signal)


class Hadamard(Sample):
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
        self._factors = [scipy.linalg.hadamard(size) / np.sqrt(size) for size in sizes]

    def _transform(self, x: Array) -> Array:
        batch = x.shape[:-1]
        for factor in self._factors:
            blocks = x.reshape(*batch, len(factor), -1)
            x = blocks.swapaxes(-1, -2) @ factor.astype(x.dtype, copy=False)
        return x.reshape(*batch, -1)

    def apply(self, x: Array) -> Array:
        return super().apply(self._transform(x))

    def apply_adjoint(self, y: Array) -> Array:
        return self._transform(super().apply_adjoint(y))
