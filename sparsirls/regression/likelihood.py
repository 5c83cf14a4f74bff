"""Generalised linear models, by Fisher scoring with step control."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import TINY, Array, inner
from sparsirls.core.driver import Run, drive
from sparsirls.core.result import Status
from sparsirls.linalg.tall import Stepper, Tall
from sparsirls.linalg.threads import threads_for
from sparsirls.regression.design import Design, per_case, prepare, real_array
from sparsirls.regression.families import FAMILIES, LINKS, Family, Link, are_labels
from sparsirls.regression.fit import Fit, announced, linear_fit
from sparsirls.regression.newton import Terms, least_squares, newton

_BLOCK = 16_000  # cases at a time, which keeps the intermediate arrays in cache


def glm(
    X: Any,
    y: Any,
    family: str = "binomial",
    link: str | None = None,
    *,
    weights: Any = None,
    intercept: bool = False,
    offset: Any = None,
    trials: Any = None,
    tol: float = 1e-8,
    max_iter: int = 200,
) -> Fit:
    """Fit ``link(E y) = X coef + offset`` by maximum likelihood.

    Parameters
    ----------
    y
        For the binomial: zeros and ones, proportions, counts out of ``trials``, or two columns
        of successes and failures.
    family
        "gaussian", "binomial", "poisson", "gamma" or "inverse_gaussian".
    link
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared" or "sqrt",
        as the family allows. The default is the canonical one.

    Returns
    -------
    Fit
        With ``deviance``, ``loglik`` and ``dispersion``. If a predictor separates the responses
        no estimate exists, and the status is unbounded.

    Examples
    --------
    >>> fit = glm([0, 0, 1, 1], [1, 3, 4, 8], "poisson", intercept=True)
    >>> fit.predict([0, 1]).round(6)
    array([2., 6.])
    """
    tol, max_iter = checks.stopping(tol, max_iter)
    distribution = FAMILIES[checks.choice("family", family, FAMILIES)]
    link = checks.choice(f"link, for {family},", link or distribution.links[0], distribution.links)
    with threads_for(math.prod(np.shape(X))):
        design = prepare(X, weights, intercept)
        y, trials = _response(y, trials, family, design.weights.size)
        shift = None if offset is None else per_case("offset", offset, y.size)
        model = Likelihood(distribution, link, y, design.weights * trials, shift)
        run, stepper = maximise(design, model, tol, max_iter)

        mu = model.mean(design.X.times(run.last.x))
        if family == "binomial" and np.ndim(trials) == 0 and weights is not None and (y % 1).any():
            trials = design.weights  # weighted proportions are counts
        statistics = _statistics(design, model, mu, run.last.objective, trials)
        covariance = None
        if run.status is Status.CONVERGED and stepper.factor is not None:
            covariance = statistics["dispersion"] * design.covariance(stepper.factor)
        name = f"{family} model with {link} link"
        fit = linear_fit(
            name, design, run, y, covariance, None, mu, LINKS[link].inverse, **statistics
        )
    return announced(fit)


def _statistics(
    design: Design, model: "Likelihood", mu: Array, loss: float, trials: Any
) -> dict[str, float]:
    family, y, counts = model.family, model.y, model.weights
    deviance, dispersion = 2 * (loss - model.least()), 1.0
    if family.fixed_dispersion:
        repeats = counts if np.ndim(trials) == 0 else counts / np.maximum(trials, TINY)
        loglik = inner(repeats, family.log_constant(y, 1.0, trials)) - loss
    else:
        freedom = design.size - design.X.shape[1]
        pearson = inner(counts, (y - mu) ** 2 / family.variance(mu))
        dispersion = pearson / freedom if freedom > 0 else math.nan
        spread = max(deviance / design.size if family is FAMILIES["gaussian"] else dispersion, TINY)
        loglik = inner(counts, family.log_constant(y, spread, trials)) - loss / spread
    return {"deviance": deviance, "loglik": loglik, "dispersion": dispersion}


def _response(y: Any, trials: Any, family: str, n: int) -> tuple[Array, Any]:
    """Return y, as a proportion for the binomial, and the number of trials."""
    y = real_array("y", y)
    if family == "binomial" and y.shape == (n, 2) and trials is None:
        y, trials = y[:, 0], y.sum(axis=1)
    y = per_case("y", y, n)
    if trials is not None:
        if family != "binomial":
            raise ValueError(f"trials is for the binomial family, not for {family}")
        trials = per_case(
            "trials", np.broadcast_to(trials, n) if np.ndim(trials) == 0 else trials, n
        )
        if (y > trials).any():
            raise ValueError(f"y has more successes than trials at case {(y > trials).argmax()}")
        y = y / np.maximum(trials, TINY)
    low, high = FAMILIES[family].bounds
    closed = FAMILIES[family].fixed_dispersion
    if y.min() < low or y.max() > high or (y.min() == low and not closed):
        need = {
            "binomial": "labels 0 and 1, proportions, or counts with trials",
            "poisson": "counts, which cannot be negative",
        }
        raise ValueError(
            f"y runs from {y.min():g} to {y.max():g}, but the {family} family needs "
            f"{need.get(family, 'positive values')}"
        )
    return y, 1.0 if trials is None else trials


def _blocks(n: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, n, _BLOCK)]


@dataclass(frozen=True)
class Likelihood:
    """Minus the log-likelihood, as a loss on the linear predictor."""

    family: Family
    link_name: str
    y: Array
    weights: Array
    offset: Array | None = None

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    def mean(self, eta: Array) -> Array:
        """Return the mean that a linear predictor gives."""
        return self.link.inverse(eta if self.offset is None else eta + self.offset)

    def __call__(self, eta: Array) -> Terms:
        if eta.size <= _BLOCK:
            return self._terms(eta)
        total, pull, weights = 0.0, np.empty_like(eta), np.empty_like(eta)
        for rows in _blocks(eta.size):
            value, pull[rows], weights[rows] = self.on(rows)._terms(eta[rows])
            total += value
        return Terms(total, pull, weights)

    def _terms(self, eta: Array) -> Terms:
        eta = eta if self.offset is None else eta + self.offset
        mu, (low, high) = self.link.inverse(eta), self.family.bounds
        variance, pull = self.family.variance(mu), self.weights * (self.y - mu)
        canonical = self.link_name == self.family.links[0] and self.family.fixed_dispersion
        if not (low < mu.min() and mu.max() < high):
            value = math.inf
        elif canonical and self.link_name == "log":  # eta is the logarithm that the loss needs
            value = inner(self.weights, mu - self.y * eta)
        else:
            value = inner(self.weights, self.family.loss(self.y, mu))
        if canonical:
            return Terms(value, pull, self.weights * variance)
        slope = self.link.slope(eta, mu)
        return Terms(value, pull * slope / variance, self.weights * slope**2 / variance)

    def least(self) -> float:
        """Return the loss of a perfect fit."""
        low, high = self.family.bounds
        if self.family is FAMILIES["binomial"] and are_labels(self.y):
            return 0.0
        parts = (self.on(rows) for rows in _blocks(self.y.size))
        inside = (low + 1e-300, high - 1e-16)
        return sum(inner(p.weights, self.family.loss(p.y, np.clip(p.y, *inside))) for p in parts)

    def on(self, index: Array | slice) -> "Likelihood":
        """Return the loss of some of the cases."""
        offset = None if self.offset is None else self.offset[index]
        return replace(self, y=self.y[index], weights=self.weights[index], offset=offset)

    def escapes(self, image: Array) -> bool:
        """Say whether moving the predictor this way for ever would only improve the fit."""
        if not (self.link.saturates and self.family.fixed_dispersion):
            return False
        slack = 1e-7 * float(np.abs(image).max())
        top = 1.0 if self.link_name != "log" else math.inf
        for part in (slice(1000), slice(None)):  # the first few cases usually settle it
            y, move = self.y[part], image[part]
            harmed = ((move > slack) & (y < top)) | ((move < -slack) & (y > 0))
            if (harmed & (self.weights[part] > 0)).any():
                return False
        return slack > 1e-10


def maximise(design: Design, model: Likelihood, tol: float, max_iter: int) -> tuple[Run, Stepper]:
    """Maximise a likelihood. The stepper holds the factored information matrix."""

    def separation(step: Array, image: Array) -> str | None:
        return _separation_message(design, step) if model.escapes(image) else None

    stepper = Stepper(design.X)
    states = newton(stepper, model, _start(design.X, model), tol, separation)
    return drive(states, max_iter), stepper


def _start(X: Tall, model: Likelihood) -> Array:
    """Return coefficients that give every case a valid mean: a rough fit, or else a constant."""
    if X.sample is not None:
        index, sample = X.sample
        part = model.on(index)
        if part.weights.any():
            run = drive(newton(Stepper(sample), part, _start(sample, part), 0.03), 8)
            if run.status is Status.CONVERGED and (
                (model.link.saturates and model.family.bounds[1] != 1) or model.link_name == "logit"
            ):
                return run.last.x
    low, high = model.family.bounds
    average = inner(model.weights, model.y) / model.weights.sum()
    average = 0.5 if average in (low, high) else average
    offset = 0.0 if model.offset is None else model.offset
    with np.errstate(all="ignore"):
        level = model.link.forward(np.full_like(model.y, average))
        for eta in (
            model.link.forward((model.y + average) / 2) - offset,
            level - offset,
            level - np.max(offset),
        ):
            if np.isfinite(eta).all():
                b = least_squares(X, eta, model.weights)
                if math.isfinite(model(X.times(b)).value):
                    return b
    raise ValueError(
        f"no start gives valid means under the {model.link_name} link; try intercept=True"
    )


def _separation_message(design: Design, step: Array) -> str:
    given, p = design.given, len(design.names)
    spreads = given.max(axis=0) - given.min(axis=0)
    spreads = spreads if isinstance(spreads, np.ndarray) else spreads.toarray().ravel()
    shares = np.abs((design.to_coef @ step)[:p]) * spreads
    blamed = [
        design.names[j]
        for j in np.argsort(-shares)[:5]
        if shares[j] > max(0.25 * shares.max(), 1e-6)
    ]
    return (
        f"Separation: {', '.join(blamed) or 'the intercept'} can fit some responses perfectly, so "
        "the likelihood has no maximum. Drop or merge that column, or those cases."
    )
