"""Which methods `recover` tries, and in what order. The first verdict ends the run."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from sparsirls.core.arrays import Array, greatest, least, norm
from sparsirls.core.driver import State, States, as_subtask, drive
from sparsirls.core.result import Status
from sparsirls.recovery import annealing, learning, pivoting, reduction
from sparsirls.recovery.certificate import optimal, proven, proven_if_it_fits, with_repaired_dual
from sparsirls.recovery.finish import conclude, exact_fit
from sparsirls.recovery.newton import newton
from sparsirls.recovery.primal_dual import primal_dual
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.screening import screen
from sparsirls.recovery.search import METHOD as WORKING_SET
from sparsirls.recovery.search import search
from sparsirls.recovery.verdicts import verdict_on_range, verdict_on_zero
from sparsirls.recovery.working_set import WorkingSet, leading_part

_TOO_LARGE = (
    "No sparse answer was found, and the problem is too large for the direct solves that would "
    "prove a dense one. x is the best estimate reached; accept its gap with a larger tol, or "
    "allow a residual with sigma or noise_std."
)


def solve_equations(problem: Problem, start: Array | None) -> States:
    """Yield the iterates for ``Ax = y``."""
    if verdict := verdict_on_zero(problem):
        yield verdict
    if start is not None:
        share = 2 if np.count_nonzero(start) < start.size else 0.6
        working = leading_part(problem, start, share)
        fit = exact_fit(working, start[working.rows])
        if fit and (final := conclude(fit, "warm start")):
            yield final
    if pivoting.suits(problem):
        yield from pivoting.pivot(problem, None)
    else:
        yield from _by_working_sets(problem, start)
    yield from _beyond_working_sets(problem)


def _by_working_sets(problem: Problem, start: Array | None) -> States:
    if start is None:
        start = yield from screen(problem)
    fit = yield from search(problem, start)
    if fit and (final := conclude(fit, WORKING_SET)):
        yield final


def _beyond_working_sets(problem: Problem) -> States:
    if verdict := _by_free_columns(problem) or verdict_on_range(problem):
        yield verdict
    yield from _on_other_columns(problem, solve_equations)
    restated = problem.restated()
    # Correlated rows hide from a working set what it sees once they are made orthogonal.
    again = _by_working_sets(restated, None) if problem.model.rows.amplification > 1 else ()
    for state in itertools.chain(again, _on_all_columns(restated)):
        yield state if restated is problem else _in_original_terms(problem, state)


def _by_free_columns(problem: Problem) -> State | None:
    """Return the verdict if the columns that cost nothing are enough."""
    if problem.model.p < 1 or least(problem.model.weights) > 0:
        return None
    x = refit(WorkingSet(problem, np.flatnonzero(problem.model.weights == 0)), problem.zeros())
    return proven_if_it_fits(problem, x, np.zeros_like(problem.y), "least squares")


def _on_other_columns(problem: Problem, solve: Callable[..., States]) -> States:
    model = problem.model
    if model.free.size and model.p == 1 and problem.can_factor and not model.nonneg:
        # Few rows come first, as the projection holds a square array with a side of m.
        projected = partial(reduction.without_free_columns, method=partial(solve, start=None))
        yield from reduction.on_few_rows(problem, projected)


def _on_all_columns(problem: Problem) -> States:
    model = problem.model
    if model.A.shape[0] >= model.A.shape[1]:
        fit = exact_fit(WorkingSet(problem, np.arange(model.groups.count)), problem.zeros())
        if fit and (final := conclude(fit, "least squares")):
            yield final
    if model.p < 1:
        yield from _nonconvex(problem)
    elif problem.can_factor:
        yield from primal_dual(problem)
    else:
        last = yield from annealing.anneal(problem, 0.95)
        last = with_repaired_dual(problem, last)
        if last.gap <= model.tol:
            yield optimal(last)
        if model.A.can_be_array_if_stuck and problem.has_few_numbers:
            yield from _beyond_working_sets(problem.written_out())
        yield last.ending(Status.STALLED, _TOO_LARGE)


def _nonconvex(problem: Problem) -> States:
    """Look for a sparse fit in ever slower ways; failing that, keep the best x seen."""
    fit = yield from learning.learn(problem)
    if fit and (final := conclude(fit, learning.METHOD)):
        yield final
    ends = []
    for decay in (0.85, 0.96):
        ends.append((yield from annealing.anneal(problem, decay)))
    fitting = [ends[-1].x]
    if problem.can_factor:
        convex = yield from as_subtask(primal_dual(problem.convex()), problem.measured)
        if convex.status is Status.INFEASIBLE:
            yield convex
        fitting = [convex.x]
        for end in [convex, *ends]:
            working = leading_part(problem, end.x, 1)
            if fit := exact_fit(working, end.x[working.rows]):
                if final := conclude(fit, end.method):
                    yield final
                fitting.append(fit.x)
    x = min(fitting, key=problem.smoothed_penalty)
    yield State(x, 0.0, problem.penalty(x), annealing.METHOD).ending(
        Status.NOT_SPARSE,
        "No exact fit on fewer than m columns was found; x fits y, but may be far from the "
        "sparsest solution. Take more measurements, or use p=1 for a certified minimiser.",
    )


def _in_original_terms(problem: Problem, state: State) -> State:
    """Map a state back from the restated equations, and hold a verdict to the given ones."""
    model, state = problem.model, problem.with_original_dual(state)
    if state.status is not Status.CONVERGED:
        return state
    # Restating magnifies the rounding in y; on a known support the given equations do better.
    working = WorkingSet.holding(problem, state.x)
    sparse = model.rows.amplification > 1 and working.rows.size < model.rows.matrix.shape[0]
    if sparse and (fit := exact_fit(working, state.x[working.rows])):
        return state._replace(x=fit.x)
    if norm(problem.y - model.A.forward(state.x)) <= model.tol * norm(problem.y):
        return state
    return state._replace(status=None)


def solve_convex(problem: Problem, start: Array | None) -> States:
    """Yield the iterates for p = 1 with lam or sigma."""
    model = problem.model
    if verdict := verdict_on_zero(problem):
        yield verdict
    # Free columns that repeat each other would drift apart without limit in the methods below.
    repeated = model.free.size > 1 and not WorkingSet(problem, model.free).independent().all()
    if (problem.sigma or repeated) and (final := _by_free_columns(problem)):
        yield final
    if repeated:
        yield from _on_other_columns(problem, solve_convex)
    residual = problem.sigma + problem.lam * greatest(model.weights) / model.typical_strength
    if residual < 1e-11 * problem.size:  # lost in rounding, but the exact solution is then as good
        states = solve_equations(Problem(model, problem.y), start)
        exact = yield from as_subtask(states, problem.measured)
        if exact.dual is not None and (final := proven(problem, exact.x, exact.dual, exact.method)):
            yield final
    if pivoted := pivoting.suits(problem):
        start = yield from pivoting.pivot(problem, start)
    elif start is None:
        start = yield from screen(problem)
    yield from newton(problem, start)
    if not pivoted and pivoting.applies(problem):
        yield from pivoting.pivot(problem, None)
    if verdict := _by_free_columns(problem) if problem.lam else verdict_on_range(problem):
        yield verdict
    yield from _on_other_columns(problem, solve_convex)
    if model.A.can_be_array_if_stuck and problem.has_few_numbers:
        yield from reduction.on_few_rows(problem.written_out(), primal_dual)


def refit(working: WorkingSet, x: Array) -> Array:
    """Return the least-squares fit on a working set, starting from x and honouring x >= 0."""
    problem, model, g = working.problem, working.problem.model, x[working.rows]
    for _ in range(2):
        g = g + working.columns.fit(working.residual(g), 1e-5)
    if not model.nonneg or g.min(initial=0) >= 0:
        return working.embed(g)
    # With zero weights on the set and prohibitive ones off it, the Lasso is that fit.
    weights = model.strengths / model.strengths.max()
    weights[working.ids] = 1e-14
    lam = 2 * norm(problem.y) * model.strengths.max()
    states = solve_convex(Problem(problem.convex(weights).model, problem.y, lam=lam), x)
    return drive(states, 1000).last.x
