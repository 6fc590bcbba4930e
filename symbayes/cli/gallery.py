"""The command `symbayes gallery`."""

import argparse

from symbayes.cli.exit_codes import ExitCode
from symbayes.recipes import add_render_options, get_render_options
lazy from symbayes.recipes.catalogue_pages import gallery


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIRECTORY", help="the output directory for index.html and one page per entry"
    )
    parser.add_argument(
        "--force", action="store_true", help="also replace files that were not generated, or were edited"
    )
    add_render_options(parser, excluded_options=("title", "fragment", "color", "inline"))


def run_command(args: argparse.Namespace) -> int:
    print(gallery(args.directory, force=args.force, **get_render_options(args)))
    return ExitCode.SUCCESS
