"""A matrix held as an array."""

import math

import numpy as np
import scipy.linalg

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, greatest, inner
from sparsirls.core.caching import cached
from sparsirls.linalg import kernels
from sparsirls.linalg.matrix import ARRAY_LIMIT, Columns, Matrix, Tally, are_even

_RECOMPUTE = 400_000  # flops below which a fresh Gram matrix is cheaper than an update


def _sums_of_squares(subscripts: str, M: Array) -> Array:
    if M.dtype.kind == "c":
        return np.einsum(subscripts, M.real, M.real) + np.einsum(subscripts, M.imag, M.imag)
    return np.einsum(subscripts, M, M)


class Dense(Matrix):
    """A contiguous array in double precision."""

    def __init__(self, array: Array, tally: Tally | None = None) -> None:
        super().__init__((array.shape[0], array.shape[1]), array.dtype, tally)
        self._array = array if array.flags.forc else np.ascontiguousarray(array)

    @property
    def array(self) -> Array:
        return self._array

    def _forward(self, x: Array) -> Array:
        if self._array.size > 10**6 and x.ndim == 1 and 20 * np.count_nonzero(x) < x.size:
            support = x.nonzero()[0]
            return kernels.product(self._array[:, support], x[support])
        return kernels.product(self._array, x)

    def _adjoint(self, r: Array) -> Array:
        return kernels.adjoint_product(self._array, r)

    def _squared_column_norms(self) -> Array:
        squares = _sums_of_squares("ij,ij->j", self.array)
        if not greatest(squares) < math.inf:  # this spares a separate pass over A
            checks.require_finite("A", self.array)
        return squares

    def _row_sizes(self) -> Array:
        # A few columns are enough to see that all is in order.
        sample = np.sqrt(_sums_of_squares("ij,ij->i", self._array[:, :64]))
        if are_even(sample):
            return sample
        sizes = np.abs(self._array).max(axis=1)
        if not np.isfinite(sizes).all():
            checks.require_finite("A", self._array)
        return sizes

    @property
    def can_be_array(self) -> bool:
        return True

    @cached
    def likeness(self) -> float:
        middle, stride = self.shape[1] // 2, self.shape[0] // 2000 + 1
        some = self._array[::stride, max(middle - 8, 0) : middle + 8].T.copy()
        return abs(inner(some[1:], some[:-1])) / (inner(some, some) + TINY)

    def columns(self, index: Array) -> "DenseColumns":
        return DenseColumns(self, index, self._array[:, index])

    def with_row_factors(self, factors: Array) -> Matrix:
        return Dense(self._array * factors[:, None])

    def with_identities(self, factors: list[float]) -> Matrix:
        if self.shape[0] ** 2 > max(ARRAY_LIMIT, 4 * self.entries):  # tall: mostly identity
            from sparsirls.linalg.sparse import Sparse

            return Sparse(self._array).with_identities(factors)
        return Dense(np.hstack([self._array, np.kron([factors], np.eye(self.shape[0]))]))

    def on_real_vectors(self) -> Matrix:
        return Dense(np.vstack([self._array.real, self._array.imag]))


class DenseColumns(Columns):
    """A copy of some columns, with their Gram matrix, solved by Cholesky."""

    direct = True

    def __init__(self, source: Matrix, index: Array, block: Array) -> None:
        self.source = source
        self.index = index
        self.block = block

    @cached
    def gram(self) -> Array:
        """The lower triangle of ``B^H B``."""
        return kernels.gram(self.block)

    def forward(self, g: Array) -> Array:
        return kernels.product(self.block, g)

    def adjoint(self, r: Array) -> Array:
        return kernels.adjoint_product(self.block, r)

    def normal(self, g: Array) -> Array:
        return kernels.symmetric_product(self.gram, g)

    def revised(self, kept: Array, added: Array) -> "DenseColumns":
        index = np.concatenate([self.index[kept], added])
        m, old, size = len(self.block), kept.size, index.size
        if m * size * size < _RECOMPUTE or "gram" not in vars(self):
            return DenseColumns(self.source, index, self.source.array[:, index])
        block = np.empty((m, size), self.block.dtype, order="F")
        self.block.T.take(kept, axis=0, out=block.T[:old], mode="clip")
        block[:, old:] = self.source.array[:, added]
        result = DenseColumns(self.source, index, block)
        result.gram = gram = np.zeros((size, size), block.dtype, order="F")
        whole = old == self.index.size
        gram[:old, :old] = self.gram if whole else kernels.principal_part(self.gram, kept)
        if old and added.size:
            gram[old:, :old] = kernels.adjoint_product(block[:, old:], block[:, :old])
        gram[old:, old:] = kernels.gram(block[:, old:])
        return result

    @property
    def _is_wide(self) -> bool:
        return self.block.shape[1] > self.block.shape[0]

    @cached
    def _factor(self) -> kernels.Cholesky:
        """The factor of ``B^H B``, or of ``B B^H`` if that is smaller."""
        if self._is_wide:
            return kernels.damped_cholesky(
                kernels.weighted_outer(self.block, np.ones(self.index.size))
            )
        return kernels.damped_cholesky(self.gram)

    def _normalised(self) -> tuple[Array, Array]:
        lengths = np.sqrt(_sums_of_squares("ij,ij->j", self.block))
        lengths[lengths == 0] = np.inf  # so that no rounding error gives such a column a value
        return self.block / lengths, lengths

    @cached
    def _pseudoinverse(self) -> Array | None:
        """``B^+``, for columns so nearly dependent that their Gram matrix will not do."""
        if self._factor.least_pivot > 1e-9:
            return None
        block, lengths = self._normalised()
        return scipy.linalg.pinv(block, rtol=1e-14, check_finite=False) / lengths[:, None]

    def independent(self) -> Array:
        if not self._is_wide and self._pseudoinverse is None:
            return super().independent()
        R, order = scipy.linalg.qr(self._normalised()[0], mode="r", pivoting=True)
        return np.isin(np.arange(order.size), order[: np.count_nonzero(abs(R.diagonal()) > 1e-12)])

    def variances(self, weights: Array | None = None) -> Array:
        return _sums_of_squares("ij,ij->j", self.error_root(weights))

    def error_root(self, weights: Array | None) -> Array:
        """Return R with ``R^H R = (B^H B + diag(weights))^-1``."""
        return self._weighted_factor(weights).inverse_root()

    def _weighted_factor(self, weights: Array | None) -> kernels.Cholesky:
        if weights is None and not self._is_wide:
            return self._factor
        return kernels.damped_cholesky(self.gram, 0.0 if weights is None else weights)

    def solve(
        self, b: Array, rtol: float, weights: Array | None = None, start: Array | None = None
    ) -> Array:
        return self._weighted_factor(weights).solve(b)

    def fit(self, r: Array, rtol: float) -> Array:
        if self._pseudoinverse is not None:
            return kernels.product(self._pseudoinverse, r)
        return self.adjoint(self._factor.solve(r)) if self._is_wide else super().fit(r, rtol)

    def lift(self, c: Array, rtol: float) -> Array:
        if self._pseudoinverse is not None:
            return kernels.adjoint_product(self._pseudoinverse, c)
        return self._factor.solve(self.forward(c)) if self._is_wide else super().lift(c, rtol)
