"""How time and memory grow when the data grow tenfold."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

import sparsirls
from experiments import pictures
from experiments.benchmarks import harness, noisy
from experiments.benchmarks.harness import Solve
from sparsirls import ensembles, imaging, operators, regression

Generator = np.random.Generator


def recovery(ensemble: Callable, m: int, n: int, rng: Generator, share: float = 0.0) -> Solve:
    A = ensemble(m, n, rng=rng)
    if not share:
        return partial(sparsirls.recover, A, A @ ensembles.sparse_signal(n, m // 10, rng=rng))
    y = noisy.planted(A, m // 10, rng)[0]
    return partial(sparsirls.recover, A, y, lam=share * np.abs(A.T @ y).max())


def dense(share: float, times: int, rng: Generator) -> Solve:
    m = round(1000 * times**0.5)
    return recovery(ensembles.gaussian, m, 5 * m, rng, share)


def structured(ensemble: Callable, times: int, rng: Generator) -> Solve:
    return recovery(ensemble, 25_000 * times, 100_000 * times, rng)


def many(times: int, rng: Generator) -> Solve:
    A = ensembles.gaussian(30, 80, rng=rng)
    X = [ensembles.sparse_signal(80, 5, rng=rng) for _ in range(1000 * times)]
    return partial(sparsirls.recover, A, A @ np.transpose(X))


def picture(times: int, rng: Generator) -> Solve:
    side = fft.next_fast_len(round(512 * times**0.5), real=True)
    A = operators.Fourier(imaging.masks.variable_density((side, side), 0.25, rng=rng))
    y = A @ np.pad(pictures.load("hopper"), (0, side), "symmetric")[:side, :side].ravel()
    return partial(imaging.reconstruct, A, y, real=True)


def line(fit: Callable, times: int, rng: Generator) -> Solve:
    X = rng.standard_normal((200_000 * times, 20))
    return partial(fit, X, rng.poisson(np.exp(X[:, 0] / 2)) + rng.random(len(X)))


JOBS = {
    "dense l1 at 1000x5000": partial(dense, 0.0),
    "`lam` at 1000x5000": partial(dense, 0.02),
    "a partial DCT of 100,000": partial(structured, ensembles.partial_dct),
    "a sparse matrix of 100,000 columns": partial(structured, ensembles.sparse_signed),
    "1,000 right-hand sides": many,
    "a 512 x 512 picture": picture,
    "LAD at 200,000x20": partial(line, regression.lp),
    "Huber at 200,000x20": partial(line, regression.robust),
    "a gamma fit at 200,000x20": partial(line, partial(regression.glm, family="gamma", link="log")),
}


def findings(quick: bool, rng: Generator) -> harness.Findings:
    """Yield a note for each job."""
    for name, job in JOBS.items():
        costs = []
        for times in (1, 10):
            solve = job(times, rng)
            with warnings.catch_warnings(action="ignore"):
                costs.append([harness.best_time(solve)[0], harness.peak_memory(solve)])
        slower, larger = np.divide(costs[1], costs[0])
        yield (
            f"Ten times the data of {name}: {slower:.0f} times the time, "
            f"and {larger:.0f} times the extra memory ({costs[1][1] / 1e6:.0f} MB)."
        )
