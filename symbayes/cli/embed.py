"""The command `symbayes embed`."""

import argparse

from symbayes.cli.console import expand_globs
from symbayes.cli.exit_codes import ExitCode, print_error
from symbayes.expr import SymbayesError
from symbayes.recipes import add_render_options, get_render_options
lazy from symbayes.linter.extraction import MacroConfig
lazy from symbayes.linter.extraction.discovery import select_documents
lazy from symbayes.recipes.embedding import LANGUAGE_BY_SUFFIX, update_post


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A recipe is a one-line comment, <!-- symbayes: show bayes -->, and the text up to <!-- /symbayes --> is "
        "regenerated. Layout options apply to every recipe that does not set its own."
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a post, or a directory of posts")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a post is stale")
    parser.add_argument("--force", action="store_true", help="also replace blocks that were edited by hand")
    parser.add_argument(
        "--format", choices=("markdown", "github", "html"), help="the format of blocks in Markdown files"
    )
    add_render_options(parser, excluded_options=("title", "fragment", "color"))


def run_command(args: argparse.Namespace) -> int:
    """Update each post and return the exit code. A failure in one post does not stop the others."""
    paths, errors = select_documents(expand_globs(args.paths), LANGUAGE_BY_SUFFIX)
    for message in errors.values():
        print_error(message)
    outcome = "stale" if args.check else "updated"
    options, config = {"format": args.format, **get_render_options(args)}, MacroConfig()
    recipe_count, stale_count, failure_count = 0, 0, len(errors)
    for path in paths:
        try:
            updates = update_post(path, config, check=args.check, force=args.force, options=options)
        except SymbayesError as error:
            print_error(error)
            failure_count += 1
            continue
        recipe_count += len(updates)
        for update in updates:
            stale_count += update.is_stale
            if update.is_stale:
                print(f"{path}:{update.block.opening_line}: {outcome}")
            elif update.state == "adopted" and not args.check:
                print(f"{path}:{update.block.opening_line}: checksum recorded")
            if update.conflict_message and args.check:
                print_error(update.conflict_message)
    if recipe_count or not failure_count:
        print(f"{recipe_count} recipe{'s' * (recipe_count != 1)}, {stale_count} {outcome}")
    return (
        ExitCode.ERROR if failure_count else ExitCode.FALSE_OR_STALE if stale_count and args.check else ExitCode.SUCCESS
    )
