"""What a signal is expected to look like. A list of priors is their sum."""

import abc
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sparsirls import operators
from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.core.namespace import namespace
from sparsirls.linalg.grids import local_mean
from sparsirls.operators import frames
from sparsirls.schedules import Geometric, Schedule


class Pace(NamedTuple):
    """A schedule, with the conjugate-gradient steps and the tolerance that suit it."""

    schedule: Schedule
    inner_steps: int
    tol: float = 0.035

    def overridden(self, schedule: Any, inner_steps: Any, tol: Any) -> "Pace":
        """Return this pace with whatever the user has given in place of its own."""
        if not isinstance(schedule, Schedule | None):
            raise TypeError(f"schedule must be a sparsirls.schedules.Schedule, not {schedule!r}")
        return Pace(
            schedule or self.schedule,
            checks.count("inner_steps", self.inner_steps if inner_steps is None else inner_steps),
            checks.number("tol", self.tol if tol is None else tol, 0, 1, strict=True),
        )


@dataclass(frozen=True)
class Prior(abc.ABC):
    """The penalty ``strength * sum magnitude^p`` on some coefficients of the signal.

    Parameters
    ----------
    p
        Between 0 and 1.
    window
        Each magnitude is the root mean square over this many neighbours along each axis, in its
        own band. Large coefficients come in clusters, so 3 gives much better weights than 1.
    strength
        Its share in a sum of priors, for a signal scaled to a peak of 1.
    """

    _: KW_ONLY
    p: float = 1.0
    window: int = 1
    strength: float = 1.0
    sees_the_mean: ClassVar[bool] = False  # and so settles it where the measurements do not
    ignores_trend: ClassVar[bool] = False  # whether a smooth trend may be taken out first

    def __post_init__(self) -> None:
        checks.number("p", self.p, 0, 1)
        checks.count("window", self.window)
        checks.number("strength", self.strength, strict=True)

    @abc.abstractmethod
    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        """Return the map to the coefficients."""

    def ignores_offset(self, shape: tuple[int, ...]) -> bool:
        """Say whether a signal plus a constant is meant to be as likely as the signal."""
        return True

    @property
    def pace(self) -> Pace:
        """How fast eps can fall: slowest where a wrong choice of support would be final."""
        if self.window > 1:
            return Pace(Geometric(0.4, floor=0.01, start=0.05, grain=1.2), 4)
        return Pace(Geometric(0.5), 4, 0.007) if self.p == 1 else Pace(Geometric(0.95), 40, 0.007)

    def magnitudes(self, energies: Array) -> Array:
        """Turn squared coefficients into what the penalty sees, in place where possible."""
        xp = namespace(energies)
        for i in range(energies.shape[0]):
            energies[i, ...] = xp.sqrt(self.pooled(energies[i, ...]))
        return energies

    def pooled(self, band: Array) -> Array:
        """Average a band over each window. Being its own adjoint, this spreads weights too."""
        return local_mean(band, self.window, band.ndim)


@dataclass(frozen=True)
class Patches(Prior):
    """Every small patch is sparse in cosines. Size 2 is the undecimated Haar transform."""

    size: int = 3
    _: KW_ONLY
    p: float = 0.0
    window: int = 3
    ignores_trend = True

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.Patches(shape, checks.count("size", self.size, 2))


@dataclass(frozen=True)
class TV(Prior):
    """Total variation: the gradient is sparse, as a vector or, if not isotropic, axis by axis."""

    isotropic: bool = True

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.Differences(shape)

    def magnitudes(self, energies: Array) -> Array:
        if self.isotropic:
            energies = namespace(energies).sum(energies, axis=0, keepdims=True)
        return super().magnitudes(energies)


@dataclass(frozen=True)
class Wavelet(Prior):
    """The coefficients of `operators.Wavelet` are sparse, but for the coarse band."""

    wavelet: str = "db4"
    level: int | None = None

    @property
    def pace(self) -> Pace:
        return Pace(Geometric(0.4, floor=0.3, start=0.01), 2) if self.p == 1 else super().pace

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        transform = operators.Wavelet(shape, self.wavelet, self.level)
        return frames.OneBand(shape, transform, transform.coarse)


@dataclass(frozen=True)
class Undecimated(Prior):
    """The detail bands of the shift-invariant wavelet transform are sparse."""

    wavelet: str = "haar"
    level: int = 1

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.Undecimated(shape, self.wavelet, checks.count("level", self.level))


@dataclass(frozen=True)
class DCT(Prior):
    """The cosine transform of the whole signal is sparse, as for sustained sounds."""

    sees_the_mean = True

    @property
    def pace(self) -> Pace:
        return Pace(Geometric(0.6, floor=0.2), 6, 0.05) if self.window > 1 else super().pace

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.OneBand(shape, operators.DCT(shape))


@dataclass(frozen=True)
class Analysis(Prior):
    """``operator @ x.ravel()`` is sparse, for a matrix or an operator of your own."""

    operator: Any
    sees_the_mean = True

    def ignores_offset(self, shape: tuple[int, ...]) -> bool:
        return not self.frame(shape).apply(np.ones((1, math.prod(shape)))).any()

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        operator = operators.as_operator(self.operator)
        if operator.shape[1] != math.prod(shape):
            raise ValueError(
                f"the prior's operator takes {operator.shape[1]} values, not shape {shape}"
            )
        return frames.OneBand(shape, operator)


NAMED: dict[str, Prior] = {
    "patches": Patches(),
    "tv": TV(),
    "anisotropic_tv": TV(isotropic=False),
    "wavelet": Wavelet(),
    "undecimated": Undecimated(),
    "dct": DCT(),
}


def chosen(prior: Any, p: float | None, shape: tuple[int, ...]) -> list[Prior]:
    """Return the priors that the user's arguments stand for."""
    if prior is None:
        sounds_or_pulses = [DCT(p=0.3, window=5), Patches(8, p=0.3, strength=0.08)]
        prior = {1: sounds_or_pulses, 2: Patches(3)}.get(sum(n > 1 for n in shape), Patches(2))
    priors = []
    for item in prior if isinstance(prior, list | tuple) else [prior]:
        if isinstance(item, str):
            item = NAMED[checks.choice("prior", item, NAMED)]
        elif isinstance(item, type):
            raise TypeError(f"prior must be an instance, such as {item.__name__}(), not the class")
        elif not isinstance(item, Prior):
            item = Analysis(item)
        priors.append(item if p is None else replace(item, p=p))
    if not priors:
        raise ValueError("prior is an empty list")
    return priors
