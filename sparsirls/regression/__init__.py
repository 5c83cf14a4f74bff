"""Model fitting by the same reweighting loop.

X is an array, a data frame or, for the linear fits, a sparse matrix. Every fit takes
``weights``, which count how many times each row occurs, and returns a `Fit`.
"""

from sparsirls.regression.fgls import fgls
from sparsirls.regression.fit import Fit
from sparsirls.regression.glm import glm
from sparsirls.regression.lp import lp, quantile
from sparsirls.regression.nonlinear import nonlinear
from sparsirls.regression.robust import robust

__all__ = ["Fit", "fgls", "glm", "lp", "nonlinear", "quantile", "robust"]
