"""The workflow commands that GitHub Actions turns into annotations."""

import os
from collections import Counter
from pathlib import Path, PurePath
from typing import NamedTuple

from symbayes.linter import RelationResult, Report
from symbayes.linter.extraction.discovery import find_repository_root
from symbayes.rendering.reporters import messages
from symbayes.rendering.reporters.text_reporter import iter_diagnostic_details

MAX_ANNOTATIONS_PER_LEVEL = 10
"""The maximum number of errors, of warnings and of notices that GitHub shows for one step."""
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


class _Annotation(NamedTuple):
    level: str
    message: str
    path: str
    properties: dict[str, object]


def render_report(report: Report, *, verbose: bool, **_: bool) -> str:
    reported_results = (
        result
        for result in report
        if result.has_diagnostic or (verbose and result.status in messages.UNCHECKED_STATUSES)
    )
    notes, sentences = messages.summarize_notes(report, verbose)
    annotations = [
        _build_annotation(result, duplicates) for result, *duplicates in messages.group_duplicates(reported_results)
    ]
    annotations += [
        _Annotation("error" if note.is_failure else "notice", note.message, note.path, {"line": note.line or 1})
        for note in notes
    ]
    counts: Counter[str] = Counter()
    lines = []
    for annotation in annotations:
        counts[annotation.level] += 1
        lines.append(_format_command(annotation, is_over_limit=counts[annotation.level] > MAX_ANNOTATIONS_PER_LEVEL))
    lines += *sentences, messages.format_summary(report)
    if excess_counts := counts - Counter(dict.fromkeys(counts, MAX_ANNOTATIONS_PER_LEVEL)):
        omitted_description = messages.format_list(
            [messages.format_count(count, f"more {level}") for level, count in excess_counts.items()]
        )
        lines.append(
            f"GitHub shows {MAX_ANNOTATIONS_PER_LEVEL} annotations of each level. This log has {omitted_description}."
        )
    return "\n".join(lines) + "\n"


def _build_annotation(result: RelationResult, duplicates: list[RelationResult]) -> _Annotation:
    message = "\n".join(
        [result.reason, *(iter_diagnostic_details(result, duplicates, color=False) if result.has_diagnostic else ())]
    )
    location = {"line": result.line, "col": result.underline[0], "endColumn": result.underline[1]}
    title = f"symbayes {result.code or result.status}"
    return _Annotation(messages.get_severity(result), message, result.path, {**location, "title": title})


def _format_command(annotation: _Annotation, *, is_over_limit: bool) -> str:
    """Return the workflow command.

    If `is_over_limit`, the message repeats the location, since the log shows only messages.
    """
    root = find_repository_root(Path(annotation.path))
    relative_path = os.path.relpath(annotation.path, root) if root else annotation.path
    path = PurePath(relative_path).as_posix()  # GitHub accepts no backslash, even on Windows.
    properties = {"file": path, **annotation.properties}
    property_list = ",".join(f"{name}={str(value).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items())
    location = f"{path}:{properties['line']}: " if is_over_limit else ""
    return f"::{annotation.level} {property_list}::{(location + annotation.message).translate(_MESSAGE_ESCAPES)}"
