"""The search among edge cases, run as it is for a claim without a proof."""

from pathlib import Path

import pytest

from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing import parse_formulas

CASE_LINES = Path(__file__).with_name("edge_cases.txt").read_text(encoding="utf-8").splitlines()
LABELED_CASES = [tuple(line.split(maxsplit=1)) for line in CASE_LINES if line and not line.startswith("#")]


def search_case(text, *, is_proved=False):
    claim, *assumptions = text.split(" ;; ")
    parsed = parse_formulas([claim], assumptions)
    return find_counterexample(parsed.formulas[0], parsed.context, is_proved=lambda variables: is_proved)


@pytest.mark.parametrize(("expected", "text"), LABELED_CASES)
def test_targeted_search_returns_expected_status(expected, text):
    result = search_case(text)
    assert result.status == expected, result.reason
    assert (result.counterexample is not None) == (expected == "falsified")


def test_targeted_search_skips_proved_claim():
    text = r"\sqrt{(T - 273)^2} = 273 - T ;; T > 0"
    assert search_case(text, is_proved=True).status == SearchStatus.PASSED
    assert search_case(text).status == SearchStatus.FALSIFIED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"x + \frac{2}{x} > 2\sqrt{2} ;; x > 0", "√2"),
        (r"\sin x < 1 ;; 0 < x < 3", "π/2"),
        (r"e^x \ne 3", "ln 3"),
    ],
)
def test_counterexample_shows_irrational_point_exactly(text, expected):
    ((_, value),) = search_case(text).counterexample.values
    assert str(value).replace(" / ", "/") == expected


def test_counterexample_note_states_difference_below_printed_precision():
    assert "10⁻¹⁰⁰" in search_case(r"e^x + \pi = e^x + \pi + 10^{-100}").counterexample.note


def test_result_reports_where_sides_were_defined():
    assert "logarithm is not positive" in search_case(r"e^{\log x} = x").definedness_note
    assert search_case(r"e^x e^{-x} = 1").definedness_note == "both sides were defined in all of them"
