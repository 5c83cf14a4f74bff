"""What an operator can say about ``A^H A``, and the filter that applies it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsirls.core.arrays import Array
from sparsirls.core.namespace import Constant, along, fft, fft_input, is_complex, namespace


@dataclass(frozen=True, eq=False)
class GramModel:
    """``A^H A`` as ``F^H diag(gains) F``, where F is the Fourier transform along some axes.

    Attributes
    ----------
    gains
        Shaped like the signal, with the zero frequency first along each of the axes.
    axes
        Counted from the end. With none, ``A^H A`` is diagonal.
    exact
        Whether this is ``A^H A`` itself, and not only a likeness of it.
    coverage
        For a likeness: how well each sample is seen, from 0 to about 1, if that varies.
    """

    gains: Array
    axes: tuple[int, ...]
    exact: bool = True
    coverage: Array | None = None

    def times(self, factor: float) -> "GramModel":
        """Return the model of a multiple of ``A^H A``."""
        return replace(self, gains=factor * self.gains)

    def on_real_signals(self) -> "GramModel":
        """Return the model of the real part. Each frequency then also tells its mirror image."""
        if not self.axes:
            return self
        mirrored = np.roll(np.flip(self.gains, self.axes), 1, self.axes)
        return replace(self, gains=(self.gains + mirrored) / 2)


class Filter:
    """Multiply by one gain for each frequency along some axes, counted from the end.

    With ``keeps_real`` the gains must have conjugate symmetry; a real signal then takes half the
    work. Signals are flat along their last axis.
    """

    def __init__(self, gains: Array, axes: tuple[int, ...], *, keeps_real: bool) -> None:
        self._gains, self._axes, self._keeps_real = Constant(gains), axes, keeps_real

    @cached_property
    def _half(self) -> Constant:
        gains, last = self._gains.values, self._axes[-1]
        xp, kept = namespace(gains), slice(gains.shape[last] // 2 + 1)
        return Constant(xp.asarray(gains[along(last, kept)], copy=True))

    def __call__(self, x: Array) -> Array:
        xp, shape = namespace(x), self._gains.values.shape
        signal = xp.reshape(x, (*x.shape[:-1], *shape))
        return xp.reshape(self.shaped(signal), x.shape)

    def shaped(self, signal: Array) -> Array:
        """Filter a signal that has its own shape."""
        transforms, axes = fft(signal), self._axes
        if not axes:
            return signal * self._gains.like(signal)
        if self._keeps_real and not is_complex(signal):
            spectrum = transforms.rfftn(signal, axes=axes)
            spectrum *= self._half.like(signal)
            return transforms.irfftn(spectrum, s=[signal.shape[axis] for axis in axes], axes=axes)
        spectrum = transforms.fftn(fft_input(signal), axes=axes)
        spectrum *= self._gains.like(signal)
        return transforms.ifftn(spectrum, axes=axes)
