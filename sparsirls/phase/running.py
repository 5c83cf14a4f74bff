"""Running trials on many cores or a cluster, once each."""

import heapq
import numbers
import os
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from sparsirls import ensembles
from sparsirls.core import checks
from sparsirls.core.arrays import Seed
from sparsirls.ensembles.matrices import DENSE_BYTES
from sparsirls.phase import solvers
from sparsirls.phase.store import Store
from sparsirls.phase.trial import Experiment, Trial

Coordinates = tuple[int, int, int]  # m, k and the trial's number


class Runner:
    """Gives the trials at any coordinates, from the store or by running them."""

    def __init__(
        self, experiment: Experiment, store: Store, parallel: joblib.Parallel, bar: Any, cores: int
    ) -> None:
        self.experiment, self._store, self._parallel, self._bar = experiment, store, parallel, bar
        self._cores = cores  # on this machine
        self._known = {row[:4]: row for row in store.trials() if row.outcome != "error"}
        self.errors: list[Trial] = []

    def run(self, wanted: Iterable[Coordinates]) -> list[Trial]:
        """Return the trials in the order asked for."""
        wanted, names = list(dict.fromkeys(wanted)), self.experiment.solvers
        missing = [at for at in wanted if any((name, *at) not in self._known for name in names)]
        self._afford(missing)
        self._store.claim(self.experiment.settings())  # not before, or a refusal would bind it
        self._bar.total -= len(wanted) - len(missing)
        # Mixing slow and quick problems keeps batches even, and the time left truthful.
        order = np.random.default_rng(0).permutation(len(missing))
        calls = (joblib.delayed(self.experiment.run)(*missing[i]) for i in order)
        if missing:
            self._collect(calls)
        return [self._known[name, *at] for name in names for at in wanted]

    def _collect(self, calls: Iterable[Any]) -> None:
        with _workers_deaf_to_interrupts(self._parallel):
            finished = self._parallel(calls)
        try:
            for trials in finished:
                self._store.add(trials)
                self._known.update((trial[:4], trial) for trial in trials)
                self.errors += [trial for trial in trials if trial.outcome == "error"]
                self._bar.update()
        finally:
            with warnings.catch_warnings(action="ignore"):  # of the tasks that Ctrl-C cancels
                finished.close()

    def _afford(self, missing: list[Coordinates]) -> None:
        ensemble, n = self.experiment.ensemble, self.experiment.n
        bytes_each = DENSE_BYTES.get(ensemble, 0) if isinstance(ensemble, str) else 0
        if solvers.omp in self.experiment.solvers.values():  # it writes out an operator
            bytes_each = max(bytes_each, 16)
        ms = heapq.nlargest(self._cores, (m for m, _, _ in missing))
        checks.affordable(
            f"drawing dense matrices of up to {max(ms, default=0)} x {n}, {len(ms)} at a time,",
            float(bytes_each) * sum(ms) * n,
            "use fewer jobs, a smaller n, or the ensemble partial_dct with a solver other than omp",
        )


@contextmanager
def runner(
    n: int,
    total: int,
    *,
    ensemble: Any,
    solver: Any,
    rng: Seed,
    n_jobs: int,
    store: str | Path | None,
    law: Any = "gaussian",
    snr_db: float | None = None,
    tolerance: float | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Iterator[Runner]:
    """Check the options of `sweep` and `transition`, and open what ``total`` trials need."""
    if not callable(ensemble):
        checks.choice("ensemble", ensemble, ensembles.MATRICES)
    if not callable(law):
        checks.choice("law", law, ensembles.LAWS)
    snr_db = None if snr_db is None else checks.number("snr_db", snr_db, -np.inf)
    if tolerance is None:
        tolerance = 1e-4 if snr_db is None else min(3 * 10 ** (-snr_db / 20), 0.5)
    tolerance = checks.number("tolerance", tolerance, strict=True)
    chosen = _solvers(solver, nonneg=law == "nonneg", noisy=snr_db is not None)

    with ExitStack() as stack:
        kept = stack.enter_context(closing(Store(store)))
        seed = kept.settings().get("seed") if rng is None else rng
        if not isinstance(seed, numbers.Integral):
            seed = np.random.default_rng(seed).integers(2**62)
        n, seed = checks.count("n", n), checks.count("rng", seed, 0)
        experiment = Experiment(n, ensemble, law, snr_db, tolerance, chosen, seed)
        checks.affordable(f"a record of {total} trials", 600.0 * total, "use fewer, or transition")
        experiment.problem(1, 1, 0)  # an ensemble that cannot have this n fails here, at once
        if scheduler is not None:
            stack.enter_context(_dask_client(scheduler))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        parallel = stack.enter_context(joblib.Parallel(n_jobs, return_as="generator_unordered"))
        shown = sys.stderr.isatty() if progress is None else progress
        bar = stack.enter_context(tqdm(total=total, unit=" trials", disable=not shown))
        cores = joblib.effective_n_jobs(n_jobs) if scheduler is None else 0
        running = Runner(experiment, kept, parallel, bar, cores)
        yield running
    if running.errors:
        first = running.errors[0]
        warnings.warn(
            f"{len(running.errors)} trials raised, and are left out of the rates. The first, by "
            f"{first.solver} at m={first.m}, k={first.k}: {first.status}",
            RuntimeWarning,
            stacklevel=4,
        )


@contextmanager
def _workers_deaf_to_interrupts(parallel: joblib.Parallel) -> Iterator[None]:
    """Workers started here inherit a blocked SIGINT, and leave it to this process to end them."""
    if os.name != "posix" or parallel.n_jobs == 1:
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("scheduler needs Dask: install sparsirls with its [dask] extra") from error
    return Client(address, timeout=10)


def _solvers(given: Any, *, nonneg: bool, noisy: bool) -> dict[str, solvers.Solver]:
    if not isinstance(given, Mapping):
        several = given if isinstance(given, list | tuple) else ["l1" if given is None else given]
        given = {s if isinstance(s, str) else getattr(s, "__name__", "solver"): s for s in several}
        if len(given) < len(several):
            raise ValueError("two solvers have the same name; pass a dict from names to solvers")
    if not given or not all(isinstance(s, str) or callable(s) for s in given.values()):
        raise TypeError(
            "solver must be a name or a function (A, y) -> x, or a list or dict of them"
        )
    return {
        str(name): solvers.named(s, nonneg=nonneg, noisy=noisy) if isinstance(s, str) else s
        for name, s in given.items()
    }


def fractions(name: str, values: Any) -> np.ndarray:
    """Return ratios that lie above 0 and at most at 1."""
    array = checks.finite_array(name, values).ravel()
    if array.dtype.kind == "c" or array.min() <= 0 or array.max() > 1:
        raise ValueError(f"{name} must lie above 0 and at most at 1")
    return array


def whole(share: float, total: int) -> int:
    """Return a share of a count, rounded, and at least 1."""
    return max(round(float(share) * total), 1)
