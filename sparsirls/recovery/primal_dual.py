"""l1 minimisation with primal-dual weights on all the columns.

Each iteration factors one matrix ``A D A^H`` and solves with it twice: once to see how far
the smoothing mu could fall, and once to go there (Mehrotra's predictor and corrector).
It takes ten to twenty iterations whether or not the answer is sparse, and tries the exact
finish as soon as the support shows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import Array, inner, largest, norm
from sparsirls.core.driver import State, States
from sparsirls.linalg.weighted import InverseWeights, outer_solver
from sparsirls.recovery.cones import Cone, cone_around
from sparsirls.recovery.finish import conclude, exact_fit, proven
from sparsirls.recovery.problem import Problem, WorkingSet

METHOD = "primal-dual"
_STEPS = 100


class _Move(NamedTuple):
    dX: Array
    dS: Array
    dz: Array
    length: float


def primal_dual(problem: Problem) -> States:
    """Yield iterates that fit the data. A must have independent rows."""
    yield from _follow_path(problem, economise=True)
    yield from _follow_path(problem, economise=False)


def _follow_path(problem: Problem, economise: bool) -> States:
    """Drive mu to zero. Economy means fewer columns in a step, and at first fewer digits."""
    model, y = problem.model, problem.y
    A, groups = model.A, model.groups
    d = model.weights**-2
    z = outer_solver(A, InverseWeights(groups.per_row(d)), groups, rough=economise)(y)
    cone = cone_around(problem, groups.scale(d, A.adjoint(z)))
    z, best, gap, active = np.zeros_like(y), None, 1.0, 0
    for _ in range(_STEPS):
        move = _move(problem, cone, gap, economise)
        if economise and move.length < 0.1:
            economise = False
            move = _move(problem, cone, gap, economise)
        if move.length < 1e-8:
            break
        cone.X, cone.S, z = cone.X + move.dX, cone.S + move.dS, z + move.dz

        x = cone.extract(cone.X)
        complementarity, objective = inner(cone.X, cone.S), problem.objective(x)
        gap = complementarity / objective
        if gap < 1e-2:
            activity = cone.activity()
            before, active = active, int(np.count_nonzero(activity > objective / model.capacity))
            promising = gap < model.tol or _could_be_support(problem, active, before)
            if promising and (final := _finish(problem, x, z, activity, active)):
                yield final
        yield State(x, complementarity / cone.degree, objective, METHOD)
        if gap < model.tol and norm(y - A.forward(x)) <= model.tol * norm(y):
            best = proven(problem, x, z, METHOD) or best
        if gap < 1e-6 * model.tol:
            break
    if best is not None:
        yield best


def _move(problem: Problem, cone: Cone, gap: float, economise: bool) -> _Move:
    model = problem.model
    keep, negligible = int(model.capacity * (3 if gap > 0.01 else 1.5)), 0.0
    if economise and gap < 0.3 and keep < model.groups.count and model.capacity > 30:
        ranked = np.sort(cone.activity())
        negligible = min(ranked[-keep], 0.5 * ranked[-model.capacity])
    with np.errstate(all="ignore"):  # at the limit of precision the move is NaN, and refused
        D = cone.reweight(negligible)
        solve = outer_solver(model.A, D, model.groups, rough=economise and gap > 1e-3)
        move = _predict_and_correct(problem, cone, solve, refine=gap < 1e-4)
        return move if math.isfinite(inner(move.dX, move.dS)) else move._replace(length=0.0)


def _predict_and_correct(
    problem: Problem, cone: Cone, solve: Callable[[Array], Array], refine: bool
) -> _Move:
    A = problem.model.A

    def direction(h: Array) -> tuple[Array, Array, Array]:
        """Complete h to a move that fits the data."""
        dz = solve(problem.y - A.forward(cone.extract(cone.X + h)))
        dS = cone.slack_step(A.adjoint(dz))
        return h - cone.weigh(dS), dS, dz

    dX, dS, _ = direction(-cone.X)
    primal, dual = min(cone.reach(cone.X, dX), 1), min(cone.reach(cone.S, dS), 1)
    now = inner(cone.X, cone.S)
    fall = inner(cone.X + primal * dX, cone.S + dual * dS) / now

    dX, dS, dz = direction(cone.aim(fall**3 * now / cone.degree, dX, dS))
    if refine:  # by now the weights span many digits, which the first solve loses
        dX, more_dS, more_dz = direction(dX)
        dS, dz = dS + more_dS, dz + more_dz
    caution = 0.9 + 0.099 * min(primal, dual)
    primal = min(caution * cone.reach(cone.X, dX), 1)
    dual = min(caution * cone.reach(cone.S, dS), 1)
    return _Move(primal * dX, dual * dS, dual * dz, min(primal, dual))


def _could_be_support(problem: Problem, active: int, before: int) -> bool:
    """Say whether this many active groups, now and an iteration ago, deserve a finish."""
    capacity = problem.model.capacity
    if active > capacity:
        return active == before and problem.numbers_per_group > 1
    return active <= 0.8 * capacity or active >= capacity - 1


def _finish(problem: Problem, x: Array, z: Array, activity: Array, active: int) -> State | None:
    # Small non-zeros look active only late, so some more columns come along.
    size = max(active, (active + problem.model.capacity + 1) // 2)
    working = WorkingSet(problem, largest(activity, size))
    fit = exact_fit(working, x[working.rows])
    if fit is None:
        return None
    return proven(problem, fit.x, z, METHOD) or conclude(fit, METHOD, z, rounds=4)
