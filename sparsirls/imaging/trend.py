"""The smooth trend of a signal, carried across its large holes.

A prior on small patches holds slopes to be small, so it fills a wide hole with a plateau. On a
smooth picture the slopes around the hole say otherwise. The prior is then better applied to what
is left after a thin-plate smoothing spline t, which minimises

    ||t - x||^2 over the known samples  +  h^4 ||Laplacian(t)||^2.

On a whole grid that is a filter S in cosines. The values u in the holes are those that S leaves
unchanged, so ``(I - S) u = S x`` there, with x zero in the holes.
"""

import numpy as np
from scipy import ndimage

from sparsirls.core.arrays import Array, norm
from sparsirls.core.namespace import dct, like, namespace
from sparsirls.linalg import grids
from sparsirls.linalg.krylov import conjugate_gradients

_SMOOTHING = 0.17  # h, as a share of the depth of the deepest hole
_RING = 0.5  # its width, as a share of that depth
_NOISE_WINDOW = 7  # errors are averaged over this, so that noise does not make a tie
_CLEARLY = 0.6  # of the error of local means
_RTOL, _STEPS = 1e-3, 50


def across_holes(x: Array, known: Array, depth: int) -> Array:
    """Return the trend of each channel, for holes that reach this far from a known sample."""
    xp, axes = namespace(x), tuple(range(-known.ndim, 0))
    lines = np.ix_(*(4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2 for n in known.shape))
    gains = like(x, 1 / (1 + (_SMOOTHING * depth) ** 4 * np.square(sum(lines))))
    signal, holes = xp.reshape(x, (-1, *known.shape)), like(x, 1.0 - known)

    def smoothed(v: Array) -> Array:
        return dct(gains * dct(v, axes), axes, inverse=True)

    def unexplained(v: Array) -> Array:
        return holes * (v - smoothed(v))

    move, _ = conjugate_gradients(unexplained, -unexplained(signal), lambda r: r, _RTOL, _STEPS)
    return xp.reshape(smoothed(signal + move), x.shape)


def suits(x: Array, known: Array, depth: int) -> bool:
    """Say whether the trend predicts a ring around the large holes better than local means do."""
    width = max(round(_RING * depth), 1)
    core = ndimage.distance_transform_cdt(~known) > depth - width
    further = known & (ndimage.distance_transform_cdt(~core) > depth)
    if not further.any():
        return False
    xp = namespace(x)
    signal, ring = xp.reshape(x, (-1, *known.shape)), like(x, 1.0 * (known & ~further))
    means = grids.filled(signal, like(x, further))
    spline = xp.reshape(across_holes(means, further, depth), signal.shape)
    by_spline, by_means = (
        norm(grids.local_mean(ring * (guess - signal), _NOISE_WINDOW, known.ndim))
        for guess in (spline, means)
    )
    return by_spline < _CLEARLY * by_means
