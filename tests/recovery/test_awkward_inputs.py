"""Inputs on which solvers tend to give wrong answers or misleading errors."""

import numpy as np
import pytest

from sparsirls import ConvergenceWarning, Status, irls, recover
from tests.problems import assert_proven, error, highs, l1, planted

both_solvers = pytest.mark.parametrize("solve", [recover, irls])
sparse_or_not = pytest.mark.parametrize("k", [4, 35])


@both_solvers
@pytest.mark.parametrize("p", [1, 0.5])
@pytest.mark.parametrize(("a", "b"), [(1e-12, 1), (1e12, 1), (1, 1e-12), (1e-12, 1e12)])
def test_extreme_units(solve, p, a, b):
    A, x, y = planted()
    assert error(solve(a * A, b * y, p=p).x * a / b, x) < 1e-7


@sparse_or_not
def test_rows_in_different_units(k):
    A, _, y = planted(k=k)
    units = np.logspace(-12, 12, 40)
    result = recover(A * units[:, None], y * units)
    assert_proven(A * units[:, None], y * units, result)
    assert error(result.x, highs(A, y)) < 1e-8


@both_solvers
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_containers_and_layouts(solve):
    A, x, y = planted()
    frozen_A, frozen_y = A.copy(), y.copy()
    frozen_A.flags.writeable = frozen_y.flags.writeable = False
    strided = np.repeat(A, 2, axis=1)[:, ::2]
    for matrix in (A.tolist(), np.matrix(A), np.asfortranarray(A), frozen_A, strided):
        assert error(solve(matrix, frozen_y).x, x) < 1e-7
    assert error(solve(A, list(y)).x, x) < 1e-7
    column = solve(A, y[:, None], x0=x).x
    assert column.shape == (100, 1)
    assert error(column[:, 0], x) < 1e-7


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64])
def test_integer_patterns_do_not_overflow(dtype):
    A = np.random.default_rng(0).random((40, 100)) < 0.5
    x = np.zeros(100)
    x[[3, 50, 77]] = [120, 100, 30]
    assert error(recover(A.astype(dtype), (A @ x).astype(np.uint8)).x, x) < 1e-12


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("p", [1, 0.5])
def test_single_precision_gives_the_exact_support(p, complex_):
    A, x, _ = planted(100, 256, 20, complex_=complex_)
    dtype = np.complex64 if complex_ else np.float32
    A, x = A.astype(dtype), x.astype(dtype)
    result = recover(A, A @ x, p=p)
    assert result.x.dtype == dtype
    assert np.array_equal(result.support, np.flatnonzero(x))
    assert error(result.x, x) < 1e-6


def awkward_matrices():
    rng = np.random.default_rng(1)
    A = rng.standard_normal((40, 100))
    frequencies = np.arange(100) / 4
    return {
        "0/1 patterns": (A > 0) * 1.0,
        "large mean": A + 100,
        "column norms spread": A * np.logspace(-1, 1, 100),
        "zero columns": A * (np.arange(100) % 5 > 0),
        "repeated columns": np.hstack([A[:, :50], -A[:, :50]]),
        "coherent": np.cos(np.pi * np.outer(np.sort(rng.random(40)) * 3, frequencies)),
        "ties": rng.integers(-1, 2, (8, 100)) * 1.0,
        "repeated rows": np.vstack([A, A[:10]]),
        "zero row": np.vstack([A, np.zeros(100)]),
        "square": A[:, :40],
        "tall": A[:, :35],
        "tall, low rank": A[:, :20] @ A[:20, 20:55],
    }


@sparse_or_not
@pytest.mark.parametrize("kind", awkward_matrices())
def test_awkward_matrices_give_a_true_minimiser(kind, k):
    A = awkward_matrices()[kind]
    y = A @ planted(n=A.shape[1], k=k)[1]
    result = recover(A, y)
    assert_proven(A, y, result)
    assert l1(result.x) == pytest.approx(l1(highs(A, y)), rel=1e-7)


