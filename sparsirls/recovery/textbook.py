"""`irls`: the iteration of the papers, step for step."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, norm
from sparsirls.core.driver import Callback, State, States
from sparsirls.core.penalties import Power
from sparsirls.core.result import Result, Status, warn_unless_converged
from sparsirls.linalg.weighted import weighted_step
from sparsirls.recovery import setup
from sparsirls.recovery.finish import optimal, without_search
from sparsirls.recovery.problem import Problem
from sparsirls.schedules import ChartrandYin, Schedule, Step

METHOD = "irls"


def irls(
    A: Any,
    y: ArrayLike,
    *,
    p: float = 1.0,
    schedule: Schedule | None = None,
    x0: ArrayLike | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
) -> Result:
    """Minimise ``sum (|x_i|^2 + eps^2)^(p/2)`` subject to ``Ax = y``, as eps falls.

    This is for studying the iteration and reproducing papers. To solve a problem,
    `recover` is faster and returns exact zeros.

    Parameters
    ----------
    A, y, p, tol, max_iter, callback
        As for `recover`.
    schedule
        The rule for eps, from `sparsirls.schedules`. The default is Chartrand and Yin's,
        continued until the tolerance is met.
    x0
        The first iterate is the solution of ``Ax = y`` nearest to x0, which is 0 in the papers.

    Returns
    -------
    Result
        ``support`` lists the entries that stand clear of the last eps. The status is
        stalled if eps comes to rest earlier than the schedule intends.

    Examples
    --------
    >>> import sparsirls
    >>> schedule = sparsirls.schedules.DDFG(K=1, eps0=1.0)
    >>> sparsirls.irls([[1, 0, 2], [0, 1, 2]], [2, 2], schedule=schedule).x.round(6)
    array([0., 0., 1.])
    """
    if schedule is None:
        schedule = ChartrandYin(last=0)
    if not isinstance(schedule, Schedule):
        raise TypeError(
            f"schedule must be an instance of a sparsirls.schedules.Schedule, not {schedule!r}"
        )
    result = setup.solve(
        setup.check(A, y, p=p, x0=x0, tol=tol),
        partial(_iterate, schedule),
        max_iter=2000 if max_iter is None else max_iter,
        callback=callback,
        rescale=False,
        review=_review,
    )
    warn_unless_converged(result.status, result.message)
    return result


def _iterate(schedule: Schedule, given: Problem, x0: Array | None) -> States:
    """Solve, update eps, reweight, and repeat."""
    if verdict := without_search(given, check_range=True):
        yield verdict
    problem = given.restated()
    A, y, p = problem.model.A, problem.y, problem.model.p
    magnitudes = problem.model.groups.magnitudes

    x0 = problem.zeros() if x0 is None else x0
    weights = np.ones(len(x0))
    x, z = weighted_step(A, weights, y - A.forward(x0))
    x = x + x0
    scale, change = float(magnitudes(x).max()), math.inf
    eps = schedule.first_eps(scale)

    for iteration in itertools.count(1):
        step = Step(magnitudes(x), eps, p, iteration, change, scale)
        eps = checks.number("the schedule's eps", schedule.next_eps(step))
        p = checks.number("the schedule's p", schedule.next_p(step), 0, 1)
        penalty = Power(p, eps)
        yield _assess(given, x, z, step, penalty, schedule.is_last(step))

        weights = penalty.weights(step.magnitudes)
        previous = x
        x, z = weighted_step(A, 1 / weights, y)
        change = norm(x - previous) / norm(x)


def _assess(
    given: Problem, x: Array, z: Array, step: Step, penalty: Power, last_eps: bool
) -> State:
    """Describe an iterate, with a verdict if a gap, an exact fit or a gradient gives one."""
    problem = given.restated()
    model, sizes = problem.model, step.magnitudes
    m, n = model.A.shape
    state = State(x, penalty.eps, float(penalty.value(sizes).sum()), METHOD)
    correlations = model.A.adjoint(z)
    if penalty.p == 1 and step.iteration > 1:
        gap, dual = problem.gap(x, z, correlations)
        state = state._replace(gap=gap, dual=given.model.rows.original_dual(dual))
        if gap <= model.tol:
            return optimal(state)
    if m == n:
        return state.ending(Status.CONVERGED, "The equations have only one solution.")

    smoothing_is_over = (
        penalty.eps <= math.sqrt(model.tol) * sizes.max() and step.change <= model.tol
    )
    if smoothing_is_over and step.largest(m) <= model.resolution * sizes.max():
        return state.ending(Status.CONVERGED, "Exact fit on fewer than m columns.")

    # At a minimum of the smoothed objective its gradient is A^H z.
    gradient = model.groups.scale(penalty.weights(sizes), x)
    slope = norm(gradient - correlations) / max(norm(gradient), TINY)
    at_rest = step.p == penalty.p and penalty.eps >= step.eps * (1 - 1e-6)
    if (
        penalty.p < 1
        and step.largest(math.ceil(0.9 * m)) > 3 * penalty.eps
        and (smoothing_is_over or (last_eps and slope <= 100 * model.tol))
    ):
        return state.ending(
            Status.NOT_SPARSE,
            "x is a local minimum with about m non-zeros, so it is probably not the "
            "sparsest solution. Lower eps more slowly, or take more measurements.",
        )
    if last_eps and at_rest and slope <= 100 * model.tol:
        return state.ending(Status.CONVERGED, "x minimises the objective at the last eps.")
    if at_rest and not last_eps and penalty.eps > 0 and slope <= 100 * model.tol:
        return state.ending(Status.STALLED, _stall_message(penalty.eps))
    return state


def _stall_message(eps: float) -> str:
    return (
        f"eps stalled at {eps:.3g}, so x minimises the smoothed objective, not the lp norm. "
        "With DDFG, K may be too small or x not sparse; recover() needs neither."
    )


def _review(result: Result) -> Result:
    """Keep the smoothing out of the support, and name a stall that ran into the limit."""
    eps, sizes = result.history.eps, np.abs(result.x)
    floor = min(max(30 * eps[-1], 1e-10 * sizes.max()), 0.01 * sizes.max())
    result = replace(result, support=np.flatnonzero(sizes > floor))
    middle = eps[len(eps) // 2]
    if result.status is Status.MAX_ITER and len(eps) > 100 and eps[0] > eps[-1] > 0.99 * middle:
        return replace(result, status=Status.STALLED, message=_stall_message(eps[-1]))
    return result
