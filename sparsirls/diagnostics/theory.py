"""Donoho and Tanner's weak phase transition for l1, as n grows without bound.

Each curve is traced by a threshold z > 0, along which delta = m/n falls from 1 to 0.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sparsirls.core import checks
from sparsirls.core.arrays import Array

Curve = Callable[[Array], tuple[Array, Array]]


def _real(z: Array, sides: int) -> tuple[Array, Array]:
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    excess = density - z * ndtr(-z)
    return sides * density / (z + sides * excess), excess / density


def _complex(z: Array) -> tuple[Array, Array]:
    a = math.sqrt(math.pi) * ndtr(-math.sqrt(2) * z)
    b = np.exp(-z * z) - 2 * z * a
    sparsity = a / (z + a)
    delta = sparsity * (1 + z * z) + (1 - sparsity) * b
    return delta, sparsity / delta


_CURVES: dict[str, Curve] = {
    "signed": lambda z: _real(z, 2),
    "nonneg": lambda z: _real(z, 1),
    "complex": _complex,
}


def _point_where(
    kind: str, falling: Callable[[Array, Array], Array], target: Any
) -> tuple[Array, Array]:
    """Bisect for the (delta, rho) at which a function that falls with z meets the target."""
    curve = _CURVES[checks.choice("kind", kind, _CURVES)]
    z, step = np.full(np.shape(target), 12.0), 6.0
    for _ in range(52):
        z, step = z + np.where(falling(*curve(z)) > target, step, -step), step / 2
    return curve(z)


def donoho_tanner(delta: ArrayLike, kind: str = "signed") -> Any:
    """Return the rho = k/m below which l1 recovers most k-sparse vectors, at delta = m/n.

    Parameters
    ----------
    delta
        A number or an array, from 0 to 1.
    kind
        "signed" for real entries, "nonneg" with the constraint x >= 0, or "complex".

    Examples
    --------
    >>> print(f"{donoho_tanner(0.5):.4f}")
    0.3857
    """
    deltas = checks.finite_array("delta", delta)
    if deltas.dtype.kind == "c" or deltas.min() < 0 or deltas.max() > 1:
        raise ValueError("delta is m/n, and must lie between 0 and 1")
    rho = _point_where(kind, lambda delta, rho: delta, deltas)[1]
    return np.where((deltas == 0) | (deltas == 1), deltas, rho)[()]


def measurements_needed(n: int, k: int, kind: str = "signed", *, success: float = 0.5) -> int:
    """Return the number of Gaussian measurements with which l1 recovers a k-sparse vector.

    Parameters
    ----------
    success
        The chance of recovery wanted. 0.5 gives the phase transition. Other values move it by
        a normal quantile times ``sqrt(2 m (1 - m/n))``, the width for a cone of that size.

    Examples
    --------
    >>> measurements_needed(1000, 50)
    204
    """
    checks.count("k", k, 0, checks.count("n", n))
    quantile = ndtri(checks.number("success", success, 0, 1, strict=True))
    delta = float(_point_where(kind, lambda delta, rho: delta * rho, k / n)[0])
    m = n * delta + quantile * math.sqrt(2 * n * delta * max(1 - delta, 0))
    return min(max(math.ceil(m), k), n) if k else 0
