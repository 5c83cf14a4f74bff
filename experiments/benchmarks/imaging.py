"""Image quality and speed. Peers get real-valued operators, and parameters tuned on the truth.

Each run is traced as PSNR against time. A peer's time is when it comes within 0.1 dB of its best.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pylops
import sigpy
import spgl1
from pylops.optimization.sparsity import fista, splitbregman
from skimage.metrics import structural_similarity
from skimage.restoration import inpaint_biharmonic

from experiments import instruments, pictures
from experiments.benchmarks import harness
from sparsirls import imaging, operators
from sparsirls.core.arrays import Array

Watch = Callable[[Array], None]


def trace(truth: Array, solve: Callable[[Watch], Any]) -> Array:
    """Return rows of seconds and PSNR, not counting the time taken to measure."""
    rows, spent, start = [], 0.0, time.perf_counter()

    def watch(x: Array) -> None:
        nonlocal spent, start
        spent += time.perf_counter() - start
        rows.append((spent, imaging.psnr(truth, np.real(x).reshape(truth.shape))))
        start = time.perf_counter()

    with warnings.catch_warnings(action="ignore"):
        solve(watch)
    return np.array(rows)


def reaches(rows: Array, level: float) -> float:
    """Return when a trace first gets to a level."""
    return float(rows[rows[:, 1] >= level, 0].min(initial=np.inf))


class Scan:
    """Variable-density Fourier samples of a picture, and each solver on them."""

    def __init__(self, name: str, rate: float, seed: int) -> None:
        self.truth = truth = pictures.load(name)
        self.A = A = operators.Fourier(imaging.masks.variable_density(truth.shape, rate, rng=seed))
        self.y = A @ truth.ravel()
        self.real_A = pylops.FunctionOperator(
            lambda x: (A @ x).view(float),
            lambda r: A.rmatvec(np.ascontiguousarray(r).view(complex)).real,
            2 * A.shape[0],
            truth.size,
        )
        self.start = A.rmatvec(self.y).real

    def ours(self, prior: Any, watch: Watch) -> None:
        imaging.reconstruct(self.A, self.y, prior=prior, real=True, callback=lambda s: watch(s.x))

    def pylops_tv(self, level: float, watch: Watch) -> None:
        slopes = [pylops.FirstDerivative(self.truth.shape, axis, kind="forward") for axis in (0, 1)]
        options = {"niter_outer": 40, "niter_inner": 1, "iter_lim": 5, "tol": 1e-12}
        splitbregman(
            self.real_A,
            self.y.view(float),
            slopes,
            self.start.copy(),
            epsRL1s=[level] * 2,
            callback=watch,
            **options,
        )

    def pylops_wavelet(self, lam: float, watch: Watch) -> None:
        basis = pylops.signalprocessing.DWT2D(self.truth.shape, wavelet="db4", level=4)
        fista(
            self.real_A,
            self.y.view(float),
            self.start.copy(),
            100,
            SOp=basis.H,
            eps=2 * lam,
            alpha=1.0,
            callback=watch,
        )

    def sigpy(self, wavelets: bool, lam: float, watch: Watch) -> None:
        shape, x = self.truth.shape, self.start.reshape(self.truth.shape).copy()
        if wavelets:
            W = sigpy.linop.Wavelet(shape, wave_name="db4")
            prior = {
                "proxg": sigpy.prox.UnitaryTransform(sigpy.prox.L1Reg(W.oshape, lam), W),
                "alpha": 1.0,
                "max_iter": 100,
            }
        else:
            G = sigpy.linop.FiniteDifference(shape)
            prior = {
                "G": G,
                "proxg": sigpy.prox.L1Reg(G.oshape, lam),
                "tau": 10.0,
                "sigma": 1 / 90,
                "max_iter": 200,
            }
        app = sigpy.app.LinearLeastSquares(
            _Linop(self.real_A, shape), self.y.view(float), x, show_pbar=False, **prior
        )
        while not app.alg.done():
            app.alg.update()
            watch(x)

    def tuned(
        self, solve: Callable[[float, Watch], None], values: list[float]
    ) -> tuple[float, float]:
        """Return the best PSNR over the values, and the soonest time to within 0.1 dB of it."""
        traces = [trace(self.truth, partial(solve, value)) for value in values]
        best = max(rows[:, 1].max() for rows in traces)
        return best, min(reaches(rows, best - 0.1) for rows in traces)


class _Linop(sigpy.linop.Linop):
    def __init__(self, A: Any, shape: tuple[int, ...], adjoint: bool = False) -> None:
        self.A, self.signal, self.adjoint = A, shape, adjoint
        super().__init__(*[A.shape[:1], shape][:: -1 if adjoint else 1])

    def _apply(self, v: Array) -> Array:
        return self.A.rmatvec(v).reshape(self.signal) if self.adjoint else self.A @ v.ravel()

    def _adjoint_linop(self) -> "_Linop":
        return _Linop(self.A, self.signal, not self.adjoint)


def defaults(names: list[str], seed: int) -> harness.Findings:
    """Yield our defaults beside tuned split Bregman TV."""
    timings, qualities = [], []
    for name, rate in itertools.product(names, (0.15, 0.3)):
        scan = Scan(name, rate, seed)
        seconds, result = harness.best_time(partial(imaging.reconstruct, scan.A, scan.y, real=True))
        best, peer_seconds = scan.tuned(scan.pylops_tv, [0.005, 0.01, 0.02, 0.04])
        timings.append(harness.Timing(f"{name}, {rate:.0%}", seconds, "PyLops TV", peer_seconds))
        likeness = structural_similarity(scan.truth, result.x, data_range=1)
        qualities.append([imaging.psnr(scan.truth, result.x), likeness, best])
    yield harness.row("`reconstruct`, Fourier samples", timings)
    ours, likeness, theirs = np.mean(qualities, axis=0)
    yield (
        f"From Fourier samples, `reconstruct` averages {ours:.1f} dB (SSIM {likeness:.2f}), "
        f"against {theirs:.1f} dB for tuned TV."
    )


def equal_priors(seed: int) -> harness.Findings:
    """Yield how soon we reach each peer's PSNR with its own prior."""
    scan, lams = Scan("aero", 0.3, seed), [3e-4, 1e-3, 3e-3]
    rivals = {
        "anisotropic_tv": [
            ("PyLops", scan.pylops_tv, [0.005, 0.01, 0.02, 0.04]),
            ("SigPy", partial(scan.sigpy, False), [1e-4, 3e-4, 1e-3]),
        ],
        "wavelet": [
            ("PyLops", scan.pylops_wavelet, lams),
            ("SigPy", partial(scan.sigpy, True), lams),
        ],
    }
    for prior, listed in rivals.items():
        timings, ours = [], trace(scan.truth, partial(scan.ours, prior))
        for peer, solve, values in listed:
            best, seconds = scan.tuned(solve, values)
            case = f"aero, to {peer}'s {best:.1f} dB"
            timings.append(harness.Timing(case, reaches(ours, best - 0.1), peer, seconds))
        yield harness.row(f'`reconstruct`, prior "{prior}"', timings)


