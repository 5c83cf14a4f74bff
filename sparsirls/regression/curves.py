"""Curve fits under an lp or a robust loss."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, inner, norm
from sparsirls.core.driver import State, States, drive
from sparsirls.core.penalties import ROBUST, RobustWeights
from sparsirls.core.result import Status
from sparsirls.regression.design import case_weights, per_case, prepare, real_array
from sparsirls.regression.fit import Fit, announced
from sparsirls.regression.m_estimates import mad_scale, variance_factor
from sparsirls.regression.powers import fit_power

_POWERS = {"l1": 1.0, "lad": 1.0, "l2": 2.0, "linf": math.inf}


def nonlinear(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    start: Any,
    loss: str | float = "l2",
    *,
    weights: Any = None,
    tol: float = 1e-6,
    max_iter: int = 500,
) -> Fit:
    """Fit ``y = model(x, *params)``, as ``scipy.optimize.curve_fit`` does, under any loss here.

    Parameters
    ----------
    start
        A first guess at the parameters. The answer is a local minimum.
    loss
        "l2", "l1", "linf", any positive power, or a loss of `robust`.

    Returns
    -------
    Fit
        ``coef`` holds the parameters. Standard errors are given for "l2" and the robust losses.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> nonlinear(lambda t, a, b: a * np.exp(-b * t), t, 3 * np.exp(-t / 2), [1, 1]).coef.round(6)
    array([3. , 0.5])
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    if isinstance(loss, str):
        checks.choice("loss, if not a number,", loss, [*_POWERS, *ROBUST])
        p, weigh = _POWERS.get(loss, 2.0), ROBUST.get(loss)
    else:
        p, weigh = loss if loss == math.inf else checks.number("loss", loss, strict=True), None
    y = per_case("y", y, np.size(y))
    x, counts = real_array("x", x), case_weights(weights, y.size)
    curve = _Curve(model, x, y, counts, checks.finite_array("start", start).ravel())
    run = drive(_reweight(curve, weigh, tol) if p == 2 else _gauss_newton(curve, p, tol), max_iter)

    params = run.last.x
    residuals, k = curve.residuals(params), params.size
    freedom = counts.sum() - k
    scale = math.sqrt(inner(counts, residuals**2) / freedom) if freedom > 0 else math.nan
    variance, final_weights = scale**2 if p == 2 else math.nan, None
    if weigh is not None:
        scale = mad_scale(np.abs(residuals), counts)
        sizes = np.abs(residuals) / max(scale, curve.zero)
        variance, final_weights = scale**2 * variance_factor(weigh, sizes, counts, k), weigh(sizes)
    tangent = prepare(curve.jacobian(params), counts, False)
    errors = np.sqrt(variance * tangent.inverse_gram().diagonal())
    fit = Fit(
        f"{'robust ' * bool(weigh)}curve fit ({loss})",
        params,
        _parameter_names(model, k),
        errors if tangent.X.shape[1] == k else np.full(k, np.nan),
        y - residuals,
        residuals,
        final_weights,
        run.status,
        run.message,
        run.history,
        statistics={"scale": scale},
        curve=model,
    )
    return announced(fit)


def _parameter_names(model: Callable[..., Any], k: int) -> list[str]:
    parameters = inspect.signature(model).parameters.values()
    names = [q.name for q in parameters if q.kind is q.POSITIONAL_OR_KEYWORD]
    return names[1 : k + 1] if len(names) > k else [f"b{j + 1}" for j in range(k)]


