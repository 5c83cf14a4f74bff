"""Dual points that prove an x optimal."""

import numpy as np

from sparsirls.core.arrays import Array, greatest, inner, largest, norm
from sparsirls.core.driver import State
from sparsirls.core.result import Status
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

_MARGIN = 0.04  # pinned correlations are held this far inside their bound


def optimal(state: State) -> State:
    """End on a state whose gap is within the tolerance."""
    return state.ending(Status.CONVERGED, "A dual point proves that x is a minimiser.")


def proven(problem: Problem, x: Array, z: Array, method: str) -> State | None:
    """Return the final state if z, as it stands, proves x optimal. Under Ax = y, x must fit."""
    gap, dual = problem.gap(x, z, problem.model.A.adjoint(z))
    if not gap <= problem.model.tol:
        return None
    return optimal(State(x, 0.0, problem.objective(x), method, gap, dual))


def proven_if_it_fits(problem: Problem, x: Array, z: Array, method: str) -> State | None:
    """Do as `proven` does, for an x that may not fit."""
    y, model = problem.y, problem.model
    if problem.is_noisy or norm(y - model.A.forward(x)) <= model.tol * norm(y):
        return proven(problem, x, z, method)
    return None


def find_dual(
    support: WorkingSet, g: Array, z: Array | None, rounds: int
) -> tuple[float, Array] | None:
    """Look near z for a dual point that proves g optimal; return the gap and the point.

    On the support, ``A^H z`` must equal ``w sign(x)``. Elsewhere it must stay within w, so
    each round pins the correlations that stick out, frees those that no longer press on
    their bound, and moves z as little as these equations allow.
    """
    problem, model = support.problem, support.problem.model
    x, signs = support.embed(g), support.groups.resize(g, model.weights[support.ids])
    if model.free.size and not model.nonneg:  # these bounds always bind
        support = support.revised(
            np.ones(support.ids.size, bool), np.setdiff1d(model.free, support.ids)
        )
        signs = support.groups.resize(x[support.rows], model.weights[support.ids])
    base = None if z is None else model.A.adjoint(z)
    pinned, targets = support, signs
    multipliers = problem.zeros()
    for _ in range(rounds):
        shortfall = targets if base is None else targets - base[pinned.rows]
        if pinned is support and pinned.columns.direct:
            point = pinned.columns.lift(shortfall, 0.1)
        else:
            solved = pinned.columns.solve(shortfall, 0.1, start=multipliers[pinned.rows])
            multipliers, point = pinned.embed(solved), pinned.columns.forward(solved)
        point = point if z is None else point + z
        correlations = model.A.adjoint(point)
        pressure = model.pressure(correlations, norm(point))
        pressure[support.ids] = 0
        if greatest(pressure) <= 1 + model.tol / 2:
            # A pin at a bound of zero has no margin, so it too must hold exactly.
            equations = (pinned, targets) if model.nonneg and model.free.size else (support, signs)
            if proof := _tighten(*equations, x, point, correlations):
                return proof
            if pinned.columns.direct:
                return None

        outward = np.ones_like(targets) if model.nonneg else correlations[pinned.rows]
        keep = pinned.groups.inner(multipliers[pinned.rows], outward) < 0
        keep[: support.ids.size] = True
        room = model.capacity - int(np.count_nonzero(keep))
        if room < 1:
            return None
        # Close to the phase transition there is little room, for pins or for a margin.
        margin = _MARGIN * min(1.0, 3 * room / model.capacity) ** 2
        pressure[pinned.ids] = 0
        added = (pressure > 1 - margin).nonzero()[0]
        added = added[largest(pressure[added], (room + 1) // 2)]
        if added.size == 0 and keep.all() and pinned.columns.direct:
            return None
        pinned = pinned.revised(keep, added)
        bound = (1 - margin) * model.weights[pinned.ids]
        targets = pinned.groups.resize(model.allowed(correlations[pinned.rows]), bound)
        targets[: len(signs)] = signs
    return None


def _tighten(
    support: WorkingSet, signs: Array, x: Array, z: Array, correlations: Array
) -> tuple[float, Array] | None:
    """Refine the equations on the support until the gap closes, or something else sticks out."""
    problem, model = support.problem, support.problem.model
    previous = np.inf
    while True:
        gap, dual = problem.gap(x, z, correlations)
        if gap <= model.tol:
            return gap, dual
        if not gap < previous / 10:
            return None
        rtol = max(0.2 * model.tol / gap, 0.01 if previous == np.inf else 1e-4)
        z, previous = z + support.columns.lift(signs - correlations[support.rows], rtol), gap
        correlations = model.A.adjoint(z)


def with_repaired_dual(problem: Problem, state: State) -> State:
    """Narrow the gap by pulling in the few correlations that stick out and set its scale.

    This is accelerated gradient descent on their squared excess, by products alone.
    """
    if state.dual is None:
        return state
    model, A = problem.model, problem.model.A
    z = previous = state.dual * (state.objective / inner(problem.y, state.dual))
    for step in range(400):
        ahead = z + step / (step + 3) * (z - previous)
        correlations = A.adjoint(ahead)
        excess = 1 - 1 / np.maximum(model.pressure(correlations, norm(z)), 1)
        pull = A.forward(model.groups.scale(excess, model.allowed(correlations)))
        z, previous = ahead - A.solve_rows(pull, 0.1), z
    gap, dual = problem.gap(state.x, z, A.adjoint(z))
    return state._replace(gap=gap, dual=dual) if gap < state.gap else state
