"""Reweighting for an analysis prior, with a few conjugate-gradient steps in place of each solve."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, norm, single
from sparsirls.core.driver import State, States
from sparsirls.core.result import Status
from sparsirls.imaging.frames import Frame
from sparsirls.imaging.measurements import Measurements
from sparsirls.imaging.priors import Prior
from sparsirls.linalg.krylov import conjugate_gradients
from sparsirls.schedules import Schedule, Step

METHOD = "irls"


class _Reweighted:
    """The priors as a weighted sum of squares that touches them at x."""

    def __init__(self, priors: Sequence[Prior], frames: Sequence[Frame], x: Array) -> None:
        self.priors, self.frames = priors, frames
        self.magnitudes = [p.magnitudes(f.energies(x)) for p, f in zip(priors, frames, strict=True)]

    def reweight(self, schedule: Schedule, eps: float) -> tuple[float, float]:
        """Overwrite the magnitudes by weights; return the objective and the weighted squares."""
        objective = squares = 0.0
        for prior, bands in zip(self.priors, self.magnitudes, strict=True):
            penalty, factor = schedule.penalty(prior.p, eps), prior.strength * (prior.p or 1)
            for sizes in bands:
                weights = penalty.weights(sizes)
                objective += prior.strength * float(penalty.value(sizes).sum())
                squares += factor * inner(weights * sizes, sizes)
                np.multiply(prior.pooled(weights), factor, out=sizes)
        self.weights, self.magnitudes = self.magnitudes, []
        return objective, squares

    def apply(self, v: Array) -> Array:
        """Return ``L^H W L v``."""
        first, *others = (f.weighted(v, w) for f, w in zip(self.frames, self.weights, strict=True))
        return sum(others, first)

    def by_frequency(self) -> Array:
        """Return the gains of ``L^H W L`` if each band's weights were all alike."""
        total = 0
        for frame, weights in zip(self.frames, self.weights, strict=True):
            means = weights.reshape(len(weights), -1).mean(axis=1)
            means = np.broadcast_to(means, len(frame.responses))
            total = total + np.tensordot(means, frame.responses, 1)
        return np.maximum(total, 1e-9 * np.max(total))

    def by_sample(self) -> Array:
        """Return the diagonal of ``L^H W L``."""
        diagonals = (f.diagonal(w) for f, w in zip(self.frames, self.weights, strict=True))
        return np.asarray(sum(diagonals))


@dataclass(frozen=True)
class Settings:
    """How to iterate. ``noise`` is the standard deviation of each real number in y."""

    priors: Sequence[Prior]
    schedule: Schedule
    inner_steps: int
    noise: float
    nonneg: bool
    tol: float


def iterate(data: Measurements, x: Array, settings: Settings) -> States:
    """Yield the iterates from x, whose peak is about 1."""
    priors, schedule = settings.priors, settings.schedule
    frames = [prior.frame(data.shape) for prior in priors]
    precise, momentum = x.dtype, 0.5 if data.can_project else 0.0
    x = previous = x.astype(single(precise))  # twice as fast, and enough for photographs
    eps, change = math.nan, math.inf
    for iteration in itertools.count(1):
        if x.dtype != precise and eps < 1e-4:
            x = x.astype(precise)
            x = previous = data.projected(x) if data.can_project and not settings.noise else x
        previous, x = x, x + momentum * (x - previous) if iteration > 2 else x
        squares = _Reweighted(priors, frames, x)
        stride = squares.magnitudes[0].size // 30_000 * 2 + 1  # a sample is enough to set eps
        if iteration == 1:
            scale = max(float(squares.magnitudes[0].max()), 0.3)  # x may still be flat
            eps = schedule.first_eps(scale)
        sample = squares.magnitudes[0].ravel()[::stride].copy()
        step = Step(sample, eps, priors[0].p, iteration, change, scale, data.equations // stride)
        eps = max(schedule.next_eps(step), 1e-12)

        objective, energy = squares.reweight(schedule, eps)
        move, slope = _descend(data, squares, x, energy, eps, settings)
        del squares
        x, change = x + move, norm(move) / (norm(x) + TINY)
        state = State(x, eps, objective, METHOD)
        # The smaller eps is, the less of the error shows in the gradient.
        if schedule.is_last(step) and slope <= settings.tol * min(1, 200 * eps) ** 0.5:
            yield state.ending(
                Status.CONVERGED, "The gradient is within the tolerance at the last eps."
            )
        if eps < 1e-10 and change < 1e-9:
            if step.largest(step.equations + 1) < 1e-7:
                yield state.ending(Status.CONVERGED, "Exact fit with sparse coefficients.")
            yield state.ending(
                Status.STALLED, "eps has vanished, but the fit is not sparse. Lower it more slowly."
            )
        yield state


def _descend(
    data: Measurements,
    squares: _Reweighted,
    x: Array,
    energy: float,
    eps: float,
    settings: Settings,
) -> tuple[Array, float]:
    """Return a move down the weighted squares, and the size of the gradient relative to them."""
    gradient, by_frequency, lam, floor = squares.apply(x), squares.by_frequency(), 0.0, None
    typical = float(by_frequency.mean())
    steps = settings.inner_steps if eps > 1e-4 else max(settings.inner_steps, 20)
    rtol = min(0.2, 2 / settings.inner_steps)
    if settings.noise or not data.can_project:
        noise = max(settings.noise, 1e-4 * norm(data.y) / math.sqrt(data.y.size))
        # Weights are inverse variances up to a factor. This one lets the prior account for a
        # fixed share of the degrees of freedom that were measured.
        lam = 0.6 * noise**2 * data.numbers / (energy + eps**2 * typical)
        residual = data.residual(x)
        if not data.can_project:
            # A small lam would make the system stiff. A larger one does the same work over a
            # few iterations, if what it leaves of the residual is added back (Bregman).
            wanted, lam = lam, max(lam, float(data.response.ravel()[1:].mean()) / typical)
            residual = data.with_arrears(residual, lam, wanted)
            steps, rtol = 3 * steps, rtol / 4
        gradient -= data.adjoint(residual) / lam
    if settings.nonneg:  # an l1 penalty on the negative part, about as steep as the prior
        floor = 2 * typical * eps / (eps + np.maximum(-x, 4 * x))
        gradient += floor * np.minimum(x, 0)
        by_frequency = by_frequency + float(floor.mean())

    def apply(v: Array) -> Array:
        image = squares.apply(v)
        if lam:
            image += data.normal(v) / lam
        if floor is not None:
            image += floor * v
        return image

    precondition = data.preconditioner(by_frequency, squares.by_sample, lam)
    move, _ = conjugate_gradients(apply, -gradient, precondition, rtol, steps)
    return move, math.sqrt(abs(inner(gradient, move)) / (energy + TINY))