class _Curve:
    def __init__(
        self, model: Callable[..., Any], x: Array, y: Array, counts: Array, start: Array
    ) -> None:
        self.model, self.x, self.y, self.counts, self.start = model, x, y, counts, start
        self.zero = 1e-12 * float(np.abs(y[counts > 0]).max()) + TINY
        checks.require_finite("x", x)
        first = np.asarray(model(x, *start))
        if first.shape != y.shape or not np.isfinite(first).all():
            raise ValueError(f"model(x, *start) must give {y.size} finite values; check start")
        if y.size < start.size:
            raise ValueError(f"{start.size} parameters need at least as many cases, not {y.size}")

    def residuals(self, params: Array) -> Array:
        with np.errstate(all="ignore"):  # a trial point may be out of the model's domain
            residuals = self.y - self.model(self.x, *params)
        return np.clip(np.nan_to_num(residuals, nan=1e100), -1e100, 1e100)

    def jacobian(self, params: Array) -> Array:
        """Return central differences, with steps in each parameter's own units."""
        columns = []
        sizes, firsts = np.abs(params), np.abs(self.start)
        for unit, size, first in zip(np.eye(params.size), sizes, firsts, strict=True):
            for h in 3e-6 * np.array([size or first or 1, max(size, first or 1)]):
                change = self.residuals(params - h * unit) - self.residuals(params + h * unit)
                if np.abs(change).max() > 1e3 * self.zero:  # clear of rounding
                    break
            columns.append(change / (2 * h))
        return np.column_stack(columns)

    def verdict(self, state: State, weights: Array, tol: float) -> State:
        """End on a state whose weighted residual is zero, or square to the tangent plane."""
        roots = np.sqrt(weights)
        r, J = roots * self.residuals(state.x), roots[:, None] * self.jacobian(state.x)
        directions, sizes, _ = np.linalg.svd(J / (np.linalg.norm(J, axis=0) + TINY), False)
        if norm((r @ directions)[sizes > 1e-9]) > tol * norm(r) + self.zero * norm(roots):
            return state
        if sizes.min() <= 1e-9:
            return state.ending(Status.STALLED, _FLAT)
        return state.ending(Status.CONVERGED, "The gradient vanishes.")


_FLAT = "Some parameters have no separate effect here. Try another start, or fewer parameters."
_STUCK = "No step lowers the loss, but the gradient does not vanish. Try another start."


def _reweight(curve: _Curve, weigh: RobustWeights | None, tol: float) -> States:
    """Solve weighted least squares by Levenberg-Marquardt, reweight, and repeat."""
    params, weights, scale = curve.start, curve.counts, 0.0
    while True:
        roots, previous = np.sqrt(weights), params
        params = optimize.least_squares(
            lambda b: roots * curve.residuals(b),  # noqa: B023
            params,
            lambda b: -roots[:, None] * curve.jacobian(b),  # noqa: B023
            method="lm",
            x_scale="jac",
            **dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15),
        ).x
        sizes = np.abs(curve.residuals(params))
        if weigh is not None:
            scale = max(mad_scale(sizes, curve.counts), curve.zero)
            weights = curve.counts * weigh(sizes / scale)
        state = curve.verdict(State(params, scale, inner(weights, sizes**2), "irls"), weights, tol)
        unchanged = np.array_equal(params, previous) and np.array_equal(roots, np.sqrt(weights))
        yield state.ending(Status.STALLED, _STUCK) if unchanged and state.status is None else state


def _gauss_newton(curve: _Curve, p: float, tol: float) -> States:
    """From the least-squares fit, solve the lp problem on the tangent plane and search along it."""
    counts = curve.counts

    def size(r: Array) -> float:
        worst = float(np.abs(r[counts > 0]).max()) + TINY
        if p == math.inf:
            return worst
        shares = np.minimum(np.abs(r) / worst, 1)
        return worst * (inner(counts, shares**p) / counts.sum()) ** (1 / p)

    params = drive(_reweight(curve, ROBUST["huber"] if p < 1.5 else None, 1e-2), 20).last.x
    while True:
        residuals = curve.residuals(params)
        state = State(params, 0.0, size(residuals), "Gauss-Newton")
        tangent = prepare(curve.jacobian(params), counts, False)
        step = drive(fit_power(tangent.X, residuals, counts, p, 1e-10), 1000).last.x
        promised = state.objective - size(residuals - tangent.X.times(step))
        if promised <= 1e-4 * tol * state.objective + curve.zero:
            if tangent.X.shape[1] < params.size:
                yield state.ending(Status.STALLED, _FLAT)
            yield state.ending(Status.CONVERGED, "No move on the tangent plane lowers the loss.")
        yield state
        trials = (params + 0.5**j * (tangent.to_coef @ step) for j in range(40))
        better = next((b for b in trials if size(curve.residuals(b)) < state.objective), None)
        if better is None:
            yield state.ending(Status.STALLED, _STUCK)
            return
        params = better
