"""One checked problem, its duality gap, and working sets of its columns.

    primal   minimise  sum_g w_g |x_g|  subject to  Ax = y
    dual     maximise  Re y^H z         subject to  |A_g^H z| <= w_g

Any z, scaled into the dual constraints, gives a lower bound on the primal minimum.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, norm
from sparsirls.core.groups import Groups
from sparsirls.core.penalties import Power
from sparsirls.linalg.matrix import Columns, Matrix
from sparsirls.linalg.rows import IndependentRows


@dataclass(frozen=True)
class Model:
    """All of a problem but its right-hand side, with the set-up that several can share.

    Attributes
    ----------
    tol
        The largest relative gap that counts as optimal.
    precision
        The relative rounding error in the data.
    """

    A: Matrix
    groups: Groups
    weights: Array
    p: float
    tol: float
    precision: float

    @property
    def resolution(self) -> float:
        """The relative residual that counts as an exact fit."""
        return max(4 * self.precision, min(1e-3 * self.tol, 1e-9))

    @cached_property
    def strengths(self) -> Array:
        """The typical norm of a column in each group."""
        squares = self.groups.sum(self.A.column_norms**2) / self.groups.sizes
        return np.sqrt(np.where(squares > 0, squares, squares.max()))

    @cached_property
    def typical_strength(self) -> float:
        """The mean of `strengths`, which converts from the units of y to those of x."""
        return float(self.strengths.sum()) / self.groups.count

    @property
    def capacity(self) -> int:
        """How many groups of average size it takes to fit any y."""
        m, n = self.A.shape
        return -(-m * self.groups.count // n)

    @property
    def products(self) -> int:
        """The products taken so far with A, as given or restated."""
        restated = vars(self).get("restated", self)
        return self.A.products + (restated.A.products if restated is not self else 0)

    @cached_property
    def rows(self) -> IndependentRows:
        """The equations restated for methods that solve with ``A D A^H``."""
        return IndependentRows(self.A, self.resolution)

    @cached_property
    def restated(self) -> "Model":
        """The same model on `rows`."""
        if self.rows.matrix is self.A:
            return self
        precision = self.precision * self.rows.amplification
        return replace(
            self, A=self.rows.matrix, precision=max(self.precision, min(precision, 1e-6))
        )


@dataclass(frozen=True)
class Problem:
    """A model with one right-hand side."""

    model: Model
    y: Array

    @property
    def numbers_per_group(self) -> float:
        """How many real numbers a group of x holds on average."""
        m, n = self.model.A.shape
        return self.y.nbytes / (8 * m) * n / self.model.groups.count

    def restated(self) -> "Problem":
        """Return the same problem with independent rows."""
        model = self.model.restated
        return self if model is self.model else Problem(model, self.model.rows.restate(self.y))

    def convex(self) -> "Problem":
        """Return the same problem with p = 1."""
        return Problem(replace(self.model, p=1.0), self.y)

    def zeros(self) -> Array:
        """Return x = 0."""
        return np.zeros((self.model.A.shape[1], *self.y.shape[1:]), self.y.dtype)

    def objective(self, x: Array) -> float:
        """Return the weighted sum of ``|x|^p``; at p = 0, of ``x != 0``."""
        return _weighted_sum(self.model.weights, self.model.groups.magnitudes(x), self.model.p)

    def smoothed_objective(self, x: Array) -> float:
        """Return an objective that also ranks vectors with equally many non-zeros at p = 0."""
        sizes = self.model.groups.magnitudes(x)
        return inner(self.model.weights, Power(self.model.p, 1e-9 * sizes.max()).value(sizes))

    def gap(self, x: Array, z: Array, correlations: Array) -> tuple[float, Array]:
        """Return the relative duality gap, and z scaled into the dual constraints.

        ``correlations`` is ``A^H z``, and x must fit the data.
        """
        model = self.model
        excess = max(float((model.groups.magnitudes(correlations) / model.weights).max()), 1.0)
        primal = inner(model.weights, model.groups.magnitudes(x))
        bound = inner(correlations, x) / excess
        # y^H z and (Ax)^H z may differ by as much as rounding y can cause, and no more.
        misfit = abs(inner(self.y, z) / excess - bound)
        rounding = 4 * model.precision * norm(z) * norm(self.y) / excess
        return max(primal - bound, misfit - rounding, 0.0) / max(primal, TINY), z / excess


def _weighted_sum(weights: Array, magnitudes: Array, p: float) -> float:
    return inner(weights, magnitudes if p == 1 else (magnitudes > 0) * magnitudes**p)


class WorkingSet:
    """Some groups of a problem, and their columns."""

    def __init__(self, problem: Problem, ids: Array, columns: Columns | None = None) -> None:
        self.problem = problem
        self.ids = ids
        self.rows, self.groups = problem.model.groups.take(ids)
        self.columns = problem.model.A.columns(self.rows) if columns is None else columns

    def revised(self, keep: Array, added: Array | None = None) -> "WorkingSet":
        """Keep the groups where the mask ``keep`` is true, and append ``added``."""
        added = self.ids[:0] if added is None else added
        columns = self.columns.revised(
            self.groups.per_row(keep).nonzero()[0], self.problem.model.groups.take(added)[0]
        )
        return WorkingSet(self.problem, np.concatenate([self.ids[keep], added]), columns)

    def objective(self, g: Array) -> float:
        """Return the objective at ``embed(g)``."""
        model = self.problem.model
        return _weighted_sum(model.weights[self.ids], self.groups.magnitudes(g), model.p)

    def embed(self, g: Array) -> Array:
        """Return the x that equals g on this set and is zero elsewhere."""
        x = self.problem.zeros()
        x[self.rows] = g
        return x
