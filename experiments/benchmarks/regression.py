"""Regression, to within 1e-8 of the same objective."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from geom_median.numpy import compute_geometric_median
from glum import GeneralizedLinearRegressor
from scipy import special
from sklearn import linear_model

import sparsirls
from experiments.benchmarks import harness
from sparsirls import regression
from sparsirls.core.arrays import Array

SHAPES = [(1000, 10), (200_000, 50), (2_000_000, 20)]
PEERS = ["statsmodels", "scikit-learn", "glum", "geom_median"]


def coefficients(fit: Any) -> Array:
    """Return the slopes, then the intercept, of our fit or a peer's."""
    if hasattr(fit, "coef_"):
        return np.append(fit.coef_, fit.intercept_)
    return fit.params if hasattr(fit, "params") else np.append(fit.coef, fit.intercept)


def case(
    name: str,
    ours: harness.Solve,
    objective: Callable[[Any], float],
    **peers: Any,
) -> harness.Case:
    """Accept whatever comes within 1e-8 of our objective."""
    least = objective(ours())
    listed = {peer: peers.get(peer.replace("-", "_"), []) for peer in PEERS}
    return harness.Case(name, ours, listed, lambda fit: objective(fit) <= least + 1e-8 * abs(least))


def huber_case(X: Array, y: Array, with_ones: Array) -> harness.Case:
    """scikit-learn estimates its scale another way, so it is held to its own objective."""
    ours = partial(regression.robust, X, y, intercept=True)
    settled = linear_model.HuberRegressor(alpha=0, tol=1e-9, max_iter=1000).fit(X, y)
    reference = ours()

    def accurate(fit: Any) -> bool:
        best, threshold = reference, 1.345 * reference.scale
        if hasattr(fit, "coef_"):
            best, threshold = settled, 1.35 * settled.scale_
        found, least = (
            special.huber(threshold, y - with_ones @ coefficients(f)).sum() for f in (fit, best)
        )
        return bool(found <= least * (1 + 1e-8))

    peers = dict.fromkeys(PEERS, ()) | {
        "scikit-learn": [
            partial(linear_model.HuberRegressor(alpha=0, tol=tol).fit, X, y)
            for tol in (1e-4 * len(y), 1e-5 * len(y), 1e-5)
        ],
        "statsmodels": [lambda: sm.RLM(y, with_ones).fit()],
    }
    return harness.Case("Huber", ours, peers, accurate)


def cases(n: int, k: int, rng: np.random.Generator) -> Iterator[harness.Case]:
    """Yield each model at one size."""
    X = rng.standard_normal((n, k))
    with_ones = sm.add_constant(X, prepend=False)
    signal = X @ rng.standard_normal(k) / np.sqrt(k) + 0.3
    y = signal + rng.standard_t(3, n)

    def predictor(fit: Any) -> Array:
        return with_ones @ coefficients(fit)

    for name, q in (("LAD", 0.5), ("quantile 0.9", 0.9)):
        yield case(
            name,
            partial(regression.quantile, X, y, q, intercept=True),
            lambda fit, q=q: (y - predictor(fit)) @ (q - (y < predictor(fit))),
            statsmodels=[
                lambda q=q, tol=tol: sm.QuantReg(y, with_ones).fit(q, p_tol=tol)
                for tol in (1e-5, 1e-6, 1e-7)
            ],
        )
    yield huber_case(X, y, with_ones)
    newton = {"solver": "newton-cholesky"}
    for family, response, cumulant, estimator in (
        (
            "binomial",
            rng.binomial(1, special.expit(signal)),
            partial(np.logaddexp, 0),
            partial(linear_model.LogisticRegression, C=np.inf, **newton),
        ),
        (
            "poisson",
            rng.poisson(np.exp(signal / 2)),
            np.exp,
            partial(linear_model.PoissonRegressor, alpha=0, **newton),
        ),
    ):
        by_glum = partial(GeneralizedLinearRegressor, family=family, alpha=0)
        yield case(
            family,
            partial(regression.glm, X, response, family, intercept=True),
            lambda fit, b=cumulant, y=response: (b(predictor(fit)) - y * predictor(fit)).sum(),
            scikit_learn=[
                partial(estimator(tol=tol).fit, X, response) for tol in (1e-3, 1e-4, 1e-6)
            ],
            glum=[partial(by_glum(gradient_tol=tol).fit, X, response) for tol in (1e-4, 1e-7)],
        )
    points = X + 5 * (rng.random((n, 1)) < 0.2)
    yield case(
        "geometric median",
        partial(sparsirls.geometric_median, points),
        lambda found: np.linalg.norm(
            points - (found.x if hasattr(found, "x") else found.median), axis=1
        ).sum(),
        geom_median=[partial(compute_geometric_median, points, ftol=1e-8, skip_typechecks=True)],
    )


def main(quick: bool, seed: int) -> None:
    """Print a table for each size, and the memory at the last."""
    for n, k in SHAPES[:2] if quick else SHAPES:
        listed = list(cases(n, k, np.random.default_rng(seed)))
        harness.run(f"Regression, {n} x {k}", listed)
    shares = (f"{c.name} {harness.peak_memory(c.ours) / (8 * n * k):.2f}" for c in listed)
    print(f"Peak extra memory, in copies of X: {', '.join(shares)}.")
