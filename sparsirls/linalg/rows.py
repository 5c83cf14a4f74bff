"""Equations ``Ax = y`` restated so that systems ``A D A^H`` can be solved."""

import numpy as np
import scipy.linalg

from sparsirls.core.arrays import Array, norm
from sparsirls.linalg import kernels
from sparsirls.linalg.dense import Dense
from sparsirls.linalg.matrix import Matrix, without_negligible


class IndependentRows:
    """A matrix ``T A`` with independent, well-conditioned rows; an array if that is affordable.

    T is the identity if A is fit already, or too large to write out. For rows that are merely
    correlated it inverts a Cholesky factor. Otherwise it comes from the singular value
    decomposition, and drops the directions in which A is below ``resolution``.

    Attributes
    ----------
    matrix
        ``T A``.
    amplification
        How much T magnifies relative errors in y.
    """

    def __init__(self, A: Matrix, resolution: float) -> None:
        self.matrix = A
        self.amplification = 1.0
        self._T: Array | None = None
        self._range: Array | None = None  # an orthonormal basis, if A does not reach everything
        if not A.can_be_array:
            return
        self.matrix = A = A if isinstance(A, Dense) else Dense(A.array, A.tally)
        (m, n), pivot = A.shape, 0.0
        if m < n:
            even = np.full(n, A.column_norms.max() ** -2)
            factor = kernels.Cholesky.of(kernels.weighted_outer(A.array, even, single=True))
            pivot = factor.least_pivot
        if not pivot > 1e-3:
            self._by_svd(A, resolution)
        elif pivot < 0.1 * (1 - m / n):  # far below that of random rows
            self._T, self.amplification = factor.inverse_root().astype(A.dtype), pivot**-0.5
            self.matrix = Dense(kernels.product(self._T, A.array), A.tally)

    def _by_svd(self, A: Matrix, resolution: float) -> None:
        lengths = without_negligible(A.column_norms)
        left, values, right = scipy.linalg.svd(
            A.array / lengths, full_matrices=False, overwrite_a=True, check_finite=False
        )
        rank = np.count_nonzero(values > resolution * values[0])
        self._T = np.ascontiguousarray((left[:, :rank] / values[:rank]).conj().T)
        self._range = np.asfortranarray(left[:, :rank]) if rank < len(left) else None
        self.amplification = float(values[0] / values[rank - 1])
        self.matrix = Dense(right[:rank] * lengths, A.tally)

    def restate(self, y: Array) -> Array:
        """Return ``T y``."""
        return y if self._T is None else kernels.product(self._T, y)

    def original_dual(self, z: Array) -> Array:
        """Return ``T^H z``, the dual point for the equations as they were given."""
        return z if self._T is None else kernels.adjoint_product(self._T, z)

    def least_squares(self, y: Array, allowed: float) -> tuple[Array, float] | None:
        """Return the shortest x that comes nearest to y, and its misfit, if that is not allowed."""
        A = self.matrix
        if not A.can_be_array:
            x, misfit = _least_squares_by_products(A, y)
            return (x, misfit) if misfit > allowed else None
        if self._range is None:
            return None
        misfit = norm(y - kernels.product(self._range, kernels.adjoint_product(self._range, y)))
        if misfit <= allowed:
            return None
        return A.adjoint(kernels.Cholesky.from_root(A.array).solve(self.restate(y))), misfit

    @property
    def reaches_everything(self) -> bool:
        """Whether ``Ax = y`` is known to be solvable for every y."""
        A = self.matrix
        return self._range is None if A.can_be_array else A.row_gain is not None


def _least_squares_by_products(A: Matrix, y: Array) -> tuple[Array, float]:
    from scipy.sparse.linalg import LinearOperator, lsqr

    operator = LinearOperator(A.shape, A.forward, A.adjoint, dtype=A.dtype)
    runs = [
        lsqr(operator, b, atol=1e-13, btol=1e-13, iter_lim=300) for b in y.reshape(len(y), -1).T
    ]
    x = np.stack([run[0] for run in runs], axis=1).reshape(A.shape[1], *y.shape[1:])
    at_a_minimum = (2, 5)  # LSQR's codes for a residual that cannot be lowered
    return x, float(np.linalg.norm([run[3] for run in runs if run[1] in at_a_minimum]))
