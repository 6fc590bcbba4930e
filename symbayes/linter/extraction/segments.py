"""The output of extraction."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from symbayes.linter.extraction.source import Excerpt

SegmentKind = Literal[
    "prose", "inline", "display", "comment", "heading", "macros", "global_macros", "scope_start", "scope_end"
]


class Segment(NamedTuple):
    """One item of a document.

    A `heading` precedes the prose of a title. A `macros` segment is one LaTeX definition, which expires at the
    `scope_end` of the enclosing `scope_start`. A `global_macros` segment never expires.
    """

    kind: SegmentKind
    excerpt: Excerpt


def make_synthetic_segment(kind: SegmentKind, text: str = "") -> Segment:
    """Return a segment whose `text` has no location in the file."""
    return Segment(kind, Excerpt(text, range(len(text))))


BLOCK_END_SEGMENT = make_synthetic_segment("prose", "\n\n")
LIST_ITEM_SEGMENT = make_synthetic_segment("prose", "- ")
HEADING_SEGMENT = make_synthetic_segment("heading")
SCOPE_START_SEGMENT = make_synthetic_segment("scope_start")
SCOPE_END_SEGMENT = make_synthetic_segment("scope_end")


def merge_comments_by_offset(segments: Iterable[Segment], comments: Iterable[Segment]) -> Iterator[Segment]:
    """Yield `segments`, with each of `comments` before the first formula that ends after it."""
    pending_comments = deque(comments)
    for segment in segments:
        if segment.kind in ("inline", "display"):
            while pending_comments and pending_comments[0].excerpt.offsets[0] < segment.excerpt.offsets[-1]:
                yield pending_comments.popleft()
        yield segment
    yield from pending_comments
