"""Verdicts that need no iteration: x = 0 will do, or no x will."""

import numpy as np

from sparsirls.core.arrays import greatest, norm
from sparsirls.core.driver import State
from sparsirls.core.result import Status
from sparsirls.recovery.problem import Problem

NO_POSITIVE_FIT = (
    "No x >= 0 fits y as closely as is asked. Drop nonneg, or give or raise the noise level."
)


def verdict_on_zero(problem: Problem) -> State | None:
    """Return the verdict if x = 0 is all that y or A allows or needs."""
    model, y = problem.model, problem.y
    if (fits := problem.size <= problem.sigma) or not greatest(model.A.column_norms):
        x = problem.zeros()
        state = State(x, 0.0, problem.objective(x, y), "least squares")
        if not (fits or problem.lam):
            return state.ending(Status.INFEASIBLE, "A is zero, but y is not.")
        if model.p == 1:
            state = state._replace(gap=0.0, dual=y / problem.lam if problem.lam else 0 * y)
        return state.ending(Status.CONVERGED, "x = 0 fits as well as is asked.")
    return None


def verdict_on_range(problem: Problem) -> State | None:
    """Return the verdict if no x comes near enough to y."""
    model, y = problem.model, problem.y
    if problem.lam or model.rows.reaches_everything:
        return None
    if (nearest := model.rows.least_squares(y, _allowed_misfit(problem))) is None:
        return None
    x, misfit = nearest
    message = (
        f"No x gives Ax = y; the nearest misses by {misfit / norm(y):.1e} of the norm of y. "
        "If y is noisy, give the noise level as noise_std or sigma."
    )
    if problem.sigma:
        message = (
            f"No x comes within sigma of y; it must be {misfit / problem.sigma:.4g} times as large."
        )
    return State(x, 0.0, problem.penalty(x), "least squares").ending(Status.INFEASIBLE, message)


def verdict_on_signs(problem: Problem) -> State | None:
    """Return the verdict if no x >= 0 comes near enough to y. A must be an array."""
    if problem.lam or not problem.model.nonneg:
        return None
    from scipy.optimize import nnls  # slow to import, and seldom needed

    A, y = problem.model.A.array, problem.y
    fits = [nnls(A, column, maxiter=100 * A.shape[1]) for column in y.reshape(len(y), -1).T]
    if norm(np.array([misfit for _, misfit in fits])) <= _allowed_misfit(problem):
        return None
    x = np.column_stack([column for column, _ in fits]).reshape(problem.zeros().shape)
    state = State(x, 0.0, problem.penalty(x), "least squares")
    return state.ending(Status.INFEASIBLE, NO_POSITIVE_FIT)


def _allowed_misfit(problem: Problem) -> float:
    model = problem.model
    return max(problem.sigma, model.tol * problem.size, model.resolution * problem.size)
