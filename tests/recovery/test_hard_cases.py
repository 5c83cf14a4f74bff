"""A random problem of each kind that is hard to finish, judged by the stress suites' peers."""

import numpy as np
import pytest

from experiments.stress import concave, convex
from sparsirls import recover
from tests.problems import highs, l1

CONVEX = {
    "sigma, tall": 5396,
    "sigma, ill-conditioned": 6563,
    "sigma, low rank and joint": 9020,
    "sigma, groups of 0/1 columns": 10933,
    "sigma, no positive fit": 3808,
    "sigma, only just no positive fit": 6851,
    "free columns that fit y": 18484,
    "free columns that nearly fit y": 479,
    "free columns that span everything, with lam": 4609,
    "free columns, with sigma": 8109,
}
CONCAVE = {
    "p = 0 with every group in": 136,
    "p = 0 with non-negative groups": 652,
    "repeated columns": 1225,
    "negative curvature": 2022,
}


@pytest.mark.parametrize("seed", CONVEX.values(), ids=CONVEX)
def test_convex(seed):
    assert convex.outcome(seed).startswith("right")


@pytest.mark.parametrize("seed", CONCAVE.values(), ids=CONCAVE)
def test_concave(seed):
    assert concave.outcome(seed) == "right"


def test_repeated_columns_do_not_share_a_value_under_a_concave_penalty():
    result = recover(np.hstack([np.eye(3), np.eye(3)]), [3, 0, 2], p=0.5, lam=0.1, x0=np.ones(6))
    assert result.support.size == 2


@pytest.mark.parametrize("tol", [0.5, 0.05])
def test_a_loose_tolerance_holds_for_a_dense_answer(tol):
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((30, 80)), rng.standard_normal(30)
    result = recover(A, y, tol=tol)
    assert result.certified
    assert (1 - tol) * l1(result.x) <= l1(highs(A, y))
