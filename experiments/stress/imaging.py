"""`imaging.reconstruct` at its defaults, with the noise level given and not given.

Each seed draws an instrument, a part of a picture at some size and zoom, noise from none to 10% of
the picture's range, an offset and units. An answer is wrong if it raises, warns, or is worse than
the plain reconstruction: the input with any holes at its mean, or least squares by LSQR after 3, 10
or 30 steps, whichever is nearest to the truth. The default is also compared with our
best answer over a ladder of given levels.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import lsqr

from experiments import pictures
from experiments.instruments import INSTRUMENTS
from sparsirls import imaging, operators
from sparsirls.core.arrays import Array

COST = 18
NOISES = [0, 0.001, 0.003, 0.01, 0.03, 0.1]
LADDER = [0.35, 0.5, 0.7, 1.4, 2]  # times the true level
INVISIBLE = 50  # dB: better answers than this count as equal
SLACK = 0.1  # dB


class Drawn(NamedTuple):
    """A problem for a picture between 0 and 1. ``level`` is the noise in the units of y."""

    instrument: str
    picture: str
    truth: Array
    A: operators.Operator
    y: Array
    noise: float
    level: float
    real: bool

    def __str__(self) -> str:
        return f"{self.instrument}, {self.picture} {self.truth.shape}, noise {self.noise}"

    def score(self, x: Array) -> float:
        """Return the PSNR within the frame that was measured."""
        frame = self._frame()
        return min(
            imaging.psnr(self.truth[frame], x.reshape(self.truth.shape)[frame], 1), INVISIBLE
        )

    def _frame(self) -> tuple[slice, ...]:
        seen = self.A.output_shape if self.instrument == "real blur" else self.truth.shape
        spans = zip(self.truth.shape, seen, strict=True)
        return tuple(slice((n - m) // 2, (n - m) // 2 + m) for n, m in spans)

    def plain(self) -> float:
        """Return the score of the input, or of the plain linear reconstruction."""
        if self.instrument.endswith("blur"):
            framed = np.zeros(self.truth.shape)
            framed[self._frame()] = self.y.reshape(self.A.output_shape)
            return self.score(framed)
        if isinstance(self.A, operators.Sample):
            return self.score(self.A.H @ (self.y - self.y.mean()) + self.y.mean())
        fits = (lsqr(self.A, self.y, iter_lim=steps)[0] for steps in (3, 10, 30))
        return max(self.score(x.real if self.real else x) for x in fits)


def draw(seed: int) -> Drawn:
    """Return a problem. Consecutive seeds go through the instruments, and then the noises."""
    rng = np.random.default_rng(seed)
    instrument = list(INSTRUMENTS)[seed % len(INSTRUMENTS)]
    noise = NOISES[seed // len(INSTRUMENTS) % len(NOISES)]
    picture = str(rng.choice([*pictures.TUNING, *pictures.HELD_OUT]))
    truth = pictures.part(picture, tuple(rng.integers(56, 150, 2).tolist()), rng)
    A = operators.as_operator(INSTRUMENTS[instrument](truth.shape, rng))
    y, is_complex = A @ truth.ravel(), A.dtype.kind == "c"
    level = noise * (np.ptp(y) if instrument == "CT" else 1)
    white = rng.standard_normal((2, y.size))
    y = y + level * ((white[0] + 1j * white[1]) / np.sqrt(2) if is_complex else white[0])
    return Drawn(
        instrument, picture, truth, A, y, noise, level, not is_complex or rng.random() < 0.5
    )


def solve(problem: Drawn, seed: int, level: float | None, **options: Any) -> Array:
    """Reconstruct on a random offset and in random units; any warning is an error."""
    rng = np.random.default_rng([seed, 1])
    a, b = 10.0 ** rng.integers(-8, 9, 2)
    offset = rng.choice([0, -3, 1e4])
    y = b * (problem.y + problem.A @ np.full(problem.truth.size, offset))
    with warnings.catch_warnings(action="error"):
        result = imaging.reconstruct(
            a * problem.A,
            y,
            shape=problem.truth.shape,
            noise_std=level and b * level,
            real=problem.real,
            **options,
        )
    return result.x * a / b - offset


def outcome(seed: int) -> str:
    """Return "right", perhaps with a remark, or what is wrong."""
    problem = draw(seed)
    default, told = (problem.score(solve(problem, seed, s)) for s in (None, problem.level))
    if min(default, told) < problem.plain() - SLACK:
        return (
            f"wrong: worse than the plain reconstruction with{'out' * (default < told)} the level"
        )
    best = told
    for factor in LADDER:
        with warnings.catch_warnings(action="ignore"):
            level = factor * (problem.level or 0.002)
            x = imaging.reconstruct(
                problem.A, problem.y, shape=problem.truth.shape, noise_std=level, real=problem.real
            ).x
        best = max(best, problem.score(x))
    return "right" if default > best - 1 else "right, but over 1 dB below the best level"


def describe(seed: int) -> str:
    """Say what kind of problem a seed gives."""
    return str(draw(seed))
