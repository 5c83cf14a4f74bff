"""Matrix-free linear maps.

Each acts on flattened arrays, is a SciPy ``LinearOperator``, and composes with ``@``:

>>> import numpy as np
>>> from sparsirls import operators
>>> mask = np.arange(64) % 3 == 0
>>> A = operators.Fourier(mask) @ operators.Wavelet(64, "haar").H
>>> A.shape, A.orthonormal_rows
((22, 64), True)
"""

from sparsirls.operators.base import Operator, as_operator, from_functions, hstack, vstack
from sparsirls.operators.local import Convolution, Diagonal, FiniteDifferences, Sample, SignFlips
from sparsirls.operators.transforms import DCT, Fourier, Hadamard
from sparsirls.operators.wavelets import Wavelet

__all__ = [
    "DCT",
    "Convolution",
    "Diagonal",
    "FiniteDifferences",
    "Fourier",
    "Hadamard",
    "Operator",
    "Sample",
    "SignFlips",
    "Wavelet",
    "as_operator",
    "from_functions",
    "hstack",
    "vstack",
]
