"""SIGINT handling for worker processes: they exit immediately and silently, and the parent handles the interrupt."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def block_interrupts() -> Iterator[None]:
    """Block SIGINT. A process started in this context inherits the mask, so it cannot be interrupted while Python
    starts.
    """
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def exit_on_interrupt() -> None:
    """Restore the default SIGINT handler and unblock the signal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
