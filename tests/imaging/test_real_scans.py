"""Real scans at the defaults. None has a truth, so each must predict what it was not shown."""

import numpy as np
import pytest
import scipy.io
from scipy.sparse.linalg import lsqr

from experiments import instruments
from sparsirls import imaging, operators
from tests.problems import error


def best_linear_error(seen, y, hidden, wanted):
    return min(
        error(hidden @ lsqr(seen, y, iter_lim=steps)[0], wanted) for steps in (5, 10, 20, 40)
    )


def test_the_noise_of_a_sagittal_scan_is_that_of_the_corners_of_its_k_space(data):
    kspace = scipy.io.loadmat(data / "mri/sagittal.mat")["data"]
    corners = np.fft.fftshift(kspace)[112:144, 112:144]
    for rate in (1, 0.3):
        result = imaging.reconstruct(
            imaging.masks.variable_density(kspace.shape, rate, rng=0), kspace
        )
        assert result.noise_std == pytest.approx(corners.std(), rel=0.2)


def test_a_brain_from_eight_coils(data):
    kspace = np.load(data / "mri/brain_8coil_undersampled.npz")["kspace"]
    window = np.zeros(kspace.shape[1:])
    window[105:125, 80:100] = np.outer(np.hanning(20), np.hanning(20))
    whole = operators.Fourier(window.shape)
    maps = np.array([(whole.H @ (coil * window).ravel()).reshape(window.shape) for coil in kspace])
    maps /= np.linalg.norm(maps, axis=0)
    measured = kspace[0] != 0
    held_out = measured & (window == 0) & (np.random.default_rng(0).random(window.shape) < 0.05)
    (seen, y), (hidden, wanted) = (
        (
            operators.vstack([operators.Fourier(mask) @ operators.Diagonal(c) for c in maps]),
            kspace[:, mask].ravel(),
        )
        for mask in (measured & ~held_out, held_out)
    )
    found = imaging.reconstruct(seen, y).x
    assert error(hidden @ found.ravel(), wanted) < 0.95 * best_linear_error(seen, y, hidden, wanted)


def test_a_tooth_from_23_views(data):
    scan = np.load(data / "ct/tooth.npz")
    (seen, y), (hidden, wanted) = (
        (
            instruments.projections((192, 192), scan["angles"][views], 192),
            scan["sinogram"][views].ravel(),
        )
        for views in (slice(0, None, 8), slice(4, None, 8))
    )
    found = imaging.reconstruct(seen, y, shape=(192, 192)).x
    assert error(hidden @ found.ravel(), wanted) < 0.7 * best_linear_error(seen, y, hidden, wanted)


def test_a_single_pixel_camera(data):
    camera = np.load(data / "single_pixel/cameraman.npz")

    def blocks(patterns):
        return operators.from_functions(
            lambda x: x.reshape(8, 33, 8, 33).transpose(0, 2, 3, 1).reshape(64, -1) @ patterns.T,
            lambda y: (y.reshape(64, -1) @ patterns).reshape(8, 8, 33, 33).transpose(0, 3, 1, 2),
            (64 * len(patterns), 264**2),
        )

    seen, hidden = (blocks(camera["patterns"][rows]) for rows in (slice(97), slice(97, None)))
    y, wanted = (camera["readings"][..., rows].ravel() for rows in (slice(97), slice(97, None)))
    default, exact = (
        imaging.reconstruct(seen, y, shape=(264, 264), noise_std=s) for s in (None, 0)
    )
    assert default.noise_std > 0
    assert error(hidden @ default.x.ravel(), wanted) < error(hidden @ exact.x.ravel(), wanted) < 0.3
