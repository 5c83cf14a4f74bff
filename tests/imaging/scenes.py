"""Small pictures and noisy measurements of them."""

import numpy as np
import pywt.data

from experiments import instruments
from sparsirls import imaging, operators
from tests.problems import normal

CAMERA = pywt.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3)) / 255
SMALL = CAMERA[10:74, 30:102]
BELL = instruments.gaussian_kernel(1.5)


def instrument(name, shape=SMALL.shape):
    if name.endswith("blur"):  # the same kernel with the outside data and without
        kernel = instruments.random_walk_kernel(np.random.default_rng(4))
        return operators.Convolution(kernel, shape, "valid" if name == "real blur" else "wrap")
    return operators.as_operator(instruments.INSTRUMENTS[name](shape, np.random.default_rng(4)))


def fourier(shape=SMALL.shape, rate=0.3):
    return operators.Fourier(imaging.masks.variable_density(shape, rate, rng=0))


def measure(A, image, level, seed=0):
    complex_ = A.dtype.kind == "c"
    white = normal(np.random.default_rng(seed), A.shape[0], complex_) / np.sqrt(1 + complex_)
    return A @ image.ravel() + level * white


def decibels(truth, x):
    return imaging.psnr(truth, x.reshape(truth.shape), peak=1)
