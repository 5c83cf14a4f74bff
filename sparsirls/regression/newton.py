"""Damped Newton's method for a loss that is a sum over the cases.

Each step is a least-squares solve whose weights are the loss's curvature.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsirls.core.arrays import ROUNDING, TINY, Array, greatest, inner, least, norm
from sparsirls.core.driver import State, States
from sparsirls.core.result import Status
from sparsirls.linalg import kernels
from sparsirls.linalg.tall import Stepper, Tall

METHOD = "Newton"


class Terms(NamedTuple):
    """A loss at some fitted values: its sum, minus its slopes, and its curvatures."""

    value: float
    pull: Array
    weights: Array


Loss = Callable[[Array], Terms]
Divergence = Callable[[Array, Array], str | None]  # given a step and its image


def least_squares(
    X: Tall, y: Array, weights: Array, factor: kernels.Cholesky | None = None
) -> Array:
    """Return the weighted least-squares coefficients, given the Gram factor if it is known."""
    factor = factor or kernels.damped_cholesky(X.gram(weights))
    b = factor.solve(X.transposed_times(weights * y))
    return b + factor.solve(X.transposed_times(weights * (y - X.times(b))))


def is_stationary(gain: float, pull: Array, weights: Array, fitted: Array, tol: float) -> bool:
    """Say whether the gradient, in the metric of the weights, is negligible beside its terms."""
    total = float(weights.sum()) + TINY
    typical = float(np.abs(pull).sum()) ** 2 / total
    if gain > 1e-6 * typical and gain > 1e-20 * total * greatest(np.abs(fitted)) ** 2:
        return False
    rounding = (20 * ROUNDING) ** 2 * float(np.einsum("i,i,i", weights, fitted, fitted))
    return gain <= tol**2 * typical + rounding


def newton(
    stepper: Stepper,
    loss: Loss,
    b: Array,
    tol: float,
    diverges: Divergence | None = None,
) -> States:
    """Yield the iterates from b. ``diverges`` may name why a step could go on for ever."""
    fitted = stepper.X.times(b).copy()
    terms, reuse = loss(fitted), False
    while True:
        value, pull, weights = terms
        step, gain = stepper.solve(pull, weights, reuse=reuse)
        state = State(b, 0.0, value, METHOD)
        image = stepper.X.times(step)
        if diverges and (reason := diverges(step, image)):
            yield state.ending(Status.UNBOUNDED, reason)
        # The last step is taken too, so it is what remains after it that must be within tol.
        allowed = max(tol, min(100 * tol, 1e-6)) if reuse else tol
        flat = not stepper.sampling and is_stationary(gain, pull, weights, fitted, allowed)
        if flat and not (diverges and _is_leaving(weights, image, gain)):
            # Where the loss has no curvature, rounding alone can ask for a long step.
            long = inner(image, image) * weights.mean() > 1e4 * gain
            if not long or _line_search(loss, fitted, image, terms, gain)[0] >= 1:
                state = state._replace(x=stepper.X.remember(b + step, fitted + image))
            yield state.ending(Status.CONVERGED, "The gradient vanishes.")
        yield state
        if stepper.sampling:
            length = stepper.best_length(image, gain, weights)
            if not stepper.sampling:  # the sample proved a poor likeness, and so is its step
                reuse = False
                continue
            step, image, gain = length * step, length * image, length * gain
        # Near the end the weights have settled, so one full Gram matrix serves to the last.
        size = math.sqrt(gain * weights.sum()) / (np.abs(pull).sum() + TINY)
        reuse = stepper.X.sample is not None and size < (0.1 if stepper.sampling else 1e-3)
        if stepper.sampling and size < 1e-2:
            stepper.sampling = reuse = False
        length, trial = _line_search(loss, fitted, image, terms, gain)
        if reuse and diverges and not stepper.sampling:  # one far case can make the matrix stale
            usual = min(8 * norm(image) / math.sqrt(image.size), 0.1)
            reuse = length * max(greatest(image), -least(image)) < max(usual, 1e-4)
        if length * norm(image) <= ROUNDING * norm(fitted):
            message = "No step lowers the loss; the optimum may lie on a boundary."
            yield state.ending(Status.STALLED, message)
        fitted += image if length == 1 else length * image
        b, terms = b + length * step, trial


def _is_leaving(weights: Array, image: Array, gain: float) -> bool:
    """Say whether the gain is small only because of cases on their way out along a flat tail.

    One far out in X can hold every coefficient back until its curvature has died away.
    """
    moving = np.abs(image) > 0.01
    return inner(weights[moving], image[moving] ** 2) > 0.5 * gain + 1e-22 * weights.sum()


def _noise(here: Terms, fitted: Array) -> float:
    """Return how much rounding, in the sum and in the fitted values, can change the loss."""
    return 1e-13 * abs(here.value) + 4 * ROUNDING * inner(np.abs(here.pull), np.abs(fitted)) + TINY


def _line_search(
    loss: Loss, fitted: Array, image: Array, here: Terms, gain: float
) -> tuple[float, Terms]:
    """Find a length at which the loss is no higher, and its slope has mostly levelled out."""
    low, high, length, best = 0.0, math.inf, 1.0, (0.0, here)
    for _ in range(60):
        with np.errstate(all="ignore"):
            trial = loss(fitted + image if length == 1 else fitted + length * image)
            slope = inner(trial.pull, image) / (gain + TINY)  # 1 at the start, 0 at the minimum
        rise = trial.value - here.value
        if slope > -0.4 and (rise <= 0 or rise <= _noise(here, fitted)):
            best, low = (length, trial), length
            if slope < 0.6:
                break
        else:
            high = length
        length = 3 * low if high == math.inf else (low + high) / 2 if low else high / 3
    return best
