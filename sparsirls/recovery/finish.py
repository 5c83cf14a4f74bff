"""The exact finish: refit on a guessed support, then prove that the fit is optimal."""

from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import Array, largest, norm
from sparsirls.core.driver import State
from sparsirls.core.result import Status
from sparsirls.linalg.dense import Dense, DenseColumns
from sparsirls.linalg.weighted import InverseWeights, outer_solver, weighted_step
from sparsirls.recovery.problem import Problem, WorkingSet

_MARGIN = 0.04  # pinned correlations are held this far inside their bound
_ROUNDS = 14


class Fit(NamedTuple):
    """Coefficients on a working set that reproduce y."""

    support: WorkingSet
    values: Array

    @property
    def x(self) -> Array:
        return self.support.embed(self.values)


def exact_fit(working: WorkingSet, g: Array) -> Fit | None:
    """Correct g until it reproduces y, and drop the entries that this leaves at zero.

    Returns None if these columns cannot reproduce y.
    """
    model, y = working.problem.model, working.problem.y
    fit, size = None, norm(y)
    residual = y - working.columns.forward(g)
    while True:
        before = norm(residual)
        g = g + working.columns.fit(residual, 1e-4)
        residual = y - working.columns.forward(g)
        after = norm(residual)
        shares = working.groups.magnitudes(g) * model.strengths[working.ids]
        scale = size + norm(shares)
        if after > model.resolution * scale:
            if after < 0.1 * before:
                continue
            return fit
        fit = Fit(working, g)
        needed = shares > model.resolution * scale
        if 0 < np.count_nonzero(needed) < needed.size:
            g = g[working.groups.per_row(needed)]
            working = working.revised(needed)
            residual = y - working.columns.forward(g)
        elif not (working.columns.direct and 2 * model.precision * scale < after < 0.1 * before):
            return fit  # direct solves are cheap, so they go on down to the rounding error


