"""Lay out a display as aligned lines of TeX within a width, with a column for the notes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from symbayes.parsing.command_table import ARROW_SPELLINGS, GREEK_LETTERS, RELATION_SPELLINGS
from symbayes.rendering.boxes import measure_math, measure_text, parse_boxes
from symbayes.rendering.document import Display, Row, Table, Text, format_spans
from symbayes.rendering.line_breaking import break_formula, stack_lines

_GUTTER_EMS = 2.0
_NOTE_WIDTH_FRACTION = 0.32
_NARROW_LEFT_SIDE_EMS = 2.5

COMMAND_BY_CHARACTER = {letter: command for command, letter in GREEK_LETTERS.items()} | {
    sign: row.split()[0]
    for row in (RELATION_SPELLINGS | ARROW_SPELLINGS).values()
    for sign in row.split()
    if not sign.isascii() and row[0] == "\\"
}
"""The commands for Greek letters and relation signs that occur in prose, which TeX's text fonts lack."""

# MathJax 3 prints the backslash of an escape inside \text, so these characters are set outside it.
_MATH_MODE_ESCAPES = {
    **{sign: "\\" + sign for sign in "%_&#${}"},
    "\\": r"\backslash{}",
    "~": r"{\sim}",
    "^": r"{\wedge}",
    "<": "{<}",
    ">": "{>}",
    "|": "{|}",
    **{sign: f"{{{command}}}" for sign, command in COMMAND_BY_CHARACTER.items()},
}
_SPECIAL_CHARACTER_PATTERN = re.compile("([" + re.escape("".join(_MATH_MODE_ESCAPES)) + "])")


class AlignedLine(NamedTuple):
    """One output line. `row_index` is the display row that it belongs to; a broken row has several lines."""

    row_index: int
    left: str
    right: str
    note: str = ""

    @property
    def tex(self) -> str:
        return f"{self.left} & {self.right}".strip() + (f" && {self.note}" if self.note else "")


def layout_lines(
    display: Display, width: float, render_note: Callable[[Text, float], str] | None = None
) -> list[AlignedLine]:
    """Break `display` into lines of at most `width` ems.

    Relations align after the left side if that needs no line break; otherwise the left side gets its own line.
    `render_note` typesets a note in a given width, for formats that can use text-mode TeX.
    """
    rows = display.rows
    note_width = max(measure_spans(row.note) for row in rows)
    max_width = width - (min(note_width, width * _NOTE_WIDTH_FRACTION) + _GUTTER_EMS if note_width else 0)
    left_width = max(measure_math(row.left.tex) for row in rows)
    is_left_inline = (
        left_width <= _NARROW_LEFT_SIDE_EMS
        or left_width + max(measure_math(_format_right_side(row)) for row in rows) <= max_width
    )
    lines = []
    for row_index, row in enumerate(rows):
        left, right = row.left.tex, _format_right_side(row)
        if not is_left_inline and len(rows) == 1:
            left, right = "", f"{left} {right}"
        elif not is_left_inline and left:
            lines += [AlignedLine(row_index, "", part) for part in break_formula(left, max_width)]
            left = ""
        first_line, *continuation_lines = break_formula(right, max_width - left_width * is_left_inline)
        lines += [AlignedLine(row_index, left + "{}" * bool(left and not row.relation.tex), first_line)]
        lines += [AlignedLine(row_index, "", part) for part in continuation_lines]
    if note_width:
        remaining_width = (
            width - _GUTTER_EMS - left_width * is_left_inline - max(measure_math(line.right) for line in lines)
        )
        max_note_width = max(remaining_width, width * _NOTE_WIDTH_FRACTION)
        last_line_by_row = {line.row_index: line_index for line_index, line in enumerate(lines)}
        for row_index, line_index in last_line_by_row.items():
            lines[line_index] = lines[line_index]._replace(
                note=(render_note or _render_note)(rows[row_index].note, max_note_width)
            )
    return lines


def format_single_line(lines: list[AlignedLine]) -> str | None:
    """Return the TeX of `lines` if it is one line without a note, which needs no alignment, or `None`."""
    if len(lines) > 1 or lines[0].note:
        return None
    return f"{lines[0].left.removesuffix('{}')} {lines[0].right}".strip()


def render_display_body(display: Display, width: float) -> str:
    """Return the TeX between the delimiters of `display`, broken at `width` ems."""
    lines = layout_lines(display, width)
    return (
        format_single_line(lines)
        or "\\begin{aligned}\n" + " \\\\\n".join(line.tex for line in lines) + "\n\\end{aligned}"
    )


def render_math_array(table: Table) -> str:
    header, *rows = (" & ".join(map(render_text_in_math, row)) for row in (table.header, *table.rows))
    return rf"\begin{{array}}{{{'c' * len(table.header)}}} {header} \\ \hline " + r" \\ ".join(rows) + r" \end{array}"


def render_text_in_math(text: Text) -> str:
    def escape_prose(span: str) -> str:
        return "".join(
            _MATH_MODE_ESCAPES.get(part) or rf"\text{{{part}}}"
            for part in _SPECIAL_CHARACTER_PATTERN.split(span)
            if part
        )

    return format_spans(
        text,
        escape_prose,
        lambda tex: rf"{{\textstyle {tex}}}" if any(box.is_tall for box in parse_boxes(tex)) else tex,
    )


def measure_spans(text: Text) -> float:
    return sum(measure_text(span) if isinstance(span, str) else measure_math(span.tex) for span in text)


def wrap_spans(text: Text, max_width: float) -> list[Text]:
    """Break `text` at spaces into lines of at most `max_width` ems."""
    words: list[Text] = [()]
    for span in text:
        for part in re.split(r"(?<= )", span) if isinstance(span, str) else (span,):
            words[-1] += (part,)
            if isinstance(part, str) and part.endswith(" "):
                words.append(())
    lines: list[Text] = [()]
    for word in words:
        if lines[-1] and measure_spans(lines[-1] + word) > max_width:
            lines.append(())
        for part in word:
            last_span = lines[-1][-1] if lines[-1] else None
            can_merge = isinstance(part, str) and isinstance(last_span, str)
            lines[-1] = (*lines[-1][:-1], f"{last_span}{part}") if can_merge else (*lines[-1], part)
    return lines


def _format_right_side(row: Row) -> str:
    return f"{row.relation.tex} {row.right.tex}".strip()


def _render_note(text: Text, max_width: float) -> str:
    parts = [render_text_in_math(line) for line in wrap_spans(text, max_width)]
    # An empty \text marks a note that starts without a capital, so that it is not parsed as an equation or a condition.
    if text and not re.match(r"\\text\{[A-Z(]", parts[0]):
        parts[0] = r"\text{}" + parts[0]
    return stack_lines(parts)
