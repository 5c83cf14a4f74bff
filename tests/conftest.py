import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_thread_per_worker():
    with threadpool_limits(1):
        yield


@pytest.fixture
def data():
    """The folder of outside test data."""
    folder = os.environ.get("SPARSIRLS_TEST_DATA")
    if not folder:
        pytest.skip("SPARSIRLS_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def no_figures_left_open():
    yield
    plt.close("all")
