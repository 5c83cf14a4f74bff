"""Choosing a support: groups leave or join by whether they stand out from the noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sparsirls.core.arrays import TINY, Array, greatest, inner, largest, least, norm
from sparsirls.linalg.dense import DenseColumns
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.strategy import refit
from sparsirls.recovery.working_set import WorkingSet

_FALSE_ALARMS = 0.1  # groups of pure noise that are expected to pass the test


class Selection(NamedTuple):
    """A fit on the chosen support. The cost ranks selections; settled means that it is sparse."""

    x: Array
    noise_std: float
    cost: float
    settled: bool


def group_numbers(problem: Problem) -> Array:
    """Return how many real numbers each group holds."""
    sizes = problem.model.groups.sizes
    return problem.numbers_per_row * (sizes[:1] if least(sizes) == greatest(sizes) else sizes)


def relative_weights(problem: Problem) -> Array:
    """Return the weights over the median of those that are not zero."""
    weights = problem.model.weights
    if least(weights) == greatest(weights):
        return np.ones(weights.size)
    return weights / np.median(weights[weights > 0])


def spread(problem: Problem, residual: Array, columns: int) -> float:
    """Return the noise level that explains what a fit on that many columns leaves."""
    m = len(residual)
    numbers = problem.numbers_per_row * max(m - columns, 0.5)
    return max(norm(residual), problem.model.resolution * norm(problem.y)) / math.sqrt(numbers)


def select(problem: Problem, x: Array) -> Selection:
    """Add and drop groups until those in the support, and no others, stand out from the noise."""
    model, (m, n) = problem.model, problem.model.A.shape
    known, numbers = not math.isnan(problem.noise_std), group_numbers(problem)
    relative = np.minimum(relative_weights(problem), 1) ** 2
    confidence = 1 - _FALSE_ALARMS / max(model.groups.count, 2)
    working, seen = WorkingSet.holding(problem, x), set()
    held = model.groups.scale(model.strengths, x)
    typical = 4 * inner(held, held) / max(working.rows.size * problem.numbers_per_row, 1)
    while True:
        x = refit(working, x)
        g, size = x[working.rows], working.rows.size
        residual = working.residual(g)
        noise_std = problem.noise_std if known else spread(problem, residual, size)
        # Where alike columns would magnify the noise beyond a typical entry, a ridge holds it back.
        squares = working.groups.per_row(model.strengths[working.ids] ** 2)
        bearable = max(typical / noise_std**2, 16)
        ridge, variances = None, working.columns.variances()
        if size and not model.nonneg and greatest(variances * squares) > bearable:
            ridge = squares / bearable
            g = working.columns.solve(working.columns.adjoint(problem.y), 1e-6, ridge)
            x, residual = working.embed(g), working.residual(g)
            variances = working.columns.variances(ridge)
        spare = m * problem.numbers_per_row * max(1 - size / m, 0.5 / m)
        quantile = special.fdtri(numbers, 1e12 if known else spare, confidence)
        bars = relative * (numbers * quantile * noise_std**2) + TINY

        keep, added = _staying(working, g, variances, ridge, bars), np.arange(0)
        if keep.all() and size < 0.9 * m and (key := np.sort(working.ids).tobytes()) not in seen:
            seen.add(key)
            added = _joining(working, residual, bars)
        if keep.all() and not added.size:
            break
        working = working.revised(keep, added)
    if known:
        misfit = (norm(residual) / noise_std) ** 2
    else:
        misfit = 2 * m * problem.numbers_per_row * math.log(noise_std)
    cost = misfit + bars[working.ids].sum() / noise_std**2
    return Selection(x, noise_std, cost, size < 0.9 * m or size == n)


def _staying(
    working: WorkingSet, g: Array, variances: Array, ridge: Array | None, bars: Array
) -> Array:
    """Return a mask of the groups to keep for another round."""
    groups, strengths = working.groups, working.problem.model.strengths[working.ids]
    variances = groups.sum(variances) / groups.sizes
    gains = groups.magnitudes(g) ** 2 / variances
    if groups.count < len(g) and isinstance(working.columns, DenseColumns):
        # Columns of one group may resemble each other, so their errors count together.
        root = working.columns.error_root(ridge)
        for group in np.flatnonzero(gains < bars[working.ids]):
            rows = groups.per_row(np.arange(groups.count) == group)
            gains[group] = norm(np.linalg.lstsq(root[:, rows].conj().T, g[rows])[0]) ** 2
    merits = gains / bars[working.ids]
    keep = merits >= 1
    if weak := keep.size - int(np.count_nonzero(keep)):
        # Columns that resemble others can mask each other, so only the weakest of them go.
        keep |= variances * strengths**2 > 2
        keep[largest(-merits, max(weak // 3, 1))] = False
    return keep


def _joining(working: WorkingSet, residual: Array, bars: Array) -> Array:
    """Return the groups outside that stand out most from the noise."""
    model = working.problem.model
    pull = model.groups.magnitudes(model.allowed(model.A.adjoint(residual)))
    unexplained = max(1 - working.rows.size / len(residual), 0.1)
    offers = (pull / model.strengths) ** 2 / (unexplained * bars)
    offers[working.ids] = 0
    strong = int(np.count_nonzero(offers > max(1, greatest(offers) / 2)))
    return largest(offers, min(strong, (model.capacity - working.ids.size) // 4 + 1))
