"""Extract segments from LaTeX."""

from collections import deque
from collections.abc import Iterator

from symbayes.linter.extraction import delimiters
from symbayes.linter.extraction.context import ExtractionContext
from symbayes.linter.extraction.formulas import build_formula_segments, get_formula_body, is_display_span
from symbayes.linter.extraction.segments import (
    BLOCK_END_SEGMENT,
    HEADING_SEGMENT,
    SCOPE_END_SEGMENT,
    SCOPE_START_SEGMENT,
    Segment,
    merge_comments_by_offset,
)
from symbayes.linter.extraction.source import Excerpt
from symbayes.linter.extraction.spans import SpanFinder
from symbayes.linter.extraction.tex_preprocessor import PreprocessedTex, TexPreprocessor


def extract_latex(excerpt: Excerpt, context: ExtractionContext) -> Iterator[Segment]:
    preprocessor = TexPreprocessor(context)
    result = preprocessor.preprocess_excerpt(excerpt)
    delimiter_table = (*delimiters.build_macro_delimiters(preprocessor.all_definitions), *delimiters.TEX_DELIMITERS)
    yield from merge_comments_by_offset(_extract_spans(result, delimiter_table, context), result.comments)
    yield BLOCK_END_SEGMENT


def _extract_spans(
    result: PreprocessedTex, delimiter_table: tuple[delimiters.Delimiter, ...], context: ExtractionContext
) -> Iterator[Segment]:
    text, events = result.text, deque(result.events)

    def pop_events(index: int) -> list[Segment]:
        """Remove and return the events before the character of `text` at `index`."""
        popped_segments = []
        while events and events[0].offset < text.get_offset(index):
            popped_segments.append(events.popleft().segment)
        return popped_segments

    offset = 0
    for span in SpanFinder(text.text, delimiter_table, is_tex=True).iter_spans():
        yield from pop_events(span.start)
        yield Segment("prose", text.slice(offset, span.start))
        offset = span.end
        if span.delimiter.kind == "heading":
            yield HEADING_SEGMENT
            continue
        formula = build_formula_segments(
            get_formula_body(text, span), is_display=is_display_span(text.text, span, context)
        )
        # A formula is one TeX group, into which its nested groups are merged.
        macros = [event for event in pop_events(span.end - 1) if event.kind in ("macros", "global_macros")]
        yield from (SCOPE_START_SEGMENT, *macros, *formula, SCOPE_END_SEGMENT) if macros else formula
    yield Segment("prose", text.slice(offset))
    yield from (event.segment for event in events)
