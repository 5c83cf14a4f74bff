"""Checks that an array is k-space as `operators.Fourier` takes it: centred, along every axis."""

import math

import numpy as np

from sparsirls import operators
from sparsirls.core.arrays import Array

# A picture's spectrum falls steeply from its centre; across coils or frames its peak stays alike.
_LEVEL, _STEEP = 4.0, 10.0  # the greatest slice's peak magnitude over the lower quartile's


def _steepness(magnitudes: Array, axis: int) -> float:
    """Return how much the peak of a slice varies along an axis; NaN if too few are measured."""
    peaks = np.moveaxis(magnitudes, axis, 0).reshape(magnitudes.shape[axis], -1).max(axis=1)
    peaks = peaks[peaks > 0]
    return float(peaks.max() / np.quantile(peaks, 0.25)) if peaks.size > 1 else math.nan


def check_axes(A: operators.Fourier, samples: Array) -> None:
    """Refuse k-space of which one axis looks like coils or time, or whose channels do not."""
    shape, channels = A.signal_shape, len(samples)
    if A.axes is not None or (len(shape) < 3 and channels <= _STEEP):
        return
    magnitudes = np.zeros((*shape, channels), np.float32)
    magnitudes[A.mask] = np.abs(samples.T) / (np.abs(samples).max() or 1)
    *transformed, across = (_steepness(magnitudes, axis) for axis in range(magnitudes.ndim))
    if len(shape) == 1 and across > _STEEP:
        raise ValueError(
            f"the last axis of y looks like k-space, not like {channels} channels. Give the mask "
            "all the axes of y, or give Fourier(mask, axes=0) if they are channels."
        )
    level = [axis for axis, steepness in enumerate(transformed) if steepness < _LEVEL]
    if len(shape) >= 3 and level and sum(value > _STEEP for value in transformed) >= 2:
        others = tuple(axis for axis in range(len(shape)) if axis not in level)
        raise ValueError(
            f"axis {level[0]} of the k-space, of length {shape[level[0]]}, looks like coils or "
            f"time, not like frequencies. Say which axes are transformed: Fourier(mask, "
            f"axes={others}), or axes={tuple(range(len(shape)))} if all are. On the command "
            "line, give --axis for each."
        )


def check_centring(A: operators.Fourier, *, needs_the_mean: bool) -> None:
    """Refuse a mask whose zero frequency is at its corner, or is missing though it is needed."""
    untouched = tuple(axis for axis in range(A.mask.ndim) if A.axes and axis not in A.axes)
    mask = np.asarray(A.mask.any(axis=untouched))
    box = _middle(mask.shape)
    middle, corners = mask[box].sum(), np.fft.fftshift(mask)[box].sum()
    if corners > 1.5 * middle + 3 * math.sqrt(corners) and mask.flat[0]:
        raise ValueError(
            "the mask is densest at its corners, so it is not centred; apply np.fft.fftshift to "
            "the mask and to the k-space"
        )
    if needs_the_mean and not mask[tuple(n // 2 for n in mask.shape)]:
        raise ValueError(
            "the mask lacks the zero frequency, at index n // 2 of each axis, so the mean of the "
            "signal is unknown. Sample it or, if the mask is not centred, apply np.fft.fftshift."
        )


def check_peak(A: operators.Fourier, y: Array) -> None:
    """Refuse a whole k-space whose zero frequency is at its corner."""
    if y.shape != A.signal_shape or A.axes is not None:
        return
    magnitudes = np.nan_to_num(np.abs(y))
    middle = magnitudes[_middle(y.shape)].max()
    if magnitudes.flat[0] == magnitudes.max() > _STEEP * middle:
        raise ValueError(
            "the k-space peaks at its corner, so it is not centred; apply np.fft.fftshift"
        )


def _middle(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """Return the central quarter of each axis."""
    return tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in shape)
