"""The block structure of Markdown: markdown-it-py's CommonMark parser, with the extensions of blog engines."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block, make_fence_rule
from markdown_it.rules_block.lheading import getSetextMarker
from markdown_it.token import Token
lazy from mdit_py_plugins.deflist import deflist_plugin
lazy from mdit_py_plugins.footnote import footnote_plugin
lazy from mdit_py_plugins.myst_blocks import myst_block_plugin

from symbayes.expr import LimitError
from symbayes.linter.extraction.delimiters import CLOSER_BY_AMBIGUOUS_OPENER, Delimiter
from symbayes.linter.extraction.fences import classify_fence
from symbayes.linter.extraction.heuristics import is_prose
from symbayes.linter.extraction.source import Excerpt, join_excerpts
from symbayes.linter.extraction.spans import Span, SpanFinder
lazy from symbayes.linter.extraction.elements import BLOCK_TAGS, TAG_PATTERN, is_opaque_element

MAX_NESTING_DEPTH = 100
_INTERRUPTED_BLOCKS = ["paragraph", "reference", "blockquote", "list"]
_ADMONITION_OR_TAB_PATTERN = r"""(?:!!!|\?\?\?\+?) ?[\w-]|===[+!]* +["']"""
_PANDOC_LIST_MARKER_PATTERN = (
    r"(?:\((?:{0}|\d+|[A-Z]|@[\w-]*)\)|(?:{0})[.)]|[A-Z]\)|(?:[A-Z]|[IVX]+)\.(?=  |\t))[ \t]+(?=\S)".format(
        "[a-z#]|[ivx]{2,5}"
    )
)
_PERMISSIVE_FENCE_RULE = make_fence_rule(markers=("`", ":"), disallow_marker_in_info=())


class MarkdownBlock(NamedTuple):
    kind: Literal["text", "heading", "comment", "fence", "item"]
    """An `item` is empty, and precedes the blocks of a list item or another container."""
    content: Excerpt
    """The text of the block, without the indentation and quote marks of its containers."""
    opening_line: Excerpt = Excerpt("", ())
    """For a fence, its first line from the marker on."""
    end_offset: int = 0
    """For a fence, the offset in the parsed text at which its last line ends."""


def _get_line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _push_text(state: StateBlock, start_line: int, end_line: int) -> None:
    token = state.push("inline", "", 0)
    token.content = state.getLines(start_line, end_line, state.blkIndent, False).strip(" \t\n")
    token.map = [start_line, end_line]
    state.line = end_line


def _parse_raw_html(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a comment or a `pre`, `script`, `style` or `textarea` block. Other elements may contain Markdown."""
    is_raw = _get_line(state, start_line).lower().startswith(("<!--", "<pre", "<script", "<style", "<textarea"))
    return is_raw and html_block(state, start_line, end_line, silent)


def _parse_directive_fence(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a knitr chunk whose options contain backticks, a MyST colon fence, or one delimiter line of a div.

    A div is not parsed as a fence, because pandoc nests divs whose delimiters have equal lengths.
    """
    line = _get_line(state, start_line)
    if not line.startswith(("```{", ":::")) or state.is_code_block(start_line):
        return False
    if line[0] == "`":
        return line.rstrip().endswith("}") and _PERMISSIVE_FENCE_RULE(state, start_line, end_line, silent)
    if classify_fence(line).kind != "markdown":
        return _PERMISSIVE_FENCE_RULE(state, start_line, end_line, silent)
    if not silent:
        _push_text(state, start_line, start_line + 1)
    return True


def _parse_indented_container(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a line whose indented continuation is Markdown, although CommonMark parses it as code.

    Such lines start Python-Markdown's admonitions and tabs, and HTML elements with indented content.
    """
    line, indent = _get_line(state, start_line), state.sCount[start_line]
    if line[:1] not in "!?=<" or state.is_code_block(start_line):
        return False
    if line[:1] == "<":
        tag = TAG_PATTERN.fullmatch(line.rstrip())
        is_container = tag and not tag[1] and tag[2].lower() in BLOCK_TAGS and not is_opaque_element(tag)
        has_content = start_line + 1 < end_line and not state.isEmpty(start_line + 1)
        content_indent = state.sCount[start_line + 1] if is_container and has_content else indent
    else:
        content_indent = indent + 4 * bool(re.match(_ADMONITION_OR_TAB_PATTERN, line))
    if content_indent <= indent:
        return False
    if not silent:
        _push_text(state, start_line, start_line + 1)
        _parse_nested_blocks(state, start_line + 1, end_line, content_indent)
    return True


def _parse_pandoc_list_item(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a list item with a marker such as `(a)`, `b.` or `iv)`."""
    line = _get_line(state, start_line)
    marker = re.match(_PANDOC_LIST_MARKER_PATTERN, line) if "." in line[:6] or ")" in line[:20] else None
    if not marker or state.is_code_block(start_line):
        return False
    saved_indents = state.tShift[start_line], state.sCount[start_line]
    state.tShift[start_line] += marker.end()
    state.sCount[start_line] += len(marker[0].expandtabs(4))
    _parse_nested_blocks(state, start_line, end_line, state.sCount[start_line])
    state.tShift[start_line], state.sCount[start_line] = saved_indents
    return True


def _parse_nested_blocks(state: StateBlock, start_line: int, end_line: int, indent: int) -> None:
    outer_indent, state.blkIndent = state.blkIndent, indent
    state.push("container_open", "div", 1)
    state.md.block.tokenize(state, start_line, end_line)
    state.push("container_close", "div", -1)
    state.blkIndent = outer_indent


def _parse_paragraph_with_spans(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a paragraph in which a formula or comment has several lines, such as `+ x`, that must start no block."""
    finder: SpanFinder = state.env["span_finder"]
    if not finder.has_opener_before_blank_line(state.bMarks[start_line]):
        return False
    terminators, outer_type = state.md.block.ruler.getRules("paragraph"), state.parentType
    state.parentType = "paragraph"
    line, has_multiline_span = start_line, False
    while True:
        last_line = _find_last_line_of_spans(state, finder, line, end_line)
        has_multiline_span |= last_line > line
        line = last_line + 1
        if line >= end_line or state.isEmpty(line):
            break
        is_continuation = state.sCount[line] < 0 or state.sCount[line] - state.blkIndent > 3
        if not is_continuation and (
            getSetextMarker(state, line) or any(rule(state, line, end_line, True) for rule in terminators)
        ):
            break
    state.parentType = outer_type
    if has_multiline_span:
        _push_text(state, start_line, line)
    return has_multiline_span


def _find_last_line_of_spans(state: StateBlock, finder: SpanFinder, line: int, end_line: int) -> int:
    offset = state.bMarks[line] + state.tShift[line]
    while span := finder.find_span(offset, state.eMarks[line], state.eMarks[end_line - 1]):
        if span.end <= state.eMarks[line] or _can_cross_lines(state.src, span):
            offset, line = span.end, bisect_left(state.eMarks, span.end, line)
        else:
            offset = finder.skip_opener(span.start)
    return line


def _can_cross_lines(text: str, span: Span) -> bool:
    """Return whether `span` continues over lines that CommonMark would make new blocks."""
    delimiter = span.delimiter
    if delimiter.prefix[-1] == "`":
        return False
    if delimiter.kind in ("comment", "code", "element"):
        return delimiter.prefix != "<!--" or text.find("<!--", span.body_start, span.body_end) < 0
    body = text[span.body_start : span.body_end]
    if re.search(r"\n[ \t>]*(?:```|~~~|<!--|#{1,6} )", body):
        return False
    if delimiter.prefix not in CLOSER_BY_AMBIGUOUS_OPENER:
        return True
    if delimiter.kind == "inline" and (re.search(r"\n[ \t>]*\n|\n *\d+[.)] ", body) or not re.search(r"[\\=^_]", body)):
        return False
    starts_line = not text[text.rfind("\n", 0, span.start) + 1 : span.start].strip(" \t>")
    return (starts_line and delimiter.kind != "inline") or not is_prose(body)


class _ParserExtension(NamedTuple):
    """A parser extension, which is loaded only if the text contains one of `literals` and matches `trigger_pattern`.

    Each installed rule slows the parsing of every line.
    """

    literals: str
    """The space-separated strings of which the text must contain at least one."""
    trigger_pattern: str
    install: Callable[[MarkdownIt], object]


def _make_rule_installer(rule: Callable[[StateBlock, int, int, bool], bool]) -> Callable[[MarkdownIt], None]:
    return lambda parser: parser.block.ruler.before("fence", rule.__name__, rule, {"alt": _INTERRUPTED_BLOCKS})


_OPTIONAL_RULES = ("html_block", "lheading", "hr", "blockquote", "fence", "reference")
_PARSER_EXTENSIONS = (
    _ParserExtension(">", "", lambda parser: parser.enable("blockquote")),
    _ParserExtension("``` ~~~", "", lambda parser: parser.enable("fence")),
    _ParserExtension("]:", "", lambda parser: parser.enable("reference")),
    _ParserExtension("- * _", r"[-*_](?:[ \t]*[-*_]){2}", lambda parser: parser.enable("hr")),
    _ParserExtension("|", r"-:?[ \t]*\||\|[ \t]*:?-", lambda parser: parser.enable("table")),
    _ParserExtension("= -", r"\n[ \t>]*(?:=+|-+)[ \t]*(?:\n|\Z)", lambda parser: parser.enable("lheading")),
    _ParserExtension("<", "", _make_rule_installer(_parse_raw_html)),
    _ParserExtension("```{ :::", "", _make_rule_installer(_parse_directive_fence)),
    _ParserExtension(
        "!!! ??? === <", r"!!!|\?\?\?|===|>[ \t]*\n[ \t]", _make_rule_installer(_parse_indented_container)
    ),
    _ParserExtension("[^", "", lambda parser: footnote_plugin(parser, inline=False, move_to_end=False)),
    _ParserExtension(": ~", r"\n[ \t>]*[:~][ \t]", lambda parser: deflist_plugin(parser)),
    _ParserExtension("%", r"\n[ \t>]*%", lambda parser: myst_block_plugin(parser)),
)


@cache
def _build_parser(extensions: tuple[_ParserExtension, ...], has_indented_code: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING_DEPTH})
    parser.disable([*_OPTIONAL_RULES, *(() if has_indented_code else ("code",))])
    for rule in (_parse_pandoc_list_item, _parse_paragraph_with_spans):
        parser.block.ruler.before("lheading", rule.__name__, rule)
    for extension in extensions:
        extension.install(parser)
    return parser


def parse_blocks(
    excerpt: Excerpt, delimiter_table: tuple[Delimiter, ...], *, has_indented_code: bool = True
) -> Iterator[MarkdownBlock]:
    """Yield the leaf blocks of `excerpt`, except indented code. `delimiter_table` has the delimiters that may span
    lines.
    """
    text = excerpt.text
    padded_text = "\n" + text
    extensions = tuple(
        extension
        for extension in _PARSER_EXTENSIONS
        if any(literal in text for literal in extension.literals.split())
        and re.search(extension.trigger_pattern, padded_text)
    )
    parser = _build_parser(extensions, has_indented_code)
    tokens: list[Token] = []
    parser.block.parse(text, parser, {"span_finder": SpanFinder(text, delimiter_table)}, tokens)
    lines = _LineIndex(excerpt)
    column_count = 0
    for index, token in enumerate(tokens):
        if token.nesting > 0 and token.level + 1 >= MAX_NESTING_DEPTH:
            raise LimitError(f"Markdown blocks are nested more than {MAX_NESTING_DEPTH // 2} deep")
        first_line, end_line = token.map or (0, 0)
        previous_type = tokens[index - 1].type if index else ""
        match token.type:
            case "inline" | "html_block" if previous_type not in ("th_open", "td_open"):
                kind: Literal["heading", "text"] = "heading" if previous_type == "heading_open" else "text"
                yield MarkdownBlock(kind, lines.locate_content(token.content, first_line))
            case "fence":
                opening_line = lines.locate_content(token.markup + token.info, first_line)
                content = lines.locate_content(token.content, first_line + 1)
                yield MarkdownBlock("fence", content, opening_line, lines.get_line_end(end_line - 1))
            case "list_item_open" | "container_open":
                yield MarkdownBlock("item", Excerpt("", ()))
            case "myst_line_comment":
                for line_number, comment in enumerate(token.content.split("\n"), first_line):
                    yield MarkdownBlock("comment", lines.locate_content(comment, line_number))
            case "tr_open":
                cells = _split_table_row(lines.get_line(first_line))
                column_count = len(cells) if previous_type == "thead_open" else column_count
                # GitHub drops surplus cells. Other engines read the pipes that cause them as part of a formula.
                has_pipe_in_formula = len(cells) > column_count
                yield from (
                    MarkdownBlock("text", cell)
                    for cell in ([lines.get_line(first_line)] if has_pipe_in_formula else cells)
                )


def _split_table_row(row: Excerpt) -> list[Excerpt]:
    start, end = len(row.text) - len(row.text.lstrip(" \t>")), len(row.text.rstrip())
    cells = re.compile(r"(?:\\.|[^|])+|(?<=\|)(?=\|)").finditer(row.text, start, end)
    return [row.slice(*cell.span()) for cell in cells]


class _LineIndex:
    """Map the content of a token, for which markdown-it-py records only line numbers, to offsets."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt = excerpt
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", excerpt.text)), len(excerpt.text) + 1]

    def get_line_end(self, line: int) -> int:
        return self._line_starts[line + 1] - 1

    def get_line(self, line: int) -> Excerpt:
        return self._excerpt.slice(self._line_starts[line], self.get_line_end(line))

    def locate_content(self, content: str, first_line: int) -> Excerpt:
        """Return `content` with offsets. Each of its lines is a suffix of a source line, up to white space."""
        if not content:
            return Excerpt("", ())
        text = self._excerpt.text
        # Content without container prefixes on its later lines is one slice of the source.
        first_text = content.partition("\n")[0]
        start = text.rfind(first_text, self._line_starts[first_line], self.get_line_end(first_line))
        if start >= 0 and text.startswith(content, start):
            return self._excerpt.slice(start, start + len(content))
        parts = []
        for line, content_line in enumerate(re.findall(r".*\n|.+", content), first_line):
            stripped_line = content_line.strip(" \t\n")
            line_end = self.get_line_end(line)
            start = max(text.rfind(stripped_line, self._line_starts[line], line_end), self._line_starts[line])
            # The parser may have expanded a tab in the indentation.
            indent = len(content_line) - len(content_line.lstrip(" \t")) if stripped_line else 0
            parts.append(Excerpt(content_line[:indent], [self._excerpt.get_offset(start)] * indent))
            parts.append(self._excerpt.slice(start, start + len(stripped_line)))
            if content_line.endswith("\n"):
                parts.append(Excerpt("\n", [self._excerpt.get_offset(line_end)]))
        return join_excerpts(parts)
