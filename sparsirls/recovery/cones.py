"""The l1 norm as a cone, which is where primal-dual weights come from.

A primal point X and a slack S, both inside the cone, are driven along ``X S = mu`` to
mu = 0. The slack is ``w - A^H z``, so it measures how far each dual constraint is from
binding. Linearising gives ``dX = h - (X / S) dS``: a least-squares step whose inverse
weights X / S use both the size of an entry and the dual's view of it.
"""

import abc
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, norm
from sparsirls.linalg.outer import InverseWeights

Direction = Callable[[Array, float], tuple[Array, Array, Array]]


class Move(NamedTuple):
    """Directions, with the step lengths for the primal and the dual side."""

    dX: Array
    dS: Array
    other: Array
    primal: float
    dual: float
    shed: float

    @property
    def length(self) -> float:
        return min(self.primal, self.dual)


class Cone(abc.ABC):
    """A primal point and a slack, inside a cone."""

    X: Array
    S: Array
    degree: int

    @abc.abstractmethod
    def extract(self, X: Array) -> Array:
        """Return the x that a primal point or direction stands for."""

    @abc.abstractmethod
    def reweight(self, negligible: float) -> InverseWeights:
        """Linearise at the present point, and return D in ``dx = ... + D A^H dz``.

        A cone may set D to zero for groups whose `activity` is negligible. That makes
        ``A D A^H`` cheaper, and leaves them to follow the smoothing down to zero.
        """

    @abc.abstractmethod
    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        """Return the h that aims at ``X S = mu``, allowing for the predicted ``dX dS``."""

    @abc.abstractmethod
    def respond(self, h: Array, correlations: Array, dw: Array | float) -> tuple[Array, Array]:
        """Return dX and dS for a given ``A^H dz`` and change in the weights."""

    def balanced(self, h: Array, dw: Array | float) -> tuple[Array, Array | float]:
        """Return dX and dS before z moves."""
        if isinstance(dw, float):
            return h, 0.0
        return self.respond(h, np.zeros_like(self.extract(h)), dw)

    @abc.abstractmethod
    def reach(self, point: Array, direction: Array) -> float:
        """Return the step length at which the direction leaves the cone."""

    @abc.abstractmethod
    def activity(self) -> Array:
        """Return each group's magnitude over its slack."""

    @property
    def mu(self) -> float:
        """The present smoothing."""
        return inner(self.X, self.S) / self.degree

    def plan(self, direction: Direction, together: bool = False) -> Move:
        """Return Mehrotra's move: predict how far mu could fall, then aim there.

        ``direction(h, shed)`` completes h to dX, dS and the change in the other unknowns;
        ``shed`` is the share by which mu is meant to fall. X and S may move by different
        lengths, unless they must move ``together``.
        """

        def lengths(dX: Array, dS: Array, caution: float) -> tuple[float, float]:
            primal = min(caution * self.reach(self.X, dX), 1)
            dual = min(caution * self.reach(self.S, dS), 1)
            return (min(primal, dual),) * 2 if together else (primal, dual)

        mu = self.mu
        dX, dS, _ = direction(-self.X, 1.0)
        primal, dual = lengths(dX, dS, 1.0)
        predicted = inner(self.X + primal * dX, self.S + dual * dS) / (mu * self.degree or math.nan)
        left = min(max(predicted, 1e-5), 1) ** 3
        dX, dS, other = direction(self.aim(left * mu, dX, dS), 1 - left)
        primal, dual = lengths(dX, dS, 0.9 + 0.099 * min(primal, dual))
        if not math.isfinite(inner(dX, dS) + norm(dX) + norm(other)):
            primal = dual = 0.0  # the limit of precision
        return Move(dX, dS, other, primal, dual, 1 - left)

    def take(self, move: Move) -> None:
        """Make a move."""
        self.X, self.S = self.X + move.primal * move.dX, self.S + move.dual * move.dS

    def cleaned(self, x: Array) -> Array:
        """Return x with zeros for any single entries that the cone holds at zero."""
        return x


def reach_of_positives(point: Array, direction: Array) -> float:
    """Return the step length at which an entry of the point reaches zero."""
    return 1 / max(-float((direction / point).min()), TINY)


class Orthant(Cone):
    """Real entries, split as ``x = X[0] - X[1]`` with both parts positive; or x >= 0 itself."""

    def __init__(self, weights: Array, x: Array, mu: float, nonneg: bool) -> None:
        self._signs = np.array([[1.0]] if nonneg else [[1.0], [-1.0]])
        self.S = np.abs(self._signs) * weights
        self.X = np.maximum(self._signs * x, 0) + mu / self.S
        self.degree = self.X.size

    def extract(self, X: Array) -> Array:
        return X[0] - X[1] if len(X) == 2 else X[0]

    def reweight(self, negligible: float) -> InverseWeights:
        self._ratios = self.X / self.S
        if negligible:
            self._ratios *= self.activity() >= negligible
        return InverseWeights(self._ratios.sum(axis=0))

    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        return (mu - dX * dS) / self.S - self.X

    def respond(self, h: Array, correlations: Array, dw: Array | float) -> tuple[Array, Array]:
        dS = dw - self._signs * correlations
        return h - self._ratios * dS, dS

    def reach(self, point: Array, direction: Array) -> float:
        return reach_of_positives(point, direction)

    def activity(self) -> Array:
        return (self.X / self.S).max(axis=0)
