"""Which methods `recover` tries, and in what order. The first verdict ends the run."""

import numpy as np

from sparsirls.core.arrays import Array, norm
from sparsirls.core.driver import State, States
from sparsirls.core.result import Status
from sparsirls.recovery import annealing, working_set
from sparsirls.recovery.finish import conclude, exact_fit, without_search
from sparsirls.recovery.primal_dual import primal_dual
from sparsirls.recovery.problem import Problem, WorkingSet


def solve_equations(problem: Problem, start: Array | None) -> States:
    """Yield the iterates for ``Ax = y``."""
    if verdict := without_search(problem, check_range=False):
        yield verdict
    if start is not None:
        share = 2 if np.count_nonzero(start) < start.size else 0.6
        working = working_set.leading_part(problem, start, share)
        fit = exact_fit(working, start[working.rows])
        if fit and (final := conclude(fit, "warm start")):
            yield final
    fit = yield from working_set.search(problem, start)
    if fit and (final := conclude(fit, working_set.METHOD)):
        yield final
    if verdict := without_search(problem, check_range=True):
        yield verdict
    restated = problem.restated()
    for state in _on_all_columns(restated):
        yield state if restated is problem else _in_original_terms(problem, state)


def _on_all_columns(problem: Problem) -> States:
    model = problem.model
    if model.A.shape[0] == model.A.shape[1]:
        fit = exact_fit(WorkingSet(problem, np.arange(model.groups.count)), problem.zeros())
        if fit and (final := conclude(fit, "least squares")):
            yield final
    yield from primal_dual(problem) if model.p == 1 else _nonconvex(problem)


def _nonconvex(problem: Problem) -> States:
    """Look for a sparse fit quickly, then slowly, then by way of l1; else keep the best seen."""
    candidates = []
    for decay in (0.85, 0.96):
        candidates.append((yield from annealing.anneal(problem, decay)))
    for state in primal_dual(problem.convex()):
        yield State(state.x, state.eps, problem.objective(state.x), state.method)
        if state.status is not None:
            break
    fitting = [state.x]
    for x in [state.x, *candidates]:
        working = working_set.leading_part(problem, x, 1)
        if fit := exact_fit(working, x[working.rows]):
            if final := conclude(fit, state.method):
                yield final
            fitting.append(fit.x)
    x = min(fitting, key=problem.smoothed_objective)
    yield State(x, 0.0, problem.objective(x), annealing.METHOD).ending(
        Status.NOT_SPARSE,
        "No exact fit on fewer than m columns was found; x fits y, but may be far from the "
        "sparsest solution. Take more measurements, or use p=1 for a certified minimiser.",
    )


def _in_original_terms(problem: Problem, state: State) -> State:
    """Map a state back from the restated equations, and hold a verdict to the given ones."""
    model = problem.model
    if state.dual is not None:
        state = state._replace(dual=model.rows.original_dual(state.dual))
    if state.status is not Status.CONVERGED:
        return state
    # Restating magnifies the rounding in y; on a known support the given equations do better.
    working = WorkingSet(problem, model.groups.magnitudes(state.x).nonzero()[0])
    if working.rows.size < model.rows.matrix.shape[0] and (
        fit := exact_fit(working, state.x[working.rows])
    ):
        return state._replace(x=fit.x)
    if norm(problem.y - model.A.forward(state.x)) <= model.tol * norm(problem.y):
        return state
    return state._replace(status=None)
