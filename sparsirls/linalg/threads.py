"""One BLAS thread for short operations, where a second costs more than it gains.

A pool's idle threads spin for about a tenth of a second. After the caller's own ``A @ x``,
NumPy's therefore hold the cores that SciPy's would wait for, at milliseconds a product.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_requests = 0
_saved: list[tuple[Any, int]] = []


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _count_request(change: int) -> None:
    """Overlapping calls share one limit, so that the last one out restores the settings."""
    global _requests
    with _lock:
        _requests += change
        if _requests > 0 and not _saved:
            _saved.extend((library, library.num_threads) for library in _libraries())
            for library in _libraries():
                library.set_num_threads(1)
        while _requests <= 0 and _saved:
            library, threads = _saved.pop()
            library.set_num_threads(threads)


@contextmanager
def _request(change: int) -> Iterator[None]:
    _count_request(change)
    try:
        yield
    finally:
        _count_request(-change)


def threads_for(entries: int) -> AbstractContextManager[None]:
    """Limit BLAS to one thread, unless the matrix in hand has very many entries."""
    return _request(1) if entries < 10_000_000 else nullcontext()


def all_threads_for(flops: int) -> AbstractContextManager[None]:
    """Lift that limit for one long operation."""
    return _request(-1) if flops > 1_000_000_000 else nullcontext()
