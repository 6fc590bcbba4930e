"""Serialize changes to FLINT's precision, which is global to the process."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from flint import ctx

_precision_lock = RLock()


@contextmanager
def set_working_precision(precision_bits: int) -> Iterator[None]:
    """Set the precision to `precision_bits` for the block, then restore it. Other threads wait until
    the block exits.
    """
    with _precision_lock, ctx.workprec(precision_bits):
        yield
