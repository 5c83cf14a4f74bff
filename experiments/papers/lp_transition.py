"""What p < 1 buys: the transition of `recover` for Gaussian non-zeros."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import phase


def draw(quick: bool) -> Figure:
    """Find the transition for p = 1, 0.5 and 0."""
    n, deltas, trials = (30, [0.5], 10) if quick else (256, np.linspace(0.1, 0.9, 9), 80)
    figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
    for p in (1, 0.5, 0):
        phase.transition(n, deltas, trials=trials, solver=f"p={p}", rng=0).plot(ax)
    ax.set_title(f"n = {n}")
    return figure
