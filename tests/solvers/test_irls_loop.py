import itertools

import numpy as np
import pytest

from sparsirls import schedules
from sparsirls.core.namespace import namespace, to_host
from sparsirls.solvers.irls import reweighted
from tests.devices import on_device
from tests.problems import error, planted


class Entries:
    def magnitudes(self, x):
        return abs(x)

    def weights(self, x, penalty):
        return penalty.weights(abs(x))


@pytest.mark.parametrize(
    "schedule",
    [schedules.DDFG(12), schedules.Kummerle(12), schedules.LaiXuYin(), schedules.Geometric(0.8)],
    ids=str,
)
def test_schedules_recover_a_sparse_vector_on_another_device(schedule):
    A, truth, y = planted(m=40, n=80, k=5)
    A, y = on_device(A), on_device(y)
    xp = namespace(y)

    def solve(x, weights):
        scaled = A / weights
        return xp.linalg.solve(scaled @ A.T, y) @ scaled

    first = xp.linalg.solve(A @ A.T, y) @ A
    iterates = reweighted(first, Entries(), schedule, solve, p=1, scale=1, equations=40)
    errors = (error(to_host(iterate.x), truth) for iterate in itertools.islice(iterates, 300))
    assert any(size < 1e-5 for size in errors)


def test_the_same_loop_completes_a_matrix_of_low_rank():
    rng = np.random.default_rng(0)
    truth, known = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 30)), rng.random((20, 30)) < 0.6

    class SingularValues:
        def magnitudes(self, X):
            return np.linalg.svd(X, compute_uv=False)

        def weights(self, X, penalty):
            U, values, _ = np.linalg.svd(X, full_matrices=False)
            return U / penalty.weights(values) @ U.T

    def solve(X, D):
        columns = zip(known.T, truth.T, strict=True)
        return np.array([D[:, k] @ np.linalg.solve(D[k][:, k], y[k]) for k, y in columns]).T

    schedule = schedules.Geometric(0.7, floor=0)
    iterates = reweighted(
        truth * known, SingularValues(), schedule, solve, p=0, scale=30, equations=9
    )
    assert any(error(iterate.x, truth) < 1e-4 for iterate in itertools.islice(iterates, 60))
