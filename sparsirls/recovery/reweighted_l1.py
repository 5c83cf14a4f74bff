"""p < 1 with sigma, as a sequence of weighted l1 problems.

A concave penalty lies under its tangent, so minimising with the tangent's slopes as weights
lowers it. The run ends when the slopes repeat, which is to say that the gradient on the
support vanishes: a local minimum.
"""

from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import Array, norm
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.recovery.jumps import LOCAL_MINIMUM
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.strategy import solve_convex
from sparsirls.recovery.verdicts import verdict_on_zero

METHOD = "reweighted l1"


def solve_bounded(problem: Problem, start: Array | None) -> States:
    """Start from l1, and lower the smoothing in ``(|x| + eps)^p`` until it is gone."""
    if verdict := verdict_on_zero(problem):
        yield verdict
    model, slopes = problem.model, problem.model.weights
    last = yield from _weighted(problem, slopes, start)
    eps = 0.3 * float(model.groups.magnitudes(last.x).max())
    while last.status is Status.CONVERGED and problem.penalty(last.x) > 0:
        sizes = model.groups.magnitudes(last.x)
        # A tie can leave a rounding error, which would pass for an entry with a huge slope.
        active = sizes * model.strengths > model.resolution * problem.size
        least = float(sizes[active].min(initial=sizes.max()))
        eps = eps / 3 if eps > 0.1 * least else 0.0
        points = np.maximum(sizes + eps, 0.01 * least)
        before, slopes = slopes, model.weights * points ** (model.p - 1)
        if not eps:
            if norm((slopes - before)[active]) <= 100 * model.tol * norm(slopes[active]):
                last = _pruned(problem, last, active)
                break
            assert last.dual is not None
            shut = 10 * model.strengths * norm(last.dual)  # above any correlation
            slopes = np.where(active | (model.weights == 0), slopes, shut)
        last = yield from _weighted(problem, slopes, last.x)
    if last.status is not None:
        message = LOCAL_MINIMUM if last.status is Status.CONVERGED else last.message
        yield State(last.x, 0.0, problem.objective(last.x), METHOD).ending(last.status, message)


def _weighted(problem: Problem, slopes: Array, x: Array | None) -> Generator[State, None, State]:
    tangent = problem.convex(slopes)
    return (yield from as_subtask(solve_convex(tangent, x), problem.measured))


def _pruned(problem: Problem, state: State, active: Array) -> State:
    x = problem.model.groups.scale(active, state.x)
    meets_bound = norm(problem.y - problem.model.A.forward(x)) <= problem.sigma
    return state._replace(x=x) if meets_bound else state
