"""Race our solver against its peers, and sum up each feature in a row of a Markdown table.

We run at our defaults. Each peer runs in every configuration given, on one thread and on all,
and is credited with its fastest run that reaches the accuracy. A run is cut off once it cannot
be the fastest, and where no peer gets there, the time by which none had gives a lower bound.
"""

import math
import multiprocessing
import os
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

Solve = Callable[[], Any]
PATIENCE = 12  # a peer gets this many times our time, but between 1 and 12 seconds


@dataclass(frozen=True)
class Case:
    """One problem: our call, each peer's configurations, and the test of an answer."""

    name: str
    ours: Solve
    peers: Mapping[str, Sequence[Solve]]
    accurate: Callable[[Any], bool]


class Timing(NamedTuple):
    """Seconds for one case. With no peer, ``theirs`` is a time by which none was accurate."""

    case: str
    ours: float
    peer: str | None
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        ours, theirs = _milliseconds(self.ours), _milliseconds(self.theirs)
        return f"{self.case}: {ours} ms; {self.peer or 'no peer in'} {theirs} ms; {self.ratio:.1f}x"


@dataclass(frozen=True)
class Row:
    """All the cases of one feature."""

    HEADER: ClassVar = (
        "| feature | cases | ours (ms) | fastest peers | times faster | least | on |\n"
        "|---|---|---|---|---|---|---|"
    )
    feature: str
    timings: list[Timing]

    def __str__(self) -> str:
        timings, worst = self.timings, min(self.timings, key=lambda timing: timing.ratio)
        ours = sorted(timing.ours for timing in timings)
        mean = statistics.geometric_mean(timing.ratio for timing in timings)
        least = f"{'>' * (worst.peer is None)}{worst.ratio:.1f}"
        cells = [
            self.feature,
            str(len(timings)),
            " to ".join(dict.fromkeys(map(_milliseconds, [ours[0], ours[-1]]))),
            ", ".join(dict.fromkeys(timing.peer for timing in timings if timing.peer)),
            f"{'>' * any(timing.peer is None for timing in timings)}{mean:.1f}",
            f"**{least}**" if worst.ratio < 0.95 else least,
            worst.case,
        ]
        return f"| {' | '.join(cells)} |"


Findings = Iterator[Row | str]  # a string is a note under the table


def vary(rng: np.random.Generator, *sizes: int) -> list[int]:
    """Return sizes within a fifth of these, so that nothing can be tuned to a shape."""
    return [round(size * rng.uniform(0.8, 1.2)) for size in sizes]


def near(truth: Any, tol: float = 1e-5) -> Callable[[Any], bool]:
    """Return the test that an answer is within a relative tol of the truth."""
    return lambda found: bool(np.linalg.norm(found - truth) <= tol * np.linalg.norm(truth))


def best_time(solve: Solve, budget: float = 0.3) -> tuple[float, Any]:
    """Return the least time of the runs that fit in the budget, and the answer."""
    times: list[float] = []
    while (sum(times) < budget and len(times) < 50) or (len(times) == 1 and times[0] < 2):
        start = time.perf_counter()
        answer = solve()
        times.append(time.perf_counter() - start)
    return min(times), answer


def peak_memory(solve: Solve) -> int:
    """Return the most bytes that a call holds at once."""
    tracemalloc.start()
    solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _report(pipe: Connection, solve: Solve, threads: int, accurate: Callable[[Any], bool]) -> None:
    with warnings.catch_warnings(action="ignore"), threadpool_limits(threads):
        pipe.send(None)  # the clock for the cut-off starts here, not at the fork
        start = time.perf_counter()
        answer = solve()
        first = time.perf_counter() - start
        pipe.send(None)
        best = first if first > 2 else min(first, best_time(solve, 0.05)[0])
        pipe.send((best, accurate(answer)))


def _time_peer(
    solve: Solve, threads: int, accurate: Callable[[Any], bool], limit: float
) -> tuple[float, bool]:
    """Return the seconds spent, and whether they gave an accurate answer."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(sender, solve, threads, accurate))
    child.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(limit):
            return limit, False
        receiver.recv()
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def race(case: Case) -> Timing:
    """Time our call, and find the fastest peer that is as accurate."""
    ours, answer = best_time(case.ours)
    if not case.accurate(answer):
        raise SystemExit(f"{case.name}: our answer misses the accuracy")
    winner, fastest, limit = None, math.inf, max(1.0, min(PATIENCE * ours, 12.0))
    in_vain = dict.fromkeys(filter(case.peers.get, case.peers), 0.0)
    for peer, configurations in case.peers.items():
        for solve in configurations:
            for threads in sorted({1, os.cpu_count() or 1}, reverse=True):
                seconds, right = _time_peer(solve, threads, case.accurate, limit)
                if right and seconds < fastest:
                    # The slack allows for a first call that is slower than later ones.
                    winner, fastest, limit = peer, seconds, 1.2 * seconds + 0.15
                if not right:
                    in_vain[peer] = max(in_vain[peer], seconds)
                    if seconds < limit:  # other threads would give the same answer
                        break
    return Timing(case.name, ours, winner, fastest if winner else min(in_vain.values()))


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.001 else 1 if seconds < 0.01 else 0}f}"


def row(feature: str, cases: Iterable[Case | Timing]) -> Row:
    """Race the cases that are not timed yet."""
    timings = []
    for case in cases:
        timings.append(race(case) if isinstance(case, Case) else case)
        print(f"{feature}, {timings[-1]}", file=sys.stderr, flush=True)
    return Row(feature, timings)


def rows(cases: Iterable[tuple[str, Case]]) -> Findings:
    """Gather cases by the feature that each is paired with."""
    by_feature: dict[str, list[Timing]] = {}
    for feature, case in cases:
        by_feature.setdefault(feature, []).extend(row(feature, [case]).timings)
    return (Row(*item) for item in by_feature.items())
