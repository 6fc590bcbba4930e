"""Render a report as a self-contained HTML page, with each relation next to its status."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from symbayes.expr import SymbayesError
from symbayes.linter import RelationResult, RelationStatus, Report
from symbayes.rendering import html_format, images
from symbayes.rendering.document import Math, Paragraph, Text
from symbayes.rendering.options import resolve_options
from symbayes.rendering.reporters import messages

_RENDER_OPTIONS = resolve_options("html", {"offline": True})
_REPORT_CSS = """
main { max-width: 60rem; }
.relation { display: grid; grid-template-columns: 7.5rem minmax(0, 1fr); gap: 0 1rem; padding: 0.6rem 0;
  border-top: 1px solid var(--rule); }
.relation p { margin: 0.25rem 0; }
.verdict { font: 0.85rem/1.5 system-ui, sans-serif; color: var(--quiet); padding-top: 0.4rem; }
.verdict b { display: block; }
.proved b, .tested b { color: var(--green); }
.refuted b { color: var(--red); }
.conditional b { color: var(--amber); }
.relation pre { white-space: pre-wrap; margin: 0.4rem 0; font-size: 0.8rem; color: var(--quiet); }
.relation p.title { font-weight: bold; }
.relation p.prose::first-letter, .relation p.title::first-letter { text-transform: uppercase; }
mark, del, ins { font-weight: bold; text-decoration: none;
  background: color-mix(in srgb, currentColor 15%, transparent); }
mark, del { color: var(--red); }
ins { color: var(--green); }
@media (max-width: 36rem) { .relation { display: block; } .verdict b { display: inline; margin-right: 0.5rem; } }
"""


def render_report(report: Report, *, verbose: bool, **_: bool) -> str:
    # Raise if the engine is missing, instead of falling back to the source of every formula.
    images.render_formula_svg("x")
    notes, sentences = messages.summarize_notes(report, verbose)
    parts = ["<h1>symbayes check</h1>"]
    parts += [
        _render_paragraph((line,))
        for line in (messages.format_summary(report), *map(messages.format_note, notes), *sentences)
    ]
    for path, group in groupby(report, lambda result: result.path):
        results = list(group)
        other_results = [result for result in results if not result.has_diagnostic]
        parts.append(f"<h2>{_escape_prose(path)}</h2>")
        parts += [_render_result(result) for result in results if result.has_diagnostic]
        if other_results:
            opening_tag = "<details open>" if len(report.paths) == 1 else "<details>"
            count_text = messages.format_count(len(other_results), "relation")
            parts.append(f"{opening_tag}<summary>{count_text} without diagnostics</summary>")
            parts += [*map(_render_result, other_results), "</details>"]
    return html_format.render_page("symbayes check", "\n".join(parts), _REPORT_CSS, is_offline=True)


def _escape_prose(text: str) -> str:
    return html_format.render_spans((text,), _RENDER_OPTIONS)


def _render_paragraph(text: Text, role: str = "prose") -> str:
    return f'<p class="{role}">{html_format.render_spans(text, _RENDER_OPTIONS)}</p>'


def _render_highlighted_line(line: messages.HighlightedLine, tag: str) -> str:
    return (
        f"{_escape_prose(line.prefix)}<{tag}>{_escape_prose(line.highlighted_text)}</{tag}>{_escape_prose(line.suffix)}"
    )


def _make_display_math(tex: str) -> Math:
    return Math(rf"\displaystyle {tex}", "")


def _render_result(result: RelationResult) -> str:
    status_html = f"<b>{result.status}</b>{result.line}:{result.column}{f', {result.code}' * bool(result.code)}"
    parts = [
        _render_formula(result),
        _render_paragraph((result.reason,), "title" if result.has_diagnostic else "reason"),
    ]
    try:
        parts += _iter_diagnostic_details(result) if result.has_diagnostic else ()
    except SymbayesError as error:
        parts.append(_render_paragraph((str(error),), "reason"))
    columns = f'<div class="verdict">{status_html}</div><div>{"".join(parts)}</div>'
    return f'<div class="relation {result.status}">{columns}</div>'


def _render_formula(result: RelationResult) -> str:
    """Render the relation of `result`, or its source if it is unread or cannot be rendered."""
    if result.status is not RelationStatus.UNREAD:
        with suppress(SymbayesError):
            return _render_paragraph((_make_display_math(result.latex),))
    return f"<pre>{_escape_prose(result.latex)}</pre>"


def _iter_diagnostic_details(result: RelationResult) -> Iterator[str]:
    yield f"<pre>{_render_highlighted_line(messages.highlight_relation_sign(result), 'mark')}</pre>"
    yield html_format.render_body(
        (
            *map(Paragraph, messages.iter_premise_notes(result)),
            *messages.build_counterexample_blocks(result, _RENDER_OPTIONS),
        ),
        _RENDER_OPTIONS,
    )
    for fix in result.fixes:
        original_line, fixed_line = messages.diff_fix(result, fix)
        yield _render_paragraph(("it holds as ", _make_display_math(fix)))
        yield (
            f"<pre>- {_render_highlighted_line(original_line, 'del')}\n+"
            f" {_render_highlighted_line(fixed_line, 'ins')}</pre>"
        )
    yield from (_render_paragraph(("it holds if ", messages.make_math(assumption))) for assumption in result.holds_if)
