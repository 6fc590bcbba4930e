"""Extract segments from reStructuredText.

docutils is not used, because it records no columns and rejects the directives of Sphinx and its extensions.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from symbayes.linter.extraction.context import ExtractionContext, make_macro_segments
from symbayes.linter.extraction.formulas import build_formula_segments, split_math_directive
from symbayes.linter.extraction.segments import BLOCK_END_SEGMENT, HEADING_SEGMENT, Segment
from symbayes.linter.extraction.source import Excerpt, join_excerpts
lazy from symbayes.linter.extraction.html import extract_html
lazy from symbayes.linter.extraction.includes import load_included_definitions
lazy from symbayes.linter.extraction.latex import extract_latex

_MARGIN_PATTERN = re.compile(r"[ \t]*(?:(?:[-*+•]|\(?(?:\d+|[A-Za-z#]|[ivx]+)[.)]|:[\w -]+:)[ \t]+)*+")
_EXPLICIT_MARKUP_PATTERN = re.compile(
    r"\.\.(?:[ \t]+|$)(?:(?:\|[^|\n]+\|[ \t]+)?([\w:.+-]+?) ?::(?!\S)|(\[[^]\s]+\]\s))?", re.M
)
_OPTION_PATTERN = re.compile(r"[ \t]+:[\w-]+:(?!\S)")
_ADORNMENT_PATTERN = re.compile(r"(?!(?:::|\.\.)\s*$)([!-/:-@\[-`{-~])\1+\s*")
_GRID_BORDER_PATTERN = re.compile(r"[ \t]*\+(?:[-=]+\+)+\s*")
_INLINE_MARKUP_PATTERN = re.compile(
    r"""\\.|(?<![\w`])(?:``(?=\S)(?:(?!\s``).)+?(?<=\S)``(?!`)
    |(?::(?P<prefix>[\w:+.-]{1,40}):)?`(?P<text>[^`\s](?:[^`\\]|\\.)*+|\\.(?:[^`\\]|\\.)*+)`(?::(?P<suffix>[\w+.-]+):|(?P<link>_))?)""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL_DIRECTIVES = frozenset(
    """code code-block sourcecode literalinclude highlight doctest testcode testoutput testsetup testcleanup ipython
    ipython3 plot jupyter-execute graphviz digraph graph mermaid tikz uml toctree raw productionlist symbayes
    code-cell nbinput nboutput image meta""".split()
)


def extract_rst(excerpt: Excerpt, context: ExtractionContext) -> Iterator[Segment]:
    return _RstParser(excerpt, context).parse_blocks()


def _get_indent(text: str) -> int:
    return len(text[: len(text) - len(text.lstrip(" \t"))].expandtabs())


def _split_grid_table(lines: list[Excerpt]) -> Iterator[list[Excerpt]]:
    """Yield the lines of each cell. A column ends where every line of the row has a `|` under a `+` of a border."""
    borders = [line.text for line in lines if _GRID_BORDER_PATTERN.fullmatch(line.text)]
    corners = sorted({corner.start() for border in borders for corner in re.finditer(r"\+", border)})
    for is_border, group in groupby(lines, lambda line: line.text.lstrip().startswith("+")):
        if not is_border:
            row = list(group)
            columns = [column for column in corners[:-1] if all(line.text.startswith("|", column) for line in row)]
            for start, end in pairwise([*(columns or corners[:1]), max(len(line.text) for line in row)]):
                yield [_slice_cell_line(line, start + 1, min(end, line.text.rfind("|"))) for line in row]


def _slice_cell_line(line: Excerpt, start: int, end: int) -> Excerpt:
    return join_excerpts([line.slice(start, end), Excerpt("\n", line.offsets[-1:])])


class _RstParser:
    def __init__(self, excerpt: Excerpt, context: ExtractionContext) -> None:
        self._lines, self._context = excerpt.split_lines(), context
        self._line_index = 0
        self._is_in_table = False
        self._math_roles = {"math"}
        self._default_role = context.preamble.default_role

    def parse_blocks(self) -> Iterator[Segment]:
        while self._line_index < len(self._lines):
            line = self._lines[self._line_index]
            margin = _MARGIN_PATTERN.match(line.text)
            start = margin.end() if margin else 0
            indent = len(line.text[:start].expandtabs())
            if not line.text.strip() or _ADORNMENT_PATTERN.fullmatch(line.text):
                self._line_index += 1
                continue
            if _GRID_BORDER_PATTERN.fullmatch(line.text, start) and not self._is_in_table:
                yield from self._parse_grid_table(start)
            elif markup := _EXPLICIT_MARKUP_PATTERN.match(line.text, start):
                yield from self._parse_explicit_markup(markup, indent)
            else:
                yield from self._parse_paragraph(start, indent)
            yield BLOCK_END_SEGMENT

    def _get_line_text(self, index: int) -> str:
        return self._lines[index].text if index < len(self._lines) else ""

    def _consume_indented_lines(self, indent: int) -> list[Excerpt]:
        """Consume the next lines that are blank or indented by more than `indent` columns."""
        start = self._line_index
        while (text := self._get_line_text(self._line_index)) and (not text.strip() or _get_indent(text) > indent):
            self._line_index += 1
        return self._lines[start : self._line_index]

    def _parse_grid_table(self, start: int) -> Iterator[Segment]:
        first_line = self._lines[self._line_index]
        table = [Excerpt(" " * start + first_line.text[start:], first_line.offsets)]
        self._line_index += 1
        while self._get_line_text(self._line_index).lstrip().startswith(("+", "|")):
            table.append(self._lines[self._line_index])
            self._line_index += 1
        outer_state = self._lines, self._line_index, self._is_in_table
        for cell in _split_grid_table(table):
            self._lines, self._line_index, self._is_in_table = cell, 0, True
            yield from self.parse_blocks()
        self._lines, self._line_index, self._is_in_table = outer_state

    def _parse_explicit_markup(self, markup: re.Match[str], indent: int) -> Iterator[Segment]:
        argument = self._lines[self._line_index].slice(markup.end())
        name, value = (markup[1] or "").lower(), argument.text.strip()
        self._line_index += 1
        if not name and not markup[2]:
            # An empty comment before a blank line has no body.
            has_body = value or self._get_line_text(self._line_index).strip()
            comment = join_excerpts([argument, *(self._consume_indented_lines(indent) if has_body else [])])
            if comment.text.strip():
                yield Segment("comment", comment)
        elif name not in _LITERAL_DIRECTIVES | {"math", "include", "role", "default-role"}:
            # The body of any other directive, and of a footnote, is parsed as ordinary blocks.
            yield Segment(
                "prose", self._lines[self._line_index - 1].slice(*markup.span(1)) if name else Excerpt("", ())
            )
            yield from self._extract_inline_segments(argument)
            while (
                name
                and _OPTION_PATTERN.match(option := self._get_line_text(self._line_index))
                and _get_indent(option) > indent
            ):
                self._line_index += 1
                if not option.lstrip().startswith(":alt:"):  # Other options, such as a caption, may be rendered.
                    yield from self._extract_inline_segments(self._lines[self._line_index - 1])
            if value.endswith("::"):
                self._skip_literal_block(indent + len(".. "))
        else:
            yield from self._parse_directive(name, argument, self._consume_indented_lines(indent))

    def _parse_directive(self, name: str, argument: Excerpt, lines: list[Excerpt]) -> Iterator[Segment]:
        value = argument.text.strip()
        body = [line for line in lines if not _OPTION_PATTERN.match(line.text)]
        if name == "math":
            yield from split_math_directive(join_excerpts([argument, *body]))
        elif name == "include" and len(body) == len(lines):
            yield from make_macro_segments(load_included_definitions(value, self._context))
        elif name == "default-role":
            self._default_role = value
        elif name == "role" and value.replace(" ", "").endswith("(math)"):
            self._math_roles.add(value.partition("(")[0].strip())
        elif name == "raw" and "html" in value.split():
            yield from extract_html(join_excerpts(body), self._context)
        elif name == "raw" and "latex" in value.split():
            yield from extract_latex(join_excerpts(body), self._context)

    def _parse_paragraph(self, start: int, indent: int) -> Iterator[Segment]:
        first_line = self._lines[self._line_index]
        lines = [first_line.slice(start)]
        self._line_index += 1
        if _ADORNMENT_PATTERN.fullmatch(self._get_line_text(self._line_index)):
            yield HEADING_SEGMENT
        elif first_line.text.startswith(">>>", start):
            while self._get_line_text(self._line_index).strip():
                self._line_index += 1
            return
        else:
            # A field's continuation lines need not align with its first line.
            is_field = first_line.text[:start].strip().endswith(":")
            while (text := self._get_line_text(self._line_index)).strip():
                if _get_indent(text) != indent and not (is_field and _get_indent(text) > _get_indent(first_line.text)):
                    break
                indent = _get_indent(text)
                lines.append(self._lines[self._line_index])
                self._line_index += 1
        paragraph = join_excerpts(lines)
        yield from self._extract_inline_segments(paragraph)
        if paragraph.text.rstrip().endswith("::"):
            self._skip_literal_block(indent)

    def _skip_literal_block(self, indent: int) -> None:
        if not any(line.text.strip() for line in self._consume_indented_lines(indent)):
            # In a quoted literal block, every line starts with the same punctuation character.
            quote = self._get_line_text(self._line_index).lstrip()[:1]
            while quote in ">$%#|!" and quote and self._get_line_text(self._line_index).lstrip().startswith(quote):
                self._line_index += 1

    def _extract_inline_segments(self, excerpt: Excerpt) -> Iterator[Segment]:
        offset = 0
        for markup in _INLINE_MARKUP_PATTERN.finditer(excerpt.text):
            yield Segment("prose", excerpt.slice(offset, markup.start()))
            offset = markup.end()
            if markup["text"] and not markup["link"]:
                body = excerpt.slice(*markup.span("text"))
                if (markup["prefix"] or markup["suffix"] or self._default_role) in self._math_roles:
                    yield from build_formula_segments(body, is_display=False)
                else:
                    yield Segment("prose", body)
        yield Segment("prose", excerpt.slice(offset))
