"""The best estimate of x from noisy data, with the noise level given or not.

l1 proposes a generous support. Least squares on it removes the shrinkage, and then groups
leave or join by whether they stand out from the noise, until none does.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from sparsirls.core.arrays import TINY, Array, greatest, largest, least, norm
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.search import search
from sparsirls.recovery.strategy import refit, solve_convex
from sparsirls.recovery.working_set import WorkingSet

METHOD = "refit"
_FALSE_ALARMS = 0.1  # groups of pure noise that are expected to pass the test


class _Selection(NamedTuple):
    x: Array
    noise_std: float
    cost: float
    settled: bool


def estimate(problem: Problem, start: Array | None, debias: bool) -> States:
    """Yield the iterates."""
    known = not math.isnan(problem.noise_std)
    if not (problem.y.any() and problem.model.A.column_norms.any()):
        state = State(
            problem.zeros(),
            0.0,
            0.0,
            METHOD,
            noise_std=problem.noise_std if known else _spread(problem, problem.y, 0),
        )
        yield state.ending(Status.CONVERGED, "There is nothing to fit.")
    noise_std = problem.noise_std
    if debias or not known:
        proposals = [(yield from _propose(problem, start))]
        if problem.model.p < 1:  # its search reaches sparse fits that l1 misses
            proposals.append((yield from as_subtask(search(problem, None), problem.measured)).x)
        best = min((_select(problem, x) for x in proposals), key=lambda selection: selection.cost)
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


def _numbers(problem: Problem) -> Array:
    """Return how many real numbers each group holds."""
    sizes = problem.model.groups.sizes
    per_row = problem.y.nbytes // (8 * len(problem.y))
    return per_row * (sizes[:1] if least(sizes) == greatest(sizes) else sizes)


def _relative_weights(problem: Problem) -> Array:
    """Return the weights over the mean of those that are not zero."""
    weights = problem.model.weights
    return weights * (np.count_nonzero(weights) / weights.sum())


def _spread(problem: Problem, residual: Array, columns: int) -> float:
    """Return the noise level that explains what a fit on that many columns leaves."""
    m = len(residual)
    numbers = residual.nbytes / 8 * max(m - columns, 0.5) / m
    return max(norm(residual), problem.model.resolution * norm(problem.y)) / math.sqrt(numbers)


def _lasso(problem: Problem, noise_std: float, tol: float) -> Problem:
    """Return the Lasso in which noise alone would fill a tenth of the equations."""
    model = problem.model
    chance = 0.1 * min(model.capacity / model.groups.count, 0.5)
    levels = model.strengths * np.sqrt(special.chdtri(_numbers(problem), chance))
    weights = levels / greatest(levels) * _relative_weights(problem)
    return Problem(
        replace(model, p=1.0, weights=weights, tol=tol), problem.y, lam=noise_std * greatest(levels)
    )


def _propose(problem: Problem, x: Array | None) -> Generator[State, None, Array]:
    """Return a Lasso solution: at the noise level, or else the best by cross-validation (GCV)."""
    m, tol = len(problem.y), max(problem.model.tol, 1e-2)
    if not math.isnan(problem.noise_std):
        lasso = _lasso(problem, problem.noise_std, tol)
        return (yield from as_subtask(solve_convex(lasso, x), problem.measured)).x
    level = lowest = _spread(problem, problem.y, 0)
    best, floor = problem.zeros(), 1e-9 * level
    while level > max(0.1 * lowest, floor):
        x = (
            yield from as_subtask(solve_convex(_lasso(problem, level, tol), x), problem.measured)
        ).x
        support = WorkingSet.holding(problem, x)
        size = support.rows.size
        if size > 0.8 * m:
            break
        score = _spread(problem, support.residual(x[support.rows]), size) / math.sqrt(1 - size / m)
        if score < lowest:
            best, lowest = x, score
        level = min(level, score) / 2
    return best


def _select(problem: Problem, x: Array) -> _Selection:
    """Add and drop groups until those in the support, and no others, stand out from the noise."""
    model, (m, n) = problem.model, problem.model.A.shape
    known, numbers = not math.isnan(problem.noise_std), _numbers(problem)
    relative = np.minimum(_relative_weights(problem), 1) ** 2
    confidence = 1 - _FALSE_ALARMS / max(model.groups.count, 2)
    working, seen = WorkingSet.holding(problem, x), set()
    while True:
        x = refit(working, x)
        g, size = x[working.rows], working.rows.size
        residual = working.residual(g)
        noise_std = problem.noise_std if known else _spread(problem, residual, size)
        spare = problem.y.nbytes / 8 * max(1 - size / m, 0.5 / m)
        quantile = special.fdtri(numbers, 1e12 if known else spare, confidence)
        bars = relative * (numbers * quantile * noise_std**2) + TINY

        keep, added = _staying(working, g, bars), np.arange(0)
        if keep.all() and size < 0.9 * m and (key := np.sort(working.ids).tobytes()) not in seen:
            seen.add(key)
            added = _joining(working, residual, bars)
        if keep.all() and not added.size:
            break
        working = working.revised(keep, added)
    misfit = (
        (norm(residual) / noise_std) ** 2 if known else problem.y.nbytes / 4 * math.log(noise_std)
    )
    cost = misfit + bars[working.ids].sum() / noise_std**2
    return _Selection(x, noise_std, cost, size < 0.9 * m or size == n)


def _staying(working: WorkingSet, g: Array, bars: Array) -> Array:
    """Return a mask of the groups to keep for another round."""
    groups, strengths = working.groups, working.problem.model.strengths[working.ids]
    variances = groups.sum(working.columns.variances()) / groups.sizes
    merits = groups.magnitudes(g) ** 2 / variances / bars[working.ids]
    keep = merits >= 1
    if weak := keep.size - int(np.count_nonzero(keep)):
        # Columns that resemble others can mask each other, so only the weakest of them go.
        keep |= variances * strengths**2 > 2
        keep[largest(-merits, max(weak // 3, 1))] = False
    return keep


def _joining(working: WorkingSet, residual: Array, bars: Array) -> Array:
    """Return the groups outside that stand out most from the noise."""
    model = working.problem.model
    pull = model.groups.magnitudes(model.allowed(model.A.adjoint(residual)))
    unexplained = max(1 - working.rows.size / len(residual), 0.1)
    offers = (pull / model.strengths) ** 2 / (unexplained * bars)
    offers[working.ids] = 0
    strong = int(np.count_nonzero(offers > max(1, greatest(offers) / 2)))
    return largest(offers, min(strong, (model.capacity - working.ids.size) // 4 + 1))
