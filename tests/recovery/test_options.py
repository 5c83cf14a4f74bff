import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from experiments.reference import Reference
from sparsirls import ConvergenceWarning, Status, ensembles, irls, lam_path, recover
from sparsirls.schedules import Kummerle, LaiXuYin
from tests.problems import error, highs, l1, normal, planted

FLAGS = ["weights", "groups", "joint", "nonneg", "real", "outliers"]
COMBINATIONS = [c for size in (0, 1, 2, 6) for c in itertools.combinations(FLAGS, size)]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("form", [{}, {"lam": 0.05}, {"sigma": 0.3}], ids=str)
@pytest.mark.parametrize("flags", COMBINATIONS, ids="+".join)
def test_every_combination_matches_cvxpy(flags, form, complex_):
    rng = np.random.default_rng(COMBINATIONS.index(flags))
    A = normal(rng, (12, 36), complex_) / np.sqrt(12)
    x = rng.random((36, 3) if "joint" in flags else 36)
    x[rng.choice([3, 30]) :] = 0
    options = dict.fromkeys(flags, True) | form
    if "groups" in flags:
        options["groups"] = rng.permutation(36) // 3
    if "weights" in flags:
        options["weights"] = np.append(0, rng.uniform(0.2, 2, 11 if "groups" in flags else 35))
    result = recover(A, A @ x, **options)
    reference = Reference(A, A @ x, **options)
    assert result.certified
    assert reference.value(result) == pytest.approx(reference.minimum(), rel=1e-6)
    if form:
        assert result.support.size < 36


def noisy(m=100, n=256, k=10, seed=0, level=0.01):
    A, x, _ = planted(m, n, k, seed)
    x += 0.3 * np.sign(x)
    return A, x, A @ x + level * np.random.default_rng(seed + 1).standard_normal(m)


def test_lam_on_an_orthogonal_matrix_is_soft_thresholding():
    Q = ensembles.orthonormal_rows(30, 30, rng=0)
    v = np.linspace(-2, 2, 30)
    assert recover(Q, Q @ v, lam=0.5).x == pytest.approx(np.sign(v) * np.maximum(abs(v) - 0.5, 0))


@pytest.mark.parametrize("p", [0, 0.3, 0.5, 0.9])
def test_p_below_one_on_an_orthogonal_matrix_is_the_global_minimum(p):
    Q = ensembles.orthonormal_rows(30, 30, rng=0)
    v, grid = np.linspace(-2, 2, 30), np.linspace(-2, 2, 40001).round(12)
    costs = (v[:, None] - grid) ** 2 / 2 + 0.4 * (grid != 0) * abs(grid) ** p
    assert recover(Q, Q @ v, p=p, lam=0.4).x == pytest.approx(grid[costs.argmin(axis=1)], abs=1e-4)


@pytest.mark.parametrize("p", [0, 0.5])
@pytest.mark.parametrize("form", ["lam", "sigma", "noise_std"])
def test_p_below_one_beats_l1_under_noise(form, p):
    A, x, y = noisy(k=20)
    level = {"lam": 0.004, "sigma": 0.11, "noise_std": 0.01}[form]
    result = recover(A, y, p=p, **{form: level})
    assert result.converged
    assert not result.certified
    assert np.array_equal(result.support, np.flatnonzero(x))
    assert error(result.x, x) < 0.8 * error(recover(A, y, sigma=0.11).x, x)
    if form == "lam":
        on = result.x[result.support]
        slopes = level * p * np.sign(on) * abs(on) ** (p - 1)
        assert A[:, result.support].T @ (y - A @ result.x) == pytest.approx(slopes, abs=1e-8)
    if form == "sigma":
        assert result.residual_norm <= level


@given(st.integers(-12, 12), st.integers(-12, 12), st.sampled_from([1, 0.5]))
def test_noisy_answers_do_not_depend_on_units(a, b, p):
    A, _, y = noisy(40, 100, 4)
    a, b = 10.0**a, 10.0**b
    levels = {"sigma": (0.07, b), "lam": (0.02, b * b * (a / b) ** p), "noise_std": (0.01, b)}
    for name, (level, factor) in levels.items():
        scaled = recover(a * A, b * y, p=p, **{name: level * factor})
        assert error(scaled.x * a / b, recover(A, y, p=p, **{name: level}).x) < 1e-6


@pytest.mark.parametrize("k", [5, 35])
@pytest.mark.parametrize("level", [1e-5, 1e-7, 1e-9, 1e-11, 1e-14])
def test_tiny_sigma_and_lam_approach_basis_pursuit(level, k):
    A, _, y = planted(k=k)
    bounded, penalised = recover(A, y, sigma=level), recover(A, y, lam=level)
    assert bounded.certified
    assert penalised.certified
    assert np.linalg.norm(A @ bounded.x - y) <= level + 1e-15
    assert max(error(r.x, highs(A, y)) for r in (bounded, penalised)) < 300 * level + 1e-8