def other_measurements(seed: int) -> harness.Findings:
    """Yield inpainting and single-pixel imaging beside a peer each."""
    truth = pictures.load("hopper").reshape(256, 2, 256, 2).mean(axis=(1, 3))
    mask = imaging.masks.uniform(truth.shape, 0.3, rng=seed)
    patterns = operators.Hadamard(mask) @ operators.SignFlips(truth.shape, rng=seed)
    basis = operators.Wavelet(truth.shape).H

    def biharmonic(y: Array) -> Array:
        return inpaint_biharmonic(truth * mask, ~mask)

    def by_spgl1(y: Array) -> Array:
        return basis @ spgl1.spg_bp(patterns @ basis, y, iter_lim=300)[0]

    for task, A, name, peer in [
        ("inpainting", operators.Sample(mask), "scikit-image", biharmonic),
        ("single pixel", patterns, "SPGL1", by_spgl1),
    ]:
        y = A @ truth.ravel()
        seconds, result = harness.best_time(partial(imaging.reconstruct, A, y))
        peer_seconds, image = harness.best_time(partial(peer, y))
        ours, theirs = (imaging.psnr(truth, x.reshape(truth.shape)) for x in (result.x, image))
        timing = harness.Timing(f"{ours:.1f} dB against {theirs:.1f}", seconds, name, peer_seconds)
        yield harness.row(f"`reconstruct`, {task}", [timing])


