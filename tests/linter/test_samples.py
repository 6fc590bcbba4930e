"""Small documents with the lines on which `check` must report an error. The lines are model-labelled."""

import json
from pathlib import Path

import pytest

from symbayes.linter import check

SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
SAMPLE_CASES = [json.loads(line) for line in (SAMPLES_DIRECTORY / "index.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", SAMPLE_CASES, ids=lambda case: case["file"].partition("/")[0])
def test_check_reports_expected_lines(case):
    report = check(SAMPLES_DIRECTORY / case["file"])
    assert not report.failures
    assert sorted({result.line for result in report.errors}) == case["expected_refuted_lines"], case["expected"]
