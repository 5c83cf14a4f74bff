"""The forms with lam or sigma, on a working set.

Each iteration touches all of A once: to measure the gap, and to admit the columns whose
correlation with the residual is above lam. A `Subproblem` then improves x on that
set. lam comes down in stages; with sigma, until the residual meets the bound.
"""

import math

import numpy as np

from sparsirls.core.arrays import TINY, Array, greatest, inner, largest, norm
from sparsirls.core.driver import State, States
from sparsirls.recovery.certificate import optimal, proven
from sparsirls.recovery.newton_step import Subproblem
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

METHOD = "working set"


def newton(problem: Problem, start: Array | None) -> States:
    """Yield the iterates, until progress is so slow that another method should take over."""
    model = problem.model
    x = problem.zeros() if start is None else model.allowed(start)
    if np.count_nonzero(model.groups.magnitudes(x)) > 2 * model.capacity:
        x = problem.zeros()
    working = WorkingSet.holding(problem, x)
    g = x[working.rows]
    residual = working.residual(g) if g.size else problem.y
    lam = damping = 0.0
    patience = 60 if problem.can_factor else 3000

    while patience > 0 and not 0 < lam < 1e-40 * model.typical_strength:
        correlations = model.A.adjoint(residual)
        lam = lam or first_lam(problem, x, correlations)
        z = residual / (problem.lam or lam)
        gap, dual = problem.gap(x, z, correlations / (problem.lam or lam), residual)
        state = State(x, 0.0, problem.objective(x, residual), METHOD, gap, dual)
        yield optimal(state) if gap <= model.tol else state

        entry_levels = model.groups.magnitudes(model.allowed(correlations)) / (model.weights + TINY)
        wanted = entry_levels[working.ids]
        entry_levels[working.ids] = 0
        outside = greatest(entry_levels)
        if lam > problem.lam and norm(residual) > 3 * problem.sigma:
            lam = max(problem.lam, min(lam, 0.1 * outside), 1e-3 * lam)
        elif outside <= lam and gap < 1e-3 and (final := _with_corrected_dual(problem, x, z)):
            yield final

        held = working.groups.magnitudes(g) > 0
        added = joining(problem, entry_levels, lam, int(np.count_nonzero(held)))
        keep = held | (wanted > lam)
        if np.count_nonzero(keep) < 0.8 * keep.size:
            working = working.revised(keep, added)
        elif added.size:  # carrying a few idle columns costs less than closing the gaps
            working = working.revised(np.ones_like(keep), added)
        # Accuracy is wasted while the support still changes.
        rtol = min(max(math.sqrt(gap) if added.size else gap / 100, 0.1 * model.tol / gap), 0.3)

        g = x[working.rows]
        before = inner(residual, residual) / 2 + lam * working.penalty(g)
        rounding = 1e-13 * before + 1e-15 * norm(problem.y) * norm(residual)
        while True:
            subproblem = Subproblem(working, lam, damping)
            moved = subproblem.improve(g, correlations[working.rows], rtol)
            residual = working.residual(moved)
            gain = before - inner(residual, residual) / 2 - lam * working.penalty(moved)
            if gain >= -rounding or damping > 1e8:
                break
            damping, patience = max(8 * damping, 1e-3), patience - 3
        patience -= 1 if gain > rounding else 5
        g, damping = moved, damping / 8 if damping > 1e-6 else 0.0
        if norm(residual) <= 3 * problem.sigma:
            g, residual, lam = _meet_bound(subproblem, g, residual)
        x = working.embed(g)


def first_lam(problem: Problem, x: Array, correlations: Array) -> float:
    """Return the lam that x seems to solve; for x = 0, a lam that admits a few groups."""
    model, attained = problem.model, inner(correlations, x)
    if attained > 0 and (penalty := problem.penalty(x)) > 0:
        return (
            max(problem.lam, attained / penalty)
            if attained > 2 * problem.lam * penalty
            else problem.lam
        )
    levels = model.groups.magnitudes(correlations) / np.maximum(model.weights, model.weights.mean())
    return max(problem.lam, float(levels.max()) / 2, TINY)


def joining(problem: Problem, entry_levels: Array, lam: float, held: int) -> Array:
    """Choose the most pressing groups: at most doubling the set, and leaving equations spare."""
    model, candidates = problem.model, (entry_levels > lam).nonzero()[0]
    least = min(model.capacity, model.groups.count) // 20 + 1
    count = min(max(30, 3 * held // 4, least), max((model.capacity - held) // 2, least))
    count += model.free.size * (held == 0)
    if candidates.size <= count:
        return candidates
    return candidates[largest(entry_levels[candidates], count)]


def _with_corrected_dual(problem: Problem, x: Array, z: Array) -> State | None:
    """With a tiny residual, ``residual / lam`` is mostly rounding; put it right on the support."""
    model = problem.model
    if problem.sigma + problem.lam * norm(z) > 1e-4 * norm(problem.y):
        return None
    support = WorkingSet.holding(problem, x)
    signs = support.groups.resize(x[support.rows], model.weights[support.ids])
    correction = support.columns.lift(signs - support.columns.adjoint(z), 1e-5)
    return proven(problem, x, z + correction, METHOD)


def _meet_bound(subproblem: Subproblem, g: Array, residual: Array) -> tuple[Array, Array, float]:
    """Move lam, and g with it, to where the residual meets sigma on the present support."""
    working, lam = subproblem.working, subproblem.lam
    problem = working.problem
    drift = subproblem.solve(subproblem.slopes, 0.1)
    change = working.columns.forward(drift)
    aim = problem.aim(working.embed(g), residual / lam)
    # ||residual + shift * change|| = aim is a quadratic in the shift.
    surplus, slope = (norm(residual) - aim) * (norm(residual) + aim), inner(change, residual)
    root = slope**2 - inner(change, change) * surplus
    shift = (
        -surplus / (slope + math.sqrt(root)) if root > 0 < slope else -math.copysign(lam, surplus)
    )
    shift = min(max(shift, -0.7 * lam), 3 * lam)
    moved = g - shift * drift
    if problem.model.nonneg and moved.min(initial=0) < 0:
        return g, residual, lam + shift
    return moved, residual + shift * change, lam + shift
