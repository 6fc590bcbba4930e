"""Check one document, or many in parallel."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from symbayes.expr import SymbayesError
from symbayes.linter.decision.checker import Decision
from symbayes.linter.decision.relation_analysis import RelationAnalysis
from symbayes.linter.decision.relation_status import decide_status
from symbayes.linter.extraction import MacroConfig, Preamble, Source, decode_source, extract_segments, load_source
from symbayes.linter.extraction.discovery import select_documents
from symbayes.linter.results import Note, RelationResult, RelationStatus, Report, describe_error
from symbayes.linter.scope.chains import find_unread_node
from symbayes.linter.scope.document_reader import DocumentReader, RelationOccurrence
from symbayes.linter.sentences import Formula, iter_sentences
from symbayes.printing import format_latex
lazy from symbayes.linter.interrupts import block_interrupts, exit_on_interrupt

PathLike = str | os.PathLike[str]
MAX_JOBS = 61
"""The maximum number of workers of `ProcessPoolExecutor` on Windows."""
_RELATION_SIGN_PATTERN = re.compile(r"\\[A-Za-z]+|:?=|.?", re.S)


def check(
    paths: PathLike | Iterable[PathLike], *, jobs: int = 1, progress: Callable[[int, int], object] | None = None
) -> Report:
    """Check the documents and directories in `paths`, and return a report. No file is modified.

    The report is a sequence with one result per relation, each with a `line` and a `status`. Its `errors` are the
    refuted ones, and it is truthy if every file was checked and there are none. `jobs` is the number of processes.
    `progress` is called with the number of checked files and the total.

    >>> from pathlib import Path
    >>> _ = Path("notes.md").write_text("We have $(a + b)^2 = a^2 + 2 a b + b^2$.")
    >>> [(result.line, str(result.status)) for result in sb.check("notes.md")]
    [(1, 'proved')]
    """
    if jobs < 1:
        raise SymbayesError(f"jobs must be at least 1, not {jobs}")
    files, errors = select_documents([paths] if isinstance(paths, str | os.PathLike) else paths)
    reports: dict[Path, Report] = {}
    for path, report in _check_files(files, min(jobs, len(files))):
        reports[path] = report
        if progress:
            progress(len(reports), len(files))
    failures = tuple(Note(str(path), 0, message, is_failure=True) for path, message in errors.items())
    return merge_reports([*(reports[path] for path in files), Report(notes=failures)])


def merge_reports(reports: Sequence[Report]) -> Report:
    """Concatenate the paths, results and notes of `reports`."""
    return Report(
        tuple(path for report in reports for path in report.paths),
        tuple(result for report in reports for result in report.links),
        tuple(note for report in reports for note in report.notes),
    )


def _check_files(files: list[Path], jobs: int) -> Iterator[tuple[Path, Report]]:
    config = MacroConfig()
    for path in files:
        config.load_configured_definitions(path)  # Invalid settings stop the run before any file is checked.
    if jobs <= 1:
        yield from (_check_file(path, config) for path in files)
        return
    # Submit the largest files first, to balance the load of the workers.
    files = sorted(files, key=lambda path: -path.stat().st_size if path.is_file() else 0)
    pool = ProcessPoolExecutor(min(jobs, MAX_JOBS), initializer=exit_on_interrupt)
    try:
        with block_interrupts():
            futures = [pool.submit(_check_file, path) for path in files]
        yield from (future.result() for future in as_completed(futures))
    except KeyboardInterrupt:
        pool.terminate_workers()  # A worker that started just after Ctrl-C has missed the signal.
        raise
    except BrokenExecutor:
        hint = 'A script that passes jobs > 1 must call check under `if __name__ == "__main__":`'
        raise SymbayesError(f"a worker process terminated unexpectedly. {hint}") from None
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _get_worker_config() -> MacroConfig:
    """Return the configuration cache of this worker process. The cache has the lifetime of the process pool."""
    return MacroConfig()


def _check_file(path: Path, config: MacroConfig | None = None) -> tuple[Path, Report]:
    try:
        source = load_source(path)
        return path, check_source(source, (config or _get_worker_config()).build_preamble(source))
    except Exception as error:
        message = str(error) if isinstance(error, SymbayesError) else f"{path}: {describe_error(error)}"
        return path, Report(notes=(Note(str(path), 0, message, is_failure=True),))


def check_bytes(name: str, data: bytes) -> Report:
    """Check the document `data`, which has no file, with the macros of the site in the working directory."""
    source = decode_source(name, data)
    return check_source(source, MacroConfig().build_preamble(source))


def check_source(source: Source, preamble: Preamble | None = None) -> Report:
    """Check every relation of `source`, with the macros of `preamble`."""
    segments = extract_segments(source, preamble)
    if not any(segment.kind in ("inline", "display") for segment in segments):
        return Report((source.path,), notes=(Note(source.path, 0, "no LaTeX was found in this file"),))
    reader = DocumentReader(source)
    reader.read_sentences(iter_sentences(segments))
    decisions: dict[RelationOccurrence, Decision] = {}
    for occurrence in reader.occurrences:
        analysis = RelationAnalysis(reader.fact_store, occurrence, decisions)
        decisions[occurrence] = _decide_status_or_unknown(analysis)
        if decisions[occurrence].status is RelationStatus.GIVEN and analysis.is_redefinition:
            reader.fact_store.last_redefinition = occurrence.sequence_number
        if occurrence.relation is occurrence.chain.relations[-1]:
            _mark_derived_facts(occurrence, decisions)
    notes = [*reader.notes, *_apply_ignore_comments(source, reader.ignored_formulas, decisions)]
    results = sorted(
        (_build_result(source, *item) for item in decisions.items()), key=lambda result: (result.line, result.column)
    )
    return Report((source.path,), tuple(results), tuple(sorted(notes)))


def _decide_status_or_unknown(analysis: RelationAnalysis) -> Decision:
    try:
        return decide_status(analysis)
    except Exception as error:  # An internal error on one formula must not abort the rest of the document.
        return Decision(RelationStatus.UNKNOWN, describe_error(error))


def _apply_ignore_comments(
    source: Source, ignored_formulas: list[Formula], decisions: dict[RelationOccurrence, Decision]
) -> list[Note]:
    """Suppress the diagnostics of `ignored_formulas` in `decisions`, and return a note for each unused `ignore`
    comment.
    """
    suppressed_formulas = set()
    for occurrence, decision in decisions.items():
        if occurrence.parsed_formula.formula.is_ignored and decision.code:
            decisions[occurrence] = Decision(RelationStatus.UNKNOWN, "suppressed by a `symbayes: ignore` comment")
            suppressed_formulas.add(occurrence.parsed_formula.formula)
    lines = (
        source.get_location(formula.excerpt.get_offset(0))[0]
        for formula in ignored_formulas
        if formula not in suppressed_formulas
    )
    message = "this formula has no diagnostic, so its `symbayes: ignore` comment can be removed"
    return [Note(source.path, line, message) for line in lines]


def _mark_derived_facts(last_occurrence: RelationOccurrence, decisions: dict[RelationOccurrence, Decision]) -> None:
    """Mark the facts of the chain that ends with `last_occurrence` as derived, if all its relations are proved or
    tested.
    """
    chain_occurrences = [
        occurrence
        for occurrence, _ in zip(reversed(decisions), last_occurrence.chain.relations, strict=False)
        if occurrence.chain is last_occurrence.chain
    ]
    if all(
        decisions[occurrence].status in (RelationStatus.PROVED, RelationStatus.TESTED)
        for occurrence in chain_occurrences
    ):
        for fact in last_occurrence.chain_facts:
            fact.is_derived = True


def _build_result(source: Source, occurrence: RelationOccurrence, decision: Decision) -> RelationResult:
    formula = occurrence.parsed_formula.formula
    excerpt = formula.excerpt
    line, column = source.get_location(excerpt.get_offset(occurrence.relation.offset))
    sign = _RELATION_SIGN_PATTERN.match(excerpt.text, occurrence.relation.offset)
    width = excerpt.get_offset(sign.end() - 1) - excerpt.get_offset(occurrence.relation.offset) + 1 if sign else 1
    reason = decision.reason
    unread_node = find_unread_node(occurrence.relation)
    if unread_node:
        reason += " (line {}, column {})".format(*source.get_location(excerpt.get_offset(unread_node.offset)))
    return RelationResult(
        source.path,
        line,
        column,
        formula.is_display,
        decision.status,
        reason,
        " ".join(excerpt.text.split()) if unread_node else format_latex(occurrence.relation),
        source.get_line(line),
        (column, column + width),
        decision.code,
        decision.counterexample,
        tuple(map(format_latex, decision.fixes)),
        tuple(map(format_latex, decision.holds_if)),
        tuple(sorted({fact.line for fact in decision.facts})),
    )
