"""The result of checking: one record per relation, independent of the output format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from symbayes.expr import SymbayesError
from symbayes.model_finder import Counterexample


class RelationStatus(StrEnum):
    PROVED = "proved"
    TESTED = "tested"
    GIVEN = "given"
    UNKNOWN = "unknown"
    UNREAD = "unread"
    CONDITIONAL = "conditional"
    REFUTED = "refuted"


class DiagnosticCode(StrEnum):
    FALSE_RELATION = "SB101"
    INCONSISTENT_RESTATEMENT = "SB102"
    DOES_NOT_FOLLOW = "SB103"
    THEOREM_MISMATCH = "SB104"
    SHAPE_MISMATCH = "SB105"
    INDEX_ERROR = "SB106"
    MISSING_ASSUMPTION = "SB201"


@dataclass(frozen=True, slots=True)
class RelationResult:
    """The result for one `a REL b`. `line` and `column` start at 1, and locate the relation sign."""

    path: str
    line: int
    column: int
    display: bool
    status: RelationStatus
    reason: str
    latex: str
    """The parsed relation, with macros expanded; if the status is `UNREAD`, the source of the formula."""
    text: str
    """The source line."""
    underline: tuple[int, int]
    """The first column to underline, and the column after the last one."""
    code: DiagnosticCode | None = None
    counterexample: Counterexample | None = None
    fixes: tuple[str, ...] = ()
    holds_if: tuple[str, ...] = ()
    relies_on: tuple[int, ...] = ()
    """The lines of the definitions and assumptions that were used."""

    @property
    def has_diagnostic(self) -> bool:
        return self.status in (RelationStatus.REFUTED, RelationStatus.CONDITIONAL)

    def __repr__(self) -> str:
        status = f"{self.status} {self.code}" if self.code else self.status
        return f"<{self.path}:{self.line}:{self.column} {status}: {self.latex}>"


def describe_error(error: Exception) -> str:
    """Return the message of a `SymbayesError`. Any other `error` is described as an internal error."""
    return str(error) if isinstance(error, SymbayesError) else f"internal error in symbayes: {error!r}"


class Note(NamedTuple):
    """A message about a file or a comment in it. If `is_failure`, the file was not checked."""

    path: str
    line: int
    message: str
    is_failure: bool = False


@dataclass(frozen=True, slots=True)
class Report:
    """The results for the relations of some documents, in order.

    The report is truthy if every file was checked and no relation is refuted.
    """

    paths: tuple[str, ...] = ()
    links: tuple[RelationResult, ...] = ()
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        counts = [f"{count} {status}" for status, count in self.counts.items() if count] or ["no relations"]
        if self.failures:
            counts.append(f"{len(self.failures)} failed file{'s' * (len(self.failures) > 1)}")
        return f"<Report on {len(self.paths)} file{'s' * (len(self.paths) != 1)}: {', '.join(counts)}>"

    def __iter__(self) -> Iterator[RelationResult]:
        return iter(self.links)

    def __len__(self) -> int:
        return len(self.links)

    def __getitem__(self, index: int) -> RelationResult:
        return self.links[index]

    def __bool__(self) -> bool:
        return not self.errors and not self.failures

    @property
    def errors(self) -> list[RelationResult]:
        return [result for result in self.links if result.status is RelationStatus.REFUTED]

    @property
    def failures(self) -> list[Note]:
        return [note for note in self.notes if note.is_failure]

    @property
    def counts(self) -> dict[RelationStatus, int]:
        status_counts = Counter(result.status for result in self.links)
        return {status: status_counts[status] for status in RelationStatus}
