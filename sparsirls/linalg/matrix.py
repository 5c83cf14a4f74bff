"""The measurement matrix as the solvers see it, whatever its storage."""

import abc
from functools import cached_property

import numpy as np

from sparsirls.core.arrays import Array


class Columns(abc.ABC):
    """Some columns B of the matrix, and the least-squares problems on them.

    ``rtol`` is the factor by which an iterative solve must cut its residual. A direct
    solve ignores it.
    """

    index: Array
    direct: bool

    @abc.abstractmethod
    def forward(self, g: Array) -> Array:
        """Return ``B g``."""

    @abc.abstractmethod
    def adjoint(self, r: Array) -> Array:
        """Return ``B^H r``."""

    @abc.abstractmethod
    def revised(self, kept: Array, added: Array) -> "Columns":
        """Keep the columns at the increasing positions ``kept``, then append ``added``."""

    @abc.abstractmethod
    def solve(
        self, b: Array, rtol: float, weights: Array | None = None, start: Array | None = None
    ) -> Array:
        """Solve ``(B^H B + diag(weights)) g = b``."""

    def independent(self) -> Array:
        """Return a mask of columns that span B; all of them, where that is too costly to tell."""
        return np.ones(self.index.size, bool)

    def fit(self, r: Array, rtol: float) -> Array:
        """Return the g that minimises ``||B g - r||``."""
        return self.solve(self.adjoint(r), rtol)

    def lift(self, c: Array, rtol: float) -> Array:
        """Return the shortest z with ``B^H z = c``."""
        return self.forward(self.solve(c, rtol))


class Matrix(abc.ABC):
    """A linear map that counts its products."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.products = 0

    def forward(self, x: Array) -> Array:
        """Return ``A x``."""
        self.products += x.size // len(x)
        return self._forward(x)

    def adjoint(self, r: Array) -> Array:
        """Return ``A^H r``."""
        self.products += r.size // len(r)
        return self._adjoint(r)

    @cached_property
    def column_norms(self) -> Array:
        """The norm of each column."""
        return np.sqrt(self._squared_column_norms())

    @abc.abstractmethod
    def _forward(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def _adjoint(self, r: Array) -> Array: ...

    @abc.abstractmethod
    def _squared_column_norms(self) -> Array: ...

    @property
    @abc.abstractmethod
    def array(self) -> Array:
        """All the entries, as a contiguous array."""

    @abc.abstractmethod
    def columns(self, index: Array) -> Columns:
        """Return the columns with these indices."""

    @abc.abstractmethod
    def balanced(self) -> tuple["Matrix", Array | None]:
        """Return the matrix with rows of like size, and the row factors if any were needed."""
