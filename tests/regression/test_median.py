import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from sparsirls import geometric_median


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_postgis_cases(data, scale):
    for case in json.loads((data / "regression/geometric_median_postgis.json").read_text()):
        found = geometric_median(scale * np.array(case["points"]), case["weights"]).x
        assert found / scale == pytest.approx(case["median"], abs=1e-8)


def test_an_obtuse_triangles_median_is_exactly_its_corner():
    points = np.array([[0.1, 0.2], [2.1, 1.33], [-1.9, 1.33]])  # just over 120 degrees
    assert np.array_equal(geometric_median(points).x, points[0])


def test_an_acute_triangles_median_is_its_fermat_point():
    assert geometric_median([[-1, 0], [1, 0], [0, 0.58]]).x == pytest.approx([0, 3**-0.5], abs=1e-8)


@given(
    st.integers(0, 9999),
    st.integers(1, 30),
    st.integers(1, 4),
    st.sampled_from([1, 1e-3]),
    st.booleans(),
)
def test_no_point_is_better(seed, n, d, flatness, weighted):
    rng = np.random.default_rng(seed)
    points = rng.standard_t(2, (n, d)) * flatness ** np.minimum(np.arange(d), 1)
    weights = rng.random(n) if weighted else np.ones(n)

    def cost(x):
        return weights @ np.linalg.norm(points - x, axis=1)

    result = geometric_median(points, weights)
    rivals = [optimize.minimize(cost, result.x, method="Nelder-Mead").x, *points]
    assert cost(result.x) <= min(map(cost, rivals)) * (1 + 1e-9)
    assert result.objective == pytest.approx(cost(result.x))


def test_a_point_so_far_that_it_swamps_the_sum_still_pulls_like_any_other():
    points = np.random.default_rng(0).standard_normal((100, 3))
    points[0, 0] = 1e20
    offsets = points - geometric_median(points).x
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    assert directions.sum(axis=0) == pytest.approx(0, abs=1e-6)
