"""Extract the segments of one block of Markdown or one text node of HTML."""

import re
from collections.abc import Iterator

from symbayes.linter.extraction.context import ExtractionContext, make_macro_segments
from symbayes.linter.extraction.delimiters import Delimiter
from symbayes.linter.extraction.formulas import (
    build_formula_segments,
    decode_entities,
    get_formula_body,
    is_display_span,
    remove_wrappers,
    unescape_markdown,
)
from symbayes.linter.extraction.segments import Segment
from symbayes.linter.extraction.source import Excerpt
from symbayes.linter.extraction.spans import SpanFinder
lazy from symbayes.linter.extraction.html import extract_embedded_html
lazy from symbayes.linter.extraction.includes import load_included_definitions

_MARKUP_CHARACTER_PATTERN = re.compile(r"[$\\<{`]")


def extract_inline_segments(
    excerpt: Excerpt, delimiter_table: tuple[Delimiter, ...], context: ExtractionContext, *, is_markdown: bool
) -> Iterator[Segment]:
    offset = 0
    for span in (
        SpanFinder(excerpt.text, delimiter_table).iter_spans() if _MARKUP_CHARACTER_PATTERN.search(excerpt.text) else ()
    ):
        yield Segment("prose", excerpt.slice(offset, span.start))
        offset = span.end
        body = get_formula_body(excerpt, span)
        match span.delimiter.kind:
            case "code":
                pass
            case "comment":
                # An empty comment becomes one space, so that it has an offset.
                yield Segment("comment", body if body.text else Excerpt(" ", [excerpt.get_offset(span.start)]))
            case "definition":
                yield from make_macro_segments([span.definition] if span.definition else [])
            case "include":
                yield from make_macro_segments(load_included_definitions(body.text, context))
            case "element":
                yield from extract_embedded_html(body, context)
            case _:
                body = remove_wrappers(body)
                if is_markdown and not span.delimiter.is_verbatim:
                    has_doubled_opener = span.delimiter.prefix.startswith("\\\\")
                    body = unescape_markdown(decode_entities(body), has_doubled_opener=has_doubled_opener)
                yield from build_formula_segments(body, is_display=is_display_span(excerpt.text, span, context))
    yield Segment("prose", excerpt.slice(offset))
