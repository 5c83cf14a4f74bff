"""Random matrices and signals. ``rng`` is a seed or a NumPy generator."""

from sparsirls.ensembles.matrices import (
    MATRICES,
    complex_gaussian,
    expander,
    gaussian,
    orthonormal_rows,
    partial_circulant,
    partial_dct,
    partial_fourier,
    partial_hadamard,
    partial_toeplitz,
    rademacher,
    sparse_signed,
    spherical,
)
from sparsirls.ensembles.signals import (
    LAWS,
    add_noise,
    block_sparse_signal,
    power_law_signal,
    sparse_signal,
)

__all__ = [
    "LAWS",
    "MATRICES",
    "add_noise",
    "block_sparse_signal",
    "complex_gaussian",
    "expander",
    "gaussian",
    "orthonormal_rows",
    "partial_circulant",
    "partial_dct",
    "partial_fourier",
    "partial_hadamard",
    "partial_toeplitz",
    "power_law_signal",
    "rademacher",
    "sparse_signal",
    "sparse_signed",
    "spherical",
]
