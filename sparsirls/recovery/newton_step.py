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
from sparsirls.linalg.krylov import conjugate_gradients
from sparsirls.recovery.problem import WorkingSet

_FACTOR_UP_TO = 150  # columns; beyond this, conjugate gradients beat a Cholesky factor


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
        self._factor = self._scalar and working.columns.direct and squares.size <= _FACTOR_UP_TO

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
        groups, columns, entries = self.working.groups, self.working.columns, self.entries
        b = b * entries
        if self._factor:
            closed = ~entries * 1e30 / self._reach
            return (
                columns.solve(b, rtol, closed if self._ridge is None else closed + self._ridge)
                * entries
            )

        def apply(v: Array) -> Array:
            return (
                self._normal(v) if self._scalar else self._normal(v) + self._across(v)
            ) * entries

        def precondition(r: Array) -> Array:
            scaled = groups.scale(self._reach, r)
            return (
                scaled
                if self._scalar
                else scaled - groups.scale(self._stiffness, self._tangent(scaled))
            )

        can_factor = self._scalar and columns.direct
        step, done = conjugate_gradients(apply, b, precondition, rtol, 50 if can_factor else 200)
        if done or not can_factor:
            return step
        self._factor = True
        return self.solve(b, rtol)
