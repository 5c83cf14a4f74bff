"""One checked problem, and its duality gap.

With ``R(x) = sum_g w_g |x_g|``, the three convex forms and their duals are

    R(x)  subject to  Ax = y                   Re y^H z
    R(x)  subject to  ||Ax - y|| <= sigma      Re y^H z - sigma ||z||
    R(x) + ||Ax - y||^2 / (2 lam)              Re y^H z - lam ||z||^2 / 2

each dual subject to ``|A_g^H z| <= w_g``; for x >= 0 only the positive part of ``A^H z``
counts. Any z, scaled into those constraints, gives a lower bound on the minimum.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sparsirls.core.arrays import TINY, Array, greatest, inner, norm
from sparsirls.core.caching import cached
from sparsirls.core.driver import State
from sparsirls.core.groups import Groups
from sparsirls.core.penalties import Power
from sparsirls.linalg.dense import Dense
from sparsirls.linalg.matrix import Matrix, without_negligible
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
    nonneg: bool = False

    @cached
    def resolution(self) -> float:
        """The relative residual that counts as an exact fit."""
        return max(4 * self.precision, min(1e-3 * self.tol, 1e-9))

    @cached
    def capacity(self) -> int:
        """How many groups of average size it takes to fit any y."""
        m, n = self.A.shape
        return -(-m * self.groups.count // n)

    @cached
    def strengths(self) -> Array:
        """The typical norm of a column in each group."""
        lengths = self.A.column_norms
        if self.groups.count < lengths.size:
            lengths = np.sqrt(self.groups.sum(lengths**2) / self.groups.sizes)
        return without_negligible(lengths)

    @cached
    def typical_strength(self) -> float:
        """The mean of `strengths`, which converts from the units of y to those of x."""
        return float(self.strengths.sum()) / self.groups.count

    @cached
    def free(self) -> Array:
        """The groups whose weight is zero, or too small to tell from it."""
        weights = self.weights
        slight = (weights <= 1e-9 * greatest(weights)).nonzero()[0]
        if slight.size and np.count_nonzero(weights[slight]) > self.capacity:
            # These could fit anything, so they are the usual ones, and the others are forbidden.
            return (weights <= 1e-9 * greatest(weights[slight])).nonzero()[0]
        return slight

    @cached
    def rows(self) -> IndependentRows:
        """The equations restated for methods that solve with ``A D A^H``."""
        return IndependentRows(self.A, self.resolution)

    @cached
    def restated(self) -> "Model":
        """The same model on `rows`."""
        if self.rows.matrix is self.A:
            return self
        precision = max(self.precision, min(self.precision * self.rows.amplification, 1e-6))
        return replace(self, A=self.rows.matrix, precision=precision)

    def penalty(self, sizes: Array, ids: Array | slice = slice(None)) -> float:
        """Return the weighted sum of ``size^p`` over these groups; at p = 0, of ``size > 0``."""
        return inner(self.weights[ids], sizes if self.p == 1 else (sizes > 0) * sizes**self.p)

    def allowed(self, v: Array) -> Array:
        """Return the part of v that x may follow: all of it, or its positive entries."""
        return np.maximum(v, 0) if self.nonneg else v

    def pressure(self, correlations: Array, dual_norm: float) -> Array:
        """Return ``|A_g^H z| / w_g``, which a dual point keeps within 1."""
        pull = self.groups.magnitudes(self.allowed(correlations))
        if not self.free.size:
            return pull / self.weights
        bounds = self.weights.copy()  # no z meets a bound of zero without rounding error
        bounds[self.free] += self.tol * dual_norm * self.strengths[self.free] + TINY
        return pull / bounds


@dataclass(frozen=True)
class Problem:
    """A model with one right-hand side, and at most one kind of noise.

    ``noise_std`` is that of each real number in y, or NaN if it is to be estimated.
    """

    model: Model
    y: Array
    lam: float = 0.0
    sigma: float = 0.0
    noise_std: float = 0.0

    @cached
    def size(self) -> float:
        """The norm of y."""
        return norm(self.y)

    @property
    def is_noisy(self) -> bool:
        """Whether x may leave a residual."""
        return self.lam > 0 or self.sigma > 0

    @property
    def numbers_per_row(self) -> int:
        """How many real numbers a row of x or y holds."""
        return self.y.nbytes // (8 * len(self.y))

    @cached
    def numbers_per_group(self) -> float:
        """How many real numbers a group of x holds on average."""
        return self.numbers_per_row * self.model.A.shape[1] / self.model.groups.count

    @property
    def has_few_numbers(self) -> bool:
        """Whether the primal-dual system, with a row for each real number in y, is affordable."""
        return self.y.ndim == 1 or self.y.nbytes <= 8 * 8000

    @property
    def can_factor(self) -> bool:
        """Whether the primal-dual method is cheap enough to turn to early."""
        return self.model.A.can_be_array and self.has_few_numbers

    def on_array(self, A: Array, y: Array) -> "Problem":
        """Return the same kind of problem for equations that restate these."""
        return replace(self, model=replace(self.model, A=Dense(A, self.model.A.tally)), y=y)

    def written_out(self) -> "Problem":
        """Return the same problem with A as an array."""
        A = self.model.A
        return self if isinstance(A, Dense) else self.on_array(A.array, self.y)

    def restated(self) -> "Problem":
        """Return the same equations with independent rows."""
        model = self.model.restated
        return self if model is self.model else Problem(model, self.model.rows.restate(self.y))

    def with_original_dual(self, state: State) -> State:
        """Return a state of the `restated` problem, with its dual point for this one."""
        if state.dual is None:
            return state
        return state._replace(dual=self.model.rows.original_dual(state.dual))

    def convex(self, weights: Array | None = None) -> "Problem":
        """Return the same problem with p = 1, and perhaps other weights."""
        weights = self.model.weights if weights is None else weights
        return replace(self, model=replace(self.model, p=1.0, weights=weights))

    def zeros(self) -> Array:
        """Return x = 0."""
        return np.zeros((self.model.A.shape[1], *self.y.shape[1:]), self.y.dtype)

    def penalty(self, x: Array) -> float:
        """Return the penalty of x."""
        return self.model.penalty(self.model.groups.magnitudes(x))

    def objective(self, x: Array, residual: Array | None = None) -> float:
        """Return the penalty or, with lam, ``||Ax - y||^2 / 2 + lam * penalty``."""
        if not self.lam:
            return self.penalty(x)
        residual = self.y - self.model.A.forward(x) if residual is None else residual
        return inner(residual, residual) / 2 + self.lam * self.penalty(x)

    def measured(self, state: State) -> State:
        """Return a subproblem's state with this problem's objective."""
        return state._replace(objective=self.objective(state.x))

    def smoothed_penalty(self, x: Array) -> float:
        """Return a penalty that also ranks vectors with equally many non-zeros at p = 0."""
        sizes = self.model.groups.magnitudes(x)
        return inner(self.model.weights, Power(self.model.p, 1e-9 * sizes.max()).value(sizes))

    def gap(
        self, x: Array, z: Array, correlations: Array, residual: Array | None = None
    ) -> tuple[float, Array]:
        """Return the relative duality gap, and z scaled into the dual constraints.

        ``correlations`` is ``A^H z``. Under ``Ax = y`` the caller must know that x fits.
        """
        model, length = self.model, norm(z)
        excess = max(greatest(model.pressure(correlations, length)), 1.0)
        z, length = z / excess, length / excess
        primal = inner(model.weights, model.groups.magnitudes(x))
        attained = inner(correlations, x) / excess
        # Rounding y can move y^H z by this much, so nothing can be known more closely.
        rounding = 4 * model.precision * length * self.size
        gap = abs(primal - attained)
        if not self.is_noisy:
            gap = max(gap, abs(inner(self.y, z) - attained) - rounding)
            return gap / max(primal, TINY), z
        residual = self.y - model.A.forward(x) if residual is None else residual
        if self.lam:
            unavoidable = (model.resolution * self.size) ** 2 / model.tol
            gap += norm(residual - self.lam * z) ** 2 / (2 * self.lam)
            primal += (inner(residual, residual) + unavoidable) / (2 * self.lam)
        elif norm(residual) <= self.sigma:
            gap += max(self.sigma * length - inner(residual, z) - rounding, 0.0)
        else:
            gap = math.inf
        return gap / max(primal, TINY), z

    def aim(self, x: Array, z: Array) -> float:
        """Return a residual norm just inside sigma: safe from rounding, and cheap in the gap."""
        affordable = 0.1 * self.model.tol * self.penalty(x) / max(norm(z), TINY)
        safe = max(0.1 * self.model.tol * self.sigma, 1e-14 * self.size)
        return self.sigma - min(affordable, safe, self.sigma / 2)
