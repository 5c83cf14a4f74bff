"""Phase transitions: how sparse must x be for a solver to recover it from m of n measurements?"""

from sparsirls.diagnostics.theory import donoho_tanner
from sparsirls.phase.adaptive import Transition, transition
from sparsirls.phase.grid import Sweep, load, sweep
from sparsirls.phase.solvers import omp, reweighted_l1

__all__ = [
    "Sweep",
    "Transition",
    "donoho_tanner",
    "load",
    "omp",
    "reweighted_l1",
    "sweep",
    "transition",
]
