"""A random problem of each kind that is hard to finish, judged by the stress suites' peers."""

import pytest

from experiments.stress import convex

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


@pytest.mark.parametrize("seed", CONVEX.values(), ids=CONVEX)
def test_convex(seed):
    assert convex.outcome(seed).startswith("right")