def test_p_below_one_uses_one_of_two_equal_columns():
    A, x, y = planted()
    result = recover(np.hstack([A, A]), y, p=0.5)
    assert result.support.size == 6
    assert error(result.x[:100] + result.x[100:], x) < 1e-10


@both_solvers
@pytest.mark.parametrize("p", [1, 0])
@pytest.mark.parametrize("kind", ["repeated rows", "square", "tall"])
def test_redundant_equations_are_solved(solve, p, kind):
    A = awkward_matrices()[kind]
    x = planted(n=A.shape[1], k=4 if kind == "repeated rows" else 35)[1]
    assert error(solve(A, A @ x, p=p).x, x) < 1e-7


@both_solvers
@pytest.mark.parametrize("kind", ["repeated rows", "zero row", "tall"])
def test_inconsistent_equations_are_infeasible(solve, kind):
    A = awkward_matrices()[kind]
    with pytest.warns(ConvergenceWarning, match="noise level"):
        result = solve(A, np.arange(len(A)))
    assert result.status is Status.INFEASIBLE
    assert not result.certified


@both_solvers
def test_zero_data(solve):
    result = solve(planted()[0], np.zeros(40))
    assert result.converged
    assert np.array_equal(result.x, np.zeros(100))
    with pytest.warns(ConvergenceWarning, match="A is zero"):
        solve(np.zeros((2, 3)), [1, 2])


@pytest.mark.parametrize("p", [1, 0.5])
def test_small_entries_are_found_beside_large_ones(p):
    A, x, _ = planted(100, 256, 20)
    x[x != 0] = np.logspace(0, -8, 20)
    np.testing.assert_allclose(recover(A, A @ x, p=p).x, x, rtol=1e-6)


@pytest.mark.parametrize("digits", [4, 6, 8, 10, 12])
def test_data_saved_with_few_digits(digits):
    A, x, y = planted(100, 256, 15)
    y = y.round(digits)
    result = recover(A, y)
    assert_proven(A, y, result)
    assert error(result.x, x) < 30 * 10.0**-digits


def test_a_real_matrix_times_a_complex_basis_keeps_phase():
    sensing, x, _ = planted()
    x = x * np.exp(1j * np.arange(100))
    for A in (sensing, sensing @ np.fft.fft(np.eye(100))):
        assert error(recover(A, A @ x).x, x) < 1e-12


A, _, y = planted()


@both_solvers
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"A": np.where(A > 0.4, np.nan, A)}, "A has NaN"),
        ({"A": np.hstack([A, np.full((40, 1), np.inf)])}, r"A has NaN or infinity at \[0, 100\]"),
        ({"y": np.append(y[1:], np.inf)}, r"y has NaN or infinity at \[39\]"),
        ({"y": np.ma.masked_less(y, 0)}, "y has masked"),
        ({"y": y[1:]}, r"y must have shape \(40,\)"),
        ({"A": A.T}, "as A has 100 rows"),
        ({"A": y}, "A must be a matrix"),
        ({"A": np.zeros((40, 0))}, "A is empty"),
        ({"A": [[1, 2], [3]]}, "A is ragged"),
        ({"A": "A.csv"}, "A must hold numbers"),
        ({"y": None}, "y must hold numbers"),
        ({"p": 1.5}, "0 <= p <= 1"),
        ({"p": np.nan}, "0 <= p <= 1"),
        ({"p": "1"}, "p must be a real number"),
        ({"x0": np.ones(3)}, "x0 must have the shape"),
        ({"x0": np.ones(100) * 1j}, "x0 is complex"),
        ({"tol": 0}, "tol must"),
        ({"max_iter": 0}, "max_iter must"),
        ({"callback": 3}, "callback must"),
    ],
)
def test_bad_arguments_are_named(solve, change, words):
    with pytest.raises((ValueError, TypeError), match=words):
        solve(**{"A": A, "y": y, **change})


def test_repeated_rows_do_not_make_a_dense_fit_look_sparse():
    A, _, y = planted(20, 100, 20)
    with pytest.warns(ConvergenceWarning, match="not_sparse"):
        recover(np.vstack([A] * 3), np.tile(y, 3), p=0.5)