def certify(fit: Fit, z: Array | None = None, rounds: int = _ROUNDS) -> tuple[float, Array] | None:
    """Look near z for a dual point that proves the fit optimal; return the gap and the point.

    On the support, ``A^H z`` must equal ``w sign(x)``. Elsewhere it must stay within w, so
    each round pins the correlations that stick out, frees those that no longer press on
    their bound, and moves z as little as these equations allow.
    """
    support, problem = fit.support, fit.support.problem
    model, x = problem.model, fit.x
    signs = support.groups.resize(fit.values, model.weights[support.ids])
    base = np.zeros_like(problem.y) if z is None else z
    pinned, targets = support, signs
    multipliers = None
    for _ in range(rounds):
        shortfall = targets if z is None else targets - pinned.columns.adjoint(base)
        if pinned is support:
            point = base + pinned.columns.lift(shortfall, 0.05)
        else:
            multipliers = pinned.columns.solve(shortfall, 0.05)
            point = base + pinned.columns.forward(multipliers)
        correlations = model.A.adjoint(point)
        pressure = model.groups.magnitudes(correlations) / model.weights
        pressure[support.ids] = 0
        if pressure.max() <= 1 + model.tol / 2:
            for _ in range(3):
                gap, dual = problem.gap(x, point, correlations)
                if gap <= model.tol:
                    return gap, dual
                point = point + support.columns.lift(signs - correlations[support.rows], 1e-4)
                correlations = model.A.adjoint(point)
            return None

        keep = np.ones(pinned.ids.size, bool)
        if multipliers is not None:
            keep = pinned.groups.inner(multipliers, targets) < 0
            keep[: support.ids.size] = True
        room = model.capacity - int(np.count_nonzero(keep))
        if room < 1:
            return None
        # Close to the phase transition there is little room, for pins or for a margin.
        margin = _MARGIN * min(1.0, 3 * room / model.capacity) ** 2
        pressure[pinned.ids] = 0
        added = np.flatnonzero(pressure > 1 - margin)
        added = added[largest(pressure[added], (room + 1) // 2)]
        if added.size == 0 and keep.all():
            return None
        pinned = pinned.revised(keep, added)
        targets = pinned.groups.resize(
            correlations[pinned.rows], (1 - margin) * model.weights[pinned.ids]
        )
        targets[: len(signs)] = signs
    return None


def conclude(fit: Fit, method: str, z: Array | None = None, rounds: int = _ROUNDS) -> State | None:
    """Return the final state if the fit solves the problem, and None if that is not shown."""
    problem = fit.support.problem
    if problem.model.p < 1:
        return _sparse_fit(_without_redundancy(fit), method)
    if fit.support.rows.size > problem.y.shape[0] and problem.numbers_per_group > 1:
        fit, z = _turned(fit, z)
        if final := proven(problem, fit.x, z, method):
            return final
    proof = certify(fit, z, rounds)
    if proof is None:
        return None
    x = fit.x
    return optimal(State(x, 0.0, problem.objective(x), method, *proof))


def proven(problem: Problem, x: Array, z: Array, method: str) -> State | None:
    """Return the final state if z, as it stands, proves that the feasible x is optimal."""
    gap, dual = problem.gap(x, z, problem.model.A.adjoint(z))
    state = State(x, 0.0, problem.objective(x), method, gap, dual)
    return optimal(state) if gap <= problem.model.tol else None


def _turned(fit: Fit, z: Array | None) -> tuple[Fit, Array]:
    """Find the best directions for more groups than the equations determine, and their dual.

    Complex entries and groups can turn, so a minimiser may have more than m of them. This is
    Newton's method on the support: a norm is curved across its group, and flat along it.
    """
    working, g = fit
    y, groups, columns = working.problem.y, working.groups, working.columns
    weights = working.problem.model.weights[working.ids]
    z = np.zeros_like(y) if z is None else z
    if not isinstance(columns, DenseColumns):
        return fit, z
    for _ in range(4):
        across = groups.magnitudes(g) / weights
        D = InverseWeights(groups.per_row(across), groups.resize(g, np.sqrt(1e8 * across)))
        solve = outer_solver(Dense(columns.block), D, groups)
        slope = columns.adjoint(z) - groups.resize(g, weights)
        dz = solve(y - columns.forward(g + D.apply(slope, groups)))
        step = D.apply(slope + columns.adjoint(dz), groups)
        if (groups.inner(g, g + step) <= 0).any():
            break
        g, z = g + step, z + dz
        if norm(step) < 1e-6 * norm(g):
            break
    return exact_fit(working, g) or fit, z


def _without_redundancy(fit: Fit) -> Fit:
    """Drop groups that repeat the others, as sharing a value is never best for p < 1."""
    working = fit.support
    needed = working.groups.sum(working.columns.independent()) > 0
    if needed.all():
        return fit
    return exact_fit(working.revised(needed), fit.values[working.groups.per_row(needed)]) or fit


def _sparse_fit(fit: Fit, method: str) -> State | None:
    problem, x, size = fit.support.problem, fit.x, fit.support.rows.size
    m, n = problem.model.A.shape
    if size >= m and m < n:
        return None
    message = f"Exact fit on {size} columns from {m} equations."
    return State(x, 0.0, problem.objective(x), method).ending(Status.CONVERGED, message)


def optimal(state: State) -> State:
    """End on a state whose gap is within the tolerance."""
    return state.ending(Status.CONVERGED, "A dual point proves that x is a minimiser.")


def without_search(problem: Problem, *, check_range: bool) -> State | None:
    """Return the verdict if y is zero or, where ``check_range`` allows the work, out of reach."""
    model, y = problem.model, problem.y
    state = State(problem.zeros(), 0.0, 0.0, "least squares")
    if not y.any():
        state = state._replace(gap=0.0, dual=y) if model.p == 1 else state
        return state.ending(Status.CONVERGED, "y is zero, so x is zero.")
    if not model.A.column_norms.any():
        return state.ending(Status.INFEASIBLE, "A is zero, but y is not.")
    misfit = norm(model.rows.unreachable(y)) / norm(y) if check_range else 0.0
    if misfit <= max(model.tol, model.resolution):
        return None
    restated = problem.restated()
    x, _ = weighted_step(restated.model.A, np.ones(model.A.shape[1]), restated.y)
    return state._replace(x=x, objective=problem.objective(x)).ending(
        Status.INFEASIBLE,
        f"No x gives Ax = y; the nearest misses by {misfit:.1e} of the norm of y. "
        "If y is noisy, give the noise level as noise_std or sigma.",
    )
