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
from sparsirls.core.groups import LabelledGroups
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
    singles = problem.numbers_per_group == 1 and not isinstance(model.groups, LabelledGroups)
    return singles and isinstance(model.A, Dense) and model.p == 1 and not model.free.size


def suits(problem: Problem) -> bool:
    """Say whether to begin with this method: for a small noisy problem, or alike columns."""
    A = problem.model.A
    small = A.entries <= _SMALL or A.shape[1] <= _CHEAP
    better = (small or A.likeness > 0.85) if problem.is_noisy else A.is_coherent
    return better and applies(problem)


def pivot(problem: Problem, start: Array | None) -> Generator[State, None, Array]:
    """Yield iterates and perhaps a verdict; otherwise return the last x."""
    model, A = problem.model, problem.model.A
    most = min(0.8 * A.shape[0], _CHEAP + (A.shape[0] / 5 if A.is_coherent else 0))
    if start is not None and np.count_nonzero(start) > most:
        return start
    guess = _Guess(problem, problem.zeros() if start is None else model.allowed(start))
    goal = floor = problem.lam or 1e-12 * model.typical_strength / greatest(model.weights)
    lam = math.inf

    for step in range(_STEPS):
        correlations = A.adjoint(guess.residual)
        levels = np.abs(model.allowed(correlations)) / model.weights
        levels[guess.support] = 0
        outside = greatest(levels)
        if solved := step > 0 and outside <= lam * (1 + model.tol / 2):
            if final := guess.verdict(lam, correlations):
                yield final
            if math.isclose(lam, goal, rel_tol=1e-7):  # rounding stands in the way of a proof
                break
        careful = step >= _HASTY_STEPS or A.is_coherent
        if step == 0 and guess.support.size:
            lam = max(goal, first_lam(problem, guess.x, correlations))
        elif step == 0 or solved or not careful or outside > 2 * lam:
            lam = max(goal, min(lam, 0.1 * outside))
        added = joining(problem, levels, lam, guess.support.size)
        if guess.support.size + added.size > most:
            break
        guess.solve(lam, added, correlations[added], careful)
        if problem.sigma and norm(guess.residual) < 3 * problem.sigma:
            goal = max(guess.lam_for_bound(lam), floor)
        yield State(guess.x, 0.0, guess.objective, METHOD)
    return guess.x


class _Guess:
    """An x with its residual. Its slopes are the weights on its support, with its signs."""

    def __init__(self, problem: Problem, x: Array) -> None:
        A = problem.model.A
        assert isinstance(A, Dense)
        self.problem, self.x, self.objective = problem, x, math.nan
        self.support = support = x.nonzero()[0]
        self._slopes = np.copysign(problem.model.weights[support], x[support])
        self._columns, self._kept = A.columns(support), np.arange(support.size)
        self.residual = problem.y - self._columns.forward(x[support]) if support.size else problem.y

    def solve(self, lam: float, added: Array, pulls: Array, careful: bool) -> None:
        """Add columns with the signs of their pulls, and solve the Lasso under all the signs."""
        problem, y = self.problem, self.problem.y
        self._columns = columns = self._columns.revised(self._kept, added)
        slopes = np.concatenate([self._slopes, np.copysign(problem.model.weights[added], pulls)])
        before = self.x[columns.index] if careful else None
        g = _with_those_signs(columns.gram, columns.adjoint(y) - lam * slopes, slopes, before)
        self._kept = g.nonzero()[0]
        self.support, self._slopes = columns.index[self._kept], slopes[self._kept]
        self.x, self.residual = np.zeros(self.x.size), y - columns.forward(g)
        self.x[columns.index] = g
        self.objective = inner(g, slopes)
        if problem.lam:
            self.objective = inner(self.residual, self.residual) / 2 + problem.lam * self.objective

    def lam_for_bound(self, lam: float) -> float:
        """Return the lam at which these signs meet sigma: ``||r||^2`` is linear in ``lam^2``."""
        if not self.support.size:
            return 0.0
        aim, misfit = self.problem.aim(self.x, self.residual / lam), norm(self.residual)
        gram = kernels.principal_part(self._columns.gram, self._kept)
        rate = inner(self._slopes, kernels.solve_positive(gram, self._slopes))
        return math.sqrt(max(lam**2 - (misfit - aim) * (misfit + aim) / rate, 0.0))

    def verdict(self, lam: float, correlations: Array) -> State | None:
        """Given that x solves the Lasso at lam, return the final state if that is enough."""
        problem, x, z = self.problem, self.x, self.residual / lam
        if problem.is_noisy:
            gap, dual = problem.gap(x, z, correlations / lam, self.residual)
            state = State(x, 0.0, self.objective, METHOD, gap, dual)
            return optimal(state) if gap <= problem.model.tol else None
        fit = exact_fit(WorkingSet(problem, self.support), x[self.support])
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
