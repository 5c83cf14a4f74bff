"""Regression, to within 1e-8 of the same objective."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from geom_median.numpy import compute_geometric_median
from glum import GeneralizedLinearRegressor
from scipy import optimize, signal, special
from sklearn import linear_model

import sparsirls
from experiments.benchmarks import harness
from experiments.benchmarks.harness import Solve
from sparsirls import regression
from sparsirls.core.arrays import Array

SHAPES = [(1000, 10), (200_000, 50), (2_000_000, 20)]
Peers = dict[str, list[Solve]]
Cases = Iterator[tuple[str, harness.Case]]


def coefficients(fit: Any) -> Array:
    """Return the slopes, then the intercept, of our fit or a peer's."""
    if isinstance(fit, np.ndarray):
        return fit
    if hasattr(fit, "coef_"):
        return np.append(fit.coef_, fit.intercept_)
    return fit.params if hasattr(fit, "params") else np.append(fit.coef, fit.intercept)


class Table:
    """Predictors, with a linear signal in them and a heavy-tailed response."""

    def __init__(self, n: int, k: int, rng: np.random.Generator) -> None:
        self.name, self.rng, self.X = f"{n}x{k}", rng, rng.standard_normal((n, k))
        self.with_ones = sm.add_constant(self.X, prepend=False)
        self.signal = self.X @ rng.standard_normal(k) / np.sqrt(k) + 0.3
        self.y = self.signal + rng.standard_t(3, n)

    def fitted(self, fit: Any) -> Array:
        return self.with_ones @ coefficients(fit)

    def case(self, ours: Solve, objective: Callable[[Any], float], peers: Peers) -> harness.Case:
        """Accept whatever comes within 1e-8 of our objective."""
        least = objective(ours())
        level = least + 1e-8 * abs(least)
        return harness.Case(self.name, ours, peers, lambda fit: objective(fit) <= level)


def quantiles(table: Table) -> Cases:
    """Yield LAD and an upper quantile."""

    def by_statsmodels(q: float, tol: float) -> Any:
        return sm.QuantReg(table.y, table.with_ones).fit(q, p_tol=tol)

    def loss(q: float, fit: Any) -> float:
        residuals = table.y - table.fitted(fit)
        return residuals @ (q - (residuals < 0))

    for q in (0.5, 0.9):
        ours = partial(regression.quantile, table.X, table.y, q, intercept=True)
        peers = {"statsmodels": [partial(by_statsmodels, q, tol) for tol in (1e-5, 1e-6, 1e-7)]}
        yield "LAD and `quantile`", table.case(ours, partial(loss, q), peers)


def powers(table: Table) -> Cases:
    """Yield lp for p = 1.5, 3 and infinity."""
    X, y = table.with_ones, table.y

    def loss(p: float, fit: Any) -> float:
        return np.linalg.norm(y - table.fitted(fit), p)

    def by_lbfgs(p: float, tol: float) -> Array:
        def mean_and_gradient(b: Array) -> tuple[float, Array]:
            residuals = X @ b - y
            slopes = np.sign(residuals) * np.abs(residuals) ** (p - 1) / len(y)
            return slopes @ residuals, p * (slopes @ X)

        start = np.zeros(X.shape[1])
        return optimize.minimize(mean_and_gradient, start, jac=True, method="L-BFGS-B", tol=tol).x

    def by_highs() -> Array:
        rows = np.column_stack([np.vstack([X, -X]), -np.ones(2 * len(y))])
        cost = np.eye(X.shape[1] + 1)[-1]
        return optimize.linprog(cost, rows, np.append(y, -y), bounds=(None, None)).x[:-1]

    ours = partial(regression.lp, table.X, y, intercept=True)
    for p in (1.5, 3):
        peers = {"L-BFGS": [partial(by_lbfgs, p, tol) for tol in (1e-7, 1e-9, 1e-12)]}
        yield "`lp`, p = 1.5 and 3", table.case(partial(ours, p), partial(loss, p), peers)
    case = table.case(partial(ours, np.inf), partial(loss, np.inf), {"HiGHS": [by_highs]})
    yield "`lp`, p infinite", case


def robust(table: Table) -> Cases:
    """Yield Huber's fit and Tukey's. scikit-learn has another scale, and so its own optimum."""
    X, y = table.X, table.y
    ours = partial(regression.robust, X, y, intercept=True)
    settled = linear_model.HuberRegressor(alpha=0, tol=1e-9, max_iter=1000).fit(X, y)
    reference = ours()

    def accurate(fit: Any) -> bool:
        best, threshold = reference, 1.345 * reference.scale
        if hasattr(fit, "coef_"):
            best, threshold = settled, 1.35 * settled.scale_
        found, least = (special.huber(threshold, y - table.fitted(f)).sum() for f in (fit, best))
        return bool(found <= least * (1 + 1e-8))

    tols = (1e-4 * len(y), 1e-5 * len(y), 1e-5)
    hubers = [partial(linear_model.HuberRegressor(alpha=0, tol=tol).fit, X, y) for tol in tols]
    peers = {"scikit-learn": hubers, "statsmodels": [lambda: sm.RLM(y, table.with_ones).fit()]}
    yield "`robust`, Huber", harness.Case(table.name, ours, peers, accurate)

    tukey = sm.robust.norms.TukeyBiweight()
    peers = {"statsmodels": [lambda: sm.RLM(y, table.with_ones, tukey).fit(conv="coefs", tol=1e-5)]}
    yield "`robust`, bisquare", same_coefficients(table, partial(ours, "bisquare"), peers)


