"""The features that the other suites leave out, and each interface beside the plain function."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize
from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers
from skglm import GroupLasso as FastGroupLasso
from sklearn import linear_model

import sparsirls
from experiments.benchmarks import harness, noisy, peers
from sparsirls import diagnostics, ensembles, estimators, recover
from sparsirls.core.arrays import Array


def near(truth: Array, tol: float = 1e-5) -> Any:
    """Return the test that an answer is within tol of the truth."""
    return lambda found: bool(np.linalg.norm(found - truth) <= tol * np.linalg.norm(truth))


def case(
    name: str, ours: harness.Solve, rivals: list[harness.Solve], accurate: Any = None
) -> harness.Case:
    """Race against rivals, by default to our own certified answer."""
    return harness.Case(name, ours, {"peer": rivals}, accurate or near(ours()))


def equations(m: int, n: int, rng: np.random.Generator) -> Iterator[harness.Case]:
    """Yield the kinds of basis pursuit."""
    size, k = f"{m}x{n}", m // 6
    A, x = ensembles.gaussian(m, n, rng=rng), ensembles.sparse_signal(n, k, rng=rng)

    def fastest(A: Array, y: Array) -> list[harness.Solve]:
        listed = peers.for_dense(A, y)
        return listed["LARS"] + listed["celer"]

    C = ensembles.complex_gaussian(m, n, rng=rng)
    y = C @ ensembles.sparse_signal(n, k, "complex", rng=rng)
    yield case(
        f"complex {size}; SPGL1",
        lambda: recover(C, y).x,
        [partial(peers.spectral_gradient, C, y, 1e-6)],
    )
    y = A @ abs(x)
    path = partial(
        linear_model.lars_path, A, 1e6 * y, method="lasso", positive=True, return_path=False
    )
    yield case(
        f"non-negative {size}; LARS, NNLS",
        lambda: recover(A, y, nonneg=True).x,
        [lambda: path()[2] / 1e6, lambda: optimize.nnls(A, y)[0]],
    )
    single, y = A.astype("f"), (A @ x).astype("f")
    yield case(
        f"float32 {size}; LARS, celer",
        lambda: recover(single, y).x,
        fastest(single, y) + fastest(A, A @ x),
    )
    coherent = np.cos(np.pi * np.outer(rng.choice(n // 2, m, False) + 0.5, np.arange(n)) / n)
    y = coherent @ ensembles.sparse_signal(n, k // 2, rng=rng)
    yield case(
        f"coherent {size}; LARS, celer", lambda: recover(coherent, y).x, fastest(coherent, y)
    )


def penalised(m: int, n: int, rng: np.random.Generator) -> Iterator[harness.Case]:
    """Yield groups, p < 1 with noise, and the estimator."""
    size, A = f"{m}x{n}", np.asfortranarray(ensembles.gaussian(m, n, rng=rng))
    y = ensembles.add_noise(A @ ensembles.block_sparse_signal(n, m // 25, 5, rng=rng), 30, rng=rng)
    lam = 0.03 * np.abs(A.T @ y).max()
    rivals = [
        partial(noisy.fit, partial(FastGroupLasso, groups=5), A, y, lam, tol * lam / m)
        for tol in (1e-4, 1e-5)
    ]
    rivals[0]()  # compiles
    yield case(f"groups {size}; skglm", lambda: recover(A, y, lam=lam, groups=5).x, rivals)

    def objective(x: Array) -> float:
        return float(np.linalg.norm(A @ x - y) ** 2 / 2 + lam / 3 * np.sqrt(abs(x)).sum())

    solver = solvers.AndersonCD(tol=1e-6 * lam / m, fit_intercept=False, ws_strategy="fixpoint")
    half = GeneralizedLinearEstimator(datafits.Quadratic(), penalties.L0_5(lam / 3 / m), solver)
    ours = partial(recover, A, y, lam=lam / 3, p=0.5)
    level = 1.02 * max(objective(ours().x), objective(half.fit(A, y).coef_))
    yield case(
        f"p = 0.5 with lam {size}; skglm",
        lambda: ours().x,
        [lambda: half.fit(A, y).coef_],
        lambda x: objective(x) <= level,
    )
    lassos = [partial(linear_model.Lasso(lam / m, tol=tol).fit, A, y) for tol in (1e-6, 1e-8)]
    fit = partial(estimators.SparseRegressor(lam=lam).fit, A, y)
    same = near(fit().coef_)
    yield case(
        f"SparseRegressor {size}; Lasso",
        fit,
        lassos,
        lambda found: same(found.coef_),
    )


def others(rng: np.random.Generator) -> Iterator[harness.Case]:
    """Yield tiny problems, many right-hand sides, and diagnostics."""
    A = ensembles.gaussian(20, 50, rng=rng)
    Y = A @ np.array([ensembles.sparse_signal(50, 4, rng=rng) for _ in range(2000)]).T
    yield case("20x50; LARS", lambda: recover(A, Y[:, 0]).x, [partial(peers.lars, A, Y[:, 0])])
    yield case(
        "20x50, 2000 right-hand sides; LARS",
        lambda: recover(A, Y).x,
        [lambda: np.array([peers.lars(A, y) for y in Y.T]).T],
    )
    B = ensembles.spherical(500, 4000, rng=rng)
    yield case(
        "coherence 500x4000; NumPy",
        partial(diagnostics.coherence, B),
        [lambda: np.abs(B.T @ B - np.eye(4000)).max()],
    )

    def by_loop() -> float:
        blocks = (A[:, S] for S in itertools.combinations(range(50), 3))
        return max(np.abs(np.linalg.eigvalsh(M.T @ M) - 1).max() for M in blocks)

    yield case("rip_exact 20x50, k = 3; a loop", partial(diagnostics.rip_exact, A, 3), [by_loop])


def interfaces(rng: np.random.Generator) -> None:
    """Print the cost of importing, of the commands, and of the estimators."""

    def python(*arguments: str) -> float:
        call = partial(
            subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
        )
        return harness.best_time(call, 1.5)[0]

    ratio = python("-c", "from sparsirls import recover") / python("-c", "import scipy.linalg")
    print(f"\nImporting recover takes {ratio:.2f} times as long as importing scipy.linalg.\n")
    print("| seconds | function | estimator | command |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "data")
        for m, n in [(100, 256), (2000, 10_000)]:
            A = ensembles.gaussian(m, n, rng=rng)
            y = A @ ensembles.sparse_signal(n, m // 10, rng=rng)
            np.savez(file, A=A, y=y)
            calls = (
                partial(recover, A, y),
                partial(estimators.SparseRegressor(sigma=0, fit_intercept=False).fit, A, y),
            )
            times = [harness.best_time(call)[0] for call in calls]
            products = times[0] / harness.best_time(lambda A=A, y=y: y @ A)[0]
            times.append(python("-m", "sparsirls", "recover", f"{file}.npz"))
            print(
                f"| recover {m}x{n} ({products:.0f} products with A) |",
                *(f"{t:.2g} |" for t in times),
            )
        for n, k in [(1000, 10), (200_000, 10)]:
            table = rng.standard_normal((n, k + 1))
            np.savetxt(
                f"{file}.csv", table, "%.6g", ",", header=",".join("yabcdefghij"), comments=""
            )
            X, y = table[:, 1:].copy(), table[:, 0].copy()
            calls = (
                partial(sparsirls.regression.lp, X, y, intercept=True),
                partial(estimators.LpRegressor().fit, X, y),
            )
            times = [harness.best_time(call)[0] for call in calls]
            times.append(python("-m", "sparsirls", "fit", f"{file}.csv", "--response", "y"))
            print(f"| LAD {n}x{k} |", *(f"{t:.2g} |" for t in times))


def main(quick: bool, seed: int) -> None:
    """Print the tables."""
    rng = np.random.default_rng(seed)
    shapes = [(100, 300)] + [(700, 3000)] * (not quick)
    kinds = (kind(*shape, rng) for kind in (equations, penalised) for shape in shapes)
    harness.run("Other features; peer", itertools.chain(*kinds, others(rng)))
    interfaces(rng)
