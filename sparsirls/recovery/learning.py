"""p < 1: weights learned from the iterate, in place of a fixed power law.

Each sweep projects onto ``Ax = y``, overshooting by n/m so that the result v looks like x plus
noise of a known size (vector approximate message passing). The magnitudes of v are fitted by a
mixture of zero and two normal laws, and each group is shrunk by the weight that this mixture
gives it. Like the working set, this only proposes a support for the exact finish.
"""

import math
from collections.abc import Generator

import numpy as np

from sparsirls.core.arrays import TINY, inner, largest
from sparsirls.core.driver import State
from sparsirls.linalg.weighted import row_solver
from sparsirls.recovery.finish import Fit, exact_fit
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.working_set import WorkingSet

METHOD = "learned weights"
_DAMPING = 0.7


def learn(problem: Problem) -> Generator[State, None, Fit | None]:
    """Yield every tenth sweep; return an exact fit, or None. A must have independent rows."""
    model, y = problem.model, problem.y
    A, groups, numbers = model.A, model.groups, problem.numbers_per_group
    solve, measured = row_solver(A), A.shape[0] / A.shape[1]
    if measured >= 1:
        return None
    guess, least, idle = problem.zeros(), math.inf, 0
    for sweep in range(1000):
        jump = A.adjoint(solve(y - A.forward(guess))) / measured
        noise = (1 - measured) * inner(jump, jump) / (groups.count * numbers) + TINY
        v = guess + jump
        energies = groups.magnitudes(v) ** 2
        if sweep == 0:
            first, sparsity = noise, measured / 2
            shares = np.array([[1 - sparsity], [sparsity / 2], [sparsity / 2]])
            variances = np.array([[0], [0.5], [1.5]]) * noise / (1 - measured) * measured / sparsity
        least, idle = (noise, 0) if noise < 0.98 * least else (least, idle + 1)
        if idle > 40 or noise < 1e-10 * first or noise > 100 * first:
            break

        totals = variances + noise
        odds = np.log(shares) - numbers / 2 * np.log(totals) - energies / (2 * totals)
        chances = np.exp(odds - odds.max(axis=0))
        chances /= chances.sum(axis=0)
        gains = variances / totals
        kept = (chances * gains).sum(axis=0)
        x = groups.scale(kept, v)

        # What the shrinkage merely copies from v must not be fed back as news.
        doubt = (chances * gains**2).sum(axis=0) - kept**2
        copied = min(float(np.mean(kept + energies * doubt / (numbers * noise))), 0.99)
        guess += (_DAMPING if sweep else 1) * ((x - copied * v) / (1 - copied) - guess)
        shares = chances.mean(axis=1, keepdims=True) + 1e-12
        seen = (chances * energies).mean(axis=1, keepdims=True) / shares / numbers
        variances = gains**2 * seen + gains * noise
        if sweep % 10 == 0:
            yield State(x, math.sqrt(noise), problem.penalty(x), METHOD)

    likely = int(np.count_nonzero(chances[0] < 0.5))
    size = (likely + 3 * model.capacity) // 4 if A.can_be_array else likely
    working = WorkingSet(problem, largest(energies, min(size, model.capacity - 1)))
    return exact_fit(working, x[working.rows])