def same_coefficients(table: Table, ours: Solve, peers: Peers) -> harness.Case:
    """Accept coefficients within 1e-3 of ours, where the peer's details differ."""
    near = harness.near(coefficients(ours()), 1e-3)
    return harness.Case(table.name, ours, peers, lambda fit: near(coefficients(fit)))


def generalised(table: Table) -> Cases:
    """Yield logistic and Poisson fits, and autocorrelated errors."""
    X, rng, newton = table.X, table.rng, {"solver": "newton-cholesky"}
    logistic = partial(linear_model.LogisticRegression, C=np.inf, **newton)
    poisson = partial(linear_model.PoissonRegressor, alpha=0, **newton)

    def loss(cumulant: Callable[[Array], Array], y: Array, fit: Any) -> float:
        return (cumulant(table.fitted(fit)) - y * table.fitted(fit)).sum()

    for family, y, cumulant, estimator in (
        ("binomial", rng.binomial(1, special.expit(table.signal)), special.softplus, logistic),
        ("poisson", rng.poisson(np.exp(table.signal / 2)), np.exp, poisson),
    ):
        by_glum = partial(GeneralizedLinearRegressor, family=family, alpha=0)
        peers = {
            "scikit-learn": [partial(estimator(tol=tol).fit, X, y) for tol in (1e-3, 1e-4, 1e-6)],
            "glum": [partial(by_glum(gradient_tol=tol).fit, X, y) for tol in (1e-4, 1e-7)],
        }
        ours = partial(regression.glm, X, y, family, intercept=True)
        yield f"`glm`, {family}", table.case(ours, partial(loss, cumulant, y), peers)

    y = table.signal + 0.1 * signal.lfilter([1], [1, -0.6], rng.standard_normal(len(X)))
    peers = {"statsmodels": [lambda: sm.GLSAR(y, table.with_ones, 1).iterative_fit(20)]}
    ours = partial(regression.fgls, X, y, "ar1", intercept=True)
    yield "`fgls`", same_coefficients(table, ours, peers)


def median(table: Table) -> Cases:
    """Yield the geometric median of contaminated points."""
    points = table.X + 5 * (table.rng.random((len(table.X), 1)) < 0.2)

    def distances(found: Any) -> float:
        centre = found.x if hasattr(found, "x") else found.median
        return np.linalg.norm(points - centre, axis=1).sum()

    peer = partial(compute_geometric_median, points, ftol=1e-8, skip_typechecks=True)
    ours = partial(sparsirls.geometric_median, points)
    yield "`geometric_median`", table.case(ours, distances, {"geom_median": [peer]})


def curves(n: int, rng: np.random.Generator) -> Cases:
    """Yield a damped wave, by least squares and under Huber's loss at our scale."""

    def wave(t: Array, height: float, decay: float, frequency: float, level: float) -> Array:
        return height * np.exp(-decay * t) * np.cos(frequency * t) + level

    t, start = np.linspace(0, 4, n), [2, 1, 2.7, 0.1]
    y = wave(t, 3, 0.7, 3, 0.5) + 0.05 * rng.standard_t(3, n)
    by_scipy = partial(optimize.curve_fit, wave, t, y, start)
    for loss in ("l2", "huber"):
        ours = partial(regression.nonlinear, wave, t, y, start, loss)
        options = {"method": "trf", "loss": loss, "f_scale": 1.345 * ours().scale}
        peer = by_scipy if loss == "l2" else partial(by_scipy, **options)
        peers = {"curve_fit": [lambda peer=peer: peer()[0]]}
        case = harness.Case(
            f"{n} points", lambda f=ours: f().coef, peers, harness.near(ours().coef)
        )
        yield f"`nonlinear`, {loss}", case


def cases(quick: bool, rng: np.random.Generator) -> Cases:
    """Yield each model at each size."""
    for shape in SHAPES[:2] if quick else SHAPES:
        table = Table(*harness.vary(rng, *shape), rng)
        for models in (quantiles, powers, robust, generalised, median):
            yield from models(table)
    for n in harness.vary(rng, 200, 200_000):
        yield from curves(n, rng)


def findings(quick: bool, rng: np.random.Generator) -> harness.Findings:
    """Yield the rows."""
    return harness.rows(cases(quick, rng))
