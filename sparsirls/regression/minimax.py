"""The fit with the least largest residual, to a certified optimum."""

import numpy as np
import scipy.linalg

from sparsirls.core import checks
from sparsirls.core.arrays import ROUNDING, TINY, Array, largest
from sparsirls.core.driver import State, States
from sparsirls.core.result import Status
from sparsirls.linalg.tall import Tall
from sparsirls.recovery import arguments, runner
from sparsirls.recovery.certificate import optimal
from sparsirls.recovery.strategy import solve_equations
from sparsirls.regression.newton import least_squares


def fit_minimax(X: Tall, y: Array, weights: Array, tol: float) -> States:
    """Yield iterates that minimise the largest residual, on a growing set of the worst rows.

    The dual is basis pursuit: the least ``||z||_1`` with ``X^T z = 0`` and ``r^T z = 1``.
    """
    k = X.shape[1]
    batch = min(20 * k + 100, int(np.count_nonzero(weights)))
    what = f"The minimax fit, on dense blocks of {batch} x {k},"
    checks.affordable(what, 32 * batch * k, "try a large finite p, which keeps X sparse")
    b = least_squares(X, y, weights)
    rows, bound = np.arange(0), 0.0
    while True:
        residuals = (y - X.times(b)) * (weights > 0)
        worst = float(np.abs(residuals).max())
        state = State(b, 0.0, worst, "basis pursuit", max(1 - bound / (worst + TINY), 0.0))
        if state.gap <= 10 * tol or worst - bound <= 100 * ROUNDING * np.abs(y).max():
            yield optimal(state)
        yield state
        joining = largest(np.abs(residuals), batch)
        rows = np.union1d(rows, joining[weights[joining] > 0])
        A = np.vstack([X.rows(rows).toarray().T, residuals[rows] / worst])
        setup = arguments.check(A, np.arange(k + 1) == k, tol=tol)
        proof = runner.solve(setup, solve_equations, runner.Noise(), max_iter=None, callback=None)
        if proof.status is Status.INFEASIBLE:  # these rows can be fitted exactly
            b = b + scipy.linalg.lstsq(A[:k].T, residuals[rows])[0]
        elif proof.certified and proof.dual is not None:
            b = b - worst * proof.dual[:k] / proof.dual[k]
            bound = worst / np.abs(proof.x).sum()
        else:
            return
