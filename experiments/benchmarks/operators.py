"""Matrix-free and sparse basis pursuit, to a relative error of 1e-7."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import fft, sparse

import sparsirls
from experiments.benchmarks import harness, peers
from sparsirls import ensembles, operators
from sparsirls.core.arrays import Array

Planted = tuple[str, Any, Array]


def transforms(quick: bool, rng: np.random.Generator) -> Iterator[Planted]:
    """Yield partial transforms with m = n/4, and k about half of what l1 could recover."""
    sizes = [16_000, 50_000] + [250_000, 900_000] * (not quick)
    for n in map(fft.next_fast_len, harness.vary(rng, *sizes)):
        for name, law in (("partial_dct", "gaussian"), ("partial_fourier", "complex")):
            A = ensembles.MATRICES[name](n // 4, n, rng=rng)
            yield f"{name}, n = {n}", A, ensembles.sparse_signal(n, n // 32, law, rng=rng)
    A = ensembles.partial_dct(2**13, 2**16, rng=rng)
    yield (
        "partial_dct, n = 65536, m = n/8, signs",
        A,
        ensembles.sparse_signal(2**16, 1200, "signs", rng=rng),
    )


def others(quick: bool, rng: np.random.Generator) -> Iterator[Planted]:
    """Yield sparse matrices, and operators whose rows are not orthonormal."""
    for shape in [(2000, 10_000), (10_000, 50_000)] + [(100_000, 500_000)] * (not quick):
        m, n = harness.vary(rng, *shape)
        for name in ("sparse_signed", "expander"):
            A = ensembles.MATRICES[name](m, n, rng=rng)
            yield f"{name} {m}x{n}", A, ensembles.sparse_signal(n, m // 10, rng=rng)
    n = 2**16
    x = ensembles.sparse_signal(n, n // 32, rng=rng)
    yield f"partial_circulant, n = {n}", ensembles.partial_circulant(n // 4, n, rng=rng), x
    yield f"partial_toeplitz, n = {n}", ensembles.partial_toeplitz(n // 4, n, rng=rng), x
    gains = operators.Diagonal(rng.uniform(0.3, 1.7, n // 4))
    yield f"DCT with row gains, n = {n}", gains @ ensembles.partial_dct(n // 4, n, rng=rng), x


def case(name: str, A: Any, x: Array) -> harness.Case:
    """Race for the planted vector."""
    y = A @ x
    settings = [(2e-8, 1e-13), (1e-8, 1e-15), (1e-9, 1e-17)] * sparse.issparse(A)
    return harness.Case(
        name,
        lambda: sparsirls.recover(A, y).x,
        {
            "celer": [partial(peers.celer, sparse.csc_matrix(A), y, *s) for s in settings],
            "SPGL1": [partial(peers.spectral_gradient, A, y, tol) for tol in (3e-8, 1e-9)],
        },
        harness.near(x, 1e-7),
    )


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows."""
    yield harness.row("partial transforms", (case(*each) for each in transforms(quick, rng)))
    yield harness.row("sparse and other operators", (case(*each) for each in others(quick, rng)))
