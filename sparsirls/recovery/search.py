"""Find an exact sparse fit by reweighted least squares on a small set of columns.

Most unknowns of a sparse answer are zero, so most columns need not enter any solve. Each
iteration scores every column by what it holds of y, or could take from the residual, and
compares that with eps, the score that the unexplained part of y gives by chance. Columns
clearly above eps stay, the best of the rest join, and on that set B it solves

    (B^H B + diag((c eps / score)^2)) g = B^H y,

with c between 1 and 2, rising as B fills up. These are the weights of p = 0, which leave large
entries unbiased, so eps collapses within a few iterations. The fit is only a candidate: for
p = 1 the finish must still prove it.
"""

import math
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, largest, norm
from sparsirls.core.driver import State
from sparsirls.recovery.finish import Fit, exact_fit
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet, leading_part

METHOD = "working set"
_JOINING = 0.2  # at most, of the equations that the staying columns leave spare


def search(problem: Problem, start: Array | None) -> Generator[State, None, Fit | None]:
    """Yield iterates; return an exact fit, or None once progress ends."""
    model, y = problem.model, problem.y
    A, groups, strengths, capacity = model.A, model.groups, model.strengths, model.capacity
    if start is None and 0 < model.free.size < capacity:
        is_free = np.isin(np.arange(groups.count), model.free)
        start = groups.scale(is_free, problem.zeros() + TINY)
    if start is None:
        working = WorkingSet(problem, np.arange(0))
    else:
        working = leading_part(problem, start, 0.6)
        if fit := exact_fit(working, start[working.rows]):
            return fit

    m = A.shape[0]
    # Chance scores vary less when a group holds several real numbers.
    significance = 1 + 0.7 / math.sqrt(problem.numbers_per_group)
    per_correlation = 1 / (strengths * np.sqrt(groups.sizes))
    per_value = strengths**2 * per_correlation
    # Beyond this many groups, l1 would not choose a sparse fit even if there were one.
    most = capacity * (min(0.4 + 0.5 * m / A.shape[1], 0.9) if model.p == 1 else 0.75)
    misfit, exact = problem.size, model.resolution * problem.size
    x, held, freedom = problem.zeros(), np.zeros(0), 0.0
    if start is not None:
        g = start[working.rows]
        g = g + working.columns.fit(working.residual(g), 0.1)
        residual = working.residual(g)
        x = working.embed(g)
        held = working.groups.magnitudes(g) * per_value[working.ids]
        misfit, freedom = norm(residual), min(working.rows.size, 0.9 * m)

    all_of_y = A.adjoint(y)
    correlations = all_of_y if start is None else A.adjoint(residual)
    least_eps, idle = math.inf, 0
    while idle < (2 if A.can_be_array and model.p == 1 else 4):
        if misfit <= exact:
            return exact_fit(working, x[working.rows])
        # A fit absorbs part of whatever it leaves out; this undoes that shrinkage.
        inflation = m / (m - freedom)
        eps = inflation * misfit / math.sqrt(m)
        least_eps, idle = (eps, 0) if eps < 0.8 * least_eps else (least_eps, idle + 1)

        stay = held > significance * eps
        held = held[stay]
        if held.size > most:
            return None
        offers = groups.magnitudes(model.allowed(correlations)) * per_correlation
        offers[working.ids] = -1
        wanted = math.ceil(
            min(_JOINING * (capacity - held.size), max(capacity / 10, held.size, 30))
        )
        joining = largest(offers, min(wanted, groups.count - working.ids.size))
        working = working.revised(stay, joining)
        scores = np.concatenate([held, inflation * offers[joining] + 1e-3 * eps])

        damping = ((0.8 + 2 * scores.size / capacity) * eps / scores) ** 2
        weights = working.groups.per_row(damping * strengths[working.ids] ** 2 / inflation)
        g = working.columns.solve(all_of_y[working.rows], 0.01, weights, x[working.rows])
        x, residual = working.embed(g), working.residual(g)
        yield State(x, eps / model.typical_strength, working.penalty(g), METHOD)

        kept = working.groups.magnitudes(model.allowed(g)) * per_value[working.ids]
        withheld = kept * damping
        held, misfit = kept + withheld, norm(residual)
        freedom = min(inner(working.groups.sizes, 1 / (1 + damping)), 0.9 * m)
        # Once the set holds the whole support, the weights alone account for the residual.
        explained = (
            inner(withheld, withheld * working.groups.sizes) * m / (m - freedom) / inflation**2
        )
        if explained > 0.4 * misfit**2 and (fit := exact_fit(working, g)):
            return fit
        correlations = A.adjoint(residual)
    return None
