"""The measurement matrix as the solvers see it, whatever its storage."""

import abc
from dataclasses import dataclass

import numpy as np

from sparsirls.core.arrays import TINY, Array, along_rows, greatest, least, norm
from sparsirls.core.caching import cached
from sparsirls.linalg.krylov import conjugate_gradients

# Entries beyond which a sparse or matrix-free A is written out only as a last resort.
ARRAY_LIMIT = 2**23


@dataclass
class Tally:
    """A count of products, which a matrix shares with those that restate it."""

    products: int = 0


class Matrix(abc.ABC):
    """A linear map that counts its products."""

    has_cheap_columns = True  # whether a product with a few columns costs less than one with all

    def __init__(self, shape: tuple[int, int], dtype: np.dtype, tally: Tally | None = None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.tally = tally or Tally()

    def forward(self, x: Array) -> Array:
        """Return ``A x``."""
        self.tally.products += x.size // len(x)
        return self._forward(x)

    def adjoint(self, r: Array) -> Array:
        """Return ``A^H r``."""
        self.tally.products += r.size // len(r)
        return self._adjoint(r)

    @cached
    def column_norms(self) -> Array:
        """The norm of each column; for an operator, an estimate."""
        return np.sqrt(self._squared_column_norms())

    def frobenius_norm(self) -> float:
        """Return the norm of all the entries; an estimate only if nothing else is affordable."""
        return norm(self.column_norms)

    @property
    def entries(self) -> int:
        """The size of the matrix when written out."""
        return self.shape[0] * self.shape[1]

    @property
    def can_be_array(self) -> bool:
        """Whether `array`, and so direct solves with ``A D A^H``, are affordable."""
        return self.entries <= ARRAY_LIMIT

    @property
    def can_be_array_if_stuck(self) -> bool:
        """Whether `array` is affordable when products alone have failed."""
        return self.can_be_array or self.entries <= 8 * ARRAY_LIMIT

    @cached
    def likeness(self) -> float:
        """The typical cosine between a few neighbouring columns; 0 if that is not cheap to tell."""
        return 0.0

    @property
    def is_coherent(self) -> bool:
        """Whether neighbouring columns are much alike, as on a fine grid."""
        return self.likeness > 0.55

    @property
    def rough_dtype(self) -> np.dtype:
        """The type in which products are fastest, where five digits will do."""
        return self.dtype

    @property
    def row_gain(self) -> float | None:
        """The number c with ``A A^H = c I``, where that is known to hold."""
        return None

    def solve_rows(self, r: Array, rtol: float) -> Array:
        """Solve ``A A^H z = r`` by products alone."""
        if self.row_gain is not None:
            return r / self.row_gain
        return conjugate_gradients(
            lambda z: self.forward(self.adjoint(z)), r, np.asarray, rtol, 300
        )[0]

    def balanced(self) -> tuple["Matrix", Array | None]:
        """Return the matrix with rows of like size, and the row factors if any were needed."""
        sizes = self._row_sizes()
        if are_even(sizes):
            return self, None
        # A row of mere rounding errors, such as sin(k pi), must not grow into an equation.
        sizes = np.where(sizes > self._rounding_level(sizes), sizes, sizes.max())
        factors = np.ldexp(1.0, -np.frexp(sizes)[1])
        return self.with_row_factors(factors), factors

    @staticmethod
    def _rounding_level(sizes: Array) -> float:
        """Return the size below which rows stand apart, at least 1e12 times under the rest."""
        ranked = np.sort(sizes[sizes > 0])
        cliffs = ranked[:-1][ranked[:-1] < 1e-12 * ranked[1:]]
        noise = cliffs[(cliffs > 1e-19 * sizes.max())]
        return float(noise.max(initial=0.0))

    @property
    @abc.abstractmethod
    def array(self) -> Array:
        """All the entries, as a contiguous array."""

    @abc.abstractmethod
    def columns(self, index: Array) -> "Columns":
        """Return the columns with these indices."""

    @abc.abstractmethod
    def with_row_factors(self, factors: Array) -> "Matrix":
        """Return ``diag(factors) A``."""

    @abc.abstractmethod
    def with_identities(self, factors: list[float]) -> "Matrix":
        """Return A with these multiples of the identity appended to its columns."""

    @abc.abstractmethod
    def on_real_vectors(self) -> "Matrix":
        """Return the real part of A above its imaginary part."""

    @abc.abstractmethod
    def _forward(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def _adjoint(self, r: Array) -> Array: ...

    @abc.abstractmethod
    def _squared_column_norms(self) -> Array: ...

    @abc.abstractmethod
    def _row_sizes(self) -> Array:
        """Return any rough measure of each row's size."""


def are_even(sizes: Array) -> bool:
    """Say whether rows of these sizes need no scaling."""
    return 1e-20 < greatest(sizes) < min(10 * least(sizes), 1e20)


def without_negligible(lengths: Array) -> Array:
    """Give columns of mere rounding error the greatest length, so that nothing magnifies them."""
    floor = 1e-13 * (longest := greatest(lengths))
    return lengths if least(lengths) > floor else np.where(lengths > floor, lengths, longest)


class Columns:
    """Some columns B of a matrix, and the least-squares problems on them.

    This class needs only products with the whole matrix, and solves by conjugate gradients.
    ``rtol`` is the factor by which that must cut the residual; a direct solve ignores it.
    """

    direct = False

    def __init__(self, source: Matrix, index: Array) -> None:
        self.source = source
        self.index = index

    def forward(self, g: Array) -> Array:
        """Return ``B g``."""
        x = np.zeros((self.source.shape[1], *g.shape[1:]), g.dtype)
        x[self.index] = g
        return self.source.forward(x)

    def adjoint(self, r: Array) -> Array:
        """Return ``B^H r``."""
        return self.source.adjoint(r).take(self.index, axis=0)

    def normal(self, g: Array) -> Array:
        """Return ``B^H B g``."""
        return self.adjoint(self.forward(g))

    def revised(self, kept: Array, added: Array) -> "Columns":
        """Keep the columns at the increasing positions ``kept``, then append ``added``."""
        return self.source.columns(np.concatenate([self.index[kept], added]))

    def solve(
        self, b: Array, rtol: float, weights: Array | None = None, start: Array | None = None
    ) -> Array:
        """Solve ``(B^H B + diag(weights)) g = b``."""
        if start is not None and start.any():
            b = b - self.normal(start) - (0 if weights is None else along_rows(weights, b) * start)
            return start + self.solve(b, rtol, weights)
        size = norm(b) + TINY
        rough = (b / size).astype(self.source.rough_dtype if rtol >= 1e-4 else b.dtype, copy=False)
        shift = along_rows(np.zeros(len(b)) if weights is None else weights, b).astype(
            rough.real.dtype
        )
        squares = along_rows(self.source.column_norms[self.index] ** 2, b).astype(shift.dtype)
        scaling = 1 / np.where(squares + shift > 0, squares + shift, 1)

        def apply(g: Array) -> Array:
            return self.normal(g) if weights is None else self.normal(g) + shift * g

        return (
            conjugate_gradients(apply, rough, scaling.__mul__, rtol, 100)[0].astype(b.dtype) * size
        )

    def fit(self, r: Array, rtol: float) -> Array:
        """Return the g that minimises ``||B g - r||``."""
        return self.solve(self.adjoint(r), rtol)

    def lift(self, c: Array, rtol: float) -> Array:
        """Return the shortest z with ``B^H z = c``."""
        return self.forward(self.solve(c, rtol))

    def independent(self) -> Array:
        """Return a mask of columns that span B; all of them, where that is too costly to tell."""
        return np.ones(self.index.size, bool)

    def variances(self, weights: Array | None = None) -> Array:
        """Return the diagonal of ``(B^H B + diag(weights))^-1``; here, as for random columns."""
        spare = max(1 - self.index.size / self.source.shape[0], 0.01)
        squares = self.source.column_norms[self.index] ** 2
        return 1 / (spare * squares + (TINY if weights is None else weights))
