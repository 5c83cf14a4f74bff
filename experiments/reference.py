"""`recover`'s convex problems stated in CVXPY, as an independent reference."""

from typing import Any

import cvxpy as cp
import numpy as np

from sparsirls.core.arrays import Array


class Reference:
    """One problem, from the same arguments as `recover` takes, with labels for groups."""

    def __init__(self, A: Array, y: Array, **options: Any) -> None:
        self.A, self.Y, self.options = A, y.reshape(len(y), -1), options
        self.labels = np.asarray(options.get("groups", np.arange(A.shape[1])))
        self.weights = np.asarray(options.get("weights", np.ones(self.labels.max() + 1)))
        self.outlier_cost = self.weights[self.weights > 0].mean() / np.sqrt(
            np.mean(np.linalg.norm(A, axis=0) ** 2)
        )
        self.complex = np.iscomplexobj(A) or np.iscomplexobj(y)
        self.real_x = not self.complex or options.get("real") or options.get("nonneg")

    def _objective(self, X: Any, E: Any) -> tuple[Any, Any]:
        """Return the objective and the norm of the residual, as expressions."""
        if "groups" in self.options:
            sizes = cp.hstack(
                [cp.norm(cp.vec(X[self.labels == g], "C")) for g in np.unique(self.labels)]
            )
        else:
            sizes = cp.norm(X, axis=1)
        penalty, residual = self.weights @ sizes, self.A @ X - self.Y
        if E is not None:
            parts = [cp.real(E), cp.imag(E)] if self.complex and self.real_x else [E]
            for part in parts:
                # With nonneg, the positive and negative parts of a row are penalised apart.
                pieces = [cp.pos(part), cp.neg(part)] if self.options.get("nonneg") else [part]
                penalty += self.outlier_cost * sum(cp.sum(cp.norm(p, axis=1)) for p in pieces)
            residual += E
        if "lam" in self.options:
            return cp.sum_squares(residual) / 2 + self.options["lam"] * penalty, None
        return penalty, residual

    def minimum(self) -> float:
        """Return the least objective; infinity if no x is feasible."""
        X = cp.Variable((self.A.shape[1], self.Y.shape[1]), complex=not self.real_x)
        E = (
            cp.Variable(self.Y.shape, complex=self.complex)
            if self.options.get("outliers")
            else None
        )
        objective, residual = self._objective(X, E)
        constraints = [X >= 0] if self.options.get("nonneg") else []
        if "sigma" in self.options:
            constraints.append(cp.norm(cp.vec(residual, "C")) <= self.options["sigma"])
        elif residual is not None:
            constraints.append(residual == 0)
        return float(cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL))

    def value(self, result: Any) -> float:
        """Return the objective at a result's x; infinity if that breaks a constraint."""
        X = result.x.reshape(len(result.x), -1)
        E = None if result.outliers is None else cp.Constant(result.outliers.reshape(self.Y.shape))
        objective, residual = self._objective(cp.Constant(X), E)
        allowed = self.options.get("sigma", 0) * (1 + 1e-9) or 2e-9 * np.linalg.norm(self.Y)
        if residual is not None and np.linalg.norm(
            residual.value
        ) > allowed + 1e-14 * np.linalg.norm(self.Y):
            return np.inf
        if (self.real_x and np.iscomplexobj(X)) or (self.options.get("nonneg") and X.min() < 0):
            return np.inf
        return float(np.real(objective.value))