def test_enough_noise_explains_everything():
    A, _, y = planted()
    for level in ({"sigma": np.linalg.norm(y)}, {"lam": abs(A.T @ y).max() * 1.0001}):
        result = recover(A, y, **level)
        assert result.certified
        assert not result.x.any()


def test_constraints_that_nothing_meets():
    A = np.abs(planted()[0])
    for matrix, options in [
        (A, {"nonneg": True}),
        (A, {"nonneg": True, "sigma": 1}),
        (A[:, :5], {"sigma": 0.1}),
    ]:
        with pytest.warns(ConvergenceWarning, match="No x"):
            assert recover(matrix, -np.ones(40), **options).status is Status.INFEASIBLE


def test_zero_weights_leave_a_known_support_free():
    A, x, y = planted(k=30)
    weights = np.ones(100)
    weights[np.flatnonzero(x)[:27]] = 0
    assert error(highs(A, y), x) > 0.1
    assert error(recover(A, y, weights=weights).x, x) < 1e-10


def test_groups_in_each_spelling():
    A, x = ensembles.gaussian(40, 100, rng=0), ensembles.block_sparse_signal(100, 2, 5, rng=0)
    labels = np.arange(100) // 5
    for groups in (
        5,
        labels,
        [f"g{label}" for label in labels],
        np.arange(100).reshape(20, 5).tolist(),
    ):
        assert error(recover(A, A @ x, groups=groups).x, x) < 1e-10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("p", [1, 0.5])
def test_outliers_are_found(p, form):
    A, x, y = planted(100, 256, 8)
    errors = np.zeros(100)
    errors[[3, 40, 77]] = [1e4, -50, 2]
    result = recover(form(A), y + errors, p=p, outliers=True)
    assert error(result.x, x) < 1e-9
    assert error(result.outliers, errors) < 1e-12


@pytest.mark.parametrize("snapshots", [8, 200])
def test_directions_of_arrival_from_complex_snapshots(snapshots):
    rng = np.random.default_rng(0)
    angles = np.arange(-60, 61, 2)
    A = np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(angles))))
    X = np.zeros((angles.size, snapshots), complex)
    X[[10, 31, 38]] = normal(rng, (3, snapshots), True)
    assert error(recover(A, A @ X, joint=True).x, X) < 1e-9
    result = recover(A, ensembles.add_noise(A @ X, 20, rng=rng), joint=True, noise_std="auto")
    assert list(result.support) == [10, 31, 38]


def test_debias_is_least_squares_on_the_support():
    A, _, y = noisy()
    support = recover(A, y, lam=0.1).support
    result = recover(A, y, lam=0.1, debias=True)
    assert result.x[support] == pytest.approx(np.linalg.lstsq(A[:, support], y)[0])
    assert not result.certified
    shrunk = recover(A, y, noise_std=0.01, debias=False)
    assert shrunk.certified
    assert l1(shrunk.x[support]) < l1(result.x)


@pytest.mark.parametrize(("noise_std", "bound"), [(0.01, 1.2), ("auto", 1.5)])
@pytest.mark.parametrize(("m", "n", "k"), [(40, 100, 4), (100, 256, 15), (100, 1000, 8)])
def test_estimates_are_nearly_as_good_as_knowing_the_support(m, n, k, noise_std, bound):
    ratios, levels = [], []
    for seed in range(15):
        A, x, y = noisy(m, n, k, seed)
        result = recover(A, y, noise_std=noise_std)
        oracle = np.linalg.lstsq(A[:, x != 0], y)[0]
        ratios.append(error(result.x, x) / error(oracle, x[x != 0]))
        levels.append(result.noise_std)
    assert np.median(ratios) <= bound
    assert np.median(levels) == pytest.approx(0.01, rel=0.1)


def test_auto_on_clean_data_and_on_pure_noise():
    A, x, y = planted()
    assert error(recover(A, y, noise_std="auto").x, x) < 1e-10
    assert (
        recover(A, np.random.default_rng(1).standard_normal(40), noise_std="auto").support.size == 0
    )


@pytest.mark.parametrize("noise_std", [0.02704 / np.sqrt(197), "auto"])
def test_sparco_902(data, noise_std):
    from scipy.io import loadmat

    stored = loadmat(data / "sparco/Id902_LASSO.mat")
    result = recover(stored["A_BP"], stored["b"], noise_std=noise_std)
    assert list(result.support) == [656, 725, 979]
    assert result.x[result.support, 0] == pytest.approx([0.42677, -0.43748, 0.87768], abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"nonneg": True}, {"groups": 2}, {"outliers": True}])
def test_path_matches_cold_solves_with_less_work(options):
    A, _, y = noisy()
    path = lam_path(A, y, 12, **options)
    cold = [recover(A, y, lam=lam, **options) for lam in path.lams]
    assert error(path.x, np.array([result.x for result in cold])) < 1e-6
    assert abs(path.x[0]).max() < 1e-12 < abs(path.x[1]).max()
    assert sum(r.n_matvec for r in path.results) < sum(r.n_matvec for r in cold)
    assert len(path.plot().lines) == path.x.any(axis=0).sum()


