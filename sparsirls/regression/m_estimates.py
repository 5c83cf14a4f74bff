"""M-estimates with a scale that is re-estimated at each step, as R's ``rlm`` computes them."""

import itertools
import math
from typing import Any

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, inner, norm
from sparsirls.core.driver import State, States, drive
from sparsirls.core.penalties import ROBUST, RobustWeights
from sparsirls.core.result import Status
from sparsirls.linalg import kernels
from sparsirls.linalg.tall import Stepper
from sparsirls.linalg.threads import threads_for
from sparsirls.regression.design import Design, prepare, weighted_quantile
from sparsirls.regression.fit import Fit, announced, linear_fit
from sparsirls.regression.inputs import per_case
from sparsirls.regression.newton import is_stationary, least_squares

METHOD = "irls"


def robust(
    X: Any,
    y: Any,
    loss: str = "huber",
    *,
    weights: Any = None,
    intercept: bool = False,
    tol: float = 1e-8,
    max_iter: int = 1000,
) -> Fit:
    """Fit a line that outliers in y cannot drag away.

    Parameters
    ----------
    loss
        "huber", "bisquare", "hampel", "andrews" or "cauchy". All but Huber's can have several
        minima; the run starts from least squares.

    Returns
    -------
    Fit
        With ``scale``, the median absolute residual over 0.6745. Small ``weights`` mark outliers.

    Examples
    --------
    >>> fit = robust([1, 2, 3, 4, 5, 6, 7], [2, 4, 6, 8, 99, 12, 14])
    >>> fit.coef.round(6), fit.weights.round(6)
    (array([2.]), array([1., 1., 1., 1., 0., 1., 1.]))
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    weigh = ROBUST[checks.choice("loss", loss, ROBUST)]
    with threads_for(math.prod(np.shape(X))):
        design = prepare(X, weights, intercept)
        y = per_case("y", y, design.weights.size)
        run = drive(fit_robust(design, y, weigh, tol), max_iter)
        fitted, scale = design.X.times(run.last.x), run.last.eps
        sizes = np.abs(y - fitted) / (scale or 1e3 * _rounding(design, y))
        k = design.X.shape[1]
        variance = scale**2 * variance_factor(weigh, sizes, design.weights, k) if scale else 0.0
        covariance = variance * design.inverse_gram()
        fit = linear_fit(
            f"robust ({loss})", design, run, y, covariance, weigh(sizes), fitted=fitted, scale=scale
        )
    return announced(fit)


def mad_scale(sizes: Array, weights: Array) -> float:
    """Return the median absolute residual, scaled to be the standard deviation of normal ones."""
    return weighted_quantile(sizes, weights) / 0.6745


def variance_factor(weigh: RobustWeights, sizes: Array, counts: Array, k: int) -> float:
    """Return Huber's estimate of the variance over ``scale^2 (X^T X)^-1``, for k parameters."""
    n, (scores, slopes) = float(counts.sum()), _slopes(weigh, sizes)
    mean = inner(counts, slopes) / n
    if n <= k or mean <= 0:
        return math.nan
    correction = 1 + k / (n - 1) * (inner(counts, slopes**2) / n / mean**2 - 1)
    return correction**2 * inner(counts, scores**2) / (n - k) / mean**2


def _rounding(design: Design, y: Array) -> float:
    """Return the size below which a residual is zero."""
    y = y if design.weights.min() > 0 else y[design.weights > 0]
    stride = y.size // 1000 + 1
    return 1e-14 * (float(np.median(np.abs(y[::stride]))) or float(np.abs(y).max())) + TINY


