"""`reconstruct`: from measurements to a signal, an image or a volume."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsirls import operators
from sparsirls.core import checks
from sparsirls.core.arrays import Array, norm
from sparsirls.core.driver import Callback, State, drive
from sparsirls.core.result import Result, warn_unless_converged
from sparsirls.imaging import priors
from sparsirls.imaging.iteration import Settings, iterate
from sparsirls.imaging.measurements import Measurements, Samples, Spectrum
from sparsirls.linalg.implicit import checked_operator
from sparsirls.linalg.threads import threads_for
from sparsirls.operators.base import affordable_shape
from sparsirls.schedules import Schedule

_BYTES_EACH = 400  # for a sample of one channel


def reconstruct(
    A: Any,
    y: ArrayLike,
    *,
    shape: int | tuple[int, ...] | None = None,
    prior: Any = None,
    p: float | None = None,
    noise_std: float | None = None,
    real: bool = False,
    nonneg: bool = False,
    schedule: Schedule | None = None,
    inner_steps: int | None = None,
    tol: float | None = None,
    max_iter: int = 1000,
    callback: Callback | None = None,
    progress: bool = False,
) -> Result:
    """Find the signal that fits the measurements and best suits the prior.

    Parameters
    ----------
    A
        An operator or a matrix on the flattened signal, such as `operators.Fourier`, `Sample`,
        `Hadamard` or `Convolution`. A mask shaped like y stands for Fourier samples if y is
        complex, and for known pixels if it is real.
    y
        The measurements, or the whole array that a mask picks them from. A last axis of colour
        channels may follow.
    shape
        The signal's shape, if A does not know it.
    prior
        "patches" (the default), "tv", "anisotropic_tv", "wavelet", "undecimated", "dct", a
        `Prior`, an analysis operator, or a list of these to be added up.
    p
        Replaces the exponent of every prior.
    noise_std
        The standard deviation of the noise in each measurement. Without it the data are exact.
    real, nonneg
        The signal is real, or at least 0. Say so for photographs: it halves the unknowns.
    schedule, inner_steps
        The rule for eps, in units of the signal's peak, and the most conjugate-gradient steps for
        each reweighting. Slower and more reach further with exactly sparse signals.
    tol
        The gradient, relative to the objective, at which the run ends once eps has settled:
        0.05 or 0.01, by the prior.

    Returns
    -------
    Result
        ``x`` has the signal's shape. There is no certificate.

    Examples
    --------
    >>> from sparsirls import imaging
    >>> image, A = imaging.shepp_logan(64), operators.Fourier(imaging.masks.radial(64, lines=20))
    >>> imaging.psnr(image, reconstruct(A, A @ image.ravel(), prior="tv", real=True).x) > 100
    True
    """
    checks.flags(real=real, nonneg=nonneg)
    checks.optional_callable("callback", callback)
    max_iter = checks.count("max_iter", max_iter)
    inner_steps = None if inner_steps is None else checks.count("inner_steps", inner_steps)
    noise = 0.0 if noise_std is None else checks.number("noise_std", noise_std)
    A, samples, shape, coloured = _arranged(A, checks.numeric("y", y), shape)
    chosen = priors.chosen(prior, p, shape)
    affordable_shape(shape, _BYTES_EACH * len(samples))
    pace = chosen[0].pace
    tol = checks.number("tol", pace.tol if tol is None else tol, 0, 1, strict=True)
    if isinstance(A, operators.Fourier):
        sees_the_mean = any(isinstance(q, priors.DCT | priors.Analysis) for q in chosen)
        _check_centring(A.mask, sees_the_mean=sees_the_mean)
    real = real or nonneg or "c" not in (A.dtype.kind, samples.dtype.kind)
    if real and A.dtype.kind != "c":
        samples = samples.real

    with threads_for(A.shape[0] * A.shape[1] if hasattr(A, "matrix") else 0):
        data = _measurements(A, samples, shape, real, exact=not noise)
        start = data.start()
        unit = float(np.abs(start).max()) or 1.0
        data.y = data.y / unit

        def outward(state: State) -> State:
            x = checks.in_double(np.moveaxis(state.x, 0, -1) if coloured else state.x[0]) * unit
            return state._replace(x=np.maximum(x, 0) if nonneg else x, eps=state.eps * unit)

        each_number = noise / unit / math.sqrt(2 if samples.dtype.kind == "c" else 1)
        schedule, inner_steps = schedule or pace.schedule, inner_steps or pace.inner_steps
        settings = Settings(chosen, schedule, inner_steps, each_number, nonneg, tol)
        watch = None if callback is None else lambda state: callback(outward(state))
        run = drive(iterate(data, start / unit, settings), max_iter, watch, progress)
        last = run.last.x.astype(start.dtype)
        if data.can_project and not noise:
            last = data.projected(last)
        x = outward(run.last._replace(x=last)).x
        channels = np.moveaxis(x, -1, 0) if coloured else x[None]
        residual = samples - A.apply(channels.reshape(len(samples), -1))
    result = Result(
        x=x,
        support=np.flatnonzero(x),
        status=run.status,
        message=run.message,
        certified=False,
        gap=math.nan,
        dual=None,
        residual_norm=norm(residual),
        n_iter=len(run.history),
        n_matvec=data.products,
        method=run.method,
        history=replace(run.history, eps=run.history.eps * unit),
        noise_std=noise_std,
    )
    warn_unless_converged(result.status, result.message)
    return result


def _arranged(
    A: Any, y: Array, shape: Any
) -> tuple[operators.Operator, Array, tuple[int, ...], bool]:
    """Return the operator, y as one row for each channel, the shape, and whether y has channels."""
    mask_shape = np.shape(A) if isinstance(A, np.ndarray | list) else None
    if mask_shape and shape in (None, mask_shape) and y.shape[: len(mask_shape)] == mask_shape:
        A = (operators.Fourier if y.dtype.kind == "c" else operators.Sample)(A)
    affordable_shape(operators.as_operator(A).signal_shape, _BYTES_EACH)  # before any product
    matrix, _ = checked_operator(A)
    operator, (m, n) = matrix.operator, matrix.shape
    if shape is None:
        shape = getattr(A, "dims", operator.signal_shape)  # PyLops operators have dims
    shape = checks.shape(shape)
    if math.prod(shape) != n or n < 2:
        raise ValueError(
            f"shape {shape} has {math.prod(shape)} samples, and A takes {n}; 2 is the least"
        )
    mask = operator.mask if isinstance(operator, operators.Sample) else None
    if mask is not None and y.shape[: mask.ndim] == mask.shape:
        y = y[mask]
    whole = getattr(operator, "output_shape", getattr(A, "dimsd", (m,)))
    if y.shape[: len(whole)] == tuple(whole):
        y = y.reshape(m, *y.shape[len(whole) :])
    if y.ndim not in (1, 2) or len(y) != m:
        raise ValueError(
            f"y must hold the {m} measurements of A, for each channel, not shape {y.shape}"
        )
    coloured = y.ndim == 2 and y.shape[1] > 1
    samples = np.ascontiguousarray(checks.finite_array("y", y).reshape(m, -1).T)
    return operator, samples, shape, coloured


def _check_centring(mask: Array, *, sees_the_mean: bool) -> None:
    box = tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in mask.shape)
    middle, corners = mask[box].sum(), np.fft.fftshift(mask)[box].sum()
    has_centre = mask[tuple(n // 2 for n in mask.shape)]
    if corners > 1.5 * middle + 3 * math.sqrt(corners) and mask.flat[0]:
        raise ValueError(
            "the mask is densest at its corners, so it is not centred; apply np.fft.fftshift to "
            "the mask and to the k-space"
        )
    if not (has_centre or sees_the_mean):
        raise ValueError(
            "the mask lacks the zero frequency, at index n // 2 of each axis, so the mean of the "
            "signal is unknown. Sample it or, if the mask is not centred, apply np.fft.fftshift."
        )


def _measurements(
    A: operators.Operator, y: Array, shape: tuple[int, ...], real: bool, *, exact: bool
) -> Measurements:
    if A.signal_shape == shape and type(A) in (operators.Fourier, operators.Sample):
        return (Spectrum if type(A) is operators.Fourier else Samples)(A, y, shape, real)
    matrix = getattr(A, "matrix", None)
    if exact and isinstance(matrix, np.ndarray):  # orthonormal rows make the projection exact
        if real and matrix.dtype.kind == "c":
            matrix, y = np.vstack([matrix.real, matrix.imag]), np.hstack([y.real, y.imag])
        m = len(matrix)
        checks.affordable(f"an exact fit to {m} dense rows", 32.0 * m * m, "give noise_std")
        values, vectors = np.linalg.eigh(checks.in_double(matrix) @ matrix.conj().T)
        seen = values > 1e-11 * values[-1]
        whiten = (vectors[:, seen] / np.sqrt(values[seen])).conj().T
        A, y = operators.as_operator(whiten @ matrix), y @ whiten.T
        A.row_gain = 1.0
    return Measurements(A, y, shape, real)
