"""`recover`: the solver to use."""

from typing import Any

from numpy.typing import ArrayLike

from sparsirls.core.driver import Callback
from sparsirls.core.result import Result, warn_unless_converged
from sparsirls.recovery import setup
from sparsirls.recovery.strategy import solve_equations


def recover(
    A: Any,
    y: ArrayLike,
    *,
    p: float = 1.0,
    x0: ArrayLike | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool = False,
) -> Result:
    """Find a sparse x with ``Ax = y``, by minimising ``sum |x_i|^p``.

    Parameters
    ----------
    A
        The measurement matrix, m by n, real or complex.
    y
        The measurements: shape ``(m,)``, or ``(m, r)`` for r independent problems.
    p
        Between 0 and 1. With 1 the problem is convex, and the answer comes with a proof.
        A smaller p needs fewer measurements, and ends on an exact sparse fit.
    x0
        A guess at x. It saves work, and does not change the problem.
    tol
        The relative duality gap that counts as optimal: 1e-9, or 1e-5 for float32 data.
    max_iter
        The most iterations for each right-hand side, 2000 by default.
    callback
        Called with each iteration's `State`.
    progress
        Show a progress bar.

    Returns
    -------
    Result
        x has exact zeros. Any status but converged also raises a `ConvergenceWarning`.

    Examples
    --------
    >>> import sparsirls
    >>> result = sparsirls.recover([[1, 0, 2], [0, 1, 2]], [2, 2])
    >>> result.x.round(12), result.certified
    (array([0., 0., 1.]), True)
    """
    result = setup.solve(
        setup.check(A, y, p=p, x0=x0, tol=tol),
        solve_equations,
        max_iter=2000 if max_iter is None else max_iter,
        callback=callback,
        progress=progress,
        rescale=True,
    )
    warn_unless_converged(result.status, result.message)
    return result
