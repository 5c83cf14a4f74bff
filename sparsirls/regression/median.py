"""The geometric median, by Weiszfeld's reweighted means."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import ROUNDING, TINY, Array, inner, norm
from sparsirls.core.driver import State, States, drive
from sparsirls.core.result import Status, warn_unless_converged
from sparsirls.linalg import kernels
from sparsirls.linalg.threads import one_thread
from sparsirls.regression.inputs import case_weights, real_array


@dataclass(frozen=True, eq=False)
class Median:
    """The point ``x``, and its weighted sum of distances as ``objective``."""

    x: Array
    objective: float
    status: Status
    message: str
    n_iter: int

    @property
    def converged(self) -> bool:
        """Whether the status is ``Status.CONVERGED``."""
        return self.status is Status.CONVERGED


def geometric_median(
    points: Any, weights: Any = None, *, tol: float = 1e-10, max_iter: int = 1000
) -> Median:
    """Return the point with the least weighted sum of distances to the rows of ``points``.

    If that is one of the points, it is returned exactly.

    Examples
    --------
    >>> geometric_median([[0, 0], [1, 0], [50, 0]]).x
    array([1., 0.])
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    points = real_array("points", points)
    if points.ndim not in (1, 2):
        raise ValueError(f"points must have one row for each point, not shape {points.shape}")
    points = points.reshape(len(points), -1)
    counts = case_weights(weights, len(points))
    with one_thread():
        start = np.einsum("i,ij", counts, points) / counts.sum()
        if not np.isfinite(start).all():
            checks.require_finite("points", points)
        run = drive(_weiszfeld(points, counts, start, tol), max_iter)
    warn_unless_converged(run.status, run.message)
    return Median(run.last.x, run.last.objective, run.status, run.message, len(run.history))


class _Forces(NamedTuple):
    """What the points do at x: each pulls with its weight, but one at x can hold it there."""

    cost: float
    pull: Array
    hold: float
    total_weight: float
    heaviest: int
    its_weight: float
    along: Array | None  # the part of the weights' curvature that lies along the pulls


def _forces(points: Array, counts: Array, x: Array, curvature: bool = False) -> _Forces:
    n, d = points.shape
    pull, distances, weights = np.zeros(d), np.empty(n), np.empty(n)
    along = np.zeros((d, d), order="F") if curvature else None
    for start in range(0, n, height := max(50_000 // d, 16)):
        rows = slice(start, start + height)
        offsets = points[rows] - x
        distances[rows] = lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        weights[rows] = counts[rows] * (lengths > 0) / np.maximum(lengths, TINY)
        pull += weights[rows] @ offsets
        if along is not None:
            factors = np.sqrt(weights[rows]) / np.maximum(lengths, TINY)
            along += kernels.gram(offsets * factors[:, None])
    heaviest = int(weights.argmax())
    cost, hold = inner(counts, distances), float(counts[distances == 0].sum())
    total, most = float(weights.sum()), float(weights[heaviest])
    return _Forces(cost, pull, hold, total, heaviest, most, along)


def _weiszfeld(points: Array, counts: Array, x: Array, tol: float) -> States:
    allowed, here, tried = tol * counts.sum(), _forces(points, counts, x), -1
    for iteration in itertools.count():
        state = State(x, 0.0, here.cost, "Weiszfeld")
        surplus = norm(here.pull) - here.hold
        if here.hold and surplus <= allowed:
            yield state.ending(Status.CONVERGED, "The median is one of the points.")
        # The iteration only creeps up on a point that is the median, so test the likeliest.
        if here.heaviest != tried and (iteration > 5 or here.its_weight > 0.05 * here.total_weight):
            tried, point = here.heaviest, points[here.heaviest].copy()
            there = _forces(points, counts, point)
            if there.cost < here.cost * (1 - 1e-12) or norm(there.pull) <= there.hold + allowed:
                x, here = point, there
                continue
        if surplus <= allowed + 4 * ROUNDING * norm(x) * here.total_weight:
            yield state.ending(Status.CONVERGED, "The gradient vanishes.")
        yield state

        mean = x + here.pull * (surplus / norm(here.pull) / here.total_weight)
        slow = iteration > 12 and x.size <= 500
        candidates = [mean]
        if here.along is not None and not here.hold:  # Newton's step, for when the means crawl
            hessian = kernels.damped_cholesky(-here.along, here.total_weight * (1 + 1e-6))
            step = hessian.solve(here.pull)
            candidates = [x + step / 4**j for j in range(10)] + candidates
        for x in candidates:
            there = _forces(points, counts, x, slow)
            if there.cost <= here.cost * (1 + 4 * ROUNDING):
                break
        here = there
