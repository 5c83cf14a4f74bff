"""Newton's method on a known support, for answers that no linear fit determines.

That is so with noise, and when complex entries or groups outnumber the equations, as they
can because they may turn. A norm is curved across its group and flat along it, so the step
is a least-squares step with ordinary weights across, and next to none along.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, norm
from sparsirls.linalg.dense import Dense, DenseColumns
from sparsirls.linalg.outer import InverseWeights, outer_solver
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet


class Slack(NamedTuple):
    """The residual ``lam z`` that goes with a dual point z, linearised there.

    With sigma, lam is ``sigma / ||z||``, and ``stiffness`` takes out the change along z.
    """

    z: Array
    lam: float
    stiffness: float = 0.0

    @classmethod
    def at(cls, problem: Problem, z: Array, sigma: float) -> "Slack":
        """Linearise at z."""
        if not sigma:
            return cls(z, problem.lam)
        length = norm(z) + TINY
        return cls(z, sigma / length, sigma / length / length**2)

    def residual(self, dz: Array) -> Array:
        """Return the residual at ``z + dz``, to first order."""
        return self.lam * (self.z + dz) - self.stiffness * inner(self.z, dz) * self.z

    def corrected(self, solve: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Turn a solver for ``K + lam I`` into one that allows for the stiffness."""
        if not self.stiffness:
            return solve
        along = solve(self.z)
        share = self.stiffness / max(1 - self.stiffness * inner(self.z, along), 1e-14)
        return lambda r: solve(r) + share * inner(along, r) * along


@np.errstate(over="ignore", invalid="ignore")  # a singular system gives a step that is refused
def polish(working: WorkingSet, g: Array, z: Array | None) -> tuple[Array, Array]:
    """Return g and z after Newton steps, which end early if an entry would cross zero."""
    problem, groups, columns = working.problem, working.groups, working.columns
    model = problem.model
    z = np.zeros_like(problem.y) if z is None else z
    if not isinstance(columns, DenseColumns) or not g.size:
        return g, z
    weights = model.weights[working.ids]
    sigma = problem.sigma and problem.aim(working.embed(g), z)
    for _ in range(6):
        across = groups.magnitudes(g) / np.maximum(weights, 1e-8 * model.weights.max())
        D = InverseWeights(groups.per_row(1e8 * across))
        if problem.numbers_per_group > 1:
            diagonal = groups.scale(across, g > 0) if model.nonneg else groups.per_row(across)
            D = InverseWeights(diagonal, groups.resize(g, np.sqrt(1e8 * across)))
        slack = Slack.at(problem, z, sigma)
        solve = slack.corrected(outer_solver(Dense(columns.block), D, groups, slack.lam))
        step, dz = D.apply(columns.adjoint(z) - groups.resize(g, weights), groups), 0 * z
        for _ in range(2):  # the second pass recovers the digits that such weights cost
            more = solve(working.residual(g + step) - slack.residual(dz))
            step, dz = step + D.apply(columns.adjoint(more), groups), dz + more
        crossed = (groups.inner(g, g + step) <= 0) & (weights > 0)
        if not math.isfinite(norm(step) + norm(dz)):
            break
        if crossed.any() or (model.nonneg and (g + step).min() < 0):
            break
        g, z = g + step, z + dz
        if norm(step) < 1e-7 * norm(g) and norm(dz) < 1e-7 * norm(z):
            break
    return g, z
