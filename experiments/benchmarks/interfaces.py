"""Estimators beside scikit-learn's, and commands beside the script that a user would write."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from imagecodecs import imwrite
from sklearn import linear_model

from experiments import pictures
from experiments.benchmarks import harness, noisy
from experiments.benchmarks.harness import Case, Timing
from sparsirls import ensembles, estimators
from sparsirls.core.arrays import Array

IMPORTS = ["sparsirls import recover", "scipy import linalg"]
SCRIPTS = {
    "LARS script": (
        "import numpy as np; from sklearn.linear_model import lars_path; d = np.load('problem.npz')"
        "\nlars_path(d['A'], 1e6 * d['y'], method='lasso', max_iter=9999, return_path=False)"
    ),
    "statsmodels script": (
        "import pandas as pd; from statsmodels.regression.quantile_regression import QuantReg"
        "\nd = pd.read_csv('table.csv'); QuantReg(d.pop('y'), d.assign(one=1)).fit()"
    ),
}


def fits(ours: object, theirs: list[object], X: Array, y: Array, tol: float = 1e-5) -> Case:
    """Race for the same coefficients."""
    calls = [lambda model=model: model.fit(X, y).coef_ for model in (ours, *theirs)]
    name, rivals = "x".join(map(str, X.shape)), {"scikit-learn": calls[1:]}
    return Case(name, calls[0], rivals, harness.near(calls[0](), tol))


def estimator_cases(quick: bool, rng: np.random.Generator) -> Iterator[tuple[str, Case]]:
    """Yield each estimator. The Huber fits estimate their scales differently, and agree to 5%."""
    for shape in [(100, 300), (700, 3000)]:
        A = ensembles.gaussian(*harness.vary(rng, *shape), rng=rng)
        y = noisy.planted(A, len(A) // 8, rng)[0]
        lam = 0.03 * np.abs(A.T @ y).max()
        lassos = [linear_model.Lasso(lam / len(y), tol=tol) for tol in (1e-5, 1e-6, 1e-8)]
        yield "`SparseRegressor`", fits(estimators.SparseRegressor(lam=lam), lassos, A, y)
    for shape in [(1000, 10)] + [(200_000, 30)] * (not quick):
        X = rng.standard_normal(harness.vary(rng, *shape))
        signal = X @ rng.standard_normal(X.shape[1]) / np.sqrt(X.shape[1])
        y, counts = signal + rng.standard_t(3, len(X)), rng.poisson(np.exp(signal / 2))
        exact = partial(linear_model.QuantileRegressor, alpha=0)
        newton = partial(linear_model.PoissonRegressor, alpha=0, solver="newton-cholesky")
        for ours, theirs, *data in [
            (estimators.LpRegressor(), [exact()], X, y),
            (estimators.QuantileRegressor(0.9), [exact(quantile=0.9)], X, y),
            (estimators.RobustRegressor(), [linear_model.HuberRegressor(alpha=0)], X, y, 0.05),
            (estimators.GLMRegressor("poisson"), [newton(), newton(tol=1e-7)], X, counts),
        ]:
            yield f"`{type(ours).__name__}`", fits(ours, theirs, *data)


def seconds(folder: Path, *arguments: str) -> float:
    """Return how long a new Python process takes."""
    command = [sys.executable, *arguments]
    call = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    return harness.best_time(call, 1.5)[0]


def commands(quick: bool, rng: np.random.Generator, folder: Path) -> harness.Findings:
    """Yield the commands. A script must import its solver too, and runs at its defaults."""

    def timing(name: str, command: str, script: str) -> Timing:
        ours = seconds(folder, "-m", "sparsirls", *command.split())
        return Timing(name, ours, script, seconds(folder, "-c", SCRIPTS[script]))

    def recoveries() -> Iterator[Timing]:
        for shape in [(100, 256)] + [(2000, 10_000)] * (not quick):
            m, n = harness.vary(rng, *shape)
            A = ensembles.gaussian(m, n, rng=rng)
            np.savez(
                folder / "problem.npz", A=A, y=A @ ensembles.sparse_signal(n, m // 10, rng=rng)
            )
            yield timing(f"{m}x{n}", "recover problem.npz", "LARS script")

    def tables() -> Iterator[Timing]:
        for n in harness.vary(rng, 1000, 200_000):
            table, names = rng.standard_normal((n, 11)), ",".join("yabcdefghij")
            np.savetxt(folder / "table.csv", table, "%.6g", ",", header=names, comments="")
            yield timing(f"{n}x10", "fit table.csv --response y", "statsmodels script")

    yield harness.row("`sparsirls recover`", recoveries())
    yield harness.row("`sparsirls fit`", tables())
    imwrite(folder / "photo.png", np.uint8(255 * pictures.load("hopper")))
    others = ["demo", "image photo.png --rate 0.25", "phase -n 200 --grid 9 --trials 20"]
    for command in others:
        spent = seconds(folder, "-m", "sparsirls", *command.split())
        yield f"`sparsirls {command}` takes {spent:.1f} s, with its figure."
    imports = [seconds(folder, "-c", f"from {name}") for name in IMPORTS]
    yield f"Importing `recover` takes {imports[0] / imports[1]:.2f} times as long as scipy.linalg."


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows."""
    yield from harness.rows(estimator_cases(quick, rng))
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(quick, rng, Path(folder))
