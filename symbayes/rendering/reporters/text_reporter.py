"""Render diagnostics for a terminal: the source line, the counterexample, and suggested fixes."""

from collections.abc import Iterator, Sequence

from symbayes.linter import RelationResult, Report
from symbayes.printing import format_unicode
from symbayes.rendering.options import resolve_options
from symbayes.rendering.reporters import messages
from symbayes.rendering.reporters.messages import HighlightedLine, remove_control_characters
lazy from symbayes.rendering.document import format_plain_text
lazy from symbayes.rendering.terminal import apply_style, measure_width, render_terminal

_ROLE_BY_LEVEL = {"error": "bad", "warning": "open", "note": "title", "help": "help"}
_HANGING_INDENT = " " * len("note: ")
_RENDER_OPTIONS = resolve_options("text", {})


def render_report(report: Report, *, verbose: bool, color: bool) -> str:
    groups = messages.group_duplicates(result for result in report if result.has_diagnostic)
    parts = [
        "\n".join((*_format_header(result, color), *iter_diagnostic_details(result, duplicates, color)))
        for result, *duplicates in groups
    ]
    unchecked_results = [result for result in report if verbose and result.status in messages.UNCHECKED_STATUSES]
    notes, sentences = messages.summarize_notes(report, verbose)
    lines = [
        f"{result.path}:{result.line}:{result.column}: {result.status}: {result.reason}" for result in unchecked_results
    ]
    lines += [messages.format_note(note) for note in notes if not note.is_failure]
    lines += [*sentences, messages.format_summary(report)]
    return "\n\n".join((*parts, "\n".join(map(remove_control_characters, lines)))) + "\n"


def _format_header(result: RelationResult, color: bool) -> list[str]:
    level, line = messages.get_severity(result), messages.highlight_relation_sign(result)
    label = apply_style(f"{level}[{result.code}]", _ROLE_BY_LEVEL[level], color)
    location = f"{remove_control_characters(result.path)}:{result.line}:{result.column}"
    gutter = " " * len(str(result.line))
    bar = apply_style(f"{gutter} |", "frame", color)
    return [
        f"{label}: {remove_control_characters(result.reason)}",
        f"{gutter}{apply_style('-->', 'frame', color)} {location}",
        bar,
        f"{apply_style(f'{result.line} |', 'frame', color)} {''.join(line)}",
        f"{bar} {_format_underline(line, _ROLE_BY_LEVEL[level], color)}",
        bar,
    ]


def iter_diagnostic_details(result: RelationResult, duplicates: Sequence[RelationResult], color: bool) -> Iterator[str]:
    """Yield the `note` and `help` lines for `result`. `duplicates` are the results that need the same assumption."""

    def format_labeled_line(label: str, text: str) -> str:
        return f"{apply_style(label, _ROLE_BY_LEVEL[label], color)}: {remove_control_characters(text)}"

    yield format_labeled_line("note", f"read as {format_unicode(result.latex)}")
    yield from (
        format_labeled_line("note", format_plain_text(premise_note))
        for premise_note in messages.iter_premise_notes(result)
    )
    if blocks := messages.build_counterexample_blocks(result, _RENDER_OPTIONS):
        first_line, *continuation_lines = filter(None, render_terminal(blocks, _RENDER_OPTIONS).split("\n"))
        yield format_labeled_line("note", first_line)
        yield from (_HANGING_INDENT + remove_control_characters(line) for line in continuation_lines)
    if duplicates:
        locations = messages.format_list([f"{duplicate.line}:{duplicate.column}" for duplicate in duplicates])
        yield format_labeled_line("note", f"the same assumption is needed at {locations}")
    for fix in result.fixes:
        original_line, fixed_line = messages.diff_fix(result, fix)
        yield format_labeled_line("help", f"it holds as {format_unicode(fix)}")
        yield (
            f"{_HANGING_INDENT}-"
            f" {original_line.prefix}{apply_style(original_line.highlighted_text, 'bad', color)}{original_line.suffix}"
        )
        yield (
            f"{_HANGING_INDENT}+"
            f" {fixed_line.prefix}{apply_style(fixed_line.highlighted_text, 'good', color)}{fixed_line.suffix}"
        )
        yield f"{_HANGING_INDENT}  {_format_underline(fixed_line, 'good', color)}"
    yield from (
        format_labeled_line("help", f"it holds if {format_unicode(assumption)}") for assumption in result.holds_if
    )


def _format_underline(line: HighlightedLine, role: str, color: bool) -> str:
    return " " * measure_width(line.prefix) + apply_style(
        "^" * max(1, measure_width(line.highlighted_text)), role, color
    )
