"""The IRLS step: minimise ``sum |x_i|^2 / d_i`` subject to ``Ax = y``.

The solution is ``x = D A^H z`` with ``(A D A^H) z = y``, where ``D = diag(d)`` holds the
inverse weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from sparsirls.core.arrays import Array, along_rows
from sparsirls.core.groups import Groups
from sparsirls.linalg import kernels
from sparsirls.linalg.matrix import Matrix

_SINGLE_FROM = 128  # rows; below this the conversion costs what single precision saves


class InverseWeights(NamedTuple):
    """D: a diagonal with one entry per row of x, plus ``b b^T`` for each group b of ``radial``."""

    diagonal: Array
    radial: Array | None = None

    def apply(self, v: Array, groups: Groups) -> Array:
        """Return ``D v``."""
        result = along_rows(self.diagonal, v) * v
        if self.radial is not None:
            result += groups.scale(groups.inner(self.radial, v), self.radial)
        return result


def _over_reals(M: Array, signals: int) -> Array:
    """Return the real matrix that does what M does to that many signals, laid out flat.

    ``b b^T`` is linear over the reals only, so a system with such terms is solved this way.
    """
    each = np.eye(signals, dtype=M.real.dtype)
    if M.dtype.kind != "c":
        return np.kron(M, each)
    result = np.empty((len(M) * signals, 2, M.shape[1] * signals, 2), each.dtype)
    result[:, 0, :, 0] = result[:, 1, :, 1] = np.kron(M.real, each)
    result[:, 1, :, 0] = np.kron(M.imag, each)
    result[:, 0, :, 1] = -result[:, 1, :, 0]
    return result.reshape(2 * len(result), -1)


def _images(A: Matrix, radial: Array, groups: Groups) -> Array:
    """Return ``A b`` for each group b, as a row of real numbers."""
    n = A.shape[1]
    images = np.multiply(A.array.T[:, :, None], radial.reshape(n, 1, -1), order="C")
    return groups.sum_rows(images.reshape(n, -1).view(float))


def _by_cholesky(A: Matrix, D: InverseWeights, groups: Groups, single: bool) -> kernels.Cholesky:
    K = kernels.weighted_outer(A.array, D.diagonal, single=single)
    if D.radial is not None:
        K = np.asfortranarray(_over_reals(K, D.radial.size // len(D.radial)))
        K += kernels.gram(_images(A, D.radial, groups).astype(K.dtype, copy=False))
    return kernels.Cholesky.of(K)


def _by_qr(A: Matrix, D: InverseWeights, groups: Groups) -> kernels.Cholesky:
    """Find the same factor from ``A sqrt(D)``, which keeps twice as many digits."""
    root = A.array * np.sqrt(D.diagonal)
    if D.radial is not None:
        signals = D.radial.size // len(D.radial)
        root = np.hstack([_over_reals(root, signals), _images(A, D.radial, groups).T])
    return kernels.Cholesky.from_root(root)


def outer_solver(
    A: Matrix, D: InverseWeights, groups: Groups, *, rough: bool = False
) -> Callable[[Array], Array]:
    """Return a solver for ``A D A^H``.

    A rough one uses single precision, at twice the speed, while that keeps three digits.
    """
    unit, factor = 1.0, None
    if rough and A.shape[0] >= _SINGLE_FROM:
        unit = float((D.diagonal * A.column_norms**2).max())
        radial = None if D.radial is None else D.radial / np.sqrt(unit)
        factor = _by_cholesky(A, InverseWeights(D.diagonal / unit, radial), groups, single=True)
    if factor is None or factor.least_pivot < 1e-3:
        unit, factor = 1.0, _by_cholesky(A, D, groups, single=False)
    if factor.least_pivot < 1e-11:
        factor = _by_qr(A, D, groups)

    def solve(r: Array) -> Array:
        b = r if D.radial is None else np.ascontiguousarray(r).view(float).ravel()
        z = factor.solve(b.astype(factor.L.dtype, copy=False)).astype(b.dtype, copy=False) / unit
        return z if D.radial is None else z.view(r.dtype).reshape(r.shape)

    return solve


def weighted_step(A: Matrix, d: Array, y: Array) -> tuple[Array, Array]:
    """Return x and z to full accuracy. A must have independent rows."""
    d = np.maximum(d, 1e-100 * d.max())
    factor = kernels.Cholesky.of(kernels.weighted_outer(A.array, d))
    if factor.least_pivot < 1e-4:
        return _step_by_qr(A, d, y)
    z = factor.solve(y)
    return along_rows(d, y) * A.adjoint(z), z


def _step_by_qr(A: Matrix, d: Array, y: Array) -> tuple[Array, Array]:
    """Take the step without forming ``A D A^H``, whose condition grows like ``eps^(p-2)``.

    With the heaviest rows first, Householder QR is accurate however the weights differ.
    """
    order = np.argsort(-d * A.column_norms**2)
    roots = np.sqrt(d[order])
    Q, R, pivots = scipy.linalg.qr(
        (A.array[:, order] * roots).conj().T,
        mode="economic",
        pivoting=True,
        overwrite_a=True,
        check_finite=False,
    )
    half = scipy.linalg.solve_triangular(R, y[pivots], trans="C", check_finite=False)
    x = np.empty((d.size, *y.shape[1:]), half.dtype)
    x[order] = along_rows(roots, y) * kernels.product(Q, half)
    z = np.empty_like(half)
    z[pivots] = scipy.linalg.solve_triangular(R, half, check_finite=False)
    return x, z
