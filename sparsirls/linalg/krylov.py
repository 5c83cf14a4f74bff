"""Preconditioned conjugate gradients, on arrays of any shape."""

from collections.abc import Callable
from typing import TypeAlias

from sparsirls.core.arrays import Array, inner
from sparsirls.core.namespace import namespace

Map: TypeAlias = Callable[[Array], Array]


def conjugate_gradients(
    apply: Map, b: Array, precondition: Map, rtol: float, max_steps: int
) -> tuple[Array, bool]:
    """Solve ``apply(x) = b`` from x = 0; also say whether the residual fell by ``rtol``.

    The map need only be symmetric and positive over the reals, which SciPy's solver does not
    allow for complex vectors.
    """
    xp = namespace(b)
    x, residual = xp.zeros_like(b), xp.asarray(b, copy=True)
    direction = xp.asarray(precondition(residual), copy=True)
    size = inner(residual, direction)
    goal = rtol**2 * size
    for _ in range(max_steps):
        if size <= goal:
            break
        image = apply(direction)
        curvature = inner(direction, image)
        if not curvature > 0:
            break
        x += size / curvature * direction
        residual -= size / curvature * image
        descent = precondition(residual)
        previous, size = size, inner(residual, descent)
        direction *= size / previous
        direction += descent
    return x, size <= goal
