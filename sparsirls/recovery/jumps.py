"""p < 1 with lam. An entry of a local minimum is zero or well clear of it, so entries jump.

A rough Lasso gives the first support. Newton's method finds the minimum on it, and then each
group that would gain by it on its own jumps in or out, until none would.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import ROUNDING, TINY, Array, greatest, inner, largest, norm
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.linalg.krylov import conjugate_gradients
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.strategy import solve_convex
from sparsirls.recovery.verdicts import verdict_on_zero
from sparsirls.recovery.working_set import WorkingSet

METHOD = "jumps"
LOCAL_MINIMUM = "The gradient vanishes on the support: a local minimum."


class _Point(NamedTuple):
    working: WorkingSet
    g: Array
    residual: Array
    value: float

    @classmethod
    def at(cls, working: WorkingSet, g: Array) -> "_Point":
        residual = working.residual(g)
        value = inner(residual, residual) / 2 + working.problem.lam * working.penalty(g)
        return cls(working, g, residual, value)


def solve_penalised(problem: Problem, start: Array | None) -> States:
    """Yield the iterates."""
    if verdict := verdict_on_zero(problem):
        yield verdict
    model, p, groups = problem.model, problem.model.p, problem.model.groups
    curvatures, costs = model.strengths**2, problem.lam * model.weights
    # Alone, a group jumps from zero to this size when its correlation passes this threshold.
    jumps = (2 * (1 - p) * costs / curvatures) ** (1 / (2 - p)) + TINY
    thresholds = curvatures * jumps + costs * p * jumps ** (p - 1)

    rough = replace(model, p=1.0, weights=thresholds / thresholds.max(), tol=0.1)
    lasso = Problem(rough, problem.y, lam=(1 + p) / 2 * thresholds.max())
    x = (yield from as_subtask(solve_convex(lasso, start), problem.measured)).x
    working = WorkingSet.holding(problem, x)
    point, best, most = _Point.at(working, x[working.rows]), None, groups.count

    while most:
        point, _ = _settled(point, jumps, 0.2)
        if best is None or point.value < best.value * (1 - 1e-12):
            best, x = point, point.working.embed(point.g)
            yield State(x, 0.0, best.value, METHOD)
            alone = model.allowed(x + groups.scale(1 / curvatures, model.A.adjoint(best.residual)))
            urges = groups.magnitudes(alone) * curvatures / thresholds
            urges[best.working.ids] = 1 / (urges[best.working.ids] + TINY)
            most = min(int(np.count_nonzero(urges > 1)), max(model.capacity // 4, 1), 4 * most)
        else:  # groups that each gain alone have together lost
            most //= 4
        if most:
            point = _jumped(best, largest(urges, most), x, alone)

    point, flat = _settled(_without_repeats(best or point), jumps, 100 * model.tol)
    state = State(point.working.embed(point.g), 0.0, point.value, METHOD)
    yield state.ending(Status.CONVERGED, LOCAL_MINIMUM) if flat else state


def _jumped(point: _Point, chosen: Array, x: Array, alone: Array) -> _Point:
    """Take the chosen groups out if they are in, and otherwise put them in as if alone."""
    working = point.working
    flips = np.zeros(working.problem.model.groups.count, bool)
    flips[chosen] = True
    keep = ~flips[working.ids]
    flips[working.ids] = False
    working = working.revised(keep, flips.nonzero()[0])
    return _Point.at(working, (x + working.problem.model.groups.scale(flips, alone))[working.rows])


def _without_repeats(point: _Point) -> _Point:
    """Merge groups that repeat each other: sharing a value is a saddle, with no gradient."""
    working = point.working
    if (needed := working.independent()).all():
        return point
    fewer = _Point.at(working.revised(needed), point.g[working.groups.per_row(needed)])
    change = fewer.working.columns.fit(fewer.residual - point.residual, 1e-5)
    merged = _moved(fewer, change)
    return merged if merged.value < point.value else point


def _settled(point: _Point, jumps: Array, tol: float) -> tuple[_Point, bool]:
    """Go to the minimum on the support, less any groups that collapse; say if it was reached."""
    problem = point.working.problem
    model, p = problem.model, problem.model.p
    for _ in range(300):
        working, g = point.working, point.g
        sizes = working.groups.magnitudes(g)
        stay = sizes > p / 4 * jumps[working.ids]  # well below a jump, the objective is concave
        if np.count_nonzero(stay) < stay.size:
            point = _Point.at(working.revised(stay), g[working.groups.per_row(stay)])
            continue
        weights = problem.lam * p * model.weights[working.ids] * sizes ** (p - 2)
        descent = working.columns.adjoint(point.residual) - working.groups.scale(weights, g)
        if model.nonneg:
            descent *= (g > 0) | (descent > 0)
        strengths = model.strengths[working.ids]
        usual = norm(weights * sizes / strengths + 0.03 * jumps[working.ids] * strengths)
        rounding = 100 * ROUNDING * (problem.size + norm(sizes * strengths))
        if norm(working.groups.magnitudes(descent) / strengths) <= tol * usual + rounding:
            return point, True
        level = point.value * (1 + 1e-13) + rounding * norm(point.residual)
        trials = (_moved(point, step) for step in _steps(point, weights, descent))
        if (better := next((trial for trial in trials if trial.value <= level), None)) is None:
            break
        point = better
    return point, False


def _moved(point: _Point, step: Array) -> _Point:
    """Take a step, but stop at zero with any group that would cross it."""
    groups, moved = point.working.groups, point.working.problem.model.allowed(point.g + step)
    return _Point.at(point.working, groups.scale(groups.inner(moved, point.g) > 0, moved))


def _steps(point: _Point, weights: Array, descent: Array) -> Iterator[Array]:
    """Yield Newton's step, then ever safer ones: the reweighted step cannot go uphill."""
    working, g = point.working, point.g
    model = working.problem.model
    newton = _solved(point, weights, descent, 2 - model.p)
    stiffest = model.strengths[working.ids] ** 2 + weights
    # Where the curvature is negative, the solve gives no step worth the name.
    if g.size * inner(newton, descent) >= inner(
        descent, working.groups.scale(1 / stiffest, descent)
    ):
        yield newton
    tangent = _solved(point, weights, descent, 1.0)
    shrinking = -working.groups.inner(tangent, g) / working.groups.inner(g, g)
    yield tangent / max(greatest(shrinking), 1.0)  # as far as the first group to reach zero
    reweighted = _solved(point, weights, descent, 0.0)
    yield from (reweighted / 4**j for j in range(12))


def _solved(point: _Point, weights: Array, descent: Array, bend: float) -> Array:
    """Solve with these weights across each group, and ``1 - bend`` times them along it."""
    working, problem = point.working, point.working.problem
    groups, columns, model = working.groups, working.columns, problem.model
    if problem.numbers_per_group == 1:
        return columns.solve(descent, 0.01, (1 - bend) * weights)
    entries = (point.g > 0) | (descent > 0) if model.nonneg else 1.0
    u = groups.resize(point.g, np.ones(groups.count))

    def apply(v: Array) -> Array:
        along = groups.scale(bend * groups.inner(u, v), u)
        return (columns.normal(v) + groups.scale(weights, v - along)) * entries

    precondition = partial(groups.scale, 1 / (model.strengths[working.ids] ** 2 + weights))
    return conjugate_gradients(apply, descent, precondition, 0.01, 300)[0]
