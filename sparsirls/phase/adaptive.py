"""The transition itself, from trials placed where they tell most about it."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparsirls.core import checks
from sparsirls.core.arrays import Array, Seed
from sparsirls.phase.crossing import crossing
from sparsirls.phase.grid import Record
from sparsirls.phase.running import fractions, runner, whole
from sparsirls.phase.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Transition(Record):
    """For each delta, the ``rho`` of 50% success, within ``low`` and ``high`` at 95% confidence."""

    deltas: Array
    rho: Array
    low: Array
    high: Array

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the points and their intervals, with the l1 theory if the axes are empty."""
        from sparsirls import plotting

        curve = {label or self.solvers[0]: np.array([self.rho, self.low, self.high])}
        theory = None if ax and ax.has_data() else self.theory()
        return plotting.transitions(self.deltas, curve, theory, ax)


def transition(
    n: int,
    deltas: ArrayLike,
    *,
    trials: int = 200,
    ensemble: Any = "gaussian",
    solver: Any = None,
    rng: Seed = None,
    n_jobs: int = -1,
    store: str | Path | None = None,
    **options: Any,
) -> Transition:
    """Find the rho = k/m at which one solver succeeds half the time, for each delta = m/n.

    The ``trials`` for each delta run in growing rounds, each placed around the fit to those
    before. The other arguments are as for `sweep`.
    """
    deltas = fractions("deltas", deltas)
    ms = [whole(delta, n) for delta in deltas]
    done: dict[int, list[Trial]] = {m: [] for m in ms}
    total = len(done) * checks.count("trials", trials, 10)
    with runner(
        n, total, ensemble=ensemble, solver=solver, rng=rng, n_jobs=n_jobs, store=store, **options
    ) as running:
        if len(running.experiment.solvers) > 1:
            raise ValueError("transition takes one solver; call it once for each, or use sweep")
        numbers: Counter[tuple[int, int]] = Counter()
        while (so_far := len(done[ms[0]])) < trials:
            wanted = []
            for m, seen in done.items():
                for k in _next_sparsities(m, seen, min(max(4, so_far // 2), trials - so_far)):
                    wanted.append((m, k, numbers[m, k]))
                    numbers[m, k] += 1
            for trial in running.run(wanted):
                done[trial.m].append(trial)
    rho, low, high = np.array([crossing(done[m])[:3] for m in ms]).T
    everything = tuple(trial for seen in done.values() for trial in seen)
    return Transition(running.experiment.settings(), everything, deltas, rho, low, high)


def _next_sparsities(m: int, seen: list[Trial], count: int) -> list[int]:
    """Spread trials over the chances from a quarter to three quarters, or over the unknown gap."""
    fit = crossing(seen)
    centre = (fit.low + fit.high) / 2 if math.isnan(fit.rho) else fit.rho
    reach = min(max(1.2 * fit.width, 1 / m), 0.3)
    return [min(whole(rho, m), m) for rho in np.linspace(centre - reach, centre + reach, count)]
