"""p < 1 with lam, on a fixed support, where the objective is smooth.

With the IRLS weights ``d = lam p w |g|^(p-2)`` the gradient is ``d g - B^H r``. The curvature is
``B^H B`` plus d across each group, and ``(p - 1) d`` along it.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import ROUNDING, Array, greatest, inner, norm
from sparsirls.linalg.krylov import conjugate_gradients
from sparsirls.recovery.working_set import WorkingSet


class Point(NamedTuple):
    """Coefficients on a working set, with their residual and objective."""

    working: WorkingSet
    g: Array
    residual: Array
    value: float

    @classmethod
    def at(cls, working: WorkingSet, g: Array) -> "Point":
        residual = working.residual(g)
        value = inner(residual, residual) / 2 + working.problem.lam * working.penalty(g)
        return cls(working, g, residual, value)

    def keeping(self, keep: Array) -> "Point":
        """Return the point with only the groups in this mask."""
        return Point.at(self.working.revised(keep), self.g[self.working.groups.per_row(keep)])

    def moved(self, step: Array) -> "Point":
        """Take a step, but stop at zero with any group that would cross it."""
        groups, moved = self.working.groups, self.working.problem.model.allowed(self.g + step)
        return Point.at(self.working, groups.scale(groups.inner(moved, self.g) > 0, moved))


def settled(point: Point, jumps: Array, tol: float) -> tuple[Point, bool]:
    """Go to the minimum on the support, less any groups that collapse; say if it was reached.

    ``jumps`` holds the least size that each group would take on its own.
    """
    problem = point.working.problem
    model, p = problem.model, problem.model.p
    for _ in range(300):
        working, g = point.working, point.g
        sizes, least = working.groups.magnitudes(g), jumps[working.ids]
        stay = sizes > p / 4 * least  # below this, the objective is concave all the way to zero
        if np.count_nonzero(stay) < stay.size:
            point = point.keeping(stay)
            continue
        weights = problem.lam * p * model.weights[working.ids] * sizes ** (p - 2)
        descent = working.columns.adjoint(point.residual) - working.groups.scale(weights, g)
        if model.nonneg:
            descent *= (g > 0) | (descent > 0)
        # The gradient is judged beside the penalty's own or, as that is zero at p = 0, a jump's.
        strengths = model.strengths[working.ids]
        usual = norm(weights * sizes / strengths + 0.03 * least * strengths)
        rounding = 100 * ROUNDING * (problem.size + norm(sizes * strengths))
        if norm(working.groups.magnitudes(descent) / strengths) <= tol * usual + rounding:
            return point, True
        level = point.value * (1 + 1e-13) + rounding * norm(point.residual)
        trials = map(point.moved, _steps(point, weights, descent))
        if (better := next((trial for trial in trials if trial.value <= level), None)) is None:
            break
        point = better
    return point, False


def _steps(point: Point, weights: Array, descent: Array) -> Iterator[Array]:
    """Yield Newton's step, then ever safer ones: the reweighted step cannot go uphill."""
    g, groups, model = point.g, point.working.groups, point.working.problem.model
    newton = _solved(point, weights, descent, model.p - 1)
    # Under positive curvature it must promise at least what a short gradient step does.
    stiffest = g.size * (model.strengths[point.working.ids] ** 2 + weights)
    if inner(newton, descent) >= inner(descent, groups.scale(1 / stiffest, descent)):
        yield newton
    tangent = _solved(point, weights, descent, 0.0)
    shrinking = -groups.inner(tangent, g) / groups.inner(g, g)
    yield tangent / max(greatest(shrinking), 1.0)  # as far as the first group to reach zero
    reweighted = _solved(point, weights, descent, 1.0)
    yield from (reweighted / 4**j for j in range(12))


def _solved(point: Point, weights: Array, descent: Array, along: float) -> Array:
    """Solve with these weights across each group, and this multiple of them along it."""
    working, problem = point.working, point.working.problem
    groups, columns, model = working.groups, working.columns, problem.model
    if problem.numbers_per_group == 1:
        return columns.solve(descent, 0.01, along * weights)
    entries = (point.g > 0) | (descent > 0) if model.nonneg else 1.0
    u = groups.resize(point.g, np.ones(groups.count))

    def apply(v: Array) -> Array:
        weighted = groups.scale(weights, v + groups.scale((along - 1) * groups.inner(u, v), u))
        return (columns.normal(v) + weighted) * entries

    precondition = partial(groups.scale, 1 / (model.strengths[working.ids] ** 2 + weights))
    return conjugate_gradients(apply, descent, precondition, 0.01, 300)[0]
