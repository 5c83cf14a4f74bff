"""Race our solver against its peers, and print a Markdown table.

We run at our defaults. Each peer runs in every configuration given, on one thread and on all,
and is credited with its fastest run that reaches the accuracy. A run is cut off once it cannot
be the fastest, and where no peer finishes in time the ratio is reported as a lower bound.
"""

import math
import multiprocessing
import os
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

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
        if not accurate(answer):
            pipe.send(math.nan)
        else:
            pipe.send(first if first > 2 else min(first, best_time(solve, 0.05)[0]))


def _time_peer(solve: Solve, threads: int, accurate: Callable[[Any], bool], limit: float) -> float:
    """Return seconds, NaN for an inaccurate answer or a crash, or infinity if out of time."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(sender, solve, threads, accurate))
    child.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(limit):
            return math.inf
        receiver.recv()
        return float(receiver.recv())
    except EOFError:
        return math.nan
    finally:
        child.kill()
        child.join()


def _race(case: Case) -> tuple[float, bool, list[str]]:
    """Return the ratio, whether it is only a lower bound, and the table's cells."""
    ours, answer = best_time(case.ours)
    if not case.accurate(answer):
        raise SystemExit(f"{case.name}: our answer misses the accuracy")
    fastest, finished, cells = max(1.0, min(PATIENCE * ours, 12.0)), False, []
    for configurations in case.peers.values():
        times = []
        for solve in configurations:
            for threads in sorted({1, os.cpu_count() or 1}, reverse=True):
                # The slack allows for a first call that is slower than later ones.
                limit = 1.2 * fastest + 0.15 if finished else fastest
                times.append(_time_peer(solve, threads, case.accurate, limit))
                if math.isfinite(times[-1]):
                    fastest, finished = min(times[-1], fastest) if finished else times[-1], True
                if math.isnan(times[-1]):
                    break
        best = min(filter(math.isfinite, times), default=None)
        excuse = "slower" if math.inf in times else "inaccurate" if times else "-"
        cells.append(excuse if best is None else _milliseconds(best))
    return fastest / ours, not finished, [_milliseconds(ours), *cells]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"


def run(title: str, cases: Iterable[Case]) -> None:
    """Race each case, printing a row for each and a summary."""
    print(f"\n### {title}\n")
    ratios: list[float] = []
    for case in cases:
        if not ratios:
            print("|", " | ".join(["case (ms)", "ours", *case.peers, "ratio"]), "|")
            print("|---" * (len(case.peers) + 3) + "|")
        ratio, bound, cells = _race(case)
        ratios.append(ratio)
        print("|", " | ".join([case.name, *cells, f"{'>' * bound}{ratio:.1f}"]), "|", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")
