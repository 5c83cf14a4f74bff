"""The best estimate of x from noisy data, with the noise level given or not.

l1 proposes a generous support. Least squares on it removes the shrinkage, and then groups
leave or join by whether they stand out from the noise, until none does.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from scipy import special

from sparsirls.core.arrays import Array, greatest
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.search import search
from sparsirls.recovery.selection import group_numbers, relative_weights, select, spread
from sparsirls.recovery.strategy import refit, solve_convex
from sparsirls.recovery.working_set import WorkingSet

METHOD = "refit"


def estimate(problem: Problem, start: Array | None, debias: bool) -> States:
    """Yield the iterates."""
    known = not math.isnan(problem.noise_std)
    if not (problem.y.any() and problem.model.A.column_norms.any()):
        state = State(
            problem.zeros(),
            0.0,
            0.0,
            METHOD,
            noise_std=problem.noise_std if known else spread(problem, problem.y, 0),
        )
        yield state.ending(Status.CONVERGED, "There is nothing to fit.")
    noise_std = problem.noise_std
    if debias or not known:
        proposals = [(yield from _propose(problem, start))]
        if problem.model.p < 1:  # its search reaches sparse fits that l1 misses
            proposals.append((yield from as_subtask(_searched(problem), problem.measured)).x)
        best = min((select(problem, x) for x in proposals), key=lambda selection: selection.cost)
        noise_std = best.noise_std
    if not debias:
        for state in solve_convex(_lasso(problem, noise_std, problem.model.tol), start):
            yield state._replace(objective=problem.penalty(state.x), noise_std=noise_std)
        return
    state = State(best.x, 0.0, problem.penalty(best.x), METHOD, noise_std=noise_std)
    if best.settled:
        yield state.ending(
            Status.CONVERGED, "Least squares on the entries that stand out from the noise."
        )
    yield state.ending(
        Status.NOT_SPARSE,
        "Nearly as many entries stand out from the noise as there are measurements. "
        "noise_std may be too small, or x not sparse; try noise_std='auto', or sigma.",
    )


def _searched(problem: Problem) -> States:
    yield State(problem.zeros(), 0.0, 0.0, METHOD)
    if fit := (yield from search(problem, None)):
        yield State(fit.x, 0.0, 0.0, METHOD)


def debiased(problem: Problem, states: States) -> States:
    """Follow the states, and refit the last by least squares on its support."""
    last = yield from as_subtask(states)
    if last.status is Status.CONVERGED:
        x = refit(WorkingSet.holding(problem, last.x), last.x)
        yield State(x, 0.0, problem.objective(x), METHOD).ending(
            Status.CONVERGED, "Least squares on the support of the minimiser."
        )
    elif last.status is not None:
        yield last


def _lasso(problem: Problem, noise_std: float, tol: float) -> Problem:
    """Return the Lasso in which noise alone would fill a tenth of the equations."""
    model = problem.model
    chance = 0.1 * min(model.capacity / model.groups.count, 0.5)
    levels = model.strengths * np.sqrt(special.chdtri(group_numbers(problem), chance))
    weights = levels / greatest(levels) * relative_weights(problem)
    return Problem(
        replace(model, p=1.0, weights=weights, tol=tol), problem.y, lam=noise_std * greatest(levels)
    )


def _propose(problem: Problem, x: Array | None) -> Generator[State, None, Array]:
    """Return a Lasso solution: at the noise level, or else the best by cross-validation (GCV)."""
    m, tol = len(problem.y), max(problem.model.tol, 1e-2)
    if not math.isnan(problem.noise_std):
        lasso = _lasso(problem, problem.noise_std, tol)
        return (yield from as_subtask(solve_convex(lasso, x), problem.measured)).x
    level = lowest = spread(problem, problem.y, 0)
    best, floor = problem.zeros(), 1e-9 * level
    while level > max(0.1 * lowest, floor):
        x = (
            yield from as_subtask(solve_convex(_lasso(problem, level, tol), x), problem.measured)
        ).x
        support = WorkingSet.holding(problem, x)
        size = support.rows.size
        if size > 0.8 * m:
            break
        score = spread(problem, support.residual(x[support.rows]), size) / math.sqrt(1 - size / m)
        if score < lowest:
            best, lowest = x, score
        level = min(level, score) / 2
    return best
