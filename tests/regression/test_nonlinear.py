import numpy as np
import pytest
from scipy import optimize

from experiments import nist
from sparsirls import ConvergenceWarning
from sparsirls.regression import nonlinear


@pytest.mark.parametrize("name", nist.MODELS)
def test_nist_from_the_second_start(data, name):
    fit, certified, errors = nist.attempt(data / "nist_nonlinear", name, 2)
    assert fit.coef == pytest.approx(certified, rel=1e-4)
    assert fit.stderr == pytest.approx(errors, rel=1e-2)


def test_published_robust_curve(published):
    density, concentration, answer = published("dnase_nlrob")

    def logistic(x, top, middle, scale):
        return top / (1 + np.exp((middle - np.log(x)) / scale))

    fit = nonlinear(logistic, concentration, density, [3, 0, 1], "huber")
    assert fit.coef == pytest.approx(answer["coef"], rel=1e-5)
    assert fit.names == ["top", "middle", "scale"]


def decay(t, size, rate):
    return size * np.exp(-rate * t)


@pytest.mark.parametrize("p", [1, 1.5, 4, np.inf])
def test_powers_cannot_be_improved(p):
    t = np.linspace(0, 4, 40)
    y = decay(t, 3, 0.7) + 0.1 * np.random.default_rng(0).standard_t(2, 40)
    fit = nonlinear(decay, t, y, [1, 1], p)
    peer = optimize.minimize(
        lambda b: np.linalg.norm(y - decay(t, *b), p), [3, 0.7], method="Nelder-Mead", tol=1e-10
    )
    assert fit.coef == pytest.approx(peer.x, rel=1e-4)


@pytest.mark.parametrize("loss", ["l1", "bisquare", 0.5])
def test_outliers_are_ignored_in_any_units(loss):
    t = np.linspace(0, 4e6, 40)
    y = decay(t, 3e-9, 7e-7)
    y[[5, 20]] += 4e-9
    fit = nonlinear(decay, t, y, [1e-9, 1e-6], loss)
    assert fit.coef == pytest.approx([3e-9, 7e-7], rel=1e-6, abs=0)
    assert fit.predict([0]) == pytest.approx(3e-9, abs=0)


def test_parameters_without_separate_effects_are_no_success():
    t = np.arange(9.0)
    with pytest.warns(ConvergenceWarning, match="no separate effect"):
        nonlinear(lambda t, a, b: a * b * t, t, t + np.sin(t), [1, 2])
