"""Render a document as a LaTeX fragment or a complete article."""

import re
import unicodedata
from collections.abc import Iterator

from symbayes.expr import SymbayesError
from symbayes.rendering.alignment import COMMAND_BY_CHARACTER, AlignedLine, format_single_line, layout_lines, wrap_spans
from symbayes.rendering.document import (
    IGNORE_DIRECTIVE,
    Display,
    Document,
    Heading,
    Paragraph,
    Table,
    Text,
    format_spans,
)
from symbayes.rendering.options import RenderOptions

_ESCAPE_BY_CHARACTER = {
    **{sign: "\\" + sign for sign in "%_&#${}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "*": "{*}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    **{sign: f"${command}$" for sign, command in COMMAND_BY_CHARACTER.items()},
}
_SPECIAL_CHARACTER_PATTERN = re.compile("[" + re.escape("".join(_ESCAPE_BY_CHARACTER)) + "]|-(?=-)")
# The non-ASCII characters that pdflatex's default fonts support, and the accents that they support on Latin letters.
_SUPPORTED_CHARACTERS = "ßæÆœŒøØłŁ¡¿§°×·–—‘’“”…\N{NO-BREAK SPACE}"
_SUPPORTED_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_NOTE_SCALE = 0.85
_PREAMBLE_LINES = [
    r"\documentclass{article}",
    r"\usepackage[margin=1in]{geometry}",
    r"\usepackage{amsmath,amssymb,color}",
    r"\allowdisplaybreaks",
    r"\setlength{\jot}{5pt}",
    r"\setlength{\parindent}{0pt}",
    r"\setlength{\parskip}{1ex}",
]


def render_fragment(document: Document, options: RenderOptions) -> str:
    """Return a fragment that needs the packages amsmath and amssymb, and color for highlights."""
    return "\n".join(_iter_rendered_blocks(document, options, r"\paragraph*")).lstrip() + "\n"


def render_article(document: Document, options: RenderOptions) -> str:
    return assemble_source(_PREAMBLE_LINES, list(_iter_rendered_blocks(document, options, r"\section*")))


def assemble_source(preamble: list[str], body: list[str]) -> str:
    """Return a complete LaTeX source. Raise `SymbayesError` if it has a character that pdflatex cannot typeset."""
    source = "\n".join([*preamble, r"\begin{document}", *body, r"\end{document}", ""])
    for character in source:
        base, *accents = list(unicodedata.normalize("NFD", character))
        if character not in _SUPPORTED_CHARACTERS and not (
            base.isascii() and len(accents) < 2 and set(accents) <= set(_SUPPORTED_ACCENTS)
        ):
            raise SymbayesError(
                f"pdflatex has no glyph for {character!r} (U+{ord(character):04X}): "
                "export the format latex instead, and include it in a document whose fonts have that character"
            )
    return unicodedata.normalize("NFC", source)


def render_spans(spans: Text) -> str:
    def escape_prose(span: str) -> str:
        return _SPECIAL_CHARACTER_PATTERN.sub(lambda match: _ESCAPE_BY_CHARACTER.get(match[0], "-{}"), span)

    return format_spans(spans, escape_prose, lambda math: f"${math}$")


def _iter_rendered_blocks(document: Document, options: RenderOptions, heading_command: str) -> Iterator[str]:
    for previous_block, block in zip((None, *document), document, strict=False):
        match block:
            case Heading():
                yield f"\n{heading_command}{{{render_spans(block.text)}}}"
            case Paragraph():
                yield "\n" * isinstance(previous_block, Paragraph | Table) + render_spans(block.text)
            case Display():
                yield render_display(
                    block, layout_lines(block, options.width, render_note if options.format == "tex" else None)
                )
            case Table():
                yield render_table(block)


def render_note(spans: Text, max_width: float) -> str:
    r"""Typeset a note in a smaller size with tight line spacing, so that adjacent notes are distinct.

    The empty `\text` marks the cell as prose for the parser.
    """
    rows = r" \\ ".join(render_spans(line).strip() for line in wrap_spans(spans, max_width / _NOTE_SCALE))
    return rf"\text{{}}\mbox{{\footnotesize\begin{{tabular}}{{@{{}}l@{{}}}}{rows}\end{{tabular}}}}" if spans else ""


def render_display(block: Display, lines: list[AlignedLine]) -> str:
    ignore_comment = f"% {IGNORE_DIRECTIVE}\n" * block.is_false
    if (single_line := format_single_line(lines)) and not block.is_numbered:
        return f"{ignore_comment}\\[\n{single_line}\n\\]"
    environment = "align" if block.is_numbered else "align*"
    last_lines = {line.row_index: line for line in lines}.values()
    rows = [
        line.tex + r" \notag" * (block.is_numbered and not any(line is last_line for last_line in last_lines))
        for line in lines
    ]
    return f"{ignore_comment}\\begin{{{environment}}}\n" + " \\\\\n".join(rows) + f"\n\\end{{{environment}}}"


def render_table(block: Table) -> str:
    header, *rows = (" & ".join(map(render_spans, row)) + r" \\" for row in (block.header, *block.rows))
    opening = rf"\renewcommand{{\arraystretch}}{{1.4}}\begin{{tabular}}{{{'c' * len(block.header)}}}"
    return "\n".join([r"\begin{center}", opening, header + r" \hline", *rows, r"\end{tabular}", r"\end{center}"])
