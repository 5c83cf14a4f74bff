"""Bounds on the signal, as a penalty on how far it lies outside them.

The penalty is quadratic within eps of a bound and linear beyond, so that it is about as steep as
the prior at every eps, and leaves the systems as well conditioned as they were.
"""

from dataclasses import dataclass

from sparsirls.core.arrays import Array
from sparsirls.core.namespace import Constant, namespace

_STIFFNESS = 2  # times the prior's typical weight; with more, x sticks to any bound it meets
_INSIDE = 4  # how much sooner the weight fades inside the bounds than outside


class Bounds:
    """``lower <= x <= upper``, for limits that broadcast against x and may be infinite."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self._lower, self._upper = Constant(lower), Constant(upper)

    def clipped(self, x: Array) -> Array:
        """Return the nearest x within the bounds."""
        xp = namespace(x)
        return xp.minimum(xp.maximum(x, self._lower.like(x)), self._upper.like(x))

    def clearance(self, x: Array) -> Array:
        """Return the distance to the nearer bound, which is negative outside."""
        return namespace(x).minimum(x - self._lower.like(x), self._upper.like(x) - x)


@dataclass(frozen=True)
class Violation:
    """The penalty for one smoothing eps, and one typical weight of the prior."""

    bounds: Bounds
    eps: float
    typical: float

    def value(self, x: Array) -> float:
        """Return the penalty."""
        xp = namespace(x)
        excess = xp.abs(x - self.bounds.clipped(x)) / self.eps
        return _STIFFNESS * self.typical * self.eps**2 * float(xp.sum(excess - xp.log1p(excess)))

    def weights(self, x: Array) -> Array:
        """Return the slope over the excess. They reach inside, to slow an x that nears a bound."""
        clearance = self.bounds.clearance(x)
        xp = namespace(x)
        outside = self.eps / (self.eps + xp.clip(-clearance, 0.0, None))
        inside = self.eps / (self.eps + _INSIDE * xp.clip(clearance, 0.0, None))
        return _STIFFNESS * self.typical * outside * inside**2
