"""p < 1: reweighted least squares on all the columns, with eps falling geometrically.

A large eps makes the penalty nearly convex, and lowering it slowly lets the iterate avoid
most local minima. An exact fit on fewer than m columns ends the run at once.
"""

import itertools
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import Array, along_rows
from sparsirls.core.driver import State
from sparsirls.core.penalties import Power
from sparsirls.linalg.weighted import InverseWeights, outer_solver
from sparsirls.recovery.finish import conclude, exact_fit
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import leading_part

METHOD = "annealing"


def anneal(problem: Problem, decay: float) -> Generator[State, None, Array]:
    """Yield iterates that fit the data, and return the last. A must have independent rows."""
    model, y = problem.model, problem.y
    A, groups = model.A, model.groups

    def step(inverse_weights: Array, rough: bool) -> Array:
        d = groups.per_row(inverse_weights / model.weights)
        z = outer_solver(A, InverseWeights(d), groups, rough=rough)(y)
        return along_rows(d, y) * A.adjoint(z)

    x = step(np.ones(groups.count), rough=True)
    eps = scale = float(groups.magnitudes(x).max())
    for iteration in itertools.count(1):
        eps *= decay
        x = step(1 / Power(model.p, eps).weights(groups.magnitudes(x)), rough=eps > 0.02 * scale)
        yield State(x, eps, problem.objective(x), METHOD)
        if iteration % 4 or eps > 0.3 * scale:
            continue
        working = leading_part(problem, x, 0.95)
        if (fit := exact_fit(working, x[working.rows])) and (final := conclude(fit, METHOD)):
            yield final
        saturated = np.count_nonzero(groups.magnitudes(x) > 5 * eps) >= 0.95 * model.capacity
        if saturated or eps < 1e-7 * scale:
            break
    return x
