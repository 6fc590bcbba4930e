"""Render the report of `check` for a terminal, a program, GitHub Actions or a browser."""

from importlib import import_module

from symbayes.linter import Report


def render_report(report: Report, format: str = "text", *, verbose: bool = False, color: bool = False) -> str:
    """Render `report` as text, json, github or html. `verbose` adds the reason for each unchecked relation."""
    reporter = import_module(f"{__name__}.{format}_reporter")
    return str(reporter.render_report(report, verbose=verbose, color=color))
