"""p < 1 with lam or sigma, as a sequence of weighted l1 problems.

A concave penalty lies under its tangent, so minimising with the tangent's slopes as weights
lowers it. The run ends when the slopes repeat, which is to say that the gradient on the
support vanishes: a local minimum.
"""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from sparsirls.core.arrays import TINY, Array, norm
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.recovery.finish import verdict_on_zero
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.strategy import solve_convex

METHOD = "reweighted l1"


def solve_concave(problem: Problem, start: Array | None) -> States:
    """Yield the iterates."""
    if verdict := verdict_on_zero(problem):
        yield verdict
    last = yield from (_penalised if problem.lam else _bounded)(problem, start)
    state = State(last.x, 0.0, problem.objective(last.x), METHOD)
    if last.status is Status.CONVERGED:
        yield state.ending(last.status, "The gradient vanishes on the support: a local minimum.")
    elif last.status is not None:
        yield state.ending(last.status, last.message)


def _weighted(problem: Problem, slopes: Array, x: Array | None) -> Generator[State, None, State]:
    unit = float(slopes.max())
    tangent = replace(problem.convex(slopes / unit), lam=problem.lam * unit)
    return (yield from as_subtask(solve_convex(tangent, x), problem.measured))


def _repeat(slopes: Array, before: Array, active: Array, tol: float) -> bool:
    return norm((slopes - before)[active]) <= 100 * tol * norm(slopes[active])


def _bounded(problem: Problem, x: Array | None) -> Generator[State, None, State]:
    """Start from l1, and lower the smoothing in ``(|x| + eps)^p`` until it is gone."""
    model, slopes = problem.model, problem.model.weights
    last = yield from _weighted(problem, slopes, x)
    eps = 0.3 * float(model.groups.magnitudes(last.x).max())
    while last.status is Status.CONVERGED and problem.penalty(last.x) > 0:
        sizes = model.groups.magnitudes(last.x)
        active = sizes > 0
        least = float(sizes[active].min())
        eps = eps / 3 if eps > 0.1 * least else 0.0
        points = np.maximum(sizes + eps, 1e-3 * least)
        before, slopes = slopes, model.weights * points ** (model.p - 1)
        slopes[~active] *= 1 if eps else 10
        if not eps and _repeat(slopes, before, active, model.tol):
            break
        last = yield from _weighted(problem, slopes, last.x)
    return last


def _penalised(problem: Problem, x: Array | None) -> Generator[State, None, State]:
    """Start from a Lasso, then let in or out each group that would gain by it on its own."""
    model, p, lam = problem.model, problem.model.p, problem.lam
    curvatures, costs = model.strengths**2, lam * model.weights
    # Alone, a group jumps from zero to this size when its correlation passes this threshold.
    jumps = (2 * (1 - p) * costs / curvatures) ** (1 / (2 - p)) + TINY
    thresholds = curvatures * jumps + costs * p * jumps ** (p - 1)

    slopes = (1 + p) / 2 * thresholds / lam
    last = yield from _weighted(problem, slopes, x)
    best, value, exploring = last, np.inf, True
    while last.status is Status.CONVERGED:
        residual = problem.y - model.A.forward(last.x)
        sizes = model.groups.magnitudes(last.x)
        if exploring and (reached := problem.objective(last.x, residual)) <= value * (1 + 1e-12):
            best, value = last, reached if last is not best else np.inf
        elif exploring:  # groups that each gain alone have together lost, so keep the support
            last, exploring = best, False
            continue
        alone = last.x + model.groups.scale(1 / curvatures, model.A.adjoint(residual))
        pull = model.groups.magnitudes(model.allowed(alone)) * curvatures
        active = pull > thresholds if exploring else sizes > 0
        points = np.maximum(sizes, jumps if exploring else TINY)
        shut = 2 * model.strengths * norm(problem.y) / lam  # more than any correlation can be
        before, slopes = slopes, np.where(active, model.weights * p * points ** (p - 1), shut)
        if np.array_equal(active, sizes > 0) and _repeat(slopes, before, active, model.tol):
            break
        last = yield from _weighted(problem, slopes, last.x)
    return last
