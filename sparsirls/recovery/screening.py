"""A cheap first guess, from sweeps that cost two products and solve no system.

Each sweep reweights every group on its own, shrinking ``v = x + A^H r / |a|^2`` by a factor
``1 - (t / |v|)^power``: with power 1 as the Lasso does, and with power 2 as p = 0 does. The
residual keeps a share of the last one (the Onsager term of approximate message passing), which
makes the errors in v behave like noise of size ``||r|| / sqrt(m)``, and so tells where to put t.
That holds only for matrices that look random. On others the sweeps soon stop, and the exact
methods carry on from the best of them.
"""

import math
from collections.abc import Generator
from statistics import NormalDist

import numpy as np

from sparsirls.core.arrays import TINY, Array, norm
from sparsirls.core.driver import State
from sparsirls.recovery.problem import Problem

METHOD = "screening"
_SMALL = 100_000  # entries up to which a sweep costs less than the bookkeeping of a solve


def screen(problem: Problem) -> Generator[State, None, Array | None]:
    """Return a guess at x, or None where a working set is the cheaper way to one."""
    model = problem.model
    A, groups, strengths = model.A, model.groups, model.strengths
    if A.has_cheap_columns and A.entries > _SMALL:
        return None
    m, noisy, numbers = len(problem.y), problem.is_noisy, problem.numbers_per_group
    y = problem.y.astype(A.rough_dtype, copy=False)
    steps = (strengths**-2).astype(y.real.dtype, copy=False)
    if noisy:
        power, share, scale = 1, 0.3, model.typical_strength * groups.count / model.weights.sum()
        bars = model.weights * steps
    else:
        power, share, scale = 2, 0.08 if A.has_cheap_columns or A.row_gain else 0.02, 1.0
        bars = (model.weights > 0) / strengths
    bars = bars.astype(steps.dtype, copy=False)
    size = A.shape[1] / groups.count
    chance = scale * _chance_level(numbers, share * min(m / A.shape[1], 1)) * math.sqrt(size / m)
    goal = ((0.005 if noisy else 0.02) if A.has_cheap_columns else 1e-6) * norm(y)

    x, r, best = problem.zeros().astype(y.dtype, copy=False), y, None
    level, memory, least, idle = 0.0, 0.0, math.inf, 0
    for sweep in range(1, 16 if A.has_cheap_columns else 200):
        length = norm(r)
        # The level at which the fixed point solves the problem; for sigma, a step towards it.
        final = (
            problem.lam / (1 - memory)
            + level * (problem.sigma / ((1 - memory) * length + TINY)) ** 0.6
        )
        level = max(chance * length, final)
        v = groups.scale(steps, A.adjoint(r))
        v += x
        v = model.allowed(v)
        cuts = level * bars
        kept = np.maximum(groups.magnitudes(v), cuts + 1e-30)
        np.divide(cuts, kept, out=kept)
        kept = 1 - kept**power
        x = groups.scale(kept, v)
        total, active = float(kept.sum()), int(np.count_nonzero(kept))
        memory = (total + power / numbers * (active - total)) * size / m
        if memory > 0.9:
            break
        change = y - A.forward(x) - (1 - memory) * r
        r, moved = r + change, norm(change)
        best, least, idle = (x, moved, 0) if moved < least else (best, least, idle + 1)
        if moved <= goal or idle >= (2 if A.has_cheap_columns else 5):
            break
        if sweep % 8 == 0 and not A.has_cheap_columns:
            guess = x.astype(problem.y.dtype)
            yield State(
                guess,
                norm(r) / math.sqrt(m) / model.typical_strength,
                problem.objective(guess, (1 - memory) * r),
                METHOD,
            )
    return None if best is None else best.astype(problem.y.dtype, copy=False)


def _chance_level(numbers: float, chance: float) -> float:
    """Return the root mean square that so many unit normals exceed with this chance."""
    spread = 2 / (9 * numbers)  # Wilson and Hilferty's cube-root approximation
    return (1 - spread + NormalDist().inv_cdf(1 - chance) * math.sqrt(spread)) ** 1.5
