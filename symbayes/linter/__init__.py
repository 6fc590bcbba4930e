"""Find the formulas in a document, and determine the status of each relation.

`extraction` splits a file into segments, `sentences` groups them, `scope` collects facts and selects premises, and
`decision` checks each relation under those premises. Only `decision` reports diagnostics.
"""

from symbayes.linter.results import DiagnosticCode, Note, RelationResult, RelationStatus, Report
from symbayes.linter.runner import check, check_bytes, merge_reports

__all__ = [
    "DiagnosticCode",
    "Note",
    "RelationResult",
    "RelationStatus",
    "Report",
    "check",
    "check_bytes",
    "merge_reports",
]
