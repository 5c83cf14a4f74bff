"""Other packages' basis-pursuit solvers, each in the configurations worth trying."""

from functools import partial
from typing import Any

import numpy as np
import pylops
import spgl1
from celer import celer_path
from pylops.optimization.sparsity import irls
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import lars_path

from experiments.benchmarks.harness import Solve
from sparsirls.core.arrays import Array


def lars(A: Array, y: Array) -> Array:
    """Follow the Lasso path to its end."""
    boost = 1e6  # LARS stops at an absolute threshold
    try:
        path = lars_path(A, boost * y, method="lasso", max_iter=50 * len(y), return_path=False)
    except ValueError:  # a tie can break its bookkeeping
        return np.zeros(A.shape[1])
    return path[2] / boost


def celer(A: Any, y: Array, depth: float, tol: float) -> Array:
    """Solve warm-started Lassos, about one for each factor of ten in lam."""
    top = np.abs(A.T @ y).max() / len(y)
    alphas = top * np.geomspace(0.2, depth, round(-np.log10(depth)))
    return celer_path(A, y, "lasso", alphas=alphas.astype(A.dtype), tol=tol)[1][:, -1]


def spectral_gradient(A: Any, y: Array, tol: float) -> Array:
    """Run SPGL1 with all its tolerances at ``tol``."""
    size = np.linalg.norm(y)
    options = dict.fromkeys(["opt_tol", "bp_tol", "ls_tol"], tol)
    return (
        size
        * spgl1.spg_bp(A, y / size, iter_lim=20_000, iscomplex=y.dtype.kind == "c", **options)[0]
    )


def highs(A: Any, y: Array, method: str = "highs") -> Array:
    """Solve the linear programme."""
    n = A.shape[1]
    both = sparse.hstack([sparse.csc_array(A), -sparse.csc_array(A)])
    parts = linprog(np.ones(2 * n), A_eq=both, b_eq=y, method=method).x
    return parts[:n] - parts[n:]


def pylops_irls(A: Array, y: Array) -> Array:
    """Run PyLops' IRLS until it settles."""
    options = {"atol": 1e-10, "btol": 1e-10}
    operator = pylops.MatrixMult(A)
    return irls(operator, y, nouter=300, epsI=1e-7, tolIRLS=1e-8, kind="model", **options)[0]


def for_dense(A: Array, y: Array) -> dict[str, list[Solve]]:
    """Return every peer for a dense real problem. Conversion of A is not charged to them."""
    columns = np.asfortranarray(A)
    settings = [(2e-6, 1e-9), (1e-6, 1e-11), (1e-7, 1e-13)]
    return {
        "celer": [partial(celer, columns, y, *setting) for setting in settings],
        "LARS": [partial(lars, columns, y)],
        "SPGL1": [partial(spectral_gradient, A, y, tol) for tol in (1e-6, 1e-8)],
        "HiGHS": [partial(highs, A, y)],
        "PyLops": [partial(pylops_irls, A, y)],
    }
