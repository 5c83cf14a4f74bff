"""Iteratively reweighted least squares: the one loop.

A penalty ``rho(t)`` that is concave in ``t^2`` lies below the parabola that touches it at the
present magnitudes. So any x that lowers the weighted sum of squares, with the weights
``rho'(t) / t``, lowers the penalty too. The loop alternates between the weights and such an x,
while a schedule lowers the smoothing eps.

References
----------
I. Daubechies, R. DeVore, M. Fornasier and C. S. Güntürk, "Iteratively reweighted least squares
minimization for sparse recovery", Communications on Pure and Applied Mathematics 63, 2010.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, norm
from sparsirls.core.groups import Groups
from sparsirls.core.penalties import Power
from sparsirls.schedules import Schedule, Step

Weights = TypeVar("Weights", covariant=True)


class Sparsity(Protocol[Weights]):
    """What is held to be sparse: entries, groups, coefficients in a frame, singular values."""

    def magnitudes(self, x: Array) -> Array:
        """Return the vector of magnitudes by which the schedule sets eps."""

    def weights(self, x: Array, penalty: Power) -> Weights:
        """Return the weights at x, in the form that the weighted solve takes."""


@dataclass(frozen=True)
class Entries:
    """The entries of x are sparse, or its groups are. The weights are one for each of those."""

    groups: Groups

    def magnitudes(self, x: Array) -> Array:
        return self.groups.magnitudes(x)

    def weights(self, x: Array, penalty: Power) -> Array:
        return penalty.weights(self.magnitudes(x))


class Iterate(NamedTuple):
    """An x, what the schedule saw of it, and the penalty that the schedule then chose."""

    x: Array
    step: Step
    penalty: Power


def reweighted(
    x: Array,
    sparsity: Sparsity[Weights],
    schedule: Schedule,
    solve: Callable[[Array, Weights], Array],
    *,
    p: float,
    scale: float,
    equations: int,
) -> Iterator[Iterate]:
    """Yield x, and then each ``solve(x, weights)`` in turn, for as long as the caller asks.

    ``p``, ``scale`` and ``equations`` are as in `Step`.
    """
    eps, change = schedule.first_eps(scale), math.inf
    for iteration in itertools.count(1):
        step = Step(sparsity.magnitudes(x), eps, p, iteration, change, scale, equations)
        eps = checks.number("the schedule's eps", schedule.next_eps(step))
        p = checks.number("the schedule's p", schedule.next_p(step), 0, 1)
        penalty = schedule.penalty(p, eps)
        yield Iterate(x, step, penalty)
        previous, x = x, solve(x, sparsity.weights(x, penalty))
        change = norm(x - previous) / max(norm(x), TINY)
