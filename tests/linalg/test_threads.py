from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sparsirls import recover
from tests.problems import error, planted


def test_overlapping_calls_agree_and_leave_the_settings_alone():
    problems = [planted(seed=seed) for seed in range(40)]
    with threadpool_limits(2):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            errors = pool.map(lambda P: error(recover(P[0], P[2]).x, P[1]), problems)
        assert max(errors) < 1e-12
        with pytest.raises(ZeroDivisionError):
            recover(*problems[0][::2], callback=lambda state: 1 / 0)
        assert threadpool_info() == before
