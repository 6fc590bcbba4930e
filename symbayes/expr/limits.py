"""The limit on nesting depth, and the Python recursion limit that it requires."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

MAX_DEPTH = 100
DEPTH_ERROR_MESSAGE = f"a formula may nest {MAX_DEPTH} levels deep at most"
_NODES_PER_LEVEL = 4
_FRAMES_PER_LEVEL = 40
_recursion_limit_lock = Lock()
_original_limits: list[int] = []
"""The caller's recursion limit, once for each block that is running in any thread."""


def is_too_deep(tree: object) -> bool:
    """Return whether the symbayes or SymPy `tree` exceeds `MAX_DEPTH`, without recursion.

    One level of brackets produces up to `_NODES_PER_LEVEL` levels of nodes.
    """
    level_nodes = [tree]
    for _ in range(MAX_DEPTH * _NODES_PER_LEVEL):
        if not (
            level_nodes := list({id(arg): arg for node in level_nodes for arg in getattr(node, "args", ())}.values())
        ):
            return False
    return True


@contextmanager
def raise_recursion_limit() -> Iterator[None]:
    """Raise the recursion limit, and restore it when the last such block exits. Also usable as a decorator."""
    with _recursion_limit_lock:
        _original_limits.append(_original_limits[0] if _original_limits else sys.getrecursionlimit())
        sys.setrecursionlimit(_original_limits[0] + MAX_DEPTH * _FRAMES_PER_LEVEL)
    try:
        yield
    finally:
        with _recursion_limit_lock:
            original_limit = _original_limits.pop()
            if not _original_limits:
                sys.setrecursionlimit(original_limit)
