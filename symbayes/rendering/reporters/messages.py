"""The message texts that all report formats share."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from symbayes.linter import Note, RelationResult, RelationStatus, Report
from symbayes.printing import format_unicode
from symbayes.rendering.options import RenderOptions
lazy from symbayes.rendering.block_builder import BlockBuilder
lazy from symbayes.rendering.boxes import TEX_TOKEN_PATTERN
lazy from symbayes.rendering.document import Document, Math, Text
lazy from symbayes.rendering.verdict_blocks import iter_counterexample_blocks

UNCHECKED_STATUSES = (RelationStatus.GIVEN, RelationStatus.UNKNOWN, RelationStatus.UNREAD)
_CONTROL_CHARACTER_PATTERN = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_MAX_CONTEXT_LENGTH = 90
"""The number of characters shown around the highlighted part of a long line."""
_MAX_REPEATED_NOTES = 3
"""A note that more files than this share is reported once, with their count."""


class HighlightedLine(NamedTuple):
    """A line that is split into `prefix`, `highlighted_text` and `suffix`."""

    prefix: str
    highlighted_text: str
    suffix: str

    def truncate_context(self, max_length: int) -> HighlightedLine:
        """Limit `prefix` and `suffix` to `max_length` characters in total. Each is limited to half of `max_length`,
        plus the length that the other does not use.
        """
        prefix_length, suffix_length = (
            max(max_length // 2, max_length - len(opposite_side)) for opposite_side in (self.suffix, self.prefix)
        )
        return HighlightedLine(
            "…" * (len(self.prefix) > prefix_length) + self.prefix[-prefix_length:],
            self.highlighted_text,
            self.suffix[:suffix_length] + "…" * (len(self.suffix) > suffix_length),
        )


def remove_control_characters(text: str) -> str:
    """Replace the control characters of `text` by spaces, since a terminal would execute them."""
    return text if text.isprintable() else re.sub(_CONTROL_CHARACTER_PATTERN, " ", text)


def highlight_relation_sign(result: RelationResult) -> HighlightedLine:
    """Return the source line of `result`, with its relation sign highlighted."""
    text = remove_control_characters(result.text).rstrip()
    start, end = (column - 1 for column in result.underline)
    return HighlightedLine(text[:start].lstrip(), text[start:end], text[end:]).truncate_context(_MAX_CONTEXT_LENGTH)


def diff_fix(result: RelationResult, fix: str) -> tuple[HighlightedLine, HighlightedLine]:
    """Return the LaTeX of `result` and of `fix`, each with the differing tokens highlighted."""
    original_tokens, fixed_tokens = (
        TEX_TOKEN_PATTERN.findall(remove_control_characters(tex)) for tex in (result.latex, fix)
    )
    start = _count_common_prefix(original_tokens, fixed_tokens)
    end = _count_common_prefix(original_tokens[start:][::-1], fixed_tokens[start:][::-1])
    common_prefix, common_suffix = (
        "".join(original_tokens[:start]),
        "".join(original_tokens[len(original_tokens) - end :]),
    )
    removed_text, added_text = (
        "".join(tokens[start : len(tokens) - end]) for tokens in (original_tokens, fixed_tokens)
    )
    max_length = max(_MAX_CONTEXT_LENGTH * 2 // 3 - max(len(removed_text), len(added_text)), _MAX_CONTEXT_LENGTH // 3)
    return HighlightedLine(common_prefix, removed_text, common_suffix).truncate_context(max_length), HighlightedLine(
        common_prefix, added_text, common_suffix
    ).truncate_context(max_length)


def _count_common_prefix(left: Sequence[str], right: Sequence[str]) -> int:
    """Return the length of the common prefix of `left` and `right`."""
    return [*map(str.__eq__, left, right, strict=False), False].index(False)


def get_severity(result: RelationResult) -> str:
    return {RelationStatus.REFUTED: "error", RelationStatus.CONDITIONAL: "warning"}.get(result.status, "notice")


def group_duplicates(results: Iterable[RelationResult]) -> list[list[RelationResult]]:
    """Group the `results` of one file that need the same assumption, so that it is reported once."""
    groups: dict[object, list[RelationResult]] = {}
    for index, result in enumerate(results):
        key = (
            (result.path, result.holds_if) if result.status is RelationStatus.CONDITIONAL and result.holds_if else index
        )
        groups.setdefault(key, []).append(result)
    return list(groups.values())


def make_math(tex: str) -> Math:
    return Math(tex, format_unicode(tex))


def iter_premise_notes(result: RelationResult) -> Iterator[Text]:
    """Yield a note with the lines of the premises of `result`, if it has any on other lines."""
    if lines := sorted({*result.relies_on} - {result.line}):
        yield (f"this relies on line{'s' * (len(lines) > 1)} {format_list(list(map(str, lines)))}",)


def build_counterexample_blocks(result: RelationResult, options: RenderOptions) -> Document:
    counterexample = result.counterexample
    return (
        tuple(iter_counterexample_blocks(counterexample, BlockBuilder(options), "counterexample:"))
        if counterexample
        else ()
    )


def summarize_notes(report: Report, verbose: bool) -> tuple[list[Note], list[str]]:
    """Return the notes to list individually, and a summary for each note that many files share."""
    file_note_counts = Counter(note.message for note in report.notes if not note.line and not note.is_failure)
    common_note_counts = {
        message: count for message, count in file_note_counts.items() if count > _MAX_REPEATED_NOTES and not verbose
    }
    sentences = [f"{count:,} files (--verbose lists them): {message}" for message, count in common_note_counts.items()]
    return [note for note in report.notes if note.message not in common_note_counts], sentences


def format_note(note: Note) -> str:
    """Return the message of `note` with its location. The message of a failure already contains its path."""
    return note.message if note.is_failure else f"{note.path}{f':{note.line}' * bool(note.line)}: {note.message}"


def format_list(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_summary(report: Report) -> str:
    """Return the count of each status in `report`. The summary is always printed, because a relation without a
    diagnostic may be unchecked.
    """
    counts = ", ".join(f"{count:,} {status}" for status, count in report.counts.items())
    return f"{format_count(len(report.links), 'relation')} in {format_count(len(report.paths), 'file')}: {counts}."
