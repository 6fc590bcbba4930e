"""Render formulas, derivations and verdicts as text, Markdown, LaTeX, HTML and images."""

from importlib import import_module
from typing import Any, Literal, overload

from symbayes.expr.limits import raise_recursion_limit
from symbayes.rendering.options import FORMATS, resolve_options
lazy from symbayes.coercion import parse
lazy from symbayes.rendering.document_builder import build_document
lazy from symbayes.rendering.exportable import get_export_kind
lazy from symbayes.rendering.inline_builder import InlineBuilder
lazy from symbayes.rendering.json_format import render_json

__all__ = ["FORMATS", "export", "latex", "render_notebook_markdown"]


@overload
def export(thing: object, format: Literal["png"], **options: Any) -> bytes: ...
@overload
def export(thing: object, format: str = "text", **options: Any) -> str: ...
@raise_recursion_limit()
def export(thing: object, format: str = "text", **options: Any) -> str | bytes:
    r"""Render `thing` in `format`. Return bytes for "png", and text for the other formats.

    `thing` is a formula, derivation, verdict, answer, distribution or classification, or a list of these. `format` is a
    key of `symbayes.rendering.FORMATS`, such as "text", "markdown", "latex", "html" or "json".

    The layout `options` are `title`, `reasons`, `numbered`, `highlight`, `width`, `inline`, `fragment`, `offline` and
    `color`; the notation options are `probability`, `brackets`, `transpose` and `expectation`. Raise `SymbayesError`
    for an unknown format or an invalid option.

    >>> print(sb.export(r"\frac{x^2}{2}", "text").strip())
    x²/2
    """
    resolved_options = resolve_options(format, options)
    if format == "json":
        return render_json(thing, resolved_options)
    module_name, _, function_name = FORMATS[format].renderer_name.partition(".")
    renderer = getattr(import_module(f"{__name__}.{module_name}"), function_name)
    output: str | bytes = renderer(build_document(thing, resolved_options), resolved_options)
    return output


def latex(thing: object, **options: Any) -> str:
    r"""Return `thing` as LaTeX: a formula without delimiters, or a derivation or a verdict as an amsmath fragment.

    `options` are those of `export`.

    >>> print(sb.latex("x / 2 ≤ α"))
    \frac{x}{2} \le \alpha
    """
    if get_export_kind(thing) != "formula":
        return export(thing, "latex", **options)
    return InlineBuilder(resolve_options("latex", options)).build_math(parse(thing)).tex


def render_notebook_markdown(obj: object) -> str:
    """Return the Markdown that Jupyter displays for `obj`."""
    return export(obj, "markdown", reasons="column", width=52)
