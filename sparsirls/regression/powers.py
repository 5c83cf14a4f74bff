"""Fits that minimise a power of the residuals, and quantile regression."""

import math
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, inner
from sparsirls.core.driver import State, States, as_subtask, drive
from sparsirls.core.penalties import ClippedPower, Power
from sparsirls.core.result import Status
from sparsirls.linalg.tall import Stepper, Tall
from sparsirls.linalg.threads import threads_for
from sparsirls.regression.design import Design, prepare, weighted_quantile
from sparsirls.regression.fit import Fit, announced, linear_fit
from sparsirls.regression.inputs import per_case
from sparsirls.regression.minimax import fit_minimax
from sparsirls.regression.newton import Terms, least_squares, newton
from sparsirls.regression.quantiles import Quantile, fit_quantile


def lp(
    X: Any,
    y: Any,
    p: float = 1.0,
    *,
    delta: float | None = None,
    weights: Any = None,
    intercept: bool = False,
    tol: float = 1e-9,
    max_iter: int = 1000,
) -> Fit:
    """Minimise ``sum |y - X coef|^p``.

    Parameters
    ----------
    p
        Any positive number, or infinity for the largest residual. 1 and infinity end at the
        certified optimum. Below 1 the answer is a local minimum, no worse than that of p = 1.
    delta
        For 1 <= p < 2, use the classical weights ``max(delta, |r|)^(p - 2)``. At p = 1 that is
        Huber's fit with threshold delta.

    Returns
    -------
    Fit
        With ``objective``. Standard errors assume independent errors of one distribution, and
        exist for p = 1 and for 1.5 < p < infinity.

    Examples
    --------
    >>> lp([1, 2, 3, 4], [2, 4, 60, 8]).coef.round(12)
    array([2.])
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    p = math.inf if p == math.inf else checks.number("p", p, strict=True)
    if delta is not None and not 1 <= p < 2:
        raise ValueError(f"delta smooths the loss for 1 <= p < 2, and has no meaning at p = {p:g}")
    delta = 0.0 if delta is None else checks.number("delta", delta, strict=True)
    with threads_for(math.prod(np.shape(X))):
        design = prepare(X, weights, intercept)
        y = per_case("y", y, design.weights.size)
        run = drive(fit_power(design, y, p, tol, delta), max_iter)
        residuals = y - design.X.times(run.last.x)
        sizes, counts = np.abs(residuals), design.weights
        objective = _objective(sizes, counts, p, delta)
        if p == 1:
            variance = _quantile_variance(design, residuals, 0.5)
        else:
            variance = _power_variance(design, sizes, p)
        covariance = variance * design.inverse_gram() if math.isfinite(variance) else None
        final_weights = ClippedPower(p, delta).weights(sizes) if delta else None
        fit = linear_fit(
            f"l{p:g} fit", design, run, y, covariance, final_weights, objective=objective
        )
    return announced(_refined(fit, design, y) if p == 2 else fit)


def quantile(
    X: Any,
    y: Any,
    q: float = 0.5,
    *,
    weights: Any = None,
    intercept: bool = False,
    tol: float = 1e-9,
    max_iter: int = 1000,
) -> Fit:
    """Fit the q-th quantile of y, to the certified optimum.

    Returns
    -------
    Fit
        With ``objective``, the sum of ``r (q - (r < 0))``. Standard errors assume independent
        errors of one distribution.
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    q = checks.number("q", q, 0, 1, strict=True)
    with threads_for(math.prod(np.shape(X))):
        design = prepare(X, weights, intercept)
        y = per_case("y", y, design.weights.size)
        run = drive(fit_quantile(Quantile(design.X, y, design.weights, q), tol), max_iter)
        variance = _quantile_variance(design, y - design.X.times(run.last.x), q)
        covariance, name = variance * design.inverse_gram(), f"quantile {q:g}"
        fit = linear_fit(name, design, run, y, covariance, objective=run.last.objective)
    return announced(fit)


def fit_power(design: Design, y: Array, p: float, tol: float, delta: float = 0.0) -> States:
    """Choose the iteration for p."""
    X, counts = design.X, design.weights
    y = y if counts.min() > 0 else y * (counts > 0)  # tolerances are taken from the largest y
    if p == math.inf:
        return fit_minimax(X, y, counts, tol)
    if p == 1 and not delta:
        return fit_quantile(Quantile(X, y, counts, 0.5), tol)
    return _concave(X, y, counts, p, tol) if p < 1 else _smooth(design, y, p, tol, delta)