def fit_robust(design: Design, y: Array, weigh: RobustWeights, tol: float) -> States:
    """Yield the iterates from least squares on; each state's eps is the scale."""
    X, counts, stepper = design.X, design.weights, Stepper(design.X)
    stepper.sampling, stepper.factor = False, design.factor
    b, zero = stepper.solve(counts * y, counts, reuse=True)[0], _rounding(design, y)
    fitted = X.times(b)
    # With many cases the weights barely change the Gram matrix, and steps fall short by a
    # known factor. With few, the path decides the minimum, so it is kept as it is in R.
    many = y.size >= 50 * X.shape[1] + 200
    previous, peak = np.zeros(0), 0.0  # the last move; the largest scale since fitted was exact
    leap, longest = 1.0, math.inf
    for iteration in itertools.count(1):
        residuals = y - fitted
        sizes = np.abs(residuals)
        scale = mad_scale(sizes, counts)
        state, peak = State(b, scale, math.nan, METHOD), max(peak, scale)
        if scale <= zero:
            yield state._replace(eps=0.0).ending(Status.CONVERGED, _EXACT)
        weights = counts * weigh(sizes / scale)
        pull, quick = weights * residuals, many and iteration < 12
        step, gain = stepper.solve(pull, weights, reuse=quick)
        image = X.times(step)
        if quick:
            some = sizes[:: y.size // 2000 + 1] / scale
            length = stepper.best_length(image, gain, weights) * _shortfall(weigh, some)
            step, image, gain = length * step, length * image, length * gain
        # The step is taken too, and a quick one leaves only a hundredth of the error.
        done = is_stationary(gain, pull, weights, fitted, 100 * tol if quick else tol)
        if leap > 1 and inner(image, previous) < 0:  # it overshot, and could do so for ever
            longest = leap / 2
        leap = min(_leap(previous, image), longest) if iteration > 50 and not done else 1.0
        if leap > 1:
            step, image = leap * step, leap * image
        b, previous = b + step, image
        if done or iteration % 16 == 0:
            exact = _through_most(design, y, sizes, zero)
            if exact is not None:
                yield State(exact, 0.0, math.nan, METHOD).ending(Status.CONVERGED, _EXACT)
        if done:
            last = state._replace(x=X.remember(b, fitted + image))
            yield last.ending(Status.CONVERGED, "The gradient vanishes.")
        yield state
        # Adding up large steps would keep the rounding errors of a start thrown far by an outlier.
        if gain < scale**2 * y.size and scale > 1e-3 * peak:
            fitted = fitted + image
        else:
            fitted, peak = X.times(b), scale


def _leap(previous: Array, image: Array) -> float:
    """Return how many steps to take at once, if each is a fixed share of the one before.

    That happens while the scale creeps towards its limit. The leap stops short of the sum of the
    series, since a scale of zero could not grow again.
    """
    ratio = inner(image, previous) / (inner(previous, previous) + TINY**2)
    steady = norm(image - ratio * previous) < 0.03 * (1 - ratio) * norm(image)
    return 0.9 / (1 - ratio) if steady and ratio > 0.8 else 1.0


def _slopes(weigh: RobustWeights, sizes: Array) -> tuple[Array, Array]:
    """Return the loss's first and second derivatives."""
    first, nudged = sizes * weigh(sizes), sizes + 1e-7
    return first, (nudged * weigh(nudged) - first) / 1e-7


def _shortfall(weigh: RobustWeights, sizes: Array) -> float:
    """Return how much longer Newton's step is; under twice as long still lowers the loss."""
    return min(float(weigh(sizes).sum() / max(_slopes(weigh, sizes)[1].sum(), TINY)), 1.8)


_EXACT = "Most cases lie exactly on the fit, so the scale is zero."


def _through_most(design: Design, y: Array, sizes: Array, zero: float) -> Array | None:
    """Return a fit that most cases lie on exactly, if the nearest half of them points to one."""
    (n, k), stride = design.X.shape, max(y.size // (20 * design.X.shape[1] + 300), 1)
    index = np.arange(0, n, stride)
    X, counts, near = design.X.rows(index), design.weights[index], sizes[index]
    share = min(0.5 + (k + 1) / (2 * max(counts.sum(), 1)), 1.0)
    level = weighted_quantile(near, counts, share - 1e-9)
    for _ in range(5):
        half, before = near <= level, level
        b = least_squares(X, y[index], counts * half)
        near = np.abs(y[index] - X.times(b))
        level = weighted_quantile(near, counts, share - 1e-9)
        if not 100 * zero < level < 0.8 * before:
            break
    if level > 100 * zero:
        return None
    factor = kernels.Cholesky.of(X.gram(counts * half))
    if not factor.succeeded or (factor.L.diagonal() ** 2 < 1e-13 * design.factor.diagonal).any():
        return None  # these cases do not settle every coefficient
    return b if mad_scale(np.abs(y - design.X.times(b)), design.weights) <= 100 * zero else None
