"""Each line in claims/ has a label (`T`, `F`, or `?` for undecidable), a claim, and its assumptions after `;;`.

The labels were written by a language model.
"""

from pathlib import Path

import pytest

from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing import parse_formulas

EXPECTED_STATUSES = {
    "T": {SearchStatus.PASSED},
    "F": {SearchStatus.FALSIFIED},
    "?": {SearchStatus.UNDECIDED, SearchStatus.CONTRADICTORY},
}
CLAIM_FILES = sorted((Path(__file__).parent / "claims").glob("*.txt"))
CLAIM_LINES = {
    f"{path.stem}:{line_number}": line
    for path in CLAIM_FILES
    for line_number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
}


@pytest.mark.parametrize("line", CLAIM_LINES.values(), ids=CLAIM_LINES)
def test_find_counterexample_returns_labeled_status(line):
    claim, *assumptions = line[2:].split(" ;; ")
    parsed = parse_formulas([claim], assumptions)
    result = find_counterexample(parsed.formulas[0], parsed.context)
    assert result.status in EXPECTED_STATUSES[line[0]], result.reason
