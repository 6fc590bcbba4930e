import pytest

import symbayes as sb


def test_begin_does_not_mark_proved_lines_tested():
    derivation = sb.begin(r"\operatorname{Var}[X]").eq(r"E[(X - E[X])^2]", "By definition").eq(r"E[X^2] - E[X]^2")
    derivation.replay()
    assert derivation.steps[0].reason == "By definition"
    assert not derivation.tested


def test_begin_marks_unproved_line_tested():
    derivation = sb.begin(r"\sum_{k=1}^\infty \frac{1}{k^2}").eq(r"\frac{\pi^2}{6}")
    assert derivation.tested
    assert "tested" in str(derivation)
    assert "tested" in sb.export(derivation, "markdown")


def test_begin_rejects_false_line_with_counterexample():
    with pytest.raises(sb.FalseTargetError, match="line 3") as exc_info:
        sb.begin("(a + b)^2").eq("(a + b)(a + b)").eq("a^2 + b^2")
    assert exc_info.value.verdict.counterexample


def test_begin_checks_equivalent_equations():
    assert sb.latex(sb.begin("2x + 1 = 5").iff("2x = 4").iff("x = 2").result) == "x = 2"
    with pytest.raises(sb.FalseTargetError):
        sb.begin("x^2 = 4").iff("x = 2")


@pytest.mark.parametrize(
    ("relation", "start", "true_line", "false_line"),
    [
        ("le", "2ab", "a^2 + b^2", "a^2 - b^2"),
        ("ge", "a^2 + b^2", "2ab", "3ab"),
        ("lt", "x^2", "x^2 + 1", "2 x^2"),
        ("gt", "x^2 + 1", "0", "1"),
        ("propto", r"p(\theta \mid x)", r"p(x \mid \theta) p(\theta)", r"p(x \mid \theta)"),
        ("implies", "x = 2", "x^2 = 4", "x^2 = 2"),
    ],
)
def test_relation_method_accepts_true_line_and_rejects_false_line(relation, start, true_line, false_line):
    add_line = getattr(sb.begin(start), relation)
    assert add_line(true_line).relation == relation
    with pytest.raises(sb.FalseTargetError):
        add_line(false_line)
