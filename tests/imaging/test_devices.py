"""`reconstruct` on a device that allows nothing beyond the array API."""

import numpy as np
import pytest

from sparsirls import operators
from sparsirls.core.namespace import to_host
from sparsirls.imaging import reconstruct
from sparsirls.imaging.priors import NAMED
from tests.devices import DEVICE, on_device
from tests.imaging.scenes import CAMERA, fourier, instrument, measure
from tests.problems import error

IMAGE = CAMERA[20:53, 40:76]


def agree(A, y, **options):
    moved = {k: on_device(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    expected, found = reconstruct(A, y, **options), reconstruct(A, on_device(y), **moved)
    assert found.x.device == DEVICE
    assert found.noise_std == pytest.approx(expected.noise_std, rel=0.02)
    assert error(to_host(found.x), expected.x) < 0.01


@pytest.mark.parametrize("level", [0, 0.1])
@pytest.mark.parametrize(
    "name", ["periodic blur", "denoising", "missing pixels", "Fourier", "single pixel", "coils"]
)
def test_instruments(name, level):
    A = instrument(name, IMAGE.shape)
    agree(A, measure(A, IMAGE, level))


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("prior", NAMED)
def test_priors(prior, real):
    A = fourier(IMAGE.shape)
    agree(A, measure(A, IMAGE, 0.05), prior=prior, real=real, noise_std=0.05)


def test_a_blur_with_borders_and_every_option():
    A = operators.Convolution(np.pad(np.ones((3, 3)) / 9, 2), IMAGE.shape, "valid")
    weights = np.linspace(1, 2, A.shape[0])
    agree(A, measure(A, IMAGE, 0.01), weights=weights, bounds=(0, 1), x0=IMAGE / 2)


def test_a_large_hole_in_colour():
    known = np.ones(IMAGE.shape, bool)
    known[8:24, 8:24] = False
    agree(on_device(known), np.add.outer(np.add.outer(np.arange(33.0), np.arange(36)), [0, 9, 5]))


@pytest.mark.parametrize("kind", [float, complex])
def test_a_dense_matrix(kind):
    M = np.random.default_rng(0).random((300, IMAGE.size)).astype(kind)
    agree(M, M @ IMAGE.ravel(), shape=IMAGE.shape, noise_std=0)
