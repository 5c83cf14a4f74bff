"""A random fit of each kind that is hard to finish, judged by the stress suite's peers."""

import pytest

from experiments.stress import regression

SEEDS = {"p near 1 with tiny residuals": 103565, "a scale that a leap overshoots": 107574}


@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_hard_fits(seed):
    assert regression.outcome(seed) == "right"
