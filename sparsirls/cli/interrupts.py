"""Ctrl-C: one line, the usual cleaning up, and no long wait.

Python handles a signal only between calls into compiled code, and one factorisation can take
minutes, all of them with the interpreter's lock held. So a small watchdog process hears of the
signal too, and ends the command if Python does not answer.
"""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

INTERRUPTED = 130
_PATIENCE = 0.7  # seconds
_watchdog = ExitStack()


@contextmanager
def handled() -> Iterator[None]:
    """Take charge of Ctrl-C for the rest of this process's life."""
    if os.name != "posix" or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    heard = False

    def stop(*_: object) -> None:
        nonlocal heard
        if not heard:
            heard = True
            dismiss_watchdog()
            _say_last_line()
            # Finalisers and imports can swallow the exception, so it is raised until it holds.
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, 0.3, 0.3)
        if not _cleaning_up():
            raise KeyboardInterrupt

    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # the watchdog stays deaf
        signal.signal(signal.SIGINT, stop)
        _start_watchdog()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        dismiss_watchdog()
        if heard:
            sys.exit(INTERRUPTED)


def dismiss_watchdog() -> None:
    """Call this before making what an abrupt end would leave behind: files, or workers."""
    _watchdog.close()


def _start_watchdog() -> None:
    command, (reader, writer) = os.getpid(), os.pipe()
    if (watchdog := os.fork()) == 0:
        try:
            os.close(writer)
            # A byte comes with each signal. The pipe closes when Python answers, or exits.
            while os.read(reader, 1):
                if not select.select([reader], [], [], _PATIENCE)[0]:
                    _say_last_line()
                    os.kill(command, signal.SIGTERM)
        finally:
            os._exit(0)
    os.close(reader)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    _watchdog.callback(os.waitpid, watchdog, 0)
    _watchdog.callback(os.close, writer)
    _watchdog.callback(signal.set_wakeup_fd, -1)


def _say_last_line() -> None:
    """Libraries that are cut short complain, and none of that is news to the user."""
    with suppress(OSError):  # the same Ctrl-C may have ended the reader of a pipe
        os.write(2, b"\n" * os.isatty(2) + b"Interrupted.\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _cleaning_up() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
