"""l1 for single real entries, by guessing their signs.

With signs s on some columns B, the weights of the l1 norm vanish along every entry, and the
reweighted step for the Lasso is exact:

    B^T B g = B^T y - lam s.

Entries that come out with the wrong sign leave, and columns whose correlation with the residual
is above lam join. lam comes down in stages, until the residual meets sigma or the fit is exact.
This takes a third of the bookkeeping of `newton`, and is not misled by columns that are alike.
"""

import math
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import TINY, Array, greatest, inner, least, norm
from sparsirls.core.driver import State
from sparsirls.linalg import kernels
from sparsirls.linalg.dense import Dense
from sparsirls.recovery.certificate import optimal, proven
from sparsirls.recovery.finish import conclude, exact_fit
from sparsirls.recovery.newton import first_lam, joining
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

METHOD = "pivoting"
_STEPS, _HASTY_STEPS = 100, 12
_SMALL = 1_000_000  # entries of A, up to which the bookkeeping matters
_CHEAP = 200  # columns that can be factored again and again


def applies(problem: Problem) -> bool:
    """Say whether A is an array, and x has single real entries that all cost something."""
    model = problem.model
    plain = problem.numbers_per_group == 1 and model.p == 1 and not model.free.size
    return plain and isinstance(model.A, Dense)


def suits(problem: Problem) -> bool:
    """Say whether to begin with this method: for a small noisy problem, or alike columns."""
    A = problem.model.A
    small = A.entries <= _SMALL or A.shape[1] <= _CHEAP
    return applies(problem) and ((problem.is_noisy and small) or A.is_coherent)


def pivot(problem: Problem, start: Array | None) -> Generator[State, None, Array]:
    """Yield iterates and perhaps a verdict; otherwise return the last x."""
    model, y = problem.model, problem.y
    A, weights = model.A, model.weights
    assert isinstance(A, Dense)
    most = min(0.8 * len(y), _CHEAP + A.is_coherent * len(y) / 5)
    x = problem.zeros() if start is None else model.allowed(start)
    index = x.nonzero()[0]
    if index.size > most:
        return x
    kept, columns, slopes = np.arange(index.size), A.columns(index), np.copysign(weights, x)[index]
    residual, value = y - columns.forward(x[index]) if index.size else y, math.nan
    last = floor = problem.lam or 1e-12 * model.typical_strength / greatest(weights)
    lam = math.inf

    for step in range(_STEPS):
        correlations = A.adjoint(residual)
        levels = np.abs(model.allowed(correlations)) / weights
        levels[index] = 0
        outside = greatest(levels)
        if solved := step > 0 and outside <= lam * (1 + model.tol / 2):
            state = State(x, 0.0, value, METHOD)
            if final := _verdict(problem, state, residual, correlations, lam):
                yield final
            if math.isclose(lam, last, rel_tol=1e-7):  # rounding stands in the way of a proof
                break
        careful = step >= _HASTY_STEPS or A.is_coherent
        if step == 0 and index.size:
            lam = max(last, first_lam(problem, x, correlations))
        elif solved or not (careful and step) or outside > 2 * lam:
            lam = max(last, min(lam, 0.1 * outside))
        added = joining(problem, levels, lam, index.size)
        if index.size + added.size > most:
            break
        columns = columns.revised(kept, added)
        slopes = np.concatenate([slopes, np.copysign(weights[added], correlations[added])])
        before = x[columns.index] if careful else None
        g = _with_those_signs(columns.gram, columns.adjoint(y) - lam * slopes, slopes, before)
        residual, kept = y - columns.forward(g), g.nonzero()[0]
        x, value = np.zeros(x.size), inner(g, slopes)
        x[columns.index] = g
        if problem.lam:
            value = inner(residual, residual) / 2 + problem.lam * value
        index, slopes = columns.index[kept], slopes[kept]
        if problem.sigma and norm(residual) < 3 * problem.sigma:
            gram = kernels.principal_part(columns.gram, kept)
            last = max(_lam_for_bound(problem, x, residual, lam, gram, slopes), floor)
        yield State(x, 0.0, value, METHOD)
    return x


def _lam_for_bound(
    problem: Problem, x: Array, residual: Array, lam: float, gram: Array, slopes: Array
) -> float:
    """Return the lam at which these signs meet sigma: ``||r||^2`` is linear in ``lam^2``."""
    if not slopes.size:
        return 0.0
    aim, misfit = problem.aim(x, residual / lam), norm(residual)
    rate = inner(slopes, kernels.solve_positive(gram, slopes))
    return math.sqrt(max(lam**2 - (misfit - aim) * (misfit + aim) / rate, 0.0))


def _verdict(
    problem: Problem, state: State, residual: Array, correlations: Array, lam: float
) -> State | None:
    """Given the Lasso's solution at lam, return the final state if that settles the problem."""
    z = residual / lam
    if problem.is_noisy:
        gap, dual = problem.gap(state.x, z, correlations / lam, residual)
        return optimal(state._replace(gap=gap, dual=dual)) if gap <= problem.model.tol else None
    working = WorkingSet.holding(problem, state.x)
    fit = exact_fit(working, state.x[working.rows])
    return fit and (proven(problem, fit.x, z, METHOD) or conclude(fit, METHOD, z, rounds=2))


def _with_those_signs(gram: Array, b: Array, slopes: Array, before: Array | None) -> Array:
    """Solve, and hold entries at zero until all the others have the signs of their slopes.

    Holding all the wrong ones at once is quick, but can go uphill. From a point ``before``,
    it goes only as far as the first to reach zero, as Lawson and Hanson's method does.
    """
    g, kept = np.zeros(b.size), np.arange(b.size)
    while kept.size:
        values = kernels.solve_positive(gram, b)
        right = values * slopes > 0
        if np.count_nonzero(right) == kept.size:
            g[kept] = values
            break
        if before is not None:
            shares = np.where(right, 2.0, before / (before - values + TINY))
            first = least(shares)
            right, before = shares > first, before + first * (values - before)
            before = before[right]
        stay = right.nonzero()[0]
        gram = kernels.principal_part(gram, stay)
        kept, b, slopes = kept[stay], b[stay], slopes[stay]
    return g
