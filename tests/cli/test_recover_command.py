import numpy as np

from tests.problems import error, planted


def test_a_users_problem(run):
    A, x, y = planted()
    np.savez("problem.npz", A=A, y=y)
    assert run("recover problem.npz -o x.npy").exit_code == 0
    assert error(np.load("x.npy"), x) < 1e-12


def test_exit_codes_tell_bad_input_from_failure(run):
    np.savez("other.npz", M=np.eye(2))
    np.savez("inconsistent.npz", A=np.ones((2, 1)), y=[1, 2])
    outcome = run("recover other.npz")
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1)
    assert "M" in outcome.stderr
    assert run("recover inconsistent.npz").exit_code == 3
