import pytest

from symbayes.parsing import parse
from symbayes.printing import NotationStyle, format_latex
from symbayes.rendering import export
from symbayes.rendering.boxes import join_tex, measure_math, parse_boxes
from symbayes.rendering.line_breaking import break_formula

LONG_FORMULAS = [
    r"a x^5 + b x^4 - c x^3 + d_1 x^2 - g x + h + \alpha y^5 + \beta y^4 - \gamma y^3",
    r"P(A_1) P(A_2 \mid A_1) P(A_3 \mid A_1 \cap A_2) P(A_4 \mid A_1 \cap A_2 \cap A_3)",
    r"\frac{\partial}{\partial w} \left( \frac{1}{2} \sum_{n=1}^N (w x_n - t_n)^2 + \frac{\lambda}{2} w^2 \right)",
    r"\frac{P(T \mid D) P(D)}{P(T \mid D) P(D) + P(T \mid D^c) (1 - P(D)) + P(T \mid C) P(C)}",
    r"\mathbb{E}[X^2 - 2 X \mathbb{E}[X] + \mathbb{E}[X]^2 + Y^2 - 2 Y \mathbb{E}[Y]]",
    r"\exp\left( -\frac{(x - \mu)^2}{2 \sigma^2} - \frac{(\mu - m)^2}{2 \tau^2} - \frac{(y - \mu)^2}{2} \right)",
    r"\int_0^\infty x^2 \lambda e^{-\lambda x} (1 - e^{-x})^3 (1 + x)^2 (2 + x)^4 \, dx",
    r"(\mathbf{X}^\top \mathbf{X} + \lambda \mathbf{I})^{-1} \mathbf{X}^\top (\mathbf{y} - \mathbf{X} \mathbf{m})",
    r"P(X = k) = \frac{1}{n} \frac{\lambda^k}{k!} e^{-\lambda} \quad \text{for } k \in \{1, \dots, n\}",
]


@pytest.mark.parametrize("tex", LONG_FORMULAS)
def test_parse_boxes_preserves_source(tex):
    assert join_tex(parse_boxes(tex)) == tex


@pytest.mark.parametrize("tex", LONG_FORMULAS)
@pytest.mark.parametrize("max_width", [13, 17.5])
def test_break_formula_respects_max_width(tex, max_width):
    assert max(map(measure_math, break_formula(format_latex(parse(tex)), max_width))) <= max_width + 0.5


@pytest.mark.parametrize("tex", LONG_FORMULAS)
@pytest.mark.parametrize("width", [9, 13, 17.5, 80])
@pytest.mark.parametrize("format", ["markdown", "github", "latex"])
def test_broken_lines_parse_to_same_expression(tex, width, format):
    lines = export(tex, format, width=width).splitlines()
    assert parse("\n".join(lines if "align*" in lines[0] else lines[1:-1])) == parse(tex)


@pytest.mark.parametrize("tex", LONG_FORMULAS[:6])
def test_break_formula_closes_highlight_on_each_line(tex):
    rows = break_formula(format_latex(parse(tex), NotationStyle(), highlight=()), 13)
    assert all(r"\color" in row and row.count("{") == row.count("}") for row in rows)
    assert parse(r"\begin{aligned} & " + r" \\ & ".join(rows) + r"\end{aligned}") == parse(tex)


def test_break_formula_prefers_outermost_operator():
    assert break_formula("(a + b + c) (x + y) + (u + v + w)", 10) == ["(a + b + c) (x + y)", r"\quad {}+ (u + v + w)"]


def test_break_formula_keeps_short_or_unbreakable_formula():
    assert break_formula("a + b", 10) == ["a + b"]
    assert break_formula(r"\sqrt{a + b + c + d + e + f}", 8) == [r"\sqrt{a + b + c + d + e + f}"]
