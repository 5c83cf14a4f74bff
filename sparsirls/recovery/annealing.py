"""Reweighted least squares on all the columns, with eps falling geometrically.

For p < 1, a large eps makes the penalty nearly convex, and lowering it slowly lets the iterate
avoid most local minima. For p = 1 this is the method of last resort, for an A too large to
write out. An exact sparse fit ends the run at once.
"""

import itertools
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import largest
from sparsirls.core.driver import State
from sparsirls.core.penalties import Power
from sparsirls.linalg.weighted import weighted_step
from sparsirls.recovery.certificate import optimal
from sparsirls.recovery.finish import conclude, exact_fit
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

METHOD = "annealing"


def anneal(problem: Problem, decay: float) -> Generator[State, None, State]:
    """Yield iterates that fit the data, and return the last. A must have independent rows."""
    model, y = problem.model, problem.y
    A, groups = model.A, model.groups
    costs = np.maximum(model.weights, 1e-6 * model.weights.max())
    x, z = weighted_step(A, groups.per_row(1 / costs), y, problem.zeros(), rtol=0.01)
    eps = scale = float(groups.magnitudes(x).max())
    for iteration in itertools.count(1):
        eps *= decay
        sizes = groups.magnitudes(model.allowed(x))
        d = groups.per_row(1 / (costs * Power(model.p, eps).weights(sizes)))
        if model.nonneg and x.ndim == 1:
            d = np.where(x < 0, d / 10, d)
        x, z = weighted_step(A, d, y, x, rtol=0.2)
        state = State(x, eps, problem.penalty(x), METHOD)
        if model.p == 1 and not model.nonneg and eps < 1e-4 * scale:
            x = x + A.adjoint(A.solve_rows(y - A.forward(x), 1e-8))  # a gap needs a feasible x
            state = State(x, eps, problem.penalty(x), METHOD)
            gap, dual = problem.gap(x, z, A.adjoint(z))
            state = state._replace(gap=gap, dual=dual)
        yield optimal(state) if state.gap <= model.tol else state
        if iteration % round(0.7 / (1 - decay)) or eps > 0.3 * scale:
            continue
        sizes = groups.magnitudes(x)
        clear = int(np.count_nonzero(sizes > 3 * eps))
        count = (clear + 9 * model.capacity) // 10 if A.can_be_array else clear
        if count < model.capacity:
            working = WorkingSet(problem, largest(sizes, count))
            fit = exact_fit(working, x[working.rows])
            if fit and (final := conclude(fit, METHOD, z)):
                yield final
        if (model.p < 1 and clear >= 0.95 * model.capacity) or eps < 1e-7 * scale:
            break
    return state
