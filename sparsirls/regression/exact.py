"""The two fits that are linear programmes, solved to a certified optimum.

A quantile fit minimises ``sum above_i max(r_i, 0) + below_i max(-r_i, 0)``. A vector z with
``X^T z = 0`` and ``-below <= z <= above`` proves the lower bound ``z^T y``.
"""

import math
from collections.abc import Generator

import numpy as np
import scipy.linalg

from sparsirls.core.arrays import ROUNDING, TINY, Array, inner, largest, norm
from sparsirls.core.driver import State, States, as_subtask
from sparsirls.core.result import Status
from sparsirls.linalg import kernels
from sparsirls.linalg.tall import Tall
from sparsirls.recovery import arguments, runner
from sparsirls.recovery.certificate import optimal
from sparsirls.recovery.cones import Orthant
from sparsirls.recovery.strategy import solve_equations
from sparsirls.regression.design import weighted_quantile
from sparsirls.regression.newton import least_squares

METHOD = "primal-dual"


def _cost(residuals: Array, weights: Array, q: float) -> float:
    return inner(weights, np.maximum(q * residuals, (q - 1) * residuals))


def fit_quantile(X: Tall, y: Array, weights: Array, q: float, tol: float) -> States:
    """Yield the iterates. On a large X, only the rows near the fit take part."""
    if X.sample is None:
        used = np.flatnonzero(weights)
        yield from _on_all_rows(
            X if used.size == y.size else X.rows(used), y[used], weights[used], q, tol
        )
        return
    index, sample = X.sample
    b = (
        yield from _quietly(
            fit_quantile(sample, y[index], weights[index] + 1e-9 * weights.max(), q, 1e-3)
        )
    ).x
    residuals = y - X.times(b)
    # The sample's fit is off by about this share of the residuals' spread.
    count = int(y.size * 3 * math.sqrt(X.shape[1] / index.size))
    near = np.zeros(y.size, bool)
    near[largest(-np.abs(residuals), count)] = True
    above = residuals > 0
    while True:
        # Rows that will keep their sign act together, exactly as their mean does.
        groups = [
            side for side in (weights * (above & ~near), weights * ~(above | near)) if side.any()
        ]
        totals = np.array([side.sum() for side in groups])
        means = (
            np.array([X.raw_sums(side) for side in groups]).reshape(
                len(groups), -1 if groups else X.X.shape[1]
            )
            / totals[:, None]
        )
        levels = np.array([inner(side, y) for side in groups]) / totals
        del groups
        rows = np.flatnonzero(near & (weights > 0))
        reduced = X.rows(rows, means), np.append(y[rows], levels), np.append(weights[rows], totals)
        last = yield from _quietly(_on_all_rows(*reduced, q, tol, b))
        changed = y - X.times(last.x)
        wrong = ~near & np.where(above, changed < 0, changed > 0)
        if not wrong.any():
            yield last._replace(objective=_cost(changed, weights, q), dual=None)
            return
        if np.count_nonzero(wrong) > count // 4:
            count *= 2
            near[largest(-np.abs(residuals), count)] = True
            near[largest(np.abs(changed - residuals), count // 20)] = True
        else:
            near |= wrong


def _quietly(states: States) -> Generator[State, None, State]:
    return as_subtask(states, lambda state: state)


def _on_all_rows(
    X: Tall, y: Array, weights: Array, q: float, tol: float, b: Array | None = None
) -> States:
    """Follow the central path, on which each row has a primal-dual weight."""
    b = least_squares(X, y, weights) if b is None else b
    bounds = np.array([q * weights, (1 - q) * weights])
    residuals, z = y - X.times(b), np.zeros_like(y)
    typical = weighted_quantile(np.abs(residuals) * weights, np.ones_like(y), 0.7)
    cone = Orthant(
        bounds,
        residuals,
        0.5 * max(typical, 1e-3 * np.abs(residuals * weights).mean()) + TINY,
        nonneg=False,
    )
    rounding = 8 * ROUNDING * inner(weights, np.abs(y))
    for _ in range(200):
        residuals = y - X.times(b)
        cost = _cost(residuals, weights, q)
        state = State(b, cone.mu, cost, METHOD)
        if cost <= rounding:
            yield state._replace(gap=0.0).ending(Status.CONVERGED, "Every case lies on the fit.")
        gap = cone.mu * cone.degree
        stiffness = 1 / cone.reweight(0).diagonal
        if gap < 1e-3 * cost and (
            final := _vertex(
                X, y, bounds, state, residuals, z, stiffness, max(tol * cost, rounding)
            )
        ):
            yield final
        if gap <= max(1e-4 * tol * cost, 0.01 * rounding) or (tol > 1e-4 and gap < tol * cost):
            yield (
                optimal(state._replace(gap=gap / cost))
                if cost - inner(z, residuals) <= max(tol * cost, rounding)
                else state
            )
            return
        yield state
        factor = kernels.damped_cholesky(X.gram(stiffness))

        def direction(h: Array, _: float) -> tuple[Array, Array, Array]:
            misfit = residuals - cone.extract(cone.X + h)  # noqa: B023
            db = factor.solve(X.transposed_times(stiffness * misfit + z))  # noqa: B023
            return *cone.respond(h, stiffness * (misfit - X.times(db)), 0.0), db  # noqa: B023

        move = cone.plan(direction)
        if not move.length > 1e-10:
            return
        cone.take(move)
        b, z = b + move.primal * move.other, z + move.dual * move.dS[1]


def _vertex(
    X: Tall,
    y: Array,
    bounds: Array,
    state: State,
    residuals: Array,
    z: Array,
    stiffness: Array,
    allowed: float,
) -> State | None:
    """Put the fit through the rows that it is nearing, and see whether that can be proved."""
    k, weights = X.shape[1], bounds.sum(axis=0)
    nearing = stiffness * state.objective > weights**2 * y.size * 1e2
    count = int(np.count_nonzero(nearing))
    if count > 2 * k and state.eps * y.size > 1e-7 * state.objective:
        return None
    rows = (
        largest(stiffness / weights**2, k)
        if count <= 2 * k and state.eps * y.size > 1e-9 * state.objective
        else np.flatnonzero(nearing)
    )
    if not rows.size:
        return None
    through = X.rows(rows)
    factor = kernels.damped_cholesky(through.gram(np.ones(rows.size)), 0.0)
    b, dual = state.x, np.where(residuals > 0, bounds[0], -bounds[1])
    dual[rows] = z[rows]
    for _ in range(2):
        b = b + factor.solve(through.transposed_times(y[rows] - through.times(b)))
        dual[rows] -= through.times(factor.solve(X.transposed_times(dual)))
    residuals = y - X.times(b)
    cost = inner(bounds[0], np.maximum(residuals, 0)) - inner(bounds[1], np.minimum(residuals, 0))
    balanced = (
        norm(X.transposed_times(dual))
        <= 1e-10 * norm(X.transposed_times(np.abs(dual) * np.cos(np.arange(y.size)))) + TINY
    )
    excess = max((dual / bounds[0]).max(), (-dual / bounds[1]).max(), 1.0)
    gap = cost - max(inner(dual, residuals) / excess if balanced else 0.0, inner(z, residuals))
    return (
        optimal(State(b, 0.0, cost, METHOD, max(gap, 0) / (cost + TINY)))
        if gap <= allowed
        else None
    )


def fit_minimax(X: Tall, y: Array, weights: Array, tol: float) -> States:
    """Yield iterates that minimise the largest residual, on a growing set of the worst rows.

    The dual is basis pursuit: the least ``||z||_1`` with ``X^T z = 0`` and ``r^T z = 1``.
    """
    k, b = X.shape[1], least_squares(X, y, weights)
    rows, bound = np.arange(0), 0.0
    while True:
        residuals = (y - X.times(b)) * (weights > 0)
        worst = float(np.abs(residuals).max())
        state = State(b, 0.0, worst, "basis pursuit", max(1 - bound / (worst + TINY), 0.0))
        if state.gap <= 10 * tol or worst - bound <= 100 * ROUNDING * np.abs(y).max():
            yield optimal(state)
        yield state
        joining = largest(np.abs(residuals), min(20 * k + 100, int(np.count_nonzero(weights))))
        rows = np.union1d(rows, joining[weights[joining] > 0])
        A = np.vstack([X.rows(rows).toarray().T, residuals[rows]])
        setup = arguments.check(A, np.arange(k + 1) == k, tol=tol)
        proof = runner.solve(setup, solve_equations, runner.Noise(), max_iter=None, callback=None)
        if proof.status is Status.INFEASIBLE:  # these rows can be fitted exactly
            b = b + scipy.linalg.lstsq(A[:k].T, A[k])[0]
        elif proof.certified and proof.dual is not None:
            b, bound = b - proof.dual[:k] / proof.dual[k], 1 / np.abs(proof.x).sum()
        else:
            return
