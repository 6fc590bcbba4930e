"""Convert a delimited span to the TeX that the page's math renderer receives."""

import re
from collections.abc import Iterator
lazy from html import unescape
lazy from html.entities import html5

from symbayes.linter.extraction.context import ExtractionContext, make_macro_segments
from symbayes.linter.extraction.definitions import iter_definitions
from symbayes.linter.extraction.delimiters import DISPLAY_ENVIRONMENT_PATTERN
from symbayes.linter.extraction.segments import BLOCK_END_SEGMENT, Segment
from symbayes.linter.extraction.source import Excerpt
from symbayes.linter.extraction.spans import Span

_WRAPPER_PATTERN = r"%\s*<!\[CDATA\[|%\s*\]\]>|<br ?/?>|</?p>|\(\\#eq:[\w:/-]+\)|\{%-? *(?:end)?raw *-?%\}"


def decode_entities(excerpt: Excerpt) -> Excerpt:
    """Replace the character references that end in a semicolon. Any other `&` is an alignment mark."""

    def decode_reference(reference: re.Match[str]) -> str:
        return unescape(reference[0]) if reference[1][0] == "#" else html5.get(reference[1], reference[0])

    if ";" not in excerpt.text:
        return excerpt
    return excerpt.replace_matches(re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,32};)"), decode_reference)


def remove_wrappers(excerpt: Excerpt) -> Excerpt:
    """Remove CDATA markers, line break tags, bookdown labels and Liquid's `raw` tags."""
    has_wrapper = any(marker in excerpt.text for marker in ("%", "<", "#"))
    return excerpt.replace_matches(re.compile(_WRAPPER_PATTERN), lambda _: " ") if has_wrapper else excerpt


def unescape_markdown(excerpt: Excerpt, *, has_doubled_opener: bool) -> Excerpt:
    """Remove the backslashes that the author added to `excerpt` for a Markdown engine without math support.

    Each sequence of backslashes is classified separately, because authors double only those that were rendered
    incorrectly.
    """
    text = excerpt.text
    if "\\\\" not in text and not has_doubled_opener:
        return excerpt.replace_matches(re.compile(r"\\([_*])"), lambda match: match[1])
    has_plain_row_break = bool(re.search(r"(?<!\\)\\\\(?:\s|&|[^\W_](?![A-Za-z]))", text))
    has_doubled_row_break = "\\\\\\\\" in text
    is_doubled = has_doubled_opener + has_doubled_row_break > has_plain_row_break
    has_doubled_braces = bool(re.search(r"(?<!\\)\\\\\}", text))
    has_doubled_commands = not re.search(r"(?<!\\)\\[A-Za-z]", text) and bool(re.search(r"\\\\[A-Za-z]{3}", text))

    def unescape_backslashes(run: re.Match[str]) -> str:
        backslash_count, next_character = len(run[0]), text[run.end() : run.end() + 1] or " "
        if backslash_count == 1:
            return "" if next_character in "_*" or (is_doubled and next_character in "[]()<>+-.#") else run[0]
        if backslash_count > 2:
            return "\\" * (2 + (backslash_count % 2 == 1 and not next_character.isspace()))
        is_escaped = (
            next_character in ",;!"
            or (next_character in "{}" and has_doubled_braces)
            or (has_doubled_commands and next_character.isalpha())
            or is_doubled
        )
        return "\\" if is_escaped else run[0]

    return excerpt.replace_matches(re.compile(r"\\+"), unescape_backslashes)


def build_formula_segments(body: Excerpt, *, is_display: bool) -> Iterator[Segment]:
    """Yield the macros that `body` defines, then the formula that remains, if any."""
    definitions = list(iter_definitions(body.text))
    yield from make_macro_segments(definition for definition, _, _ in definitions)
    formula = body.mask_spans((start, end) for _, start, end in definitions)
    if formula.text.strip():
        has_rows = "\\" in formula.text and re.search(
            rf"\\begin\{{{DISPLAY_ENVIRONMENT_PATTERN}\}}|\\\\\s", formula.text
        )
        yield Segment("display" if is_display or has_rows else "inline", formula)


def split_math_directive(body: Excerpt) -> Iterator[Segment]:
    """Yield the displays of a Sphinx `math` directive, which blank lines outside any environment separate."""
    start = depth = 0
    for token in re.finditer(r"\\(begin|end)\b|\n[ \t]*\n|\Z", body.text):
        if token[1]:
            depth += 1 if token[1] == "begin" else -1
        elif depth <= 0 or not token[0]:
            yield from build_formula_segments(body.slice(start, token.start()), is_display=True)
            yield BLOCK_END_SEGMENT
            start = token.end()


def get_formula_body(excerpt: Excerpt, span: Span) -> Excerpt:
    is_environment = span.delimiter.kind == "environment"
    return excerpt.slice(span.start, span.end) if is_environment else excerpt.slice(span.body_start, span.body_end)


def is_display_span(text: str, span: Span, context: ExtractionContext) -> bool:
    """Return whether `span` of `text` is a display, and record its use of single dollars in `context`."""
    context.has_single_dollars |= span.delimiter.prefix == "$"
    if span.delimiter.kind != "either":
        return span.delimiter.kind != "inline"
    text_before = text[max(0, span.start - 200) : span.start].rpartition("\n")[2]
    text_after = text[span.end : span.end + 40].partition("\n")[0]
    is_alone = not text_before.strip() and not text_after.strip(" \t.,")
    is_multiline = "\n" in text[span.body_start : span.body_end]
    return is_alone or is_multiline or (span.delimiter.prefix == "$$" and context.has_single_dollars)