def deblurring(names: list[str], rng: np.random.Generator) -> harness.Findings:
    """Yield the defaults, told nothing of the noise, beside a Wiener filter tuned on the truth."""
    gains, timings = [], []
    for name, level in itertools.product(names, (0.001, 0.003, 0.01, 0.03, 0.1)):
        truth, kernel = pictures.part(name, (200, 256), rng), instruments.any_kernel(rng)
        A = operators.Convolution(kernel, truth.shape, "wrap")
        blurred = (A @ truth.ravel()).reshape(truth.shape) + rng.normal(0, level, truth.shape)
        seconds, result = harness.best_time(partial(imaging.reconstruct, A, blurred))
        ours = imaging.psnr(truth, result.x)
        filtered = (instruments.wiener(blurred, kernel, b) for b in np.logspace(-6, 2, 49))
        gains.append(ours - max(imaging.psnr(truth, x) for x in filtered))
        if level == 0.01:
            traces = [
                trace(truth, partial(_pylops_deblurring, A, blurred, weight))
                for weight in (0.01, 0.02, 0.04, 0.08)
            ]
            best = max(rows[:, 1].max() for rows in traces)
            peer_seconds = min(reaches(rows, best - 0.1) for rows in traces)
            case = f"{name}, {ours:.1f} dB against {best:.1f}"
            timings.append(harness.Timing(case, seconds, "PyLops TV", peer_seconds))
    yield harness.row("`reconstruct`, deblurring", timings)
    yield (
        f"Deblurring is {np.mean(gains):.1f} dB above a Wiener filter tuned on the truth, "
        f"on average over {len(gains)} cases; the least is {min(gains):.1f} dB."
    )


def _pylops_deblurring(A: operators.Operator, blurred: Array, weight: float, watch: Watch) -> None:
    """Run split Bregman in single precision, as ours is."""
    y, shape = blurred.astype(np.float32).ravel(), blurred.shape
    blur = pylops.FunctionOperator(A.apply, A.apply_adjoint, *A.shape, dtype="float32")
    slopes = [
        pylops.FirstDerivative(shape, axis, kind="forward", dtype="float32") for axis in (0, 1)
    ]
    options = {"niter_outer": 40, "niter_inner": 1, "iter_lim": 5, "tol": 1e-12}
    splitbregman(blur, y, slopes, y.copy(), epsRL1s=[weight] * 2, callback=watch, **options)


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows, and the memory for large signals."""
    seed = int(rng.integers(10**6))
    yield from defaults(pictures.HELD_OUT[:1] if quick else pictures.HELD_OUT, seed)
    yield from equal_priors(seed)
    yield from other_measurements(seed)
    yield from deblurring(pictures.HELD_OUT[:1] if quick else pictures.HELD_OUT, rng)
    for shape in [] if quick else [(2048, 2048), (128, 128, 128)]:
        ball = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in shape))) < 0.5
        A = operators.Fourier(imaging.masks.variable_density(shape, 0.25, rng=seed))
        solve = partial(imaging.reconstruct, A, A @ ball.ravel(), max_iter=20)
        with warnings.catch_warnings(action="ignore"):
            peak = harness.peak_memory(solve)
        yield f"A complex signal of shape {shape} takes {peak / 1e9:.1f} GB."
