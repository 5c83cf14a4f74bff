"""Some groups of a problem, on whose columns a method can solve cheaply."""

import numpy as np

from sparsirls.core.arrays import Array, largest
from sparsirls.linalg.matrix import Columns
from sparsirls.recovery.problem import Problem


class WorkingSet:
    """Some groups of a problem, and their columns."""

    def __init__(self, problem: Problem, ids: Array, columns: Columns | None = None) -> None:
        self.problem = problem
        self.ids = ids
        self.rows, self.groups = problem.model.groups.take(ids)
        self.columns = problem.model.A.columns(self.rows) if columns is None else columns

    @classmethod
    def holding(cls, problem: Problem, x: Array) -> "WorkingSet":
        """Return the support of x."""
        return cls(problem, problem.model.groups.magnitudes(x).nonzero()[0])

    def revised(self, keep: Array, added: Array | None = None) -> "WorkingSet":
        """Keep the groups where the mask ``keep`` is true, and append ``added``."""
        added = self.ids[:0] if added is None else added
        columns = self.columns.revised(
            self.groups.per_row(keep).nonzero()[0], self.problem.model.groups.take(added)[0]
        )
        return WorkingSet(self.problem, np.concatenate([self.ids[keep], added]), columns)

    def independent(self) -> Array:
        """Return a mask of groups that span all the columns."""
        return self.groups.sum(self.columns.independent()) > 0

    def penalty(self, g: Array) -> float:
        """Return the penalty of ``embed(g)``."""
        return self.problem.model.penalty(self.groups.magnitudes(g), self.ids)

    def residual(self, g: Array) -> Array:
        """Return ``y - A embed(g)``."""
        return self.problem.y - self.columns.forward(g)

    def embed(self, g: Array) -> Array:
        """Return the x that equals g on this set and is zero elsewhere."""
        x = self.problem.zeros()
        x[self.rows] = g
        return x


def leading_part(problem: Problem, x: Array, share: float) -> WorkingSet:
    """Return the largest non-zero groups of x, with at most ``share * m`` columns."""
    model = problem.model
    held = model.groups.magnitudes(x) * model.strengths
    count = min(int(np.count_nonzero(held)), int(share * model.capacity))
    return WorkingSet(problem, largest(held, count))
