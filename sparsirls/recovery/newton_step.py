"""Primal-dual reweighting of the Lasso on a fixed set of columns.

Each round looks at ``v = x + correlation / curvature``, which joins the primal and the dual
view of a group. The group is active where ``t = |v| - lam w / curvature`` is positive, and
then gets the weight

    lam w (I - u u^T) / t,    u = v / |v|.

That is the IRLS weight across the group and none along it, so once the support is right the
step is Newton's, and for real entries exact.
"""

import numpy as np

from sparsirls.core.arrays import TINY, Array, along_rows
from sparsirls.linalg import kernels
from sparsirls.linalg.dense import DenseColumns
from sparsirls.linalg.krylov import conjugate_gradients
from sparsirls.recovery.working_set import WorkingSet

# Columns beyond which conjugate gradients beat a factor, for single real entries and otherwise.
_FACTOR_UP_TO = {True: 150, False: 70}


class Subproblem:
    """The Lasso on a working set, with a ``damping`` that holds it near its starting point."""

    def __init__(self, working: WorkingSet, lam: float, damping: float) -> None:
        model = working.problem.model
        self.working, self.lam = working, lam
        self._scalar = working.problem.numbers_per_group == 1
        self._weights = model.weights[working.ids]
        squares = model.strengths[working.ids] ** 2
        self._ridge = damping * squares if damping else None
        self._reach = 1 / ((1 + damping) * squares)
        self._cuts = lam * self._weights * self._reach
        self._can_factor = working.columns.direct and (self._scalar or not model.nonneg)
        self._factor = self._can_factor and working.rows.size <= _FACTOR_UP_TO[self._scalar]

    def improve(self, g: Array, correlations: Array, rtol: float) -> Array:
        """Return a better g."""
        groups, model = self.working.groups, self.working.problem.model
        pull, sitting_out = correlations, None
        for round_ in range(3 if model.A.has_cheap_columns else 1):
            before = self.entries if round_ else None
            self._reweight(g, pull, sitting_out)
            settled = before is not None and not np.count_nonzero(before != self.entries)
            if settled and (self._scalar or round_ > 1):
                break
            kept = g * self.entries
            if np.count_nonzero(kept) < np.count_nonzero(g):
                pull = pull + self._normal(g - kept)
            slope = pull - self.lam * self.slopes
            step = self.solve(slope if self._scalar else slope - self._across(kept), rtol)
            g = kept + step
            sitting_out = groups.inner(g, self.slopes) < 0  # these crossed zero
            if model.A.has_cheap_columns:
                pull = pull - self._normal(step)
        return model.allowed(groups.scale(groups.inner(g, self.slopes) >= 0, g))

    def _reweight(self, g: Array, pull: Array, sitting_out: Array | None) -> None:
        groups, model = self.working.groups, self.working.problem.model
        v = model.allowed(g + groups.scale(self._reach, pull))
        lengths = groups.magnitudes(v)
        active = lengths > self._cuts
        if sitting_out is not None:
            active &= ~sitting_out
        self._active = active
        self._u = groups.scale(active / (lengths + TINY), v)
        self.slopes = groups.scale(self._weights, self._u)
        self.entries = self._u != 0 if model.nonneg else along_rows(groups.per_row(active), g)
        if not self._scalar:
            self._bend = active * self.lam * self._weights / np.maximum(lengths - self._cuts, TINY)
            self._stiffness = 1 - 1 / (1 + self._bend * self._reach)

    def _normal(self, v: Array) -> Array:
        image = self.working.columns.normal(v)
        return image if self._ridge is None else image + self.working.groups.scale(self._ridge, v)

    def _tangent(self, v: Array) -> Array:
        groups = self.working.groups
        return v - groups.scale(groups.inner(self._u, v), self._u)

    def _across(self, v: Array) -> Array:
        return self.working.groups.scale(self._bend, self._tangent(v))

    def solve(self, b: Array, rtol: float) -> Array:
        """Solve the latest weighted least-squares system, on the active entries."""
        b = b * self.entries
        if not self._factor:
            steps = 50 if self._can_factor else 200
            step, done = conjugate_gradients(self._apply, b, self._precondition, rtol, steps)
            if done or not self._can_factor:
                return step
            self._factor = True
        return self._by_factoring(b) * self.entries

    def _apply(self, v: Array) -> Array:
        image = self._normal(v)
        return (image if self._scalar else image + self._across(v)) * self.entries

    def _precondition(self, r: Array) -> Array:
        groups = self.working.groups
        scaled = groups.scale(self._reach, r)
        if self._scalar:
            return scaled
        return scaled - groups.scale(self._stiffness, self._tangent(scaled))

    def _by_factoring(self, b: Array) -> Array:
        """Solve with the weights in all directions; then take out their part along each group.

        That part has rank one in each group, so Woodbury's formula needs one equation for each.
        """
        groups, columns = self.working.groups, self.working.columns
        assert isinstance(columns, DenseColumns)
        weights = ~self._active * 1e30 / self._reach
        if self._ridge is not None:
            weights += self._ridge
        if self._scalar or not b.size:
            return columns.solve(b, 0.0, weights)
        factor = kernels.damped_cholesky(columns.gram, groups.per_row(weights + self._bend))
        along = groups.scale(np.sqrt(self._bend), self._u)
        root, by_signal = factor.inverse_root(), along.reshape(len(along), -1).T
        inverse = kernels.adjoint_product(root, root)
        overlaps = (inverse * kernels.adjoint_product(by_signal, by_signal)).real
        coupling = -groups.sum_rows(groups.sum_rows(overlaps).T)
        plain = factor.solve(b)
        shares = kernels.damped_cholesky(coupling, 1.0).solve(groups.inner(along, plain))
        return plain + factor.solve(groups.scale(shares, along))
