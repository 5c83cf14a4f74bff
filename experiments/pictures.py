"""Grey pictures that ship with our dependencies, scaled from 0 to 1.

The defaults of `reconstruct` were chosen on TUNING, with and without added grain.
Figures are reported on HELD_OUT.
"""

import matplotlib.pyplot as plt
import numpy as np
import pywt.data
from matplotlib import cbook

from sparsirls.core.arrays import Array

TUNING = ["ascent", "flower", "mri"]
HELD_OUT = ["aero", "hopper", "china"]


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
