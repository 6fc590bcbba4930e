"""Render a document as portable Markdown, which every engine leaves intact, or as GitHub Markdown."""

from collections.abc import Callable
from typing import NamedTuple

from symbayes.rendering.alignment import render_display_body
from symbayes.rendering.document import (
    IGNORE_DIRECTIVE,
    Block,
    Display,
    Document,
    Heading,
    Paragraph,
    Table,
    Text,
    format_plain_text,
    format_spans,
)
from symbayes.rendering.escaping import escape_block_start, escape_prose, escape_tex, replace_operatorname
from symbayes.rendering.options import RenderOptions


class _Dialect(NamedTuple):
    format_display_math: Callable[[str], str]
    format_inline_math: Callable[[str], str]


_INLINE_TEMPLATES = {"dollar": "${}$", "parens": "\\\\({}\\\\)", "kramdown": "$${}$$", "unicode": ""}


def render_markdown(document: Document, options: RenderOptions) -> str:
    dialect = _Dialect(
        lambda tex: f"$$\n{escape_tex(tex)}\n$$", lambda tex: _INLINE_TEMPLATES[options.inline].format(escape_tex(tex))
    )
    return _render_document(document, options, dialect)


def render_github(document: Document, options: RenderOptions) -> str:
    """Render `document` with math fences.

    The TeX is still escaped, because GitHub Pages runs Liquid and tables split at `|`.
    """
    dialect = _Dialect(
        lambda tex: f"```math\n{escape_tex(replace_operatorname(tex))}\n```",
        lambda tex: f"$`{escape_tex(replace_operatorname(tex))}`$",
    )
    return _render_document(document, options, dialect)


def _render_document(document: Document, options: RenderOptions, dialect: _Dialect) -> str:
    def render_spans(spans: Text) -> str:
        return (
            escape_prose(format_plain_text(spans))
            if options.inline == "unicode"
            else format_spans(spans, escape_prose, dialect.format_inline_math)
        )

    def render_block(block: Block) -> str:
        match block:
            case Heading():
                return f"**{render_spans(block.text)}**"
            case Paragraph():
                return escape_block_start(render_spans(block.text))
            case Display():
                return f"<!-- {IGNORE_DIRECTIVE} -->\n\n" * block.is_false + dialect.format_display_math(
                    render_display_body(block, options.width)
                )
            case Table():
                cells = [
                    map(render_spans, block.header),
                    [":-:"] * len(block.header),
                    *(map(render_spans, row) for row in block.rows),
                ]
                return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        return ""

    return "\n\n".join(filter(None, map(render_block, document))) + "\n"
