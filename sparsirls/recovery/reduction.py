"""Smaller problems with the same solution, for an A that can be written out.

Both reductions take the equations along an orthonormal basis Q, which keeps every norm, and
a dual point z of the smaller problem is ``Q z`` for the whole.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.linalg

from sparsirls.core.driver import State, States, as_subtask
from sparsirls.linalg import kernels
from sparsirls.recovery.certificate import proven_if_it_fits
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

Method = Callable[[Problem], States]


def on_few_rows(problem: Problem, method: Method) -> States:
    """Leave out the directions that neither A nor y reaches, if a tall problem has any."""
    A, y = problem.model.A.array, problem.y
    if len(A) > A.shape[1] + y.size // len(y):
        Q, R = scipy.linalg.qr(np.column_stack([A, y]), mode="economic", check_finite=False)
        short = np.ascontiguousarray(R[:, A.shape[1] :]).reshape(len(R), *y.shape[1:])
        for state in method(problem.on_array(R[:, : A.shape[1]], short)):
            z = None if state.dual is None else kernels.product(Q, state.dual)
            yield state._replace(dual=z)
    else:
        yield from method(problem)


def without_free_columns(problem: Problem, method: Method) -> States:
    """Project out the columns that cost nothing, whose inverse weights would be infinite."""
    model, A = problem.model, problem.model.A.array
    free = WorkingSet(problem, model.free)
    rest = WorkingSet(problem, np.setdiff1d(np.arange(model.groups.count), model.free))
    directions = A[:, free.rows] / free.groups.per_row(model.strengths[free.ids])
    Q = scipy.linalg.null_space(directions.conj().T, model.resolution)
    if not Q.size:
        return
    left = kernels.adjoint_product(Q, A[:, rest.rows])
    # What is left of a column that the free ones repeat is rounding error.
    left *= np.linalg.norm(left, axis=0) > model.resolution * model.A.column_norms[rest.rows]
    smaller = problem.on_array(left, kernels.adjoint_product(Q, problem.y))
    grouped = replace(smaller.model, groups=rest.groups, weights=model.weights[rest.ids])

    def whole(state: State) -> State:
        x = rest.embed(state.x)
        for _ in range(2):
            x[free.rows] += free.columns.fit(problem.y - model.A.forward(x), 1e-8)
        return state._replace(x=x)

    last = yield from as_subtask(method(replace(smaller, model=grouped)), whole)
    if last.dual is not None:
        z = kernels.product(Q, last.dual)
        if final := proven_if_it_fits(problem, whole(last).x, z, last.method):
            yield final
