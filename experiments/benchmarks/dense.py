"""Dense basis pursuit, to a relative error of 1e-5 from the minimiser."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

import sparsirls
from experiments.benchmarks import harness, peers
from sparsirls.core.arrays import Array
from sparsirls.diagnostics import donoho_tanner

SHAPES = [(100, 256), (250, 1500), (800, 4000), (2000, 10000)]
LOADS = {"easy": 0.35, "near": 0.9}  # shares of the k at which l1 fails half the time
LAWS = {
    "Gaussian": lambda rng, k: rng.standard_normal(k),
    "signs": lambda rng, k: rng.choice([-1.0, 1.0], k),
    "wide": lambda rng, k: rng.choice([-1.0, 1.0], k) * 10 ** rng.uniform(-3, 0, k),
}


def problems(m: int, n: int, rng: np.random.Generator) -> Iterator[tuple[str, Array, Array]]:
    """Yield a name, A and y."""
    A, limit = rng.standard_normal((m, n)) / np.sqrt(m), m * donoho_tanner(m / n)
    for load, share in LOADS.items():
        for law, draw in LAWS.items():
            k = round(share * limit)
            yield f"{m}x{n} {load}, {law}", A, A[:, rng.choice(n, k, False)] @ draw(rng, k)
    yield f"{m}x{n} not sparse", A, rng.standard_normal(m)


def case(name: str, A: Array, y: Array) -> harness.Case:
    """Take as the minimiser a point whose certificate holds when checked here."""
    proven = sparsirls.recover(A, y)
    x, z = proven.x, proven.dual
    assert np.linalg.norm(A @ x - y) <= 1e-10 * np.linalg.norm(y)
    assert np.abs(x).sum() <= (1 + 1e-8) * (y @ z) / np.abs(A.T @ z).max()
    return harness.Case(
        name, lambda: sparsirls.recover(A, y).x, peers.for_dense(A, y), harness.near(x)
    )


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield a row for each shape, then its cost in products and in memory."""
    for shape in SHAPES[:2] if quick else SHAPES:
        m, n = harness.vary(rng, *shape)
        listed = list(problems(m, n, rng))
        yield (row := harness.row(f"dense l1, {m}x{n}", (case(*problem) for problem in listed)))
        _, A, y = listed[0]
        product = harness.best_time(partial(np.matmul, y, A))[0]
        easy, near = (median(t.ours for t in row.timings if load in t.case) for load in LOADS)
        peak = max(harness.peak_memory(partial(sparsirls.recover, A, y)) for _, _, y in listed)
        yield (
            f"Dense l1 at {m}x{n} takes as long as {easy / product:.0f} products with A if easy, "
            f"and {near / product:.0f} if near; extra memory is at most {peak / A.nbytes:.1f} A."
        )
