"""The data term, and the preconditioner that suits each kind of measurement.

Signals have shape ``(channels, *shape)``. A step solves ``(L^H W L + A^H A / lam) dx = b``;
where ``Ax = y`` can be kept exactly, lam is 0 and the preconditioner projects instead.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.fft
from scipy import ndimage

from sparsirls import operators
from sparsirls.core.arrays import TINY, Array, in_precision_of, inner
from sparsirls.linalg.implicit import Implicit
from sparsirls.linalg.krylov import Map
from sparsirls.operators import Operator


class Measurements:
    """``y = A x`` for any operator, applied to each channel."""

    def __init__(self, A: Operator, y: Array, shape: tuple[int, ...], real: bool) -> None:
        self.A, self.y, self.shape, self.real = A, y, shape, real
        self.axes = tuple(range(-len(shape), 0))
        self.products = 0
        self._multiplier: Array | float = 0.0
        self._last_lam = np.inf

    @property
    def equations(self) -> int:
        """The number of measurements of each channel."""
        return self.A.shape[0]

    @property
    def numbers(self) -> int:
        """The number of real numbers measured, over all channels."""
        return len(self.y) * self.equations * (1 if self.real else 2)

    @cached_property
    def _gain(self) -> float | None:
        return None if self.real and self.A.dtype.kind == "c" else Implicit(self.A).row_gain

    @property
    def can_project(self) -> bool:
        """Whether ``Ax = y`` can be kept exactly."""
        return self._gain is not None

    def forward(self, x: Array) -> Array:
        """Return ``A x``."""
        self.products += len(x)
        return in_precision_of(x, self.A.apply(x.reshape(len(x), -1)))

    def adjoint(self, r: Array) -> Array:
        """Return ``A^H r``, or its real part for a real signal."""
        self.products += len(r)
        x = in_precision_of(r, self.A.apply_adjoint(r)).reshape(-1, *self.shape)
        return np.ascontiguousarray(x.real) if self.real else x

    def residual(self, x: Array) -> Array:
        """Return ``y - A x``."""
        return in_precision_of(x, self.y) - self.forward(x)

    def with_arrears(self, residual: Array, lam: float, wanted: float) -> Array:
        """Add back what earlier steps left, so that steps with lam end as with ``wanted``."""
        self._multiplier = (1 - wanted / lam) * (self._multiplier + residual / self._last_lam)
        self._last_lam = lam
        return residual + lam * self._multiplier

    def normal(self, v: Array) -> Array:
        """Return ``A^H A v``."""
        return self.adjoint(self.forward(v))

    def start(self) -> Array:
        """Return a first iterate, which fits the data if `can_project`."""
        back = self.adjoint(self.y)
        image = self.forward(back)
        return back * (inner(back, back) / (inner(image, image) + TINY))

    def projected(self, x: Array) -> Array:
        """Return the nearest x that fits the data."""
        return x + self.adjoint(self.residual(x)) / (self._gain or 1)

    @cached_property
    def response(self) -> Array:
        """``A^H A`` as a gain at each frequency: exact for a blur, and rough otherwise."""
        impulse = np.zeros((1, *self.shape), float if self.real else complex)
        if isinstance(self.A, operators.Convolution):
            impulse[0][tuple(n // 2 for n in self.shape)] = 1
            return np.abs(scipy.fft.fftn(self.normal(impulse)[0]))
        probe = impulse + np.random.default_rng(0).choice([-1, 1], impulse.shape)
        probe -= probe.mean()
        power = np.abs(scipy.fft.fftn(probe[0])) ** 2
        echo = (scipy.fft.fftn(self.normal(probe)[0]) * scipy.fft.fftn(probe[0]).conj()).real
        echo, power = (ndimage.uniform_filter(v, 9, mode="wrap") for v in (echo, power))
        gains = echo / power
        gains = np.maximum(gains, 0.1 * gains.mean())
        mean_gain = float(self.normal(impulse + 1).real.mean())  # large for 0/1 patterns
        gains.flat[0] = max(mean_gain, gains.flat[0])
        return gains

    def filter(self, gains: Array) -> Map:
        """Return the map that applies these gains, one for each frequency."""
        forward, inverse = scipy.fft.fftn, scipy.fft.ifftn
        if self.real:
            forward, inverse = scipy.fft.rfftn, scipy.fft.irfftn
            gains = np.ascontiguousarray(gains[..., : self.shape[-1] // 2 + 1])

        def apply(v: Array) -> Array:
            spectrum = forward(v, axes=self.axes) * in_precision_of(v, gains)
            return inverse(spectrum, self.shape, self.axes, overwrite_x=True)

        return apply

    def preconditioner(
        self, by_frequency: Array, by_sample: Callable[[], Array], lam: float
    ) -> Map:
        """Return an approximate inverse, from two likenesses of ``L^H W L``."""
        if not self.can_project:
            response = self.response + 1e-3 * np.median(self.response)
            return self.filter(1 / (by_frequency + response / lam))
        # Spread-out measurements see every smooth image, so the unseen ones are never that cheap.
        typical, gain = float(by_frequency.mean()), self._gain or 1.0
        smooth = self.filter(1 / (by_frequency + 0.3 * typical))

        def precondition(r: Array) -> Array:
            seen = self.normal(r) / gain
            v = smooth(r - seen)
            return v - self.normal(v) / gain + seen * (lam / (lam * typical + gain))

        return precondition


class Spectrum(Measurements):
    """Fourier samples. Projection and preconditioner are then one filter."""

    A: operators.Fourier
    can_project = True

    @cached_property
    def response(self) -> Array:
        seen = np.fft.ifftshift(self.A.mask).astype(np.float32)
        # A real signal's spectrum is symmetric, so each sample also tells its mirror image.
        return (seen + np.roll(np.flip(seen), 1, self.axes)) / 2 if self.real else seen

    @property
    def equations(self) -> int:
        return int(np.count_nonzero(self.response))

    @cached_property
    def _normal(self) -> Map:
        return self.filter(self.response)

    def normal(self, v: Array) -> Array:
        self.products += 2 * len(v)
        return self._normal(v)

    def start(self) -> Array:
        return self.projected(np.zeros((len(self.y), *self.shape), float if self.real else complex))

    def projected(self, x: Array) -> Array:
        restore_halves = self.filter(np.where(self.response == 0.5, 2.0, 1.0))
        return x + restore_halves(self.adjoint(self.residual(x)))

    def preconditioner(
        self, by_frequency: Array, by_sample: Callable[[], Array], lam: float
    ) -> Map:
        if lam:
            return self.filter(1 / (by_frequency + self.response / lam))
        return self.filter((self.response == 0) / by_frequency)


class Samples(Measurements):
    """Some of the signal's own samples."""

    A: operators.Sample

    def start(self) -> Array:
        nearest = ndimage.distance_transform_edt(
            ~self.A.mask, return_distances=False, return_indices=True
        )
        return self.adjoint(self.y)[:, *nearest]

    def preconditioner(
        self, by_frequency: Array, by_sample: Callable[[], Array], lam: float
    ) -> Map:
        scaling = 1 / (by_sample() + self.A.mask / lam) if lam else ~self.A.mask / by_sample()
        return lambda r: in_precision_of(r, scaling) * r
