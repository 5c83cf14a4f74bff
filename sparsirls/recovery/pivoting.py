"""The Lasso for single real entries, by guessing their signs.

With signs s on some columns B, the weights of the l1 norm vanish along every entry, and the
reweighted step is exact:

    B^T B g = B^T y - lam s.

Entries that come out with the wrong sign leave, and columns whose correlation with the residual
is above lam join. lam comes down in stages, so that few join in vain. On small problems this
takes a third of the bookkeeping of `newton`, which carries on if the set grows large or cycles.
"""

import math
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import Array, greatest, inner
from sparsirls.core.driver import State
from sparsirls.linalg import kernels
from sparsirls.linalg.dense import Dense
from sparsirls.recovery.certificate import optimal
from sparsirls.recovery.newton import METHOD, joining
from sparsirls.recovery.problem import Problem

_STEPS = 20
_SMALL = 1_000_000  # entries of A, up to which the bookkeeping matters
_CHEAP = 200  # columns that can be factored again and again


def suits(problem: Problem) -> bool:
    """Say whether this is a Lasso on a small array, of single real entries that are not free."""
    model = problem.model
    plain = problem.lam and problem.numbers_per_group == 1 and not model.free.size
    return bool(plain) and isinstance(model.A, Dense) and model.A.entries <= _SMALL


def pivot(problem: Problem, start: Array | None) -> Generator[State, None, Array]:
    """Yield iterates and perhaps a verdict; otherwise return the last x."""
    model, y = problem.model, problem.y
    A, weights = model.A, model.weights
    assert isinstance(A, Dense)
    most = min(0.8 * len(y), _CHEAP)
    x = problem.zeros() if start is None else model.allowed(start)
    index = x.nonzero()[0]
    if index.size > most:
        return x
    slopes, kept = np.copysign(weights[index], x[index]), np.arange(index.size)
    columns, lam = A.columns(index), math.inf
    residual = y - columns.forward(x[index]) if index.size else y

    for _ in range(_STEPS):
        correlations = A.adjoint(residual)
        levels = np.abs(model.allowed(correlations)) / weights
        levels[index] = 0
        outside = greatest(levels)
        if outside <= lam == problem.lam:
            break
        lam = max(problem.lam, min(lam, 0.1 * outside))
        added = joining(problem, levels, lam, index.size)
        if index.size + added.size > most:
            return x
        columns = columns.revised(kept, added)
        slopes = np.concatenate([slopes, np.copysign(weights[added], correlations[added])])
        g = _with_those_signs(columns.gram, columns.adjoint(y) - lam * slopes, slopes)
        residual, kept = y - columns.forward(g), g.nonzero()[0]
        x = np.zeros(x.size)
        x[columns.index] = g
        objective = inner(residual, residual) / 2 + problem.lam * inner(g, slopes)
        index, slopes = columns.index[kept], slopes[kept]
        yield State(x, 0.0, objective, METHOD)
    else:
        return x
    gap, dual = problem.gap(x, residual / lam, correlations / lam, residual)
    if gap <= model.tol:
        yield optimal(State(x, 0.0, objective, METHOD, gap, dual))
    return x


def _with_those_signs(gram: Array, b: Array, slopes: Array) -> Array:
    """Solve, and hold entries at zero until all the others have the signs of their slopes."""
    g, kept = np.zeros(b.size), np.arange(b.size)
    while kept.size:
        values = kernels.solve_positive(gram, b)
        right = (values * slopes > 0).nonzero()[0]
        if right.size == kept.size:
            g[kept] = values
            break
        gram = kernels.principal_part(gram, right)
        kept, b, slopes = kept[right], b[right], slopes[right]
    return g
