"""Structured matrices follow the Gaussian curve, after Monajemi and others."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import phase

ENSEMBLES = [
    "gaussian",
    "rademacher",
    "partial_dct",
    "partial_hadamard",
    "partial_circulant",
    "sparse_signed",
]


def draw(quick: bool) -> Figure:
    """Find the l1 transition of each ensemble."""
    n, deltas, trials = (32, [0.5], 10) if quick else (256, np.linspace(0.1, 0.9, 9), 150)
    figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
    for name in ENSEMBLES:
        phase.transition(n, deltas, trials=trials, ensemble=name, rng=0).plot(ax, name)
    ax.set_title(f"n = {n}")
    return figure
