from . import plotting, schedules
from .core.driver import State
from .core.result import ConvergenceWarning, History, Result, Status
from .recovery.textbook import irls
from .recovery.tuned import recover

__version__: str
__all__ = [
    "ConvergenceWarning",
    "History",
    "Result",
    "State",
    "Status",
    "irls",
    "plotting",
    "recover",
    "schedules",
]
