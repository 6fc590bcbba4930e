"""Select the extractor of a document by its suffix."""

from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Literal

from symbayes.expr import LimitError
from symbayes.linter.extraction.context import ExtractionContext, Preamble, make_macro_segments
from symbayes.linter.extraction.front_matter import remove_front_matter
from symbayes.linter.extraction.segments import Segment
from symbayes.linter.extraction.source import Source
lazy from symbayes.linter.extraction.html import extract_html
lazy from symbayes.linter.extraction.latex import extract_latex
lazy from symbayes.linter.extraction.markdown import extract_markdown
lazy from symbayes.linter.extraction.notebook import extract_notebook
lazy from symbayes.linter.extraction.rst import extract_rst

DocumentFormat = Literal["markdown", "notebook", "html", "latex", "rst"]
_SUFFIXES_BY_FORMAT: dict[DocumentFormat, str] = {
    "markdown": ".md .markdown .mdx .qmd .rmd .myst .txt",
    "notebook": ".ipynb",
    "html": ".html .htm",
    "latex": ".tex .ltx .rnw .rtex",
    "rst": ".rst",
}
FORMAT_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes.split()}


def get_format(source: Source) -> DocumentFormat:
    r"""Return the format for the suffix of `source`. For an unknown suffix, return LaTeX if the text starts with
    `\documentclass`, else Markdown.
    """
    default_format: DocumentFormat = (
        "latex" if source.text[:1000].lstrip().startswith(r"\documentclass") else "markdown"
    )
    return FORMAT_BY_SUFFIX.get(PurePath(source.path).suffix.lower(), default_format)


def extract_segments(source: Source, preamble: Preamble | None = None) -> list[Segment]:
    """Return the segments of `source` in order, after the macros of `preamble` and of the page's configuration."""
    context = ExtractionContext(Path(source.path), preamble)
    try:
        segments = list(run_extractor(source, context))
    except LimitError as error:
        raise LimitError(f"{source.path}: {error}") from error
    return [*make_macro_segments((*context.preamble.definitions, *context.page_definitions)), *segments]


def run_extractor(source: Source, context: ExtractionContext) -> Iterable[Segment]:
    match get_format(source):
        case "markdown":
            return extract_markdown(remove_front_matter(source.excerpt, context), context)
        case "html":
            return extract_html(remove_front_matter(source.excerpt, context), context)
        case "notebook":
            return extract_notebook(source.excerpt, context)
        case "latex":
            return extract_latex(source.excerpt, context)
        case "rst":
            return extract_rst(source.excerpt, context)
