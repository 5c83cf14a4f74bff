"""`recover`'s convex problems stated in CVXPY, as an independent reference."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls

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

    def lower_bound(self, z: Array) -> float:
        """Return the bound on the minimum that any dual point gives, by plain arithmetic."""
        Z, nonneg = z.reshape(self.Y.shape), self.options.get("nonneg")
        C = self.A.conj().T @ Z
        C = np.maximum(C.real, 0) if nonneg else C.real if self.real_x else C
        pulls = np.sqrt(np.bincount(self.labels, np.linalg.norm(C, axis=1) ** 2))
        free = self.weights == 0
        if pulls[free].max(initial=0) > 1e-8 * np.linalg.norm(self.A) * np.linalg.norm(Z):
            return 0.0
        excess = (pulls[~free] / self.weights[~free]).max()
        if self.options.get("outliers"):
            parts = np.vstack([Z.real, Z.imag]) if self.real_x else Z
            parts = np.maximum(np.vstack([parts, -parts]), 0) if nonneg else parts
            excess = max(excess, np.linalg.norm(parts, axis=1).max() / self.outlier_cost)
        Z = Z / max(excess, 1)
        value, size = np.vdot(self.Y, Z).real, np.linalg.norm(Z)
        if lam := self.options.get("lam"):
            return float(lam * value - (lam * size) ** 2 / 2)
        return float(value - self.options.get("sigma", 0) * size)

    def least_misfit(self) -> float:
        """Return the least residual norm that the constraints on x allow."""
        A, Y = self.A, self.Y
        if self.real_x:
            A, Y = np.vstack([A.real, A.imag]), np.vstack([Y.real, Y.imag])
        if self.options.get("nonneg"):
            return float(np.linalg.norm([nnls(A, y, maxiter=10**5)[1] for y in Y.T]))
        return float(np.linalg.norm(A @ np.linalg.lstsq(A, Y, rcond=1e-12)[0] - Y))
