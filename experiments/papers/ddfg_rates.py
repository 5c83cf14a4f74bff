"""Rates of convergence, after the experiment in Daubechies, DeVore, Fornasier and Güntürk."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import ensembles, irls, plotting
from sparsirls.core.arrays import Array
from sparsirls.schedules import DDFG, FallingP, Schedule


def draw(quick: bool) -> Figure:
    """Follow the error on one problem, for several p."""
    m, n, k = (60, 200, 8) if quick else (250, 1500, 45)
    A, x = ensembles.gaussian(m, n, rng=0), ensembles.sparse_signal(n, k, rng=1)
    rule = DDFG(K=k + 5, eps0=1.0)

    def run(p: float, schedule: Schedule = rule) -> tuple[Array, Array]:
        errors = []
        result = irls(
            A,
            A @ x,
            p=p,
            schedule=schedule,
            max_iter=150,
            callback=lambda state: errors.append(np.abs(state.x - x).sum()),
        )
        return np.array(errors), result.history.eps

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    errors, eps = run(1)
    plotting.convergence({"l1 error": errors, "eps": eps}, "size", left).set_title("p = 1")
    middle.plot(errors[1:] / errors[:-1], color=plotting.COLOURS[0])
    middle.set(xlabel="iteration", ylabel="ratio of successive errors", title="p = 1")
    curves = {f"p = {p}": run(p)[0] for p in (1, 0.8, 0.6, 0.56)}
    curves["ten steps at 1, then 0.5"] = run(1, FallingP(rule, to=0.5))[0]
    plotting.convergence(curves, "l1 error", right).set(title="smaller p", xlim=(0, 200))
    right.legend(loc="upper right", frameon=False)
    return figure
