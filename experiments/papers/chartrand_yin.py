"""What smoothing buys, after the experiment in Chartrand and Yin."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import irls, phase, plotting
from sparsirls.schedules import ChartrandYin, Fixed


def draw(quick: bool) -> Figure:
    """Plot success against k and against p, on the same 100 x 256 problems for every method."""
    sweep = partial(
        phase.sweep,
        256,
        m=100,
        trials=1 if quick else 100,
        ensemble="spherical",
        law=lambda rng, k: rng.normal(0, 2, k),
        tolerance=1e-3,
        rng=0,
    )
    smoothed = partial(irls, schedule=ChartrandYin(eps0=1.0), tol=1e-6, max_iter=400)
    plain = partial(irls, schedule=Fixed(0), tol=1e-6, max_iter=200)
    solvers = {f"p = {p}": partial(smoothed, p=p) for p in (0, 0.5, 1)}
    solvers |= {f"p = {p}, no smoothing": partial(plain, p=p) for p in (0, 0.5, 1)}
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
    sweep(
        ks=range(10, 70, 25 if quick else 5), solver={**solvers, "reweighted l1": "reweighted_l1"}
    ).plot(left)
    left.set_xlim(right=85)

    powers, ks = np.linspace(0, 1, 2 if quick else 6), (40, 50)
    rates = sweep(ks=ks, solver={str(p): partial(smoothed, p=p) for p in powers}).success_rate
    for i, k in enumerate(ks):
        right.plot(powers, rates[:, i, 0], "o-", color=plotting.COLOURS[i], label=f"k = {k}")
    right.set(xlabel="p", ylabel="chance of recovery", ylim=(-0.03, 1.03))
    right.legend(frameon=False)
    return figure
