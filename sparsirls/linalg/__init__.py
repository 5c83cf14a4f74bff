"""Weighted least-squares solves. Only this package knows how A is stored."""

import numpy as np

# Iterations allocate arrays of the same sizes again and again. Freeing one large block teaches
# glibc to keep such memory instead of returning it each time, which can halve a solve's cost.
np.empty(30_000_000, np.uint8)
