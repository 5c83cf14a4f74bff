"""Any of the convex forms, with primal-dual weights on all the columns.

Each iteration factors one matrix ``A D A^H + lam I`` and solves with it twice: once to see how
far the smoothing mu could fall, and once to go there (Mehrotra's predictor and corrector).
It takes ten to twenty iterations whether or not the answer is sparse, and tries the exact
finish as soon as the support shows.
"""

import numpy as np

from sparsirls.core.arrays import TINY, Array, inner, largest, norm
from sparsirls.core.driver import State, States
from sparsirls.core.result import Status
from sparsirls.linalg.outer import InverseWeights, outer_solver
from sparsirls.recovery.ball import Bounded
from sparsirls.recovery.certificate import proven, proven_if_it_fits
from sparsirls.recovery.cones import Cone, Move, Orthant
from sparsirls.recovery.finish import conclude, exact_fit
from sparsirls.recovery.lorentz import Lorentz, PositiveLorentz
from sparsirls.recovery.polish import Slack, polish
from sparsirls.recovery.problem import Problem
from sparsirls.recovery.verdicts import NO_POSITIVE_FIT, verdict_on_signs
from sparsirls.recovery.working_set import WorkingSet

METHOD = "primal-dual"
_STEPS = 100
_OUT_OF_REACH = 1e9  # an x that must be this many times the size of the start is no answer


def primal_dual(problem: Problem) -> States:
    """Yield the iterates. A must be an array, and under ``Ax = y`` have independent rows."""
    yield from _follow(_Path(problem, economise=True))
    # Where a fit is only just missed, rounding ends the path before its dual point proves so.
    if verdict := verdict_on_signs(problem):
        yield verdict
    yield from _follow(_Path(problem, economise=False))


def _cone_around(problem: Problem, weights: Array, x: Array) -> Cone:
    """Return a well-centred starting point that stands for x, for these positive weights."""
    groups, nonneg = problem.model.groups, problem.model.nonneg
    mu = (2 if nonneg else 0.5) * float((weights * groups.magnitudes(x)).mean())
    if problem.numbers_per_group == 1:
        return Orthant(groups.per_row(weights), x, mu, nonneg)
    return (PositiveLorentz if nonneg else Lorentz)(groups, weights, x, mu)


class _Path:
    """A point near the central path. Economy means fewer columns, and at first fewer digits."""

    def __init__(self, problem: Problem, economise: bool) -> None:
        model = problem.model
        self.problem, self.economise = problem, economise
        # A weight near zero leaves the dual no interior, so it is padded, by less as mu falls.
        self.weights = np.maximum(model.weights, 0.05 * model.weights.mean())
        padding = self.weights - model.weights
        self.padding = padding if padding.any() else 0.0
        d = model.groups.per_row(self.weights**-2)
        ridge = 1e-3 * inner(d, model.A.column_norms**2) / len(problem.y) * problem.is_noisy
        z = outer_solver(model.A, InverseWeights(d), model.groups, ridge, rough=economise)(
            problem.y
        )
        self.cone = _cone_around(
            problem, self.weights, InverseWeights(d).apply(model.A.adjoint(z), model.groups)
        )
        if problem.sigma:
            self.cone = Bounded(self.cone, problem.y, problem.sigma)
        self.z = np.zeros_like(z)
        self._measure()
        self._first_size = self.size

    def _measure(self) -> None:
        model = self.problem.model
        self.x = self.cone.extract(self.cone.X)[: model.A.shape[1]]
        self.mu = self.cone.mu
        self.size = inner(model.weights + self.padding, model.groups.magnitudes(self.x)) + TINY
        self.gap = self.mu * self.cone.degree / self.size

    def state(self) -> State:
        return State(self.x, self.mu, self.problem.objective(self.x), METHOD)

    def advance(self) -> bool:
        """Take a step, and say whether rounding allowed one."""
        with np.errstate(all="ignore"):  # at the limit of precision the move is NaN, and refused
            move = self._move()
            if self.economise and not move.length > 0.1:
                self.economise = False
                move = self._move()
        if not move.length > 1e-8:
            return False
        self.cone.take(move)
        self.z = self.z + move.dual * move.other
        self.padding = self.padding * (1 - move.dual * move.shed)
        self._measure()
        return True

    def proves_infeasible(self) -> bool:
        """Say whether the dual objective, a lower bound on any x >= 0 that fits, has run away."""
        problem = self.problem
        if problem.lam or not problem.model.nonneg:
            return False
        bound = inner(problem.y, self.z) - problem.sigma * norm(self.z)
        return bound > _OUT_OF_REACH * self._first_size

    def _negligible(self) -> float:
        model = self.problem.model
        keep = int(model.capacity * (3 if self.gap > 0.01 else 1.5))
        if not (self.economise and self.gap < 0.3 and 45 < keep < model.groups.count):
            return 0.0
        ranked = np.sort(self.cone.activity())
        return float(min(ranked[-keep], 0.5 * ranked[-model.capacity]))

    def _move(self) -> Move:
        problem, cone, A = self.problem, self.cone, self.problem.model.A
        D, rough = cone.reweight(self._negligible()), self.economise and self.gap > 1e-3
        slack = cone.slack() if isinstance(cone, Bounded) else Slack(self.z, problem.lam)
        solve = slack.corrected(outer_solver(A, D, problem.model.groups, slack.lam, rough=rough))
        n = A.shape[1]

        def direction(h: Array, shed: float) -> tuple[Array, Array, Array]:
            dX, dS = cone.balanced(h, -shed * self.padding)
            dz = np.zeros_like(self.z)
            # Late on, the weights span many digits; a second pass recovers what the first loses.
            for _ in range(2 if self.gap < 1e-4 and shed < 1 else 1):
                moved = cone.extract(cone.X + dX)
                misfit = problem.y - A.forward(moved[:n])
                if problem.is_noisy:
                    misfit -= moved[n:] if problem.sigma else slack.residual(dz)
                more = solve(misfit)
                pull = np.concatenate([A.adjoint(more), more]) if problem.sigma else A.adjoint(more)
                dX, more_dS = cone.respond(dX, pull, 0.0)
                dS, dz = dS + more_dS, dz + more
            return dX, np.asarray(dS), dz

        return cone.plan(direction, together=problem.lam > 0)  # lam ties x to z


