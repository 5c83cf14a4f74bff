"""From a user's arguments to problems, and from finished runs back to a result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsirls.core import checks
from sparsirls.core.arrays import Array, along_rows, norm
from sparsirls.core.driver import Callback, Run, State, States, drive
from sparsirls.core.groups import Groups
from sparsirls.core.result import History, Result, Status
from sparsirls.linalg.dense import Dense
from sparsirls.linalg.threads import threads_for
from sparsirls.recovery.problem import Model, Problem

Iteration = Callable[[Problem, Array | None], States]


@dataclass(frozen=True)
class Setup:
    """Checked arguments, with the rows of A and y brought to like sizes."""

    model: Model
    y: Array
    x0: Array | None
    row_factors: Array | None
    dtype: np.dtype


def check(A: Any, y: Any, *, p: Any, x0: Any, tol: Any) -> Setup:
    """Check the arguments that `recover` and `irls` share."""
    p = checks.number("p", p, 0, 1)
    A, y = checks.numeric("A", A), checks.numeric("y", y)
    if A.ndim != 2:
        raise ValueError(f"A must be a matrix with one row per measurement, not shape {A.shape}")
    m, n = A.shape
    if y.ndim not in (1, 2) or len(y) != m:
        raise ValueError(
            f"y must have shape ({m},) or ({m}, r), as A has {m} rows, not shape {y.shape}"
        )
    precision = checks.precision(A.dtype, y.dtype)
    single = all(dtype.char in "fF" for dtype in (A.dtype, y.dtype))
    if tol is None:
        tol = max(1e-9, 100 * precision)
    tol = checks.number("tol", tol, 0, 1, strict=True)

    matrix, factors = Dense(checks.in_double(A)).balanced()
    y = checks.finite_array("y", y).astype(np.result_type(matrix.dtype, y, float), copy=False)
    if factors is not None:
        y = y * along_rows(factors, y)
    if x0 is not None:
        x0 = _check_start(x0, (n, *y.shape[1:]), y.dtype)
    matrix.column_norms  # noqa: B018 - refuses NaN in A, before any work
    model = Model(matrix, Groups(n), np.ones(n), p, tol, precision)
    dtype = np.dtype(y.dtype.char.replace("d", "f").replace("D", "F")) if single else y.dtype
    return Setup(model, y, x0, factors, dtype)


def _check_start(x0: Any, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    start = checks.finite_array("x0", x0)
    if start.shape != shape and not (
        len(start.shape) and len(start) == start.size == math.prod(shape)
    ):
        raise ValueError(f"x0 must have the shape of x, {shape}, not {start.shape}")
    if start.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError("x0 is complex, but A and y are real; pass x0.real")
    return start.astype(dtype, copy=False).reshape(shape)


def solve(
    setup: Setup,
    iteration: Iteration,
    *,
    max_iter: Any,
    callback: Callback | None,
    progress: bool = False,
    rescale: bool,
    review: Callable[[Result], Result] = lambda result: result,
) -> Result:
    """Run an iteration on each right-hand side. With ``rescale`` it sees y at unit size."""
    max_iter = checks.count("max_iter", max_iter)
    checks.optional_callable("callback", callback)

    def solve_one(y: Array, x0: Array | None) -> Result:
        frame = _Frame(setup, y, rescale)
        products = setup.model.products
        states = iteration(frame.problem, None if x0 is None else frame.inward(x0))
        watch = None if callback is None else lambda state: callback(frame.outward_state(state))
        run = drive(states, max_iter, watch, progress)
        return review(frame.result(run, setup.model.products - products))

    with threads_for(math.prod(setup.model.A.shape)):
        if setup.y.ndim == 1:
            return solve_one(setup.y, setup.x0)
        starts = [None] * setup.y.shape[1] if setup.x0 is None else list(setup.x0.T)
        return _side_by_side([solve_one(*pair) for pair in zip(setup.y.T, starts, strict=True)])


class _Frame:
    """The units and layout in which the solvers see one right-hand side."""

    def __init__(self, setup: Setup, y: Array, rescale: bool) -> None:
        self.setup = setup
        self.unit = math.ldexp(1.0, math.frexp(np.abs(y).max())[1]) if rescale else 1.0
        # With a real A, real and imaginary parts are two real signals with one support.
        self.split = y.dtype != setup.model.A.dtype
        self.problem = Problem(setup.model, self.inward(y))

    def inward(self, v: Array) -> Array:
        v = np.ascontiguousarray(v / self.unit)
        return v.view(float).reshape(len(v), -1) if self.split else v

    def _joined(self, v: Array) -> Array:
        return np.ascontiguousarray(v).view(complex)[:, 0] if self.split else v

    def outward_state(self, state: State) -> State:
        dual = None if state.dual is None else self._joined(state.dual)
        if dual is not None and self.setup.row_factors is not None:
            dual = dual * along_rows(self.setup.row_factors, dual)
        return state._replace(
            x=self._joined(state.x) * self.unit,
            eps=state.eps * self.unit,
            objective=state.objective * self.unit**self.setup.model.p,
            dual=dual,
        )

    def result(self, run: Run, products: int) -> Result:
        model, last = self.setup.model, self.outward_state(run.last)
        support = Groups(len(last.x)).magnitudes(run.last.x).nonzero()[0]
        residual = self.problem.y - model.A.forward(run.last.x)
        if self.setup.row_factors is not None:
            residual /= along_rows(self.setup.row_factors, residual)
        history = History(
            run.history.eps * self.unit,
            run.history.objective * self.unit**model.p,
            run.history.change,
        )
        return Result(
            x=last.x.astype(self.setup.dtype, copy=False),
            support=support,
            status=run.status,
            message=run.message,
            certified=run.status is Status.CONVERGED and last.gap <= model.tol,
            gap=last.gap,
            dual=last.dual,
            residual_norm=norm(residual) * self.unit,
            n_iter=len(history),
            n_matvec=products,
            method=run.method,
            history=history,
        )


def _side_by_side(results: list[Result]) -> Result:
    """Join the results for independent right-hand sides."""
    failed = [j for j, result in enumerate(results) if not result.converged]
    leading = results[failed[0] if failed else 0]
    message = f"All {len(results)} right-hand sides were solved."
    if failed:
        message = (
            f"{len(failed)} of {len(results)} columns of y, first {failed[0]}: {leading.message}"
        )
    duals = [result.dual for result in results if result.dual is not None]
    histories = [vars(result.history).values() for result in results]
    methods = (name for result in results for name in result.method.split(", "))
    return replace(
        leading,
        x=np.stack([result.x for result in results], axis=1),
        support=np.unique(np.concatenate([result.support for result in results])),
        message=message if len(results) > 1 else leading.message,
        certified=all(result.certified for result in results),
        gap=float(np.max([result.gap for result in results])),
        dual=np.stack(duals, axis=1) if len(duals) == len(results) else None,
        residual_norm=math.hypot(*(result.residual_norm for result in results)),
        n_iter=sum(result.n_iter for result in results),
        n_matvec=sum(result.n_matvec for result in results),
        method=", ".join(dict.fromkeys(methods)),
        history=History(*map(np.concatenate, zip(*histories, strict=True))),
        columns=tuple(results),
    )
