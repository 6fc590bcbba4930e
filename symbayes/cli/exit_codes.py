"""Exit codes and error output."""

import sys
from enum import IntEnum


class ExitCode(IntEnum):
    """The exit codes. `INTERRUPTED` and `BROKEN_PIPE` are the codes that a shell reports for SIGINT and SIGPIPE."""

    SUCCESS = 0
    FALSE_OR_STALE = 1
    ERROR = 2
    UNDECIDED = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def print_error(error: object) -> None:
    print(f"symbayes: {error}".rstrip(), file=sys.stderr)
