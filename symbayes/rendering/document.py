"""The format-neutral output tree. Every renderer takes a `Document`."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Math(NamedTuple):
    """One formula, as LaTeX and as Unicode."""

    tex: str
    text: str


IGNORE_DIRECTIVE = "symbayes: ignore"
"""The comment before a display with `is_false`."""
EMPTY_MATH = Math("", "")
HIGHLIGHT_START, HIGHLIGHT_END = "\ue000", "\ue001"
"""Private-use characters that delimit a highlighted part of `Math.text`."""

type Text = tuple[str | Math, ...]
"""Prose with inline mathematics. The strings are never markup: each renderer escapes them."""

type ParagraphRole = Literal["prose", "about", "reason", "good", "bad", "open"]


class Row(NamedTuple):
    """One row of a display. Rows align between `left` and `relation`, either of which may be empty."""

    left: Math
    relation: Math
    right: Math
    note: Text = ()


class Display(NamedTuple):
    """A displayed formula. `is_false` marks a refuted one, which `symbayes check` must ignore."""

    rows: tuple[Row, ...]
    is_false: bool = False
    is_numbered: bool = False
    is_chain: bool = True
    """Whether each row follows from the previous one. Otherwise the rows are a list."""


class Heading(NamedTuple):
    text: Text


class Paragraph(NamedTuple):
    text: Text
    role: ParagraphRole = "prose"


class Table(NamedTuple):
    header: tuple[Text, ...]
    rows: tuple[tuple[Text, ...], ...]


class Collapsible(NamedTuple):
    """Details that an HTML page expands on request. Other formats omit them."""

    summary: str
    blocks: tuple[Block, ...]


type Block = Heading | Paragraph | Display | Table | Collapsible
type Document = tuple[Block, ...]


def format_spans(text: Text, format_prose: Callable[[str], str], format_math: Callable[[str], str]) -> str:
    """Concatenate the spans of `text`, formatting strings with `format_prose` and TeX with `format_math`."""
    return "".join(format_prose(span) if isinstance(span, str) else format_math(span.tex) for span in text)


def format_plain_text(text: Text) -> str:
    return "".join(span if isinstance(span, str) else span.text for span in text)


def format_accessible_label(display: Display) -> str:
    """Return `display` as one line of Unicode, without its notes."""
    return " ".join(cell.text for row in display.rows for cell in row[:3] if cell.text)
