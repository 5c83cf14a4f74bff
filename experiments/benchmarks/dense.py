"""Dense basis pursuit, to a relative error of 1e-5 from the minimiser."""

from collections.abc import Iterator

import numpy as np

import sparsirls
from experiments.benchmarks import harness, peers
from sparsirls.core.arrays import Array

# Each shape with the k at which l1 recovery succeeds half the time.
SHAPES = [(100, 256, 34), (250, 1500, 57), (800, 4000, 195), (2000, 10000, 487)]
LOADS = {"easy": 0.35, "near": 0.9}
LAWS = {
    "Gaussian": lambda rng, k: rng.standard_normal(k),
    "signs": lambda rng, k: rng.choice([-1.0, 1.0], k),
    "wide": lambda rng, k: rng.choice([-1.0, 1.0], k) * 10 ** rng.uniform(-3, 0, k),
}


def problems(quick: bool, seed: int) -> Iterator[tuple[str, Array, Array]]:
    """Yield a name, A and y."""
    rng = np.random.default_rng(seed)
    for m, n, limit in SHAPES[:2] if quick else SHAPES:
        A = rng.standard_normal((m, n)) / np.sqrt(m)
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
        name,
        lambda: sparsirls.recover(A, y).x,
        peers.for_dense(A, y),
        lambda found: bool(np.linalg.norm(found - x) <= 1e-5 * np.linalg.norm(x)),
    )


def main(quick: bool, seed: int) -> None:
    """Print the times, then the peak memory."""
    harness.run("Dense l1", (case(*problem) for problem in problems(quick, seed)))
    share, name = max(
        (harness.peak_memory(lambda A=A, y=y: sparsirls.recover(A, y)) / A.nbytes, name)
        for name, A, y in problems(quick, seed)
    )
    print(f"Peak extra memory is at most {share:.2f} times A ({name}).")
