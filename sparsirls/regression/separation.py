"""Separation: a direction in which a binomial or Poisson likelihood rises for ever.

It may move a case only towards an edge of the range of the mean that its response lies on.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from sparsirls.core.arrays import Array, greatest, least
from sparsirls.linalg import kernels
from sparsirls.regression.design import Design


@dataclass(frozen=True)
class Separation:
    """The search, for responses that run from 0 to ``top``."""

    design: Design
    y: Array
    weights: Array
    top: float

    def along(self, step: Array, image: Array) -> str | None:
        """Return a message if this step, which moves the predictor by ``image``, separates."""
        slack = 1e-10 * max(greatest(image), -least(image))
        for part in (slice(1000), slice(None)):  # the first few cases usually settle it
            y, move = self.y[part], image[part] * (self.weights[part] > 0)
            harm = max(greatest(move * (y < self.top)), -least(move * (y > 0)))
            if harm > slack:
                return None
        reach = np.abs(move).max()
        return self._message(step) if reach > 1e-3 and harm <= 1e-10 * reach else None

    def hidden(self, mu: Array) -> str | None:
        """Look among the cases fitted so closely that the steps no longer feel them."""
        X, y = self.design.X, self.y
        if mu.min() > 1e-6 and mu.max() < self.top - 1e-6:
            return None
        signs = ((y == self.top) * 1.0 - (y == 0)) * (np.abs(y - mu) <= 1e-6)
        used = self.weights > 0
        felt = (used & (signs == 0)) * 1.0
        if X.sample is not None:
            index, sample = X.sample
            factor = kernels.Cholesky.of(sample.gram(felt[index]))
            if factor.least_pivot > 1e-6 and factor.diagonal.min() > 1e-20 * factor.diagonal.max():
                return None
        whole = X.gram(used * 1.0)
        whole[np.diag_indices_from(whole)] *= 1 + 1e-12  # so that rounding leaves it definite
        shares, directions = scipy.linalg.eigh(X.gram(felt), whole)
        free = directions[:, shares < 1e-9]  # these move only the cases that are not felt
        rows = np.flatnonzero(used & (signs != 0))
        if not (free.size and rows.size):
            return None

        from scipy.optimize import linprog  # slow to import, and seldom wanted

        close = X.rows(rows)
        gains = np.column_stack([signs[rows] * close.times(direction) for direction in free.T])
        best = linprog(-gains.sum(axis=0), -gains, np.zeros(rows.size), bounds=(-1, 1))
        return self.along(free @ best.x, X.times(free @ best.x)) if best.success else None

    def _message(self, step: Array) -> str:
        given, names = self.design.given, self.design.names
        spreads = given.max(axis=0) - given.min(axis=0)
        spreads = spreads if isinstance(spreads, np.ndarray) else spreads.toarray().ravel()
        shares = np.abs((self.design.to_coef @ step)[: len(names)]) * spreads
        notable = max(0.25 * shares.max(initial=0), 1e-6)
        blamed = [names[j] for j in np.argsort(-shares)[:5] if shares[j] > notable]
        return (
            f"Separation: {', '.join(blamed) or 'the intercept'} can fit some responses perfectly, "
            "so the likelihood has no maximum. Drop or merge that column, or those cases."
        )
