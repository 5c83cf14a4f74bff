"""The phantom from a few radial lines, after Candès, Romberg and Tao, and Chartrand."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from sparsirls import imaging, operators

RUNS = [(22, 1, False), (10, 0.5, False), (9, 0.5, True), (8, 0.5, True)]


def draw(quick: bool) -> Figure:
    """Show zero filling above the total-variation answer, for fewer and fewer lines."""
    truth = imaging.shepp_logan(32 if quick else 256)
    figure, axes = plt.subplots(2, len(RUNS), figsize=(12, 6.4), layout="constrained")
    for (above, below), (lines, p, nonneg) in zip(axes.T, RUNS, strict=True):
        A = operators.Fourier(imaging.masks.radial(truth.shape, lines=lines))
        y = A @ truth.ravel()
        x = imaging.reconstruct(A, y, prior="tv", p=p, real=True, nonneg=nonneg, max_iter=500).x
        error = np.linalg.norm(x - truth) / np.linalg.norm(truth)
        titles = (
            f"{lines} lines, {y.size} samples",
            f"p = {p}{', x >= 0' * nonneg}: error {error:.0e}",
        )
        for ax, image, title in zip((above, below), ((A.H @ y).real, x), titles, strict=True):
            ax.imshow(image.reshape(truth.shape), cmap="gray", vmin=0, vmax=1)
            ax.set_title(title)
            ax.set_axis_off()
    return figure
