"""Behaviour that depends on the terminal and the shell."""

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

IS_WINDOWS = os.name == "nt"
_PROGRESS_BAR_WIDTH = 30


def supports_color() -> bool:
    """Return whether standard output supports ANSI colors.

    The legacy Windows console, which sets no terminal variable, does not support them.
    """
    supports_ansi = not IS_WINDOWS or not os.environ.keys().isdisjoint(("WT_SESSION", "TERM", "TERM_PROGRAM"))
    return sys.stdout.isatty() and supports_ansi and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def expand_globs(paths: Iterable[str]) -> list[str]:
    """Expand the glob patterns in `paths` on Windows, whose shells pass `*.md` on unchanged."""

    def expand_glob(path: str) -> list[str]:
        return sorted(glob.glob(path, recursive=True)) if IS_WINDOWS and not os.path.exists(path) else []

    return [match for path in paths for match in expand_glob(path) or [path]]


@contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that draws a progress bar on standard error if that is a terminal. The bar is erased on exit."""
    line = ""

    def update_progress(completed_count: int, total_count: int) -> None:
        nonlocal line
        if sys.stderr.isatty() and total_count > 1:
            bar = "█" * (_PROGRESS_BAR_WIDTH * completed_count // total_count)
            line = f"{bar:░<{_PROGRESS_BAR_WIDTH}} {completed_count}/{total_count} files"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield update_progress
    finally:
        if line:
            print(f"\r{' ' * len(f'{line}^C')}\r", end="", file=sys.stderr, flush=True)
