"""Penalties: functions of non-negative magnitudes, each with its IRLS weights.

For a penalty ``rho`` the weights are ``rho'(t) / t``, up to a constant factor. Where rho is
concave in ``t^2``, the weighted sum of squares lies above the penalty and touches it at t,
so minimising that sum lowers the penalty.
"""

from dataclasses import dataclass

import numpy as np

from sparsirls.core.arrays import TINY, Array


@dataclass(frozen=True)
class Power:
    """The smoothed lp penalty ``(t^2 + eps^2)^(p/2)``; at p = 0, ``log(t^2 + eps^2) / 2``."""

    p: float
    eps: float = 0.0

    def _smoothed(self, t: Array) -> Array:
        return np.sqrt(t * t + max(self.eps, TINY) ** 2)

    def value(self, t: Array) -> Array:
        """Return the penalty of each magnitude."""
        return np.log(self._smoothed(t)) if self.p == 0 else self._smoothed(t) ** self.p

    def weights(self, t: Array) -> Array:
        """Return ``(t^2 + eps^2)^(p/2 - 1)``."""
        return self._smoothed(t) ** (self.p - 2)
