"""`symbayes derive`, `show`, `verify` and `typeset`: run one recipe and print its result."""

import argparse
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from symbayes.cli.console import supports_color
from symbayes.cli.exit_codes import ExitCode, print_error
from symbayes.expr import SymbayesError
from symbayes.recipes import build_recipe
from symbayes.rendering import FORMATS, export
from symbayes.rendering.options import resolve_options
lazy from symbayes.problems import FalseTargetError, NoDerivationError, catalogue, get_entry
lazy from symbayes.recipes import files
lazy from symbayes.rendering.document_builder import DescribedDerivation

_EXIT_CODE_BY_STATUS = {"refuted": ExitCode.FALSE_OR_STALE, "unknown": ExitCode.UNDECIDED}
_FORMAT_BY_SUFFIX = {spec.suffix: name for name, spec in FORMATS.items() if spec.suffix}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write to a file, whose suffix selects the format"
    )


def run_command(args: argparse.Namespace) -> int:
    recipe = build_recipe(args)
    format = recipe.format or _infer_format(args.output)
    _reject_file_subjects(recipe.subjects)
    options = dict(recipe.options)
    if args.output is None and sys.stdout.isatty():
        if format == "png":
            raise SymbayesError("a PNG cannot be shown in a terminal: add -o FILE.png")
        if format == "text":
            options = {"width": max(shutil.get_terminal_size().columns, 20), "color": supports_color(), **options}
    resolve_options(format, options)  # Report an invalid option before the derivation runs.
    if not recipe.subjects:
        _write_output(_format_catalogue(format), args.output)
        return ExitCode.SUCCESS
    try:
        result = recipe.compute_result()
    except SymbayesError as error:
        if not isinstance(error, FalseTargetError | NoDerivationError):
            raise
        print_error(error)
        return ExitCode.FALSE_OR_STALE if isinstance(error, FalseTargetError) else ExitCode.UNDECIDED
    if recipe.command == "show" and format == "text":
        result = _attach_descriptions(recipe.subjects, result if isinstance(result, list) else [result])
    _write_output(export(result, format, **options), args.output)
    return _EXIT_CODE_BY_STATUS.get(result.status, ExitCode.SUCCESS) if recipe.command == "verify" else ExitCode.SUCCESS


def _infer_format(output_path: Path | None) -> str:
    if output_path is None or not output_path.suffix:
        return "text"
    if output_path.suffix.lower() not in _FORMAT_BY_SUFFIX:
        raise SymbayesError(
            f"no format has the suffix {output_path.suffix}: use one of {', '.join(_FORMAT_BY_SUFFIX)}, or add --format"
        )
    return _FORMAT_BY_SUFFIX[output_path.suffix.lower()]


def _reject_file_subjects(subjects: Sequence[str]) -> None:
    """Raise `SymbayesError` if one of `subjects` is a file: `post.md` parses as a formula, which could overwrite the
    post.
    """
    for subject in subjects:
        if re.search(r"\w\.[A-Za-z]{2,}$", subject) and os.path.isfile(subject):
            raise SymbayesError(
                f"{subject} is a file, which this command does not take: "
                "`symbayes check` finds a post's errors, and `symbayes embed` expands its recipes"
            )


def _attach_descriptions(names: Sequence[str], derivations: list[object]) -> list[object]:
    return [
        DescribedDerivation(derivation, get_entry(name).about)
        for name, derivation in zip(names, derivations, strict=True)
    ]


def _format_catalogue(format: str) -> str:
    entries = catalogue().values()
    if format == "json":
        rows = [{"name": entry.name, "title": entry.title, "about": entry.about} for entry in entries]
        return json.dumps(rows, indent=2, ensure_ascii=False) + "\n"
    if format != "text":
        raise SymbayesError(
            "the catalogue can be listed only as text or json: name an entry, or run `symbayes gallery` for pages"
        )
    width = max(len(entry.name) for entry in entries)
    return "".join(f"{entry.name:{width}}  {entry.title}\n" for entry in entries)


def _write_output(content: str | bytes, path: Path | None) -> None:
    if path is not None:
        files.write_file(path, content.encode() if isinstance(content, str) else content)
    elif isinstance(content, str):
        sys.stdout.write(content)
    else:
        sys.stdout.buffer.write(content)
