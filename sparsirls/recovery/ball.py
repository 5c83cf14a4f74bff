"""The bound ``||r|| <= sigma`` on the residual, as one more cone."""

import numpy as np

from sparsirls.core.arrays import Array, inner
from sparsirls.core.groups import LabelledGroups
from sparsirls.linalg.outer import InverseWeights
from sparsirls.recovery.cones import Cone, Move
from sparsirls.recovery.lorentz import Lorentz
from sparsirls.recovery.polish import Slack


class _Ball(Lorentz):
    """One group, the residual. Its bound stays at sigma, so its weight moves instead."""

    def __init__(self, y: Array, sigma: float, mu: float) -> None:
        everything = LabelledGroups(np.zeros(len(y), int), 1)
        super().__init__(everything, np.array([2 * mu / sigma]), np.zeros_like(y), mu)

    def slack(self) -> Slack:
        lam = float(self._ratio[0])
        return Slack(self.extract(self._axis), lam, 2 * lam / (2 * self._axis[0] ** 2 - 1))

    def respond(self, h: Array, correlations: Array, dw: Array | float) -> tuple[Array, Array]:
        head, along = self._axis[0], inner(self.extract(self._axis), correlations)
        dw = (h[0] / self._ratio[0] + 2 * head * along) / (2 * head**2 - 1)
        return super().respond(h, correlations, dw)


class Bounded(Cone):
    """A cone for x, followed by the ball. It stands for x above r, as for the matrix ``[A I]``."""

    def __init__(self, cone: Cone, y: Array, sigma: float) -> None:
        self._cone, self._ball, self._m = cone, _Ball(y, sigma, cone.mu), len(y)
        self.X, self.S = np.append(cone.X, self._ball.X), np.append(cone.S, self._ball.S)
        self.degree = cone.degree + 1

    def _split(self, a: Array) -> tuple[Array, Array]:
        cut = self._cone.X.size
        return a[:cut].reshape(self._cone.X.shape), a[cut:]

    def take(self, move: Move) -> None:
        super().take(move)
        self._cone.X, self._ball.X = self._split(self.X)
        self._cone.S, self._ball.S = self._split(self.S)

    def extract(self, X: Array) -> Array:
        for_x, for_r = self._split(X)
        return np.concatenate([self._cone.extract(for_x), self._ball.extract(for_r)])

    def reweight(self, negligible: float) -> InverseWeights:
        """Return the part of D that belongs to x; `slack` gives the rest."""
        self._ball.reweight(0)
        return self._cone.reweight(negligible)

    def slack(self) -> Slack:
        """Return how r answers a change in z."""
        return self._ball.slack()

    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        for_x, for_r = zip(self._split(dX), self._split(dS), strict=True)
        return np.append(self._cone.aim(mu, *for_x), self._ball.aim(mu, *for_r))

    def respond(self, h: Array, correlations: Array, dw: Array | float) -> tuple[Array, Array]:
        for_x, for_r = self._split(h)
        dX, dS = self._cone.respond(for_x, correlations[: -self._m], dw)
        dr, dz = self._ball.respond(for_r, correlations[-self._m :], 0.0)
        return np.append(dX, dr), np.append(dS, dz)

    def balanced(self, h: Array, dw: Array | float) -> tuple[Array, Array | float]:
        return self.respond(h, np.zeros_like(self.extract(h)), dw)

    def reach(self, point: Array, direction: Array) -> float:
        for_x, for_r = zip(self._split(point), self._split(direction), strict=True)
        return min(self._cone.reach(*for_x), self._ball.reach(*for_r))

    def activity(self) -> Array:
        return self._cone.activity()

    def cleaned(self, x: Array) -> Array:
        return self._cone.cleaned(x)