@pytest.mark.parametrize("p", [1, 0.5])
def test_lai_xu_yin_matches_a_transcription(p):
    A, _, y = noisy(40, 100, 4)
    states = []
    result = irls(A, y, p=p, lam=0.06, schedule=LaiXuYin(eps0=1.0), callback=states.append)
    x, eps = np.zeros(100), 1.0
    for state in states[:15]:
        x = np.linalg.solve(A.T @ A + np.diag(0.06 * p * (x**2 + eps**2) ** (p / 2 - 1)), A.T @ y)
        eps = min(eps, 0.9 * np.sort(abs(x))[::-1][20])
        assert error(state.x, x) < 1e-9
    assert error(result.x, recover(A, y, p=p, lam=0.06).x) < 1e-5


def test_kummerle_matches_a_transcription():
    A, truth, y = planted()
    states = []
    result = irls(A, y, schedule=Kummerle(6, eps0=1.0), callback=states.append)
    d, eps = np.ones(100), 1.0
    for state in states[:15]:
        x = d * (A.T @ np.linalg.solve(A * d @ A.T, y))
        eps = min(eps, np.sort(abs(x))[:-6].sum() / 100)
        d = np.maximum(abs(x), eps)
        assert error(state.x, x) < 1e-9
    assert error(result.x, truth) < 1e-8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sigma": 1, "lam": 1}, "sigma and lam"),
        ({"lam": 1, "noise_std": "auto"}, "lam and noise_std"),
        ({"debias": True}, "debias needs"),
        ({"sigma": -1}, "sigma must"),
        ({"lam": 0}, "lam must"),
        ({"noise_std": "guess"}, "noise_std"),
        ({"weights": -np.ones(100)}, "weights must be real and at least 0"),
        ({"weights": np.ones(100), "groups": 5}, "for each group, 20"),
        ({"groups": 7}, "must divide"),
        ({"groups": [[0, 1], [1, 2]]}, "no overlap"),
        ({"groups": [0, 1]}, "a label for each"),
        ({"nonneg": "yes"}, "nonneg must be True or False"),
    ],
)
def test_meaningless_options_are_refused_by_name(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        recover(*planted()[::2], **options)


def test_groups_of_one_keep_their_own_weights():
    A, _, y = noisy()
    order, weights = np.arange(256)[::-1], np.linspace(0.5, 2, 256)
    expected = recover(A, y, lam=0.02, weights=weights[order]).x
    assert error(recover(A, y, lam=0.02, groups=order, weights=weights).x, expected) < 1e-9


@pytest.mark.parametrize("options", [{}, {"noise_std": 1e-3}], ids=str)
@pytest.mark.parametrize("weight", [1e3, 1e12, 1e30])
def test_a_huge_weight_only_forbids_its_entry(weight, options):
    A, x, _ = noisy()
    weights = np.where(np.arange(256) == np.argmin(abs(x)), weight, 1)
    result = recover(A, A @ x, weights=weights, **options)
    assert np.array_equal(result.support, np.flatnonzero(x))


def test_noise_std_with_a_known_support_and_p_below_one():
    A, x, _ = noisy()
    assert error(recover(A, A @ x, p=0.5, noise_std=0.01, weights=x == 0).x, x) < 1e-10


@pytest.mark.parametrize("level", [0.05, "auto"])
def test_noise_is_not_magnified_by_groups_of_alike_columns(level):
    A = np.exp(-(((np.linspace(0, 150, 60)[:, None] - np.arange(150)) / 4) ** 2))
    for seed in range(8):
        x = ensembles.block_sparse_signal(150, 3, 3, rng=seed)
        y = A @ x + 0.05 * np.random.default_rng(seed).standard_normal(60)
        assert error(recover(A, y, groups=3, noise_std=level).x, x) < 2


def test_repeated_free_columns_do_not_drift_apart():
    A = [[1, 1, 1, -1, 0, 1, 1, 1, 1, 1], [-1, -1, -1, 1, 1, 0, 0, 0, 0, -1]]
    result = recover(A, [5, 0], lam=1, weights=[0, 1, 0, 1, 1, 2, 2, 1, 0, 0])
    assert result.residual_norm < 1e-12
    assert abs(result.x).max() <= 5 + 1e-12


def test_a_start_on_zero_columns():
    assert recover([[1, 0, 0]], [1], x0=[0, 1, 1]).x == pytest.approx([1, 0, 0])


def test_p_zero_with_lam_drops_what_other_columns_can_replace():
    A, x, _ = noisy(40, 100, 6)
    y = (A + 1) @ x + 0.002 * np.random.default_rng(0).standard_normal(40)
    assert np.array_equal(recover(A + 1, y, p=0, lam=1e-4).support, np.flatnonzero(x))
