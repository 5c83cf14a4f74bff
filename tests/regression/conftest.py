import json

import numpy as np
import pytest


@pytest.fixture
def published(data):
    """Return the predictors, the response and the published answer for a named fit."""
    answers = json.loads((data / "regression/answers.json").read_text())

    def load(name):
        table = np.loadtxt(data / "regression" / answers[name]["file"], delimiter=",", skiprows=1)
        return table[:, 1:], table[:, 0], answers[name]

    return load
