"""The command `symbayes check`."""

import argparse
import os
import sys

from symbayes.cli.console import expand_globs, show_progress_bar, supports_color
from symbayes.cli.exit_codes import ExitCode, print_error
lazy from symbayes.linter import Report, check, check_bytes, merge_reports
lazy from symbayes.linter.extraction.source import MAX_FILE_BYTES
lazy from symbayes.rendering.reporters import render_report

_REPORT_FORMATS = ("text", "json", "github", "html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits 1 if a relation is refuted, and 2 if a file could not be checked. In a document, "
        "<!-- symbayes: ignore --> suppresses the diagnostics of the next formula, "
        "and <!-- symbayes: given x > 0 --> adds an assumption."
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a document, a directory, or - for standard input")
    parser.add_argument("--format", choices=_REPORT_FORMATS, default="text", help="the output format (default: text)")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also print the reason for each unchecked relation"
    )
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="the number of processes (default: one per core)")


def run_command(args: argparse.Namespace) -> int:
    render_report(Report(), args.format)  # Report a missing optional dependency before any document is checked.
    stdin_reports = [check_bytes("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1))] if "-" in args.paths else []
    paths = expand_globs(path for path in args.paths if path != "-")
    with show_progress_bar() as progress:
        report = merge_reports([*stdin_reports, check(paths, jobs=args.jobs or _count_cores(), progress=progress)])
    sys.stdout.write(render_report(report, args.format, verbose=args.verbose, color=supports_color()))
    for failure in report.failures:
        print_error(failure.message)
    return ExitCode.ERROR if report.failures else ExitCode.FALSE_OR_STALE if report.errors else ExitCode.SUCCESS


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
