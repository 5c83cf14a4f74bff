"""p < 1 with lam. An entry of a local minimum is zero or well clear of it, so entries jump.

A rough Lasso gives the first support. `descent` finds the minimum on it, and then each group
that would gain by it jumps in or out, until none would.
"""

import math
from dataclasses import replace

import numpy as np

from sparsirls.core.arrays import TINY, Array, greatest, largest, least
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.recovery.descent import Point, settled
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.strategy import solve_convex
from sparsirls.recovery.verdicts import verdict_on_zero
from sparsirls.recovery.working_set import WorkingSet

METHOD = "jumps"
LOCAL_MINIMUM = "The gradient vanishes on the support: a local minimum."


def solve_penalised(problem: Problem, start: Array | None) -> States:
    """Yield the iterates."""
    if verdict := verdict_on_zero(problem):
        yield verdict
    model, p = problem.model, problem.model.p
    curvatures, costs = model.strengths**2, problem.lam * model.weights
    # Alone, a group jumps from zero to this size when its correlation passes this threshold.
    jumps = (2 * (1 - p) * costs / curvatures) ** (1 / (2 - p)) + TINY
    thresholds = curvatures * jumps + costs * p * jumps ** (p - 1)

    rough = replace(model, p=1.0, weights=thresholds / greatest(thresholds), tol=0.1)
    lasso = Problem(rough, problem.y, lam=(1 + p) / 2 * greatest(thresholds))
    x = (yield from as_subtask(solve_convex(lasso, start), problem.measured)).x
    working = WorkingSet.holding(problem, x)
    best = _improved(Point.at(working, x[working.rows]), jumps)

    batch = model.groups.count
    while batch:
        x = best.working.embed(best.g)
        yield State(x, 0.0, best.value, METHOD)
        urges, entering = _urges(best, thresholds)
        batch = min(int(np.count_nonzero(urges > 1)), max(model.capacity // 4, 1), 4 * batch)
        while batch:
            trial = _improved(_jumped(best, largest(urges, batch), x + entering), jumps)
            if trial.value < best.value * (1 - 1e-12):
                best = trial
                break
            batch //= 4  # groups that each gain alone have together lost

    if best.value > problem.size**2 / 2:  # that of x = 0, which is always a local minimum
        best = best.keeping(np.zeros(best.working.ids.size, bool))
    best, flat = settled(best, jumps, 100 * model.tol)
    state = State(best.working.embed(best.g), 0.0, best.value, METHOD)
    yield state.ending(Status.CONVERGED, LOCAL_MINIMUM) if flat else state


def _urges(point: Point, thresholds: Array) -> tuple[Array, Array]:
    """Return a number above 1 for each group that gains by jumping, and the values to jump in to.

    A group inside is judged as if the others took up its work.
    """
    working, problem = point.working, point.working.problem
    model, groups = problem.model, problem.model.groups
    pull = model.allowed(model.A.adjoint(point.residual))
    pull[working.rows] = 0
    sizes = working.groups.magnitudes(point.g)
    variances = working.groups.sum(working.columns.variances()) / working.groups.sizes
    saved = (1 - model.p) * problem.lam * model.weights[working.ids] * sizes**model.p
    # Where the columns inside largely explain each other, they explain a newcomer's too.
    overlap = least(variances * model.strengths[working.ids] ** 2) if sizes.size else 1.0
    urges = groups.magnitudes(pull) / thresholds * (math.sqrt(overlap) if overlap > 2 else 1)
    urges[working.ids] = 2 * saved * variances / sizes**2
    return urges, groups.scale(model.strengths**-2, pull)


def _jumped(point: Point, chosen: Array, values: Array) -> Point:
    """Take the chosen groups out if they are in, and otherwise put them in, at these values."""
    working = point.working
    flips = np.zeros(working.problem.model.groups.count, bool)
    flips[chosen] = True
    keep = ~flips[working.ids]
    flips[working.ids] = False
    working = working.revised(keep, flips.nonzero()[0])
    return Point.at(working, values[working.rows])


def _improved(point: Point, jumps: Array) -> Point:
    """Settle roughly, and merge groups that repeat each other, which would share a saddle."""
    point = settled(point, jumps, 0.2)[0]
    if (needed := point.working.independent()).all():
        return point
    fewer = point.keeping(needed)
    merged = fewer.moved(fewer.working.columns.fit(fewer.residual - point.residual, 1e-5))
    return min(point, settled(merged, jumps, 0.2)[0], key=lambda each: each.value)
