"""One BLAS thread for short operations, where a second costs more than it gains.

A pool's idle threads spin for about a tenth of a second. After the caller's own ``A @ x``,
NumPy's therefore hold the cores that SciPy's would wait for, at milliseconds a product.
"""

import threading
from contextlib import AbstractContextManager, nullcontext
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


class _Request(AbstractContextManager[None]):
    def __init__(self, change: int) -> None:
        self._change = change

    def __enter__(self) -> None:
        _count_request(self._change)

    def __exit__(self, *_: object) -> None:
        _count_request(-self._change)


_ONE, _ALL, _AS_IS = _Request(1), _Request(-1), nullcontext()


def threads_for(entries: int) -> AbstractContextManager[None]:
    """Limit BLAS to one thread, unless the matrix in hand is huge, or too tiny for a second."""
    return _ONE if 2000 < entries < 10_000_000 else _AS_IS


def all_threads_for(flops: int) -> AbstractContextManager[None]:
    """Lift that limit for one long operation."""
    return _ALL if flops > 1_000_000_000 else _AS_IS
