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
    m, numbers, size = len(problem.y), problem.numbers_per_group, A.shape[1] / groups.count
    y = problem.y.astype(A.rough_dtype, copy=False)
    steps = (strengths**-2).astype(y.real.dtype, copy=False)
    power, bars, chance, goal = _plan(problem)
    bars, goal = bars.astype(steps.dtype, copy=False), goal * norm(y)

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


def _plan(problem: Problem) -> tuple[int, Array, float, float]:
    """Return the power, t per unit of level, the level per unit of ``||r||``, and when to stop."""
    model, A = problem.model, problem.model.A
    (m, n), count = A.shape, model.groups.count
    # ``share`` is that of the equations which entries of pure noise may take up.
    if problem.is_noisy:
        power, share, goal, bars = 1, 0.3, 0.003, model.weights / model.strengths**2
        unit = model.typical_strength * count / model.weights.sum()
    else:
        share = 0.08 if A.has_cheap_columns or A.row_gain else 0.02
        power, goal, bars, unit = 2, 0.02, (model.weights > 0) / model.strengths, 1.0
    chance = _chance_level(problem.numbers_per_group, share * min(m / n, 1))
    # On an operator a sweep does as much as a step of any other method, so it goes much further.
    return (
        power,
        bars,
        unit * chance * math.sqrt(n / count / m),
        goal if A.has_cheap_columns else 1e-6,
    )


def _chance_level(numbers: float, chance: float) -> float:
    """Return the root mean square that so many unit normals exceed with this chance."""
    spread = 2 / (9 * numbers)  # Wilson and Hilferty's cube-root approximation
    return (1 - spread + NormalDist().inv_cdf(1 - chance) * math.sqrt(spread)) ** 1.5
