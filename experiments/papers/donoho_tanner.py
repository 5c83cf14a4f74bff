"""Donoho and Tanner's diagrams for signed, non-negative and complex vectors."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import phase

KINDS = {
    "signed": ("gaussian", "gaussian"),
    "non-negative": ("nonneg", "gaussian"),
    "complex": ("complex", "complex_gaussian"),
}


def draw(quick: bool) -> Figure:
    """Sweep a grid for each kind."""
    n, cells, trials = (30, 4, 2) if quick else (200, 20, 12)
    axis = (np.arange(cells) + 0.5) / cells
    figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    for ax, (title, (law, ensemble)) in zip(axes, KINDS.items(), strict=True):
        result = phase.sweep(n, axis, axis, trials=trials, law=law, ensemble=ensemble, rng=0)
        result.plot(ax).set_title(f"{title}, n = {n}")
    return figure
