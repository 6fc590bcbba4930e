"""Model-labelled claims that were written to provoke a wrong verdict."""

import json
from pathlib import Path

import pytest

import symbayes as sb

ADVERSARIAL_CASES = [
    json.loads(line) for line in (Path(__file__).parent / "data/traps.jsonl").read_text("utf-8").splitlines()
]


@pytest.mark.parametrize("case", ADVERSARIAL_CASES, ids=lambda case: case["claim"])
def test_verdict_never_contradicts_label(case):
    expected = {"proved", "tested"} if case["truth"] else {"refuted"}
    try:
        status = sb.verify(case["claim"], given=case["given"]).status
    except sb.ParseError:
        status = "unknown"
    assert status in (expected | {"unknown"} if case.get("may_be_unknown") else expected)
