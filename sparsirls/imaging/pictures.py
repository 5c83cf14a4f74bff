"""A test picture, and a measure of quality."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sparsirls.core import checks
from sparsirls.core.arrays import Array, norm

# Shepp and Logan's ellipses with Toft's higher contrasts: value, half-axes, centre, degrees.
_ELLIPSES = [
    (1.0, 0.69, 0.92, 0.0, 0.0, 0),
    (-0.8, 0.6624, 0.874, 0.0, -0.0184, 0),
    (-0.2, 0.11, 0.31, 0.22, 0.0, -18),
    (-0.2, 0.16, 0.41, -0.22, 0.0, 18),
    (0.1, 0.21, 0.25, 0.0, 0.35, 0),
    (0.1, 0.046, 0.046, 0.0, 0.1, 0),
    (0.1, 0.046, 0.046, 0.0, -0.1, 0),
    (0.1, 0.046, 0.023, -0.08, -0.605, 0),
    (0.1, 0.023, 0.023, 0.0, -0.606, 0),
    (0.1, 0.023, 0.046, 0.06, -0.605, 0),
]


def shepp_logan(n: int = 256) -> Array:
    """Return the modified Shepp-Logan phantom, n by n, with values from 0 to 1."""
    n = checks.count("n", n)
    checks.affordable(f"a {n} x {n} phantom", 64.0 * n * n, "use a smaller n")
    axis = np.linspace(-1, 1, n)
    points, image = axis - 1j * axis[:, None], np.zeros((n, n))
    for value, width, height, x, y, degrees in _ELLIPSES:
        turned = (points - complex(x, y)) * np.exp(-1j * math.radians(degrees))
        image += value * ((turned.real / width) ** 2 + (turned.imag / height) ** 2 <= 1)
    return np.abs(image.round(12))


def psnr(truth: ArrayLike, estimate: ArrayLike, peak: float | None = None) -> float:
    """Return the peak signal-to-noise ratio in dB. The peak is the truth's largest magnitude."""
    truth, estimate = checks.finite_array("truth", truth), checks.finite_array("estimate", estimate)
    if truth.shape != estimate.shape:
        raise ValueError(f"truth has shape {truth.shape}, but estimate has {estimate.shape}")
    peak = checks.number("peak", np.abs(truth).max() if peak is None else peak, strict=True)
    error = norm(truth - estimate) / math.sqrt(truth.size)
    return 20 * math.log10(peak / error) if error else math.inf
