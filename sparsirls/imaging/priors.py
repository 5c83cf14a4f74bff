"""What a signal is expected to look like. A list of priors is their sum."""

import abc
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparsirls import operators
from sparsirls.core import checks
from sparsirls.core.arrays import Array
from sparsirls.imaging import frames
from sparsirls.schedules import Geometric, Schedule


class Pace(NamedTuple):
    """A schedule, with the conjugate-gradient steps and the tolerance that suit it."""

    schedule: Schedule
    inner_steps: int
    tol: float = 0.05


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

    def __post_init__(self) -> None:
        checks.number("p", self.p, 0, 1)
        checks.count("window", self.window)
        checks.number("strength", self.strength, strict=True)

    @abc.abstractmethod
    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        """Return the map to the coefficients."""

    @property
    def pace(self) -> Pace:
        """How fast eps can fall: slowest where a wrong choice of support would be final."""
        if self.window > 1:
            return Pace(Geometric(0.4, floor=0.01, start=0.05, grain=1.2), 4)
        return Pace(Geometric(0.5), 4, 0.01) if self.p == 1 else Pace(Geometric(0.95), 40, 0.01)

    def magnitudes(self, energies: Array) -> Array:
        """Turn squared coefficients into what the penalty sees, in place where possible."""
        for band in energies:
            np.sqrt(self.pooled(band), out=band)
        return energies

    def pooled(self, values: Array) -> Array:
        """Average a band over each window. Being its own adjoint, this spreads weights too."""
        for axis in range(1, values.ndim) if self.window > 1 else ():
            lines = np.moveaxis(values, axis, 0)
            total = lines.copy(order="K")
            for shift in range(1, min(self.window // 2 + 1, len(lines))):
                total[shift:] += lines[:-shift]
                total[:-shift] += lines[shift:]
                total[:shift] += lines[shift - 1 :: -1]  # mirrored at the edges
                total[-shift:] += lines[: -shift - 1 : -1]
            total *= 1 / (self.window // 2 * 2 + 1)
            values = np.moveaxis(total, 0, axis)
        return values


@dataclass(frozen=True)
class Patches(Prior):
    """Every small patch is sparse in cosines. Size 2 is the undecimated Haar transform."""

    size: int = 3
    _: KW_ONLY
    p: float = 0.0
    window: int = 3

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.patches(shape, checks.count("size", self.size, 2))


@dataclass(frozen=True)
class TV(Prior):
    """Total variation: the gradient is sparse, as a vector or, if not isotropic, axis by axis."""

    isotropic: bool = True

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.differences(shape)

    def magnitudes(self, energies: Array) -> Array:
        if self.isotropic:
            energies = energies.sum(axis=0, keepdims=True)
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
        return frames.FromOperator(shape, transform, transform.coarse)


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

    @property
    def pace(self) -> Pace:
        return Pace(Geometric(0.6, floor=0.2), 6) if self.window > 1 else super().pace

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        return frames.FromOperator(shape, operators.DCT(shape))


@dataclass(frozen=True)
class Analysis(Prior):
    """``operator @ x.ravel()`` is sparse, for a matrix or an operator of your own."""

    operator: Any

    def frame(self, shape: tuple[int, ...]) -> frames.Frame:
        operator = operators.as_operator(self.operator)
        if operator.shape[1] != np.prod(shape):
            raise ValueError(
                f"the prior's operator takes {operator.shape[1]} values, not shape {shape}"
            )
        return frames.FromOperator(shape, operator)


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
        sounds_or_pulses = [DCT(p=0.3, window=5), Patches(8, p=0.3, strength=0.05)]
        prior = {1: sounds_or_pulses, 2: Patches(3)}.get(sum(n > 1 for n in shape), Patches(2))
    priors = []
    for item in prior if isinstance(prior, list | tuple) else [prior]:
        if isinstance(item, str):
            item = NAMED[checks.choice("prior", item, NAMED)]
        elif not isinstance(item, Prior):
            item = Analysis(item)
        priors.append(item if p is None else replace(item, p=p))
    if not priors:
        raise ValueError("prior is an empty list")
    return priors
