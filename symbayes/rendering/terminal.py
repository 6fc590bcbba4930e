"""Render a document as Unicode text for a terminal."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate

from symbayes.rendering.document import (
    HIGHLIGHT_END,
    HIGHLIGHT_START,
    Block,
    Display,
    Document,
    Heading,
    Paragraph,
    Row,
    Table,
    Text,
    format_plain_text,
)
from symbayes.rendering.options import RenderOptions

_ANSI_CODES = {
    "title": "1",
    "reason": "2",
    "good": "1;32",
    "bad": "1;31",
    "open": "1;33",
    "help": "1;36",
    "frame": "1;34",
}
_ANSI_CODES |= {"blue": "94", "red": "31", "magenta": "35"}
_ANSI_SEQUENCE_PATTERN = re.compile("\x1b.*?m")
_INDENT = "  "
_NARROW_LEFT_SIDE_WIDTH = 2
"""A left side of at most this width never gets its own line."""
_GUTTER_WIDTH, _MIN_NOTE_WIDTH, _MAX_NOTE_COLUMN_CANDIDATES = 3, 32, 12
_BREAKPOINT_PATTERN = re.compile(r"(?<=,)( )|( )(?=[=≤≥<>∝] )|( )(?=[−+±] )|( )(?=/ )")
"""The breakpoints of a formula. An earlier group is preferred."""


def render_terminal(document: Document, options: RenderOptions) -> str:
    renderer = _TerminalRenderer(int(options.width), options.color)
    parts: list[list[str]] = []
    previous_block: Block | None = None
    for block in document:
        if lines := renderer.render_block(block):
            if _is_paragraph_continuation(previous_block, block):
                parts[-1] += lines
            else:
                parts.append(lines)
            previous_block = block
    if len(parts) == 1 and isinstance(previous_block, Display):
        parts[0] = [line.removeprefix(_INDENT) for line in parts[0]]
    text = "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts) + "\n"
    return text.replace(HIGHLIGHT_START, f"\x1b[{_ANSI_CODES.get(options.highlight)}m").replace(
        HIGHLIGHT_END, "\x1b[0m"
    )


def _is_paragraph_continuation(previous_block: Block | None, block: Block) -> bool:
    """Return whether no blank line precedes `block`: between sentences, and between a reason and its step."""
    if not isinstance(previous_block, Paragraph) or previous_block.role == "about":
        return False
    if isinstance(block, Paragraph):
        return block.role == "prose" and not format_plain_text(block.text).endswith(":")
    return previous_block.role == "reason"


def apply_style(text: str, role: str, color: bool) -> str:
    return f"\x1b[{_ANSI_CODES[role]}m{text}\x1b[0m" if color and text and role in _ANSI_CODES else text


def measure_width(text: str) -> int:
    """Return the number of terminal cells of `text`. A combining accent has width 0, and a wide character 2."""
    visible_characters = (character for character in text if unicodedata.category(character) not in ("Mn", "Co"))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in visible_characters)


class _TerminalRenderer:
    def __init__(self, width: int, color: bool) -> None:
        self.width, self.color = width, color

    def render_paragraph(self, text: Text, role: str) -> list[str]:
        return [apply_style(line, role, self.color) for line in _wrap_words(_split_words(text), self.width)]

    def render_block(self, block: Block) -> list[str]:
        match block:
            case Heading(text):
                return self.render_paragraph(text, "title")
            case Paragraph(text, role):
                return self.render_paragraph(text, role)
            case Display():
                return self.render_display(block)
            case Table(header, rows):
                cells = [[format_plain_text(cell) for cell in row] for row in (header, *rows)]
                widths = [max(map(measure_width, column)) for column in zip(*cells, strict=True)]
                cells.insert(1, ["─" * width for width in widths])
                return [_INDENT + "  ".join(map(_pad_text, row, widths, strict=True)) for row in cells]
        return []

    def render_display(self, display: Display) -> list[str]:
        """Return the layout of `display` with the fewest lines, among several note columns and notes
        under their rows.
        """
        rows = display.rows
        margin = max(measure_width(row.left.text) for row in rows)
        layouts = []
        allows_left_above = margin > _NARROW_LEFT_SIDE_WIDTH
        allows_left_inline = margin < self.width / (1 if len(rows) == 1 else 2) or not allows_left_above
        for is_left_inline in [True] * allows_left_inline + [False] * allows_left_above:
            formulas = list(_iter_row_lines(rows, self.width, is_left_inline))
            ends = sorted({measure_width(lines[-1]) + _GUTTER_WIDTH for lines in formulas}, reverse=True)
            note_columns = [end for end in ends if end == ends[0] < self.width or end <= self.width - _MIN_NOTE_WIDTH]
            layouts += [
                self.attach_notes(rows, formulas, note_column, margin * is_left_inline)
                for note_column in (*note_columns[:_MAX_NOTE_COLUMN_CANDIDATES], 0)
            ]
        fitting_layouts = [lines for lines in layouts if max(map(_measure_styled_width, lines)) <= self.width]
        return min(fitting_layouts or layouts[-1:], key=len)

    def attach_notes(
        self, rows: tuple[Row, ...], formulas: list[list[str]], note_column: int, margin: int
    ) -> list[str]:
        """Return the lines of `formulas` with their notes at `note_column`, or under their rows if that is 0."""
        hanging_prefix = " " * (margin + 5) + "└ "
        lines = []
        for row, formula in zip(rows, formulas, strict=True):
            lines += formula
            notes = (
                _wrap_words(_split_words(row.note), self.width - (note_column or len(hanging_prefix)))
                if row.note
                else []
            )
            for index, note in enumerate(notes):
                is_on_same_line = index == 0 and measure_width(lines[-1]) + _GUTTER_WIDTH <= note_column
                start = lines.pop() if is_on_same_line else hanging_prefix if index == note_column == 0 else ""
                lines.append(
                    _pad_text(start, note_column or len(hanging_prefix)) + apply_style(note, "reason", self.color)
                )
        return lines


def _iter_row_lines(rows: tuple[Row, ...], width: int, is_left_inline: bool) -> Iterator[list[str]]:
    """Yield the lines of each row, with the left side before the first relation if `is_left_inline`,
    and else above it.
    """
    margin = max(measure_width(row.left.text) + 1 if row.left.text else 0 for row in rows) * is_left_inline
    max_width = max(width - len(_INDENT) - margin, 8)
    for left, relation, right, _ in rows:
        first_line, *continuation_lines = _break_formula(f"{relation.text} {right.text}".strip(), max_width)
        if is_left_inline:
            lines = [_pad_text("", margin - 1 - measure_width(left.text)) + left.text + " " * bool(margin) + first_line]
        else:
            lines = [*(_break_formula(left.text, max_width) if left.text else ()), first_line]
        yield [_INDENT + line for line in (*lines, *(" " * margin + line for line in continuation_lines))]


def _measure_styled_width(line: str) -> int:
    return measure_width(_ANSI_SEQUENCE_PATTERN.sub("", line))


def _pad_text(text: str, width: int) -> str:
    return text + " " * (width - measure_width(text))


def _split_words(text: Text) -> list[str]:
    """Split `text` at spaces. A formula is one word, so that it is never wrapped."""
    joined_text = "".join(span.replace(" ", "\0") if isinstance(span, str) else span.text for span in text)
    return joined_text.split("\0")


def _wrap_words(words: list[str], max_width: int) -> list[str]:
    lines = words[:1]
    for word in words[1:]:
        if measure_width(lines[-1]) + 1 + measure_width(word) <= max_width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


def _break_formula(formula: str, max_width: int) -> list[str]:
    """Break `formula` into lines of at most `max_width` cells, before the least nested operators."""
    if measure_width(formula) <= max_width:
        return [formula]
    depths = list(accumulate((character in "([{") - (character in ")]}") for character in formula))
    ranks = {
        match.start(): (depths[match.start()], match.lastindex or 0) for match in _BREAKPOINT_PATTERN.finditer(formula)
    }
    min_rank = min(ranks.values(), default=None)
    break_offsets = [offset for offset, rank in ranks.items() if rank == min_rank]
    if not break_offsets:
        return [formula]
    terms = [formula[start:end].strip() for start, end in zip([0, *break_offsets], [*break_offsets, None], strict=True)]
    first_line, *continuation_lines = (
        part for line in _wrap_words(terms, max_width - 2) for part in _break_formula(line, max(max_width - 2, 8))
    )
    return [first_line, *("  " + line for line in continuation_lines)]
