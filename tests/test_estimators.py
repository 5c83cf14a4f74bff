import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparsirls import estimators
from tests.problems import planted


@pytest.mark.filterwarnings("ignore:aliased", "ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_lam_is_n_times_alpha(form):
    X, _, y = planted(300, 1000, 10)
    ours, peer = (
        estimators.SparseRegressor(lam=0.03).fit(form(X), y + 5),
        Lasso(0.03 / 300, tol=1e-12).fit(X, y + 5),
    )
    assert ours.predict(X) == pytest.approx(peer.predict(X))


def test_pipeline_and_grid_search():
    X, _, y = planted(100, 50, 4)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimators.SparseRegressor()),
        {"sparseregressor__lam": [0.01, 100]},
    )
    assert search.fit(X, y).best_params_ == {"sparseregressor__lam": 0.01}
    counts = np.random.default_rng(0).poisson(np.exp(y + 1))
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, counts)
    assert estimators.GLMRegressor("poisson").fit(X, counts).predict(X) == pytest.approx(
        peer.predict(X)
    )
