"""Render a document as Beamer frames that uncover one step at a time. A long derivation continues on the next frame."""

from itertools import groupby
from math import inf

from symbayes.rendering import latex_format
from symbayes.rendering.alignment import AlignedLine, layout_lines, wrap_spans
from symbayes.rendering.boxes import parse_boxes
from symbayes.rendering.document import Block, Display, Document, Heading, Paragraph, Table, format_plain_text
from symbayes.rendering.options import RenderOptions

_PREAMBLE_LINES = [
    r"\documentclass[aspectratio=169,10pt]{beamer}",
    r"\usefonttheme{serif}",
    r"\setbeamertemplate{navigation symbols}{}",
    r"\setlength{\jot}{5pt}",
]
# Heights in ems: the body of a 16:9 frame, a row, a row with a fraction, a row with a sum, and a display's padding.
_FRAME_HEIGHT_EMS, _ROW_HEIGHT_EMS, _FRACTION_HEIGHT_EMS, _SUM_HEIGHT_EMS, _DISPLAY_PADDING_EMS = (
    21.0,
    1.7,
    2.9,
    3.7,
    1.6,
)
_TEXT_LINE_HEIGHT_EMS = 1.2


def render_beamer(document: Document, options: RenderOptions) -> str:
    deck = _SlideDeck(options.width)
    for block, next_block in zip(document, (*document[1:], None), strict=True):
        match block:
            case Heading():
                deck.title, deck.used_height = latex_format.render_spans(block.text), inf
            case Paragraph():
                deck.add_paragraph(block, next_block)
            case Display():
                deck.add_display(block)
            case Table():
                deck.reserve_height(deck.compute_min_height(block))
                deck.frames[-1].append(latex_format.render_table(block))
    body = [line for frame in deck.frames for line in (*frame, r"\end{frame}")]
    return "\n".join(body) + "\n" if options.fragment else latex_format.assemble_source(_PREAMBLE_LINES, body)


class _SlideDeck:
    def __init__(self, width: float) -> None:
        self.width = width
        self.frames: list[list[str]] = []
        self.title, self.used_height, self.slide_number = "", inf, 1

    def reserve_height(self, height: float, following_height: float = 0.0) -> None:
        if self.used_height + height + following_height > _FRAME_HEIGHT_EMS:
            self.frames.append([rf"\begin{{frame}}[t]{{{self.title}}}"])
            self.used_height, self.slide_number = 0.0, 1
        self.used_height += height

    def compute_min_height(self, block: Block | None) -> float:
        """Return the height of the leading part of `block` that must fit on one frame."""
        if isinstance(block, Table):
            return _ROW_HEIGHT_EMS * (len(block.rows) + 1) + _DISPLAY_PADDING_EMS
        if isinstance(block, Display):
            return (
                sum(height for _, height in self._layout_steps(block)[: 1 if block.is_chain else 3])
                + _DISPLAY_PADDING_EMS
            )
        return 0.0

    def add_paragraph(self, paragraph: Paragraph, next_block: Block | None) -> None:
        """Add `paragraph`. A paragraph that introduces `next_block` is put on the same frame, and a reason is uncovered
        with its step.
        """
        is_kept_with_next = paragraph.role == "reason" or not format_plain_text(paragraph.text).endswith(".")
        height = _TEXT_LINE_HEIGHT_EMS * len(wrap_spans(paragraph.text, self.width))
        self.reserve_height(height, self.compute_min_height(next_block) * is_kept_with_next)
        self.slide_number += paragraph.role == "reason" and len(self.frames[-1]) > 1
        self.frames[-1].append(
            rf"\par\onslide<{self.slide_number}->" + "\n" + latex_format.render_spans(paragraph.text)
        )

    def add_display(self, display: Display) -> None:
        frame_lines: list[AlignedLine] = []
        previous_step: list[AlignedLine] = []
        for step, height in self._layout_steps(display):
            if not frame_lines:
                self.reserve_height(height + _DISPLAY_PADDING_EMS)
            elif self.used_height + height <= _FRAME_HEIGHT_EMS:
                self.used_height += height
            else:
                self.frames[-1].append(latex_format.render_display(display, frame_lines))
                # Repeat the previous line at the top of the new frame, unless that would read `x < x`.
                should_repeat_line = len(previous_step) == 1 and not previous_step[0].right.startswith(("<", ">"))
                should_repeat_line = should_repeat_line and display.is_chain and not display.is_numbered
                frame_lines = [previous_step[0]._replace(note="")] if should_repeat_line else []
                self.used_height = inf
                self.reserve_height(sum(map(_compute_line_height, frame_lines)) + height + _DISPLAY_PADDING_EMS)
            self.slide_number += bool(frame_lines) and display.is_chain
            frame_lines += [self._add_overlay(line) for line in step] if frame_lines and display.is_chain else step
            previous_step = step
        self.frames[-1].append(latex_format.render_display(display, frame_lines))

    def _layout_steps(self, display: Display) -> list[tuple[list[AlignedLine], float]]:
        """Return the lines of each row of `display`, with their total height."""
        lines = layout_lines(display, self.width, latex_format.render_note)
        steps = [list(step) for _, step in groupby(lines, key=lambda line: line.row_index)]
        return [(step, sum(map(_compute_line_height, step))) for step in steps]

    def _add_overlay(self, line: AlignedLine) -> AlignedLine:
        left, right, note = (cell and rf"\uncover<{self.slide_number}->{{{cell}}}" for cell in line[1:])
        return AlignedLine(line.row_index, left, right, note)


def _compute_line_height(line: AlignedLine) -> float:
    formula_height = _ROW_HEIGHT_EMS
    if any(box.is_tall for box in parse_boxes(f"{line.left} {line.right}")):
        formula_height = _SUM_HEIGHT_EMS if r"\sum" in line.tex or r"\prod" in line.tex else _FRACTION_HEIGHT_EMS
    return max(
        formula_height * (1 + line.right.count(r"\\")), _ROW_HEIGHT_EMS + line.note.count(r"\\") * _TEXT_LINE_HEIGHT_EMS
    )
