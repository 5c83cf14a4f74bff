"""Grey pictures that ship with our dependencies, scaled from 0 to 1.

The defaults of `reconstruct` were chosen on TUNING, with and without added grain.
Figures are reported on HELD_OUT.
"""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pywt.data
from matplotlib import cbook

from sparsirls.core.arrays import Array

TUNING = ["ascent", "flower", "mri"]
HELD_OUT = ["aero", "hopper", "china"]


@cache
def load(name: str) -> Array:
    """Return a picture of at most 512 by 512."""
    if name in ("ascent", "aero"):
        image = getattr(pywt.data, name)()
    elif name == "mri":
        with cbook.get_sample_data("s1045.ima.gz") as file:
            image = np.frombuffer(file.read(), ">u2").reshape(256, 256)
    elif name == "hopper":
        image = plt.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).mean(axis=2)
    else:
        from sklearn.datasets import load_sample_image

        image = load_sample_image(f"{name}.jpg").mean(axis=2)[:420, 64:]
    return image[:512, :512] / image.max()


def part(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return a random part of a picture, shrunk by a random whole factor, that is not flat."""
    image = load(name)
    while True:
        zoom = rng.integers(1, min(np.floor_divide(image.shape, shape)) + 1)
        height, width = zoom * np.array(shape)
        top, left = rng.integers(np.subtract(image.shape, (height, width)) + 1)
        cut = image[top : top + height, left : left + width]
        if np.ptp(cut) > 0.3:
            return cut.reshape(shape[0], zoom, shape[1], zoom).mean(axis=(1, 3))
