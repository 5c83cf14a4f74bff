from . import (
    diagnostics,
    ensembles,
    estimators,
    imaging,
    operators,
    phase,
    plotting,
    regression,
    schedules,
)
from .core.driver import State
from .core.result import ConvergenceWarning, History, Result, Status
from .regression.median import geometric_median
from .recovery.path import lam_path
from .recovery.textbook import irls
from .recovery.tuned import recover

__version__: str
__all__ = [
    "ConvergenceWarning",
    "History",
    "Result",
    "State",
    "Status",
    "diagnostics",
    "ensembles",
    "estimators",
    "geometric_median",
    "imaging",
    "irls",
    "phase",
    "regression",
    "lam_path",
    "operators",
    "plotting",
    "recover",
    "schedules",
]
