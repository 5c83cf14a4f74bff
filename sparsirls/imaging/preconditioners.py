"""Approximate inverses of ``L^H W L + A^H A / lam``, chosen by what is known of ``A^H A``.

At lam = 0 each one keeps to the null space of A, so that an x that fits the data goes on doing so.
"""

import numpy as np

from sparsirls.core.arrays import Array
from sparsirls.core.namespace import Constant, namespace
from sparsirls.imaging.measurements import Measurements
from sparsirls.imaging.sparsity import Weights
from sparsirls.linalg import grids
from sparsirls.linalg.krylov import Map
from sparsirls.operators.gram import Filter

_SMOOTHEST_UNSEEN = 0.3  # of the typical weight
_DEEP_HOLE = 4  # samples: shallower ones fill in a few steps without coarser grids
_HELD_FIXED = 4  # the mass that stands for an exact sample, over its stiffness
_FREE_MEAN = 1e-3  # of the typical weight


class Preconditioners:
    """Makes one preconditioner for each weighted solve."""

    def __init__(self, data: Measurements) -> None:
        self._data, model = data, data.model
        self._all_axes = tuple(range(-len(data.shape), 0))
        self._gains = Constant(model.gains if model else np.zeros(0))
        self._mass = None
        if model and model.coverage is not None and data.hole_depth:
            self._mass = Constant(model.coverage * data.gain)

    def __call__(self, weights: Weights, lam: float, shift: Array | None = None) -> Map:
        """Return the map for these weights, with ``diag(shift)`` added to the system."""
        model, by_frequency = self._data.model, weights.by_frequency
        if model and not model.axes:
            return self._by_sample(weights, self._gains, lam, shift)
        if shift is not None:
            by_frequency = by_frequency + namespace(shift).mean(shift)
        if model is None:
            return self._by_projection(by_frequency, lam)
        filtering = self._by_frequency(by_frequency, model.axes, lam)
        if self._mass is None:
            return filtering
        local = self._by_sample(weights, self._mass, lam, shift)  # for what the filter misjudges
        return lambda r: filtering(r) + local(r)

    def _by_frequency(self, prior: Array, axes: tuple[int, ...], lam: float) -> Map:
        xp, gains = namespace(prior), self._gains.like(prior)
        if others := tuple(axis for axis in self._all_axes if axis not in axes):
            prior = xp.mean(prior, axis=others, keepdims=True)
        inverse = 1 / (prior + gains / lam) if lam else xp.where(gains > 0, 0.0, 1 / prior)
        return Filter(inverse, axes, keeps_real=self._data.real)

    def _by_sample(self, weights: Weights, gains: Constant, lam: float, shift: Array | None) -> Map:
        stiffness, shape = weights.by_sample, self._data.shape
        xp, mass = namespace(stiffness), gains.like(stiffness)
        unseen = xp.astype(mass == 0, mass.dtype)
        mass = mass / lam if lam else _HELD_FIXED * (1 - unseen) * stiffness
        if shift is not None:
            mass = mass + xp.mean(xp.reshape(shift, (-1, *shape)), axis=0)
        inverse: Map = (1 / (mass + stiffness)).__mul__
        is_like_a_laplacian = weights.by_frequency[(0,) * len(shape)] < _FREE_MEAN * weights.typical
        if self._data.hole_depth >= _DEEP_HOLE and is_like_a_laplacian:
            inverse = grids.multilevel(mass, stiffness)

        def precondition(r: Array) -> Array:
            signal = xp.reshape(r, (-1, *shape))
            return xp.reshape(
                inverse(signal) if lam else unseen * inverse(unseen * signal), r.shape
            )

        return precondition

    def _by_projection(self, prior: Array, lam: float) -> Map:
        """Treat apart what A sees and what it does not, for an A with orthogonal rows."""
        data, typical = self._data, float(namespace(prior).mean(prior))
        # Spread-out measurements see every smooth image, so the unseen ones are never that cheap.
        unseen_prior = prior + _SMOOTHEST_UNSEEN * typical
        smooth = Filter(1 / unseen_prior, self._all_axes, keeps_real=data.real)

        def precondition(r: Array) -> Array:
            seen = data.gram(r) / data.gain
            v = smooth(r - seen)
            return v - data.gram(v) / data.gain + seen * (lam / (lam * typical + data.gain))

        return precondition
