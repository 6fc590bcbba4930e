"""Each symbol that may have a standard meaning, beside a use of the same letter that has none."""

import pytest

from symbayes.analysis import ShapeInference
from symbayes.analysis.standard_symbols import iter_standard_interpretations
from symbayes.parsing import parse_formulas

STANDARD_MEANING_CASES = [
    (r"\zeta(2) = \pi^2/6", [], "the zeta function"),
    (r"s = \pi^2/6", [r"s = \zeta(2)"], "the zeta function"),
    (r"\zeta(2) = 4", [r"\zeta(x) = x^2"], None),
    (r"(1 + i)(1 - i) = 2", [], "the imaginary unit"),
    (r"(1 + i)^2 = 1 + 2i", ["i > 0"], None),
    (r"x_i = i", [], None),
    (r"\Gamma'(1) = -\gamma", [], "Euler's constant"),
    (r"\sum_{t=0}^n \gamma^t = n", [], None),
    (r"\gamma (a + b) = \gamma a + b", [], None),
    (r"H_n - H_{n-1} = 1/n", [], "a harmonic number"),
    (r"\sum_i A_i B_i = \sum_i A_i \sum_i B_i", [], None),
    (r"P(B_1) = P(B_2)", [], None),
    (r"J_0'(x) = -J_1(x)", [], "a Bessel function"),
    (r"W(x) e^{W(x)} = x", [], "Lambert's function"),
    (r"W(x) = f(x)", [], None),
    (r"\operatorname{sinc} x = 1", [], "a standard function or constant"),
    (r"P(Head) = P(Tail)", [], None),
    (r"M(0) = 1", [], "a standard function or sequence"),
    (r"f(0) = 1", [], None),
    (r"\mathrm{softmax}(\mathbf{z} + c) = \mathbf{y}", [], "a scalar that is added to each entry"),
    (r"\mathrm{softmax}(\mathbf{z} + \mathbf{c}) = \mathbf{y}", [], None),
    (r"\sigma_0^2 = 0", [], None),
    (r"d(x^2) = 2x \, dx", [], "a differential"),
    (r"c x + d y = x", [], None),
    (r"\dot{x} = 2t", ["x = t^2"], "a derivative of x"),
    (r"f_x = y", ["f = xy"], "a derivative of f"),
    (r"P_B(A) = P(A \mid B)", [], "a conditional probability"),
    (r"P_\theta(A) = P(A)", [], None),
]


@pytest.mark.parametrize(("claim", "given", "expected"), STANDARD_MEANING_CASES)
def test_standard_meaning_is_found_only_where_plausible(claim, given, expected):
    formulas, context, _ = parse_formulas([claim], given)
    assert next((meaning for _, meaning in iter_standard_interpretations(formulas, context)), None) == expected


@pytest.mark.parametrize(
    ("claim", "given", "expected"),
    [
        (r"\lambda(\mathbf{A}) > 0", [], "an eigenvalue or a singular value"),
        (r"\lambda(x) > 0", [], None),
        (r"G_X(s) = f(s)", [], "a density or another function of a distribution"),
        (r"\phi(x) = f(x) \Phi(x)", [], "the standard normal density"),
        (r"\sum_{i=1}^n x_i = n \bar{x}", [], "the sample mean of x"),
        (r"\sum_{i=1}^n x_i = n \bar{x}", [r"\bar{x} > 0"], None),
    ],
)
def test_pattern_meaning_is_found_only_for_unassumed_symbol(claim, given, expected):
    formulas, context, _ = parse_formulas([claim], given)
    interpretations = iter_standard_interpretations(formulas, context, ShapeInference(context, *formulas))
    assert next((meaning for _, meaning in interpretations), None) == expected