def _follow(path: _Path) -> States:
    problem, model = path.problem, path.problem.model
    best, active = list[State](), 0
    for _ in range(_STEPS):
        if not path.advance():
            break
        if path.proves_infeasible():
            yield path.state().ending(Status.INFEASIBLE, NO_POSITIVE_FIT)
        if path.gap < max(1e-2, model.tol):
            activity = path.cone.activity() * path.weights**2
            is_active = activity > path.size / min(model.capacity, model.groups.count)
            before, active = active, int(np.count_nonzero(is_active))
            promising = path.gap < model.tol or _could_be_support(problem, active, before)
            if promising and (final := _finish(path, activity, active)):
                yield final
        yield path.state()
        if path.gap < model.tol:
            best = _as_it_stands(path, is_active) or best
        if path.gap < 1e-6 * model.tol:
            break
    yield from best


def _could_be_support(problem: Problem, active: int, before: int) -> bool:
    """Say whether this many active groups, now and an iteration ago, deserve a finish."""
    capacity = problem.model.capacity
    if problem.is_noisy or (active > capacity and problem.numbers_per_group > 1):
        return active == before
    return active <= 0.8 * capacity or capacity - 1 <= active <= capacity


def _finish(path: _Path, activity: Array, active: int) -> State | None:
    problem, x = path.problem, path.cone.cleaned(path.x)
    if problem.is_noisy or (
        problem.model.nonneg
        and problem.numbers_per_group > 1
        and active > 0.8 * problem.model.capacity
    ):
        working = WorkingSet(problem, largest(activity, active))
        g, z = polish(working, x[working.rows], path.z)
        return proven_if_it_fits(problem, working.embed(g), z, METHOD)
    # Small non-zeros look active only late, so some more columns come along.
    size = max(active, (active + problem.model.capacity + 1) // 2)
    working = WorkingSet(problem, largest(activity, size))
    fit = exact_fit(working, x[working.rows])
    del working  # the fit may need far fewer columns
    if fit is None:
        return None
    return proven(problem, fit.x, path.z, METHOD) or conclude(fit, METHOD, path.z, rounds=4)


def _as_it_stands(path: _Path, is_active: Array) -> list[State]:
    """Prove the iterate with its inactive groups at zero, and as it is in case that is refused."""
    problem = path.problem
    pruned = problem.model.groups.scale(is_active, path.cone.cleaned(path.x))
    verdicts = (proven_if_it_fits(problem, x, path.z, METHOD) for x in (pruned, path.x))
    return list(filter(None, verdicts))