def _smooth(design: Design, y: Array, p: float, tol: float, delta: float) -> States:
    """Go from least squares to p by stages: of p itself above 2, of the smoothing below."""
    X, counts = design.X, design.weights
    b, used = least_squares(X, y, counts, design.factor), counts > 0
    floor, stepper = 1e-13 * float(np.abs(y).max()), Stepper(X)
    # The nearer p is to 2, the less the minimum moves with the smoothing.
    stage_p, eps, shrink = 2.0, math.inf, 10 if p < 1.2 else 100 if p < 1.4 else 1e12
    while True:
        residuals = y - X.times(b)
        sizes = np.abs(residuals) * used
        unit = float(sizes.max())
        if p == 2 or unit <= floor:
            state = State(b, 0.0, inner(counts, sizes**2), "least squares")
            yield state.ending(Status.CONVERGED, "Solved directly.")
        stage_p = min(2 * stage_p, p)
        last_eps = delta or (1e-9 * weighted_quantile(sizes, counts) + floor if p < 2 else 0.0)
        eps = max(min(eps, unit) / shrink, last_eps) if p < 2 else 0.0
        final = stage_p == p and eps == last_eps
        penalty = (ClippedPower if delta else Power)(stage_p, eps / unit)
        # Each stage fits what the last one left, so that tiny residuals keep their digits.
        loss, start = partial(_power_loss, residuals, counts, penalty, unit), np.zeros_like(b)
        X.remember(start, np.zeros_like(y))
        states = newton(stepper, loss, start, 10 * tol if final else 0.01)
        last = yield from as_subtask(map(partial(_shifted, b), states))
        b = last.x
        if final:
            yield last._replace(eps=eps)
            return


def _shifted(origin: Array, state: State) -> State:
    return state._replace(x=origin + state.x)


def _power_loss(y: Array, counts: Array, penalty: Power, unit: float, fitted: Array) -> Terms:
    r, p = (y - fitted) * (counts > 0) / unit, penalty.p
    t = np.abs(r)
    weights = counts * penalty.weights(t)
    if isinstance(penalty, ClippedPower):
        unsmoothed = t > penalty.eps
    else:
        unsmoothed = t * t / (t * t + penalty.eps**2 + TINY)
    # A floor on the curvature keeps the step bounded where the loss is flat or straight.
    curvature = weights * np.maximum(1 + (p - 2) * unsmoothed, 1e-4) + 1e-14 * (p > 2) * counts
    return Terms(inner(counts, penalty.value(t)) / p, weights * r / unit, curvature / unit**2)


def _concave(X: Tall, y: Array, counts: Array, p: float, tol: float) -> States:
    """Reweight least absolute deviations. Each answer passes through k cases: a local minimum."""
    slopes, ends, eps = counts, [], math.nan
    for _ in range(12):
        last = yield from as_subtask(fit_quantile(Quantile(X, y, slopes, 0.5), tol))
        sizes = np.abs(y - X.times(last.x))
        sizes[sizes < 1e-12 * np.abs(y).max()] = 0
        if last.status is Status.CONVERGED:
            ends.append(State(last.x, 0.0, inner(counts, sizes**p), "reweighted l1"))
        eps = inner(counts, sizes) / counts.sum() if math.isnan(eps) else eps / 3
        if eps == 0:
            break
        slopes = counts * (1 + sizes / eps) ** (p - 1)
    if ends:
        best = min(ends, key=lambda state: state.objective)
        message = "The fit passes exactly through some cases: a local minimum."
        yield best.ending(Status.CONVERGED, message)


def _objective(sizes: Array, counts: Array, p: float, delta: float) -> float:
    sizes = sizes if counts.min() > 0 else sizes * (counts > 0)
    if p == math.inf:
        return float(sizes.max())
    with np.errstate(over="ignore"):
        return inner(counts, ClippedPower(p, delta).value(sizes) if delta else sizes**p)


def _quantile_variance(design: Design, residuals: Array, q: float) -> float:
    """Return ``q (1 - q) / density^2``, with Hall and Sheather's window for the density."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    half = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / design.size) ** (1 / 3)
    low, high = max(q - half, q / 100), min(q + half, 1 - (1 - q) / 100)
    bottom, top = (weighted_quantile(residuals, design.weights, level) for level in (low, high))
    sparsity = (top - bottom) / (high - low)
    return q * (1 - q) * sparsity**2 if design.size > design.X.shape[1] else math.nan


def _power_variance(design: Design, sizes: Array, p: float) -> float:
    counts, freedom = design.weights, design.size - design.X.shape[1]
    if not 1.5 < p < math.inf or freedom <= 0:
        return math.nan
    unit = float((sizes * (counts > 0)).max()) + TINY
    t = np.clip(sizes / unit, 1e-8 * (p < 2), 1)
    curvature = (p - 1) * inner(counts, t ** (p - 2)) / design.size
    return unit**2 * inner(counts, t ** (2 * p - 2)) / freedom / (curvature**2 + TINY)


def _refined(fit: Fit, design: Design, y: Array) -> Fit:
    """Correct a small least-squares fit for the rounding in the change of coordinates."""
    if not isinstance(design.given, np.ndarray) or design.given is design.X.X or y.size > 20_000:
        return fit
    residuals = y - design.given.astype(np.longdouble) @ fit.coef - fit.intercept
    change = design.to_coef @ least_squares(design.X, residuals.astype(float), design.weights)
    shift = float(change[-1]) if design.intercept else 0.0
    return replace(fit, coef=fit.coef + change[: fit.coef.size], intercept=fit.intercept + shift)
