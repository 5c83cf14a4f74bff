"""Simulated instruments for the imaging suites. Coils and CT are plain operators, as a user's are.

Each maker takes a picture's shape and a generator, and returns A.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from sparsirls import imaging, operators
from sparsirls.core.arrays import Array

Shape = tuple[int, int]


def gaussian_kernel(width: float) -> Array:
    """Return a Gaussian blur of this standard deviation."""
    reach = int(np.ceil(3.5 * width))
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return np.outer(bell, bell) / bell.sum() ** 2


def shake_kernel(rng: np.random.Generator) -> Array:
    """Return one of Levin et al.'s measured kernels, or without the outside data a random walk."""
    if folder := os.environ.get("SPARSIRLS_TEST_DATA"):
        with np.load(Path(folder) / "blur/shake_kernels.npz") as kernels:
            return kernels[f"k{rng.integers(4)}"]
    return random_walk_kernel(rng)


def random_walk_kernel(rng: np.random.Generator) -> Array:
    """Return the 15 x 15 trace of a shaking hand."""
    path = rng.standard_normal((300, 2)).cumsum(axis=0).cumsum(axis=0)
    path -= path.mean(axis=0)
    edges = np.arange(-7.5, 8)
    return np.histogram2d(*(7 * path / np.abs(path).max()).T, edges)[0] / len(path)


def any_kernel(rng: np.random.Generator) -> Array:
    """Return a Gaussian, box or shake kernel."""
    side = rng.choice([3, 5, 7])
    box = np.full((side, side), 1 / side**2)
    return [gaussian_kernel(rng.uniform(0.8, 2.2)), box, shake_kernel(rng)][rng.integers(3)]


def wiener(blurred: Array, kernel: Array, balance: float) -> Array:
    """Undo a periodic blur by the Wiener filter for a picture with a white Laplacian."""

    def gains(taps: Array) -> Array:
        padded = np.pad(taps, [(0, n - k) for n, k in zip(blurred.shape, taps.shape, strict=True)])
        return np.fft.fft2(np.roll(padded, -((np.array(taps.shape) - 1) // 2), (0, 1)))

    blur, laplacian = gains(kernel), gains(np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]]))
    inverse = blur.conj() / (np.abs(blur) ** 2 + balance * np.abs(laplacian) ** 2)
    return np.fft.ifft2(inverse * np.fft.fft2(blurred)).real


def holes(shape: Shape, rng: np.random.Generator) -> operators.Operator:
    """Keep all but a few discs, each up to a third of the picture across."""
    rows, columns = np.indices(shape)
    known = np.ones(shape, bool)
    for row, column in rng.uniform(0.1, 0.9, (rng.integers(1, 5), 2)) * shape:
        known &= np.hypot(rows - row, columns - column) > rng.uniform(0.03, 0.16) * min(shape)
    return operators.Sample(known)


def fourier(shape: Shape, rng: np.random.Generator) -> operators.Operator:
    """Keep 15% to 50% of k-space, by points, lines or spokes."""
    rate, masks = rng.uniform(0.15, 0.5), imaging.masks
    patterns = [masks.variable_density, masks.cartesian, lambda *a, rng: masks.radial(*a)]
    return operators.Fourier(patterns[rng.integers(3)](shape, rate, rng=rng))


def single_pixel(shape: Shape, rng: np.random.Generator) -> operators.Operator:
    """Measure with scrambled cosine patterns."""
    kept = imaging.masks.uniform(shape, rng.uniform(0.2, 0.5), rng=rng)
    return operators.DCT(kept) @ operators.SignFlips(shape, rng=rng)


def coils(shape: Shape, rng: np.random.Generator) -> operators.Operator:
    """Measure every second to fourth line, and the middle ones, with a ring of 4 or 8 coils."""
    v, u = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    count, step, middle = rng.choice([4, 8]), rng.integers(2, 5), shape[0] // 2
    ring = 1.5 * np.exp(2j * np.pi * np.arange(count) / count)
    maps = 1 / (u + 1j * v - ring[:, None, None])
    maps /= np.linalg.norm(maps, axis=0)
    lines = np.zeros(shape, bool)
    lines[middle % step :: step] = lines[middle - 3 : middle + 3] = True
    return operators.vstack([operators.Fourier(lines) @ operators.Diagonal(c) for c in maps])


def projections(shape: Shape, degrees: Array, detectors: int) -> sparse.csr_array:
    """Return parallel-beam CT as a matrix: each pixel is shared by its two nearest detectors."""
    rows, columns = (np.indices(shape).reshape(2, -1).T - np.array(shape) // 2).T
    angles = np.radians(degrees)[:, None]
    position = columns * np.cos(angles) - rows * np.sin(angles) + detectors // 2
    nearest = np.floor(position).astype(int) + np.arange(2)[:, None, None]
    shares = 1 - np.abs(position - nearest)
    hit = (nearest >= 0) & (nearest < detectors)
    _, view, pixel = np.nonzero(hit)
    index = (view * detectors + nearest[hit], pixel)
    return sparse.csr_array((shares[hit], index), (len(degrees) * detectors, rows.size))


def tomography(shape: Shape, rng: np.random.Generator) -> sparse.csr_array:
    """Project along 20 to 90 directions."""
    degrees = np.linspace(0, 180, rng.integers(20, 91), endpoint=False)
    return projections(shape, degrees, int(np.hypot(*shape)) + 2)


INSTRUMENTS: dict[str, Callable[[Shape, np.random.Generator], Any]] = {
    "periodic blur": lambda shape, rng: operators.Convolution(any_kernel(rng), shape, "wrap"),
    "real blur": lambda shape, rng: operators.Convolution(any_kernel(rng), shape, "valid"),
    "denoising": lambda shape, rng: operators.Sample(shape),
    "missing pixels": lambda shape, rng: operators.Sample(
        rng.random(shape) < rng.uniform(0.2, 0.8)
    ),
    "holes": holes,
    "Fourier": fourier,
    "single pixel": single_pixel,
    "coils": coils,
    "CT": tomography,
}
