import json

import pytest

from symbayes.rendering import export
from symbayes.verification import verify


@pytest.mark.parametrize(
    ("claim", "given", "phrases"),
    [
        ("x + x = 2 x", [], ["Proved"]),
        (r"\Gamma(x) \Gamma(1 - x) = \frac{\pi}{\sin(\pi x)}", ["0 < x < 1"], ["Tested, not proved", " models"]),
        ("x = 1", ["x > 0", "x < 0"], ["Unknown", "contradict", "Given x > 0 and x < 0."]),
        (r"\sqrt{x^2} = x", [], ["Refuted", "x = −1", "left side is 1", "right side is −1", "= |x|", "holds if x ≥ 0"]),
        ("2 x = x + x = 3 x", [], ["relation 2 is false", "= 3 x     ← false"]),
        (r"x^2 + 1 \propto x", [], ["At another point", "Read "]),
    ],
)
def test_export_prints_verdict_details(claim, given, phrases):
    output = export(verify(claim, given=given))
    assert [phrase for phrase in phrases if phrase not in output] == []


@pytest.mark.parametrize(
    ("format", "table"),
    [("text", "───"), ("markdown", "| $X$ | $Y$ |"), ("latex", r"\begin{tabular}"), ("html", "<table>")],
)
def test_export_prints_joint_distribution_as_table(format, table):
    assert table in export(verify(r"\mathbb{E}[XY] = \mathbb{E}[X] \mathbb{E}[Y]"), format)


def test_json_contains_fixes_and_counterexample():
    verdict = verify(r"\sqrt{x^2} = x")
    data = json.loads(export(verdict, "json"))
    assert (data["fixes"], data["holds_if"]) == (verdict.fixes, verdict.holds_if)
    assert (data["counterexample"]["values"], data["counterexample"]["left"]) == ({"x": "-1"}, "1")
