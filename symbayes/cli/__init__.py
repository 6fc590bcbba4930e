"""The command line. Each command imports its dependencies only when it runs."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from symbayes.cli import console
from symbayes.cli.exit_codes import ExitCode, print_error
from symbayes.expr import SymbayesError
from symbayes.recipes import CommandParser, add_commands
lazy from symbayes import __version__
lazy from symbayes.cli import recipe_commands

_GC_THRESHOLD = 200_000
_DESCRIPTION_BY_FILE_COMMAND = {
    "check": "find incorrect steps in posts, notes and notebooks",
    "embed": "expand the recipes in a post, in place",
    "gallery": "write the whole catalogue as static pages",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or in `sys.argv` if that is `None`, and return its exit code."""
    if argv is None:
        # Only when run as a program: frequent garbage collection, and one at exit, would take 10% of a short run.
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            return _dispatch_command(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except OSError as error:
        return _handle_os_error(error)
    except SymbayesError as error:
        print_error(error)
        return ExitCode.ERROR
    except Exception:
        # Python would exit with 1, which here means that a claim is false.
        sys.excepthook(*sys.exc_info())
        print_error("internal error: this is a bug in symbayes; please report it with the traceback above")
        return ExitCode.ERROR


def _handle_os_error(error: OSError) -> ExitCode:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes again at exit, and would report the same broken pipe or full disk.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if error.errno == errno.EPIPE or (console.IS_WINDOWS and error.errno == errno.EINVAL and not error.filename):
        return ExitCode.BROKEN_PIPE
    print_error(error)
    return ExitCode.ERROR


def _dispatch_command(argv: Sequence[str]) -> int:
    parser = CommandParser(
        prog="symbayes",
        description="Derive, verify and publish the mathematics of probability and machine learning, from LaTeX.",
        epilog="Exit status: 0 success, 1 a claim is false or a post is stale, 2 error, 3 undecided.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    # Building and importing every command would take 3% of a short check.
    file_commands = [argv[0]] if argv and argv[0] in _DESCRIPTION_BY_FILE_COMMAND else []
    for command in () if file_commands else add_commands(commands, add_help=True):
        recipe_commands.add_arguments(command)
        command.set_defaults(run=recipe_commands.run_command)
    for name in file_commands or _DESCRIPTION_BY_FILE_COMMAND:
        module, description = import_module(f"{__name__}.{name}"), _DESCRIPTION_BY_FILE_COMMAND[name]
        command = commands.add_parser(name, help=description, description=description.capitalize() + ".")
        module.add_arguments(command)
        command.set_defaults(run=module.run_command)
    args = parser.parse_arguments(argv)
    if args.version:
        print(f"symbayes {__version__}")
        return ExitCode.SUCCESS
    if args.command is None:
        parser.print_help(sys.stderr)
        return ExitCode.ERROR
    return int(args.run(args))
