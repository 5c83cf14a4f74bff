"""The exact finish for ``Ax = y``: refit on a guessed support, then give the verdict."""

from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import Array, norm
from sparsirls.core.driver import State
from sparsirls.core.result import Status
from sparsirls.recovery.certificate import find_dual, optimal, proven
from sparsirls.recovery.polish import polish
from sparsirls.recovery.working_set import WorkingSet


class Fit(NamedTuple):
    """Coefficients on a working set that reproduce y."""

    support: WorkingSet
    values: Array

    @property
    def x(self) -> Array:
        return self.support.embed(self.values)


def exact_fit(working: WorkingSet, g: Array) -> Fit | None:
    """Correct g until it reproduces y, and drop the entries that this leaves at zero.

    Returns None if these columns cannot reproduce y.
    """
    model, direct = working.problem.model, working.columns.direct
    fit, size = None, working.problem.size
    residual = working.residual(g)
    while True:
        before = norm(residual)
        # An iterative solve need not go far beyond the goal.
        rtol = min(max(0.2 * model.resolution * size / (before or 1), 1e-3), 0.05)
        g = model.allowed(g + working.columns.fit(residual, rtol))
        residual = working.residual(g)
        after = norm(residual)
        shares = working.groups.magnitudes(g) * model.strengths[working.ids]
        # Entries that cancel raise the rounding error, but no misfit beyond tol is excused.
        scale = min(size + norm(shares), max(model.tol / model.resolution, 1) * size)
        if after <= model.resolution * scale:
            fit, needed = Fit(working, g), shares > model.resolution * scale
        elif not after < 0.1 * before:
            return fit
        else:  # columns that hold next to nothing only slow an iterative solve
            needed = shares > (0 if direct else 8 * after / np.sqrt(model.A.shape[0]))
        if 0 < np.count_nonzero(needed) < needed.size:
            g = g[working.groups.per_row(needed)]
            working = working.revised(needed)
            residual = working.residual(g)
        elif fit and not (direct and 2 * model.precision * scale < after < 0.1 * before):
            return fit  # direct solves are cheap, so they go on down to the rounding error


def conclude(fit: Fit, method: str, z: Array | None = None, rounds: int = 14) -> State | None:
    """Return the final state if the fit solves the problem, and None if that is not shown."""
    problem = fit.support.problem
    if problem.model.p < 1:
        return _sparse_fit(_without_redundancy(fit), method)
    if fit.support.rows.size > len(problem.y) and problem.numbers_per_group > 1:
        g, z = polish(fit.support, fit.values, z)
        fit = exact_fit(fit.support, g) or fit
        if final := proven(problem, fit.x, z, method):
            return final
    proof = find_dual(fit.support, fit.values, z, rounds)
    if proof is None:
        return None
    return optimal(State(fit.x, 0.0, fit.support.penalty(fit.values), method, *proof))


def _without_redundancy(fit: Fit) -> Fit:
    """Drop groups that repeat the others, as sharing a value is never best for p < 1."""
    working = fit.support
    needed = working.independent()
    if needed.all():
        return fit
    return exact_fit(working.revised(needed), fit.values[working.groups.per_row(needed)]) or fit


def _fits_anything(working: WorkingSet) -> bool:
    """Say whether these columns span all that A can produce, so that a fit by them means nothing.

    That takes m of them or, if some equations repeat others, fewer.
    """
    problem, (m, n) = working.problem, working.problem.model.A.shape
    if working.rows.size >= m or working.rows.size < min(m, n) / 5:
        return working.rows.size >= m
    anything = np.random.default_rng(0).standard_normal(problem.zeros().shape)
    target = problem.model.A.forward(anything.astype(problem.y.dtype))
    left = target - working.columns.forward(working.columns.fit(target, 1e-7))
    return norm(left) < 1e-5 * norm(target)


def _sparse_fit(fit: Fit, method: str) -> State | None:
    size, (m, n) = fit.support.rows.size, fit.support.problem.model.A.shape
    if (size < n or m < n) and _fits_anything(fit.support):
        return None
    state = State(fit.x, 0.0, fit.support.penalty(fit.values), method)
    return state.ending(Status.CONVERGED, f"Exact fit on {size} columns from {m} equations.")
