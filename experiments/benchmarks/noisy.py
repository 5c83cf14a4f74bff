"""The forms with lam and sigma, and joint sparsity."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import skglm
import spgl1
from celer.homotopy import celer_path, mtl_path
from scipy import sparse
from sklearn import linear_model

import sparsirls
from experiments.benchmarks import harness
from sparsirls import ensembles
from sparsirls.core.arrays import Array


def planted(A: Any, k: int, rng: np.random.Generator, signals: int = 0) -> tuple[Array, float]:
    """Return measurements at 30 dB, and the norm of their noise."""
    x = ensembles.sparse_signal(A.shape[1], k, rng=rng)
    if signals:
        x = (x != 0)[:, None] * rng.standard_normal((x.size, signals))
    y = ensembles.add_noise(A @ x, 30, rng=rng)
    return y, float(np.linalg.norm(y - A @ x))


def sizes(x: Array) -> Array:
    """Return the norm of each row."""
    return np.linalg.norm(x.reshape(len(x), -1), axis=1)


def fit(estimator: Any, A: Any, y: Array, lam: float, tol: float) -> Array:
    """Fit one of the peers, whose loss is a mean."""
    return (
        estimator(alpha=lam / len(y), tol=tol, fit_intercept=False, max_iter=10_000)
        .fit(A, y)
        .coef_.T
    )


def by_celer(A: Any, y: Array, lam: float, tol: float) -> Array:
    """Call celer's path functions, which cost less than its estimators."""
    alphas = np.array([lam / len(y)])
    if y.ndim == 1:
        return celer_path(A, y, "lasso", alphas=alphas, tol=tol)[1][:, 0]
    return mtl_path(A, y, alphas=alphas, tol=tol)[1][:, :, 0].T


def penalised(name: str, A: Any, y: Array, share: float) -> harness.Case:
    """Race to within 1e-8 of the minimum, with lam at a share of its largest useful value."""
    lam = share * sizes(A.T @ y).max()
    ours = partial(sparsirls.recover, A, y, lam=lam, joint=y.ndim == 2)

    def objective(x: Array) -> float:
        return float(np.linalg.norm(A @ x - y) ** 2 / 2 + lam * sizes(x).sum())

    least = objective(ours().x)
    columns = sparse.csc_matrix(A) if sparse.issparse(A) else np.asfortranarray(A)
    kind = "Lasso" if y.ndim == 1 else "MultiTaskLasso"
    by_skglm = partial(fit, getattr(skglm, kind), columns, y, lam)
    by_skglm(lam / len(y))  # compiles, outside the race
    peers = {  # skglm's tolerance is on the gradient, the others' on the gap
        "skglm": [partial(by_skglm, tol * lam / len(y)) for tol in (1e-3, 1e-4, 1e-6)],
        "celer": [partial(by_celer, columns, y, lam, tol) for tol in (1e-5, 1e-7, 1e-9)],
        "scikit-learn": [
            partial(fit, getattr(linear_model, kind), columns, y, lam, tol)
            for tol in (1e-4, 1e-6, 1e-8)
        ],
    }
    return harness.Case(
        f"{name}, {share}", lambda: ours().x, peers, lambda x: objective(x) <= least * (1 + 1e-8)
    )


def bounded(name: str, A: Any, y: Array, sigma: float) -> harness.Case:
    """Race to within 1e-6 of the least l1 norm, and of the bound."""
    least = np.abs(sparsirls.recover(A, y, sigma=sigma).x).sum()
    size = np.linalg.norm(y)

    def spectral(tol: float) -> Array:
        return size * spgl1.spg_bpdn(A, y / size, sigma / size, opt_tol=tol, iter_lim=20_000)[0]

    def accurate(x: Array) -> bool:
        return bool(max(np.abs(x).sum() / least, np.linalg.norm(A @ x - y) / sigma) <= 1 + 1e-6)

    peers = {"SPGL1": [partial(spectral, tol) for tol in (1e-6, 1e-7, 1e-8, 1e-9)]}
    return harness.Case(name, lambda: sparsirls.recover(A, y, sigma=sigma).x, peers, accurate)


def matrices(quick: bool, rng: np.random.Generator) -> Iterator[tuple[str, Any, int]]:
    """Yield a name, A, and a number of non-zeros."""
    for shape in [(100, 256), (250, 1500), (800, 4000)] + [(2000, 10_000)] * (not quick):
        m, n = harness.vary(rng, *shape)
        yield f"{m}x{n}", ensembles.gaussian(m, n, rng=rng), m // 8
    m, n = harness.vary(rng, 500, 2000)
    A = ensembles.gaussian(m, n, rng=rng)
    A = A + 0.7 * np.roll(A, 1, axis=1) + 0.4 * np.roll(A, 2, axis=1)
    yield f"{m}x{n} correlated", A, m // 10
    for shape in [(1000, 1000), (20_000, 100)]:
        m, n = harness.vary(rng, *shape)
        yield f"{m}x{n}", ensembles.gaussian(m, n, rng=rng), n // 8
    m, n = harness.vary(rng, 10_000, 50_000)
    yield f"{m}x{n} sparse", ensembles.sparse_signed(m, n, rng=rng), m // 10


def cases(kind: str, quick: bool, rng: np.random.Generator) -> Iterator[harness.Case]:
    """Yield the cases of one row."""
    for name, A, k in matrices(quick, rng):
        if kind == "sigma":
            yield bounded(name, A, *planted(A, k, rng))
        elif kind == "lam":
            y = planted(A, k, rng)[0]
            yield from (penalised(name, A, y, share) for share in (0.1, 0.02, 0.005))
        elif not sparse.issparse(A):
            y = planted(A, k, rng, signals=10)[0]
            yield from (penalised(name, A, y, share) for share in (0.1, 0.01))
    if kind == "sigma":
        A = ensembles.partial_dct(2**14, 2**16, rng=rng)
        yield bounded("partial_dct, n = 65536", A, *planted(A, 2000, rng))


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows."""
    yield harness.row("`lam`", cases("lam", quick, rng))
    yield harness.row("`sigma`", cases("sigma", quick, rng))
    yield harness.row("`joint` with `lam`, 10 signals", cases("joint", quick, rng))
