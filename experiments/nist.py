"""NIST's nonlinear reference problems: ``python -m experiments.nist FOLDER`` prints our digits."""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin

from sparsirls.core.arrays import Array
from sparsirls.regression import Fit, nonlinear


def _gauss(x: Array, *b: float) -> Array:
    return b[0] * exp(-b[1] * x) + sum(
        b[i] * exp(-(((x - b[i + 1]) / b[i + 2]) ** 2)) for i in (2, 5)
    )


def _decays(x: Array, *b: float) -> Array:
    return sum(b[i] * exp(-b[i + 1] * x) for i in (0, 2, 4))


def _rational(x: Array, *b: float) -> Array:
    split = len(b) // 2 + 1
    return np.polyval(b[:split][::-1], x) / np.polyval((1, *b[split:])[::-1], x)


def _seasons(x: Array, *b: float) -> Array:
    waves = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


MODELS = {
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], _gauss),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], _decays),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], _rational),
    **dict.fromkeys(["BoxBOD", "Misra1a"], lambda x, a, b: a * (1 - exp(-b * x))),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], lambda x, a, b, c: exp(-a * x) / (b + c * x)),
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": _seasons,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-(((x - c) / b) ** 2) / 2),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + b * x) / (x**2 + c * x + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-d * x) + c * exp(-e * x),
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[0] * exp(-c * x[1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
}


def attempt(folder: Path, name: str, start: int) -> tuple[Fit, Array, Array]:
    """Return the fit from NIST's start 1 or 2, and the certified values and standard errors."""
    path = folder / f"{name}.dat"
    rows = re.findall(r"^\s*b\d+\s*=(.*)$", path.read_text(), re.MULTILINE)
    table = np.array([row.split() for row in rows], float).T
    y, *x = np.loadtxt(path, skiprows=60).T
    fit = nonlinear(
        MODELS[name], np.squeeze(x), np.log(y) if name == "Nelson" else y, table[start - 1]
    )
    return fit, table[2], table[3]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sorted(MODELS):
        cells = []
        for fit, certified, _ in (attempt(Path(sys.argv[1]), name, start) for start in (1, 2)):
            digits = -np.log10(np.abs(fit.coef / certified - 1).max() + 1e-11)
            cells.append(f"{digits:5.1f} {fit.status.value:10}")
        print(f"{name:9}", *cells)
