"""A sum of priors as the IRLS loop's model of sparsity.

A prior's penalty is ``sum rho(t)``, where ``t^2`` is a local mean of ``|L x|^2``. The local mean
is linear and its own adjoint, so the weight of a coefficient is the local mean of ``rho'(t) / t``.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sparsirls.core.arrays import Array
from sparsirls.core.namespace import Constant, is_complex, namespace
from sparsirls.core.penalties import Power
from sparsirls.imaging.priors import Prior

LEAST_EPS = 1e-12
_SAMPLE = 15_000  # magnitudes, which are enough to set eps
_LEAST_GAIN = 1e-9  # of the greatest, so that a prior that ignores the mean can be inverted


@dataclass(frozen=True)
class _Total:
    """One prior's penalty, added up over ``count`` magnitudes."""

    strength: float
    p: float
    penalty: float
    count: int

    @property
    def value(self) -> float:
        """The share in the objective. A constant keeps logarithms positive."""
        least = 0.0 if self.p else self.count * math.log(LEAST_EPS)
        return self.strength * (self.penalty - least)

    def energy(self, noise: float) -> float:
        """See `Weights.energy`."""
        if not self.p:
            return self.strength * self.count
        return self.strength * self.p * (self.penalty + self.count * noise**self.p)


class Analysis:
    """Priors on signals of one shape. It remembers the magnitudes of the last x that it saw."""

    def __init__(self, priors: Sequence[Prior], shape: tuple[int, ...]) -> None:
        self.priors, self.shape = priors, shape
        self.frames = [prior.frame(shape) for prior in priors]
        self.band_gains = [Constant(frame.band_gains()) for frame in self.frames]
        self.ignores_offset = all(prior.ignores_offset(shape) for prior in priors)
        self.is_pooled = priors[0].window > 1
        self._x: Array | None = None
        self._magnitudes: list[Array] = []
        self._totals: dict[Power, list[_Total]] = {}

    def _magnitudes_of(self, x: Array) -> list[Array]:
        if x is not self._x:
            self._x, self._magnitudes, self._totals = x, [], {}
            for prior, frame in zip(self.priors, self.frames, strict=True):
                self._magnitudes.append(prior.magnitudes(frame.energies(x)))
        return self._magnitudes

    def _terms(self, x: Array, penalty: Power) -> Iterator[tuple[Prior, Power, Array]]:
        """The schedule may move the first prior's exponent; the others keep their own."""
        penalties = [penalty, *(replace(penalty, p=prior.p) for prior in self.priors[1:])]
        return zip(self.priors, penalties, self._magnitudes_of(x), strict=True)

    def noise_gain(self, x: Array) -> float:
        """Return the size of the first prior's magnitudes under white noise of unit variance."""
        return math.sqrt(self.frames[0].mean_gain / self._magnitudes_of(x)[0].shape[0])

    def stride(self, x: Array) -> int:
        """Return the spacing of the `magnitudes` among all. It is odd, to meet every column."""
        return math.prod(self._magnitudes_of(x)[0].shape) // (2 * _SAMPLE) * 2 + 1

    def magnitudes(self, x: Array) -> Array:
        """Return a sample of the first prior's magnitudes."""
        xp, bands = namespace(x), self._magnitudes_of(x)[0]
        return xp.asarray(xp.reshape(bands, (-1,))[:: self.stride(x)], copy=True)

    def _totals_of(self, x: Array, penalty: Power) -> list[_Total]:
        xp, terms = namespace(x), self._terms(x, penalty)
        if penalty not in self._totals:
            self._totals[penalty] = [
                _Total(
                    prior.strength,
                    own.p,
                    sum(float(xp.sum(own.value(band))) for band in xp.unstack(bands)),
                    math.prod(bands.shape),
                )
                for prior, own, bands in terms
            ]
        return self._totals[penalty]

    def value(self, x: Array, penalty: Power) -> float:
        """Return the penalty. It counts once for each channel."""
        return x.shape[0] * sum(total.value for total in self._totals_of(x, penalty))

    def weights(self, x: Array, penalty: Power) -> "Weights":
        """Return the weighted sum of squares that touches the penalty at x."""
        value, totals = self.value(x, penalty), self._totals_of(x, penalty)
        for prior, own, bands in self._terms(x, penalty):
            factor = prior.strength * (own.p or 1)
            for i in range(bands.shape[0]):  # over the magnitudes, to save memory
                bands[i, ...] = factor * prior.pooled(own.weights(bands[i, ...]))
        self._x = None
        return Weights(self, self._magnitudes, penalty, value, totals)


@dataclass(frozen=True, eq=False)
class Weights:
    """The map ``L^H W L``, with the `Analysis.value` of the x at which it was made."""

    analysis: Analysis
    bands: list[Array]
    penalty: Power
    value: float
    _totals: list[_Total]

    def energy(self, noise: float = 0.0) -> float:
        """Return ``sum w (t^2 + eps^2)``, about as if each magnitude were larger by the noise."""
        return sum(total.energy(noise) for total in self._totals)

    def __call__(self, x: Array) -> Array:
        pairs = zip(self.analysis.frames, self.bands, strict=True)
        first, *others = (frame.gram(x, weights) for frame, weights in pairs)
        total = sum(others, first)
        return total if is_complex(x) or not is_complex(total) else namespace(x).real(total)

    @cached_property
    def by_frequency(self) -> Array:
        """The gains of the map if each band's weights were all alike."""
        xp, terms = namespace(self.bands[0]), []
        for gains, weights in zip(self.analysis.band_gains, self.bands, strict=True):
            count = len(gains.values)
            means = xp.mean(xp.reshape(weights, (weights.shape[0], -1)), axis=1)
            terms.append(
                xp.broadcast_to(means, (count,)) @ xp.reshape(gains.like(means), (count, -1))
            )
        total = xp.reshape(sum(terms[1:], terms[0]), self.analysis.shape)
        return xp.maximum(total, _LEAST_GAIN * xp.max(total))

    @cached_property
    def typical(self) -> float:
        """The mean eigenvalue of the map."""
        return float(namespace(self.by_frequency).mean(self.by_frequency))

    @cached_property
    def by_sample(self) -> Array:
        """The diagonal of the map."""
        xp, shape = namespace(self.bands[0]), self.analysis.shape
        total = xp.zeros_like(self.by_frequency)
        for frame, weights in zip(self.analysis.frames, self.bands, strict=True):
            diagonal = frame.gram_diagonal(weights)
            total += xp.reshape(diagonal, shape) if diagonal.ndim else diagonal
        return total
