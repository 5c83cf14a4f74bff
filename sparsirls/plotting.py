"""Pictures of results. Each function draws on ``ax``, or on a new figure, and returns it."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from sparsirls.core.arrays import Array

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    if not ax.has_data():
        ax.set_prop_cycle(color=COLOURS)
    return ax


def signals(truth: Array, estimates: Mapping[str, Array], ax: Axes | None = None) -> Axes:
    """Draw named estimates over the true signal."""
    ax = _axes(ax)
    ax.plot(truth, color="0.75", linewidth=3, label="truth")
    for name, estimate in estimates.items():
        ax.plot(estimate, linewidth=1, label=name)
    ax.set(xlabel="sample", ylabel="value", xlim=(0, len(truth) - 1))
    ax.legend(loc="upper left", ncols=len(estimates) + 1, frameon=False)
    return ax
