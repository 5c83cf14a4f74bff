"""Equations ``Ax = y`` restated with independent, well-conditioned rows."""

import numpy as np
import scipy.linalg

from sparsirls.core.arrays import Array, along_rows
from sparsirls.linalg import kernels
from sparsirls.linalg.dense import Dense
from sparsirls.linalg.matrix import Matrix


class IndependentRows:
    """A matrix ``T A`` on which systems ``A D A^H`` can be solved.

    T is the identity if A is already fit for that. Otherwise it comes from the singular
    value decomposition, and drops the directions in which A is below ``resolution``.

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
        self._basis: Array | None = None
        m, n = A.shape
        if m < n:
            outer = kernels.weighted_outer(
                A.array, np.ones(n) / A.column_norms.max() ** 2, single=True
            )
            if kernels.Cholesky.of(outer).least_pivot > 1e-3:
                return
        lengths = np.where(A.column_norms > 0, A.column_norms, 1.0)
        left, values, right = scipy.linalg.svd(
            A.array / lengths, full_matrices=False, overwrite_a=True, check_finite=False
        )
        rank = np.count_nonzero(values > resolution * values[0])
        self._basis, self._values = np.asfortranarray(left[:, :rank]), values[:rank]
        self.amplification = float(values[0] / values[rank - 1])
        self.matrix = Dense(right[:rank] * lengths)

    def restate(self, y: Array) -> Array:
        """Return ``T y``."""
        if self._basis is None:
            return y
        return kernels.adjoint_product(self._basis, y) / along_rows(self._values, y)

    def unreachable(self, y: Array) -> Array:
        """Return the part of y outside the range of A."""
        if self._basis is None:
            return np.zeros_like(y)
        return y - kernels.product(self._basis, kernels.adjoint_product(self._basis, y))

    def original_dual(self, z: Array) -> Array:
        """Return ``T^H z``, the dual point for the equations as they were given."""
        if self._basis is None:
            return z
        return kernels.product(self._basis, z / along_rows(self._values, z))
