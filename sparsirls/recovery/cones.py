"""The l1 norm as a cone, which is where primal-dual weights come from.

A primal point X and a slack S, both inside the cone, are driven along ``X S = mu`` to
mu = 0. The slack is ``w - A^H z``, so it measures how far each dual constraint is from
binding. Linearising gives ``dX = h - (X / S) dS``: a least-squares step whose inverse
weights X / S use both the size of an entry and the dual's view of it.
"""

import abc

import numpy as np

from sparsirls.core.arrays import TINY, Array
from sparsirls.core.groups import Groups, LabelledGroups
from sparsirls.linalg.weighted import InverseWeights
from sparsirls.recovery.problem import Problem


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
    def weigh(self, dS: Array) -> Array:
        """Return ``(X / S) dS``."""

    @abc.abstractmethod
    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        """Return the h that aims at ``X S = mu``, allowing for the predicted ``dX dS``."""

    @abc.abstractmethod
    def slack_step(self, correlations: Array) -> Array:
        """Return dS for a given ``A^H dz``."""

    @abc.abstractmethod
    def reach(self, point: Array, direction: Array) -> float:
        """Return the step length at which the direction leaves the cone."""

    @abc.abstractmethod
    def activity(self) -> Array:
        """Return each group's share of the objective over its relative slack."""


class Orthant(Cone):
    """Real entries, split as ``x = X[0] - X[1]`` with both parts positive."""

    _SIGNS = np.array([[1.0], [-1.0]])

    def __init__(self, weights: Array, x: Array, mu: float) -> None:
        self.S = np.array([weights, weights])
        self.X = np.maximum(self._SIGNS * x, 0) + mu / weights
        self.degree = self.X.size
        self._squared_weights = weights**2

    def extract(self, X: Array) -> Array:
        return X[0] - X[1]

    def reweight(self, negligible: float) -> InverseWeights:
        self._ratios = self.X / self.S
        if negligible:
            self._ratios *= self.activity() >= negligible
        return InverseWeights(self._ratios.sum(axis=0))

    def weigh(self, dS: Array) -> Array:
        return self._ratios * dS

    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        return (mu - dX * dS) / self.S - self.X

    def slack_step(self, correlations: Array) -> Array:
        return self._SIGNS * -correlations

    def reach(self, point: Array, direction: Array) -> float:
        return 1 / max(-float((direction / point).min()), TINY)

    def activity(self) -> Array:
        return (self.X / self.S).max(axis=0) * self._squared_weights


class Lorentz(Cone):
    """Groups of several real numbers, each under a bound: ``|x_g| <= t_g``.

    A point holds every t, then the real numbers of x. Products and quotients are those of
    the cone's Jordan algebra, and ``X / S`` is the Nesterov-Todd scaling ``W^2``.
    """

    def __init__(self, groups: Groups, weights: Array, x: Array, mu: float) -> None:
        self._shape, self._dtype = x.shape, x.dtype
        self.degree = count = groups.count
        numbers = self._flatten(x)
        heads = np.arange(count)
        labels = np.repeat(groups.per_row(heads), numbers.size // len(x))
        self._cones = LabelledGroups(np.concatenate([heads, labels]), count)
        self._unit = np.concatenate([np.ones(count), np.zeros_like(numbers)])
        self._mirror = 2 * self._unit - 1
        self.X = np.concatenate([groups.magnitudes(x) + 2 * mu / weights, numbers])
        self.S = np.concatenate([weights, np.zeros_like(numbers)])

    @staticmethod
    def _flatten(x: Array) -> Array:
        return np.ascontiguousarray(x).view(float).ravel()

    def _each(self, per_cone: Array) -> Array:
        return self._cones.per_row(per_cone)

    def _determinant(self, a: Array) -> Array:
        return self._cones.inner(a, self._mirror * a)

    def _quadratic(self, a: Array, b: Array) -> Array:
        """Apply the quadratic map of a, which has determinant 1, to b."""
        return self._each(2 * self._cones.inner(a, b)) * a - self._mirror * b

    def _product(self, a: Array, b: Array) -> Array:
        count = self.degree
        result = self._each(a[:count]) * b + self._each(b[:count]) * a
        result[:count] = self._cones.inner(a, b)
        return result

    def _quotient(self, b: Array, a: Array) -> Array:
        count = self.degree
        heads = self._cones.inner(self._mirror * a, b) / self._determinant(a)
        result = (b - self._each(heads) * a) / self._each(a[:count])
        result[:count] = heads
        return result

    def extract(self, X: Array) -> Array:
        return X[self.degree :].view(self._dtype).reshape(self._shape)

    def reweight(self, negligible: float) -> InverseWeights:
        primal, slack = np.sqrt(self._determinant(self.X)), np.sqrt(self._determinant(self.S))
        X, S = self.X / self._each(primal), self.S / self._each(slack)
        self._ratio = self._each(primal / slack)
        self._axis = (X + self._mirror * S) / self._each(np.sqrt(2 + 2 * self._cones.inner(X, S)))
        radial = self.extract(np.sqrt(2 * self._ratio) * self._axis)
        across = self._ratio[self.degree :].reshape(len(radial), -1)[:, 0]
        return InverseWeights(across, radial)

    def weigh(self, dS: Array) -> Array:
        return self._ratio * self._quadratic(self._axis, dS)

    def aim(self, mu: float, dX: Array, dS: Array) -> Array:
        root = (self._axis + self._unit) / self._each(np.sqrt(2 + 2 * self._axis[: self.degree]))
        stretch = np.sqrt(self._ratio)
        predicted = self._product(
            self._quadratic(self._mirror * root, dX), self._quadratic(root, dS)
        )
        centre = stretch * self._quadratic(root, self.S)
        goal = self._quotient(mu * self._unit - predicted, centre)
        return stretch * self._quadratic(root, goal) - self.X

    def slack_step(self, correlations: Array) -> Array:
        return np.concatenate([np.zeros(self.degree), -self._flatten(correlations)])

    def reach(self, point: Array, direction: Array) -> float:
        # The determinant along the line is quadratic; its first root is the boundary.
        here = self._determinant(point)
        slope = self._cones.inner(self._mirror * point, direction) / here
        spread = np.sqrt(np.maximum(slope**2 - self._determinant(direction) / here, 0))
        return 1 / max(float((spread - slope).max()), TINY)

    def activity(self) -> Array:
        count = self.degree
        return self.X[:count] * 2 * self.S[:count] ** 3 / self._determinant(self.S)


def cone_around(problem: Problem, x: Array) -> Cone:
    """Return a well-centred starting point that stands for x."""
    model = problem.model
    mu = 0.5 * problem.objective(x) / model.groups.count
    if x.ndim == 1 and x.dtype.kind == "f" and model.groups.count == x.size:
        return Orthant(model.weights, x, mu)
    return Lorentz(model.groups, model.weights, x, mu)
