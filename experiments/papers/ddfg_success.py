"""Success against k, after the experiment in Daubechies, DeVore, Fornasier and Güntürk."""

from functools import partial

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from sparsirls import ensembles, irls, phase
from sparsirls.schedules import DDFG, FallingP


def draw(quick: bool) -> Figure:
    """Compare p = 1 with p lowered gradually to 0.5, on one 50 x 250 matrix."""
    A, rule = ensembles.gaussian(50, 250, rng=0), DDFG(K=25, eps0=1.0)
    solvers = {
        "p = 1": partial(irls, schedule=rule, max_iter=300),
        "p falling to 0.5": partial(irls, schedule=FallingP(rule, 0.5, 10, 20), max_iter=300),
    }
    ks, trials = (range(4, 24, 6), 3) if quick else (range(4, 24, 2), 500)
    result = phase.sweep(
        250,
        m=50,
        ks=ks,
        trials=trials,
        ensemble=lambda m, n, rng: A,
        solver=solvers,
        tolerance=1e-3,
        rng=0,
    )
    figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
    result.plot(ax)
    return figure
