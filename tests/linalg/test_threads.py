import subprocess
import sys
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


FIRST_IN_IS_FIRST_OUT = """
import threading
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from sparsirls.linalg.threads import all_threads_for, one_thread

def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def second():
    with one_thread():
        second_in.set()
        first_out.wait(10)
    seen.append(counts())
    with threadpool_limits(1):
        seen.append(counts())

second_in, first_out, before, seen = threading.Event(), threading.Event(), counts(), []
with one_thread():
    (thread := threading.Thread(target=second)).start()
    second_in.wait(10)
    with all_threads_for(10**12):
        seen.append(counts())
    seen.append(counts())
first_out.set()
thread.join()
assert [*seen, counts()] == [before, {1}, before, {1}, before], seen
"""


def test_the_first_call_may_end_before_the_second():
    # In a process of its own, because the tests' own limit would hold the setting.
    assert subprocess.run([sys.executable, "-c", FIRST_IN_IS_FIRST_OUT]).returncode == 0
