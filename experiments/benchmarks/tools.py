"""Diagnostics and operators, beside PyLops or the plain code that a user would write."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import pylops
from pylops import signalprocessing
from scipy.optimize import linprog

from experiments.benchmarks import harness
from experiments.benchmarks.harness import Case, Solve
from sparsirls import diagnostics, ensembles, operators
from sparsirls.core.arrays import Array


def same(name: str, ours: Solve, peer: str, theirs: Solve) -> Case:
    """Race for the same numbers."""
    return Case(name, ours, {peer: [theirs]}, harness.near(np.asarray(ours(), complex), 1e-9))


def plain_coherence(A: Array) -> float:
    unit = A / np.linalg.norm(A, axis=0)
    gram = unit.T @ unit
    np.fill_diagonal(gram, 0)
    return float(np.abs(gram).max())


def plain_babel(A: Array, k: int) -> float:
    unit = A / np.linalg.norm(A, axis=0)
    return float(np.sort(np.abs(unit.T @ unit))[:, -k - 1 : -1].sum(axis=1).max())


def plain_rip(A: Array, k: int) -> float:
    blocks = (A[:, support] for support in itertools.combinations(range(A.shape[1]), k))
    return max(np.abs(np.linalg.eigvalsh(B.T @ B) - 1).max() for B in blocks)


def has_strict_dual(A: Array, x: Array) -> bool:
    """Minimise the largest correlation off the support, by a linear programme."""
    on, off = A[:, x != 0].T, np.vstack([A[:, x == 0].T, -A[:, x == 0].T])
    cost, ones = np.eye(len(A) + 1)[-1], np.ones((len(off), 1))
    bounds = np.hstack([off, -ones]), 0 * ones
    signs = np.pad(on, [(0, 0), (0, 1)]), np.sign(x[x != 0])
    return bool(linprog(cost, *bounds, *signs, bounds=(None, None)).fun < 1)


def checks(rng: np.random.Generator) -> Iterator[tuple[str, Case]]:
    """Yield the diagnostics."""
    for shape in [(60, 200), (500, 4000)]:
        m, n = harness.vary(rng, *shape)
        A, x = ensembles.gaussian(m, n, rng=rng), ensembles.sparse_signal(n, m // 8, rng=rng)
        for ours, peer, theirs, arguments in [
            (diagnostics.coherence, "plain NumPy", plain_coherence, (A,)),
            (diagnostics.babel, "plain NumPy", plain_babel, (A, 5)),
            (diagnostics.is_unique_minimiser, "HiGHS", has_strict_dual, (A, x)),
        ]:
            case = same(f"{m}x{n}", partial(ours, *arguments), peer, partial(theirs, *arguments))
            yield f"`{ours.__name__}`", case
    for k in (2, 4):
        m, n = harness.vary(rng, 20, 40)
        A = ensembles.gaussian(m, n, rng=rng)
        ours, theirs = partial(diagnostics.rip_exact, A, k), partial(plain_rip, A, k)
        yield "`rip_exact`", same(f"{m}x{n}, k = {k}", ours, "plain NumPy", theirs)


def products(rng: np.random.Generator) -> Iterator[tuple[str, Case]]:
    """Yield a product with each operator and then its adjoint."""
    for side in harness.vary(rng, 8, 64):
        shape = (16 * side, 16 * side)
        x, kernel = rng.standard_normal(np.prod(shape)), rng.standard_normal((9, 9))
        fourier = signalprocessing.FFT2D(shape, ifftshift_before=True, fftshift_after=True)
        for ours, theirs in [
            (operators.DCT(shape), signalprocessing.DCT(shape)),
            (operators.Fourier(shape), fourier),
            (operators.Wavelet(shape), signalprocessing.DWT2D(shape, wavelet="db4", level=4)),
            (operators.FiniteDifferences(shape), pylops.Gradient(shape, kind="forward")),
            (operators.Convolution(kernel, shape), signalprocessing.Convolve2D(shape, kernel)),
        ]:
            calls = [lambda A=A, x=x: A.rmatvec(A.matvec(x)) for A in (ours, theirs)]
            name = f"{type(ours).__name__}, {shape[0]}x{shape[1]}"
            # Their boundaries differ from ours, so only the time is compared.
            yield "operators", Case(name, calls[0], {"PyLops": calls[1:]}, lambda _: True)


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows."""
    return harness.rows(itertools.chain(checks(rng), products(rng)))
