import pytest

from symbayes.parsing import parse_formulas
from symbayes.prover import are_equal

SYMMETRY_ASSUMPTION = r"\mathbf{A} = \mathbf{A}^T"

# An expression, an algebraically equal one, one that is not equal by algebra alone, and the assumptions.
EQUALITY_CASES = [
    (r"(a + b)^2", r"a^2 + 2 a b + b^2", r"a^2 + a b + b^2", []),
    (r"\frac{1}{a} + \frac{1}{b}", r"\frac{a + b}{a b}", r"\frac{1}{a + b}", []),
    (r"f\left(\frac{x^2 - 1}{x - 1}\right)", r"f(1 + x)", r"f(x) + 1", []),
    (r"2 (x^2 + x + 1)^{3999} / 2", r"(1 + x + x^2)^{3999}", r"(x^2 + x + 1)^{3998}", []),
    (r"2 (x - 9^{9^{9^9}}) / 2", r"x - 9^{9^{9^9}}", r"x - 9^{9^{9^8}}", []),
    (r"\sqrt{x^2}", r"|x|", r"x", []),
    (r"\log(a b)", r"\log(b a)", r"\log a + \log b", []),
    (r"\log(a b)", r"\log a + \log b", r"\log a \log b", ["a > 0"]),
    (r"x^i x^j", r"x^{i + j}", r"x^{i j}", []),
    (r"\Gamma(a + 1)", r"a \Gamma(a)", r"(a + 1) \Gamma(a)", []),
    (r"\sum_{i=1}^n (c x_i + 1)", r"n + c \sum_{k=1}^n x_k", r"1 + c \sum_{k=1}^n x_k", []),
    (r"\sum_{j=0}^M \delta_{ij} w_j", r"w_i", r"w_0", []),
    (r"\sum_{j=0}^M w_j x^j", r"w_0 + x \sum_{j=0}^{M-1} w_{j+1} x^j", r"x \sum_{j=0}^{M-1} w_{j+1} x^j", []),
    (
        r"\sum_{i=1}^n \sum_{j=1}^n a_{ij} x_i",
        r"\sum_{j=1}^n x_j \sum_{i=1}^n a_{ji}",
        r"\sum_{j=1}^n x_j \sum_{i=1}^n a_{ij}",
        [],
    ),
    (r"\sum_x p(x) f(x)", r"\sum_x f(x) p(x)", r"\sum_y p(y) f(y)", []),
    (r"\int_0^1 2 y \, dx", r"2 \int_0^1 y \, dx", r"2 y", ["y = x^2"]),
    (r"\int_0^1 2 E[X] \, dp", r"2 \int_0^1 E[X] \, dp", r"2 E[X]", [r"X \sim \mathrm{Bern}(p)"]),
    (r"2 y", r"y + y", r"2 x^2", ["y = x^2"]),
    (r"P(A, B \mid C, D)", r"P(B, A \mid D, C)", r"P(C, D \mid A, B)", []),
    (r"E[X + Y]", r"E[Y + X]", r"E[X] + E[Y]", []),
    (r"\frac{d}{dx} (x \cdot x)", r"\frac{d}{dx} x^2", r"2 x", []),
    (r"(A \cup B)^c", r"A^c \cap B^c", r"A^c \cup B^c", []),
    (
        r"\mathbf{x}^T \mathbf{A} \mathbf{y}",
        r"\mathbf{y}^T \mathbf{A}^T \mathbf{x}",
        r"\mathbf{y}^T \mathbf{A} \mathbf{x}",
        [],
    ),
    (
        r"\mathbf{x}^T \mathbf{A} \mathbf{y}",
        r"\mathbf{y}^T \mathbf{A} \mathbf{x}",
        r"\mathbf{x}^T \mathbf{y}",
        [SYMMETRY_ASSUMPTION],
    ),
    (r"(\mathbf{A}^{-1})^T \mathbf{A} \mathbf{B}", r"\mathbf{B}", r"\mathbf{B}^T", [SYMMETRY_ASSUMPTION]),
    (r"\|\mathbf{A} \mathbf{w}\|^2", r"\sum_i \left(\sum_j A_{ij} w_j\right)^2", r"\sum_i \sum_j A_{ij}^2 w_j^2", []),
    (r"\operatorname{tr}(2 \mathbf{I}_n)", r"2 n", r"2", []),
]


@pytest.mark.parametrize(("expr", "equivalent_expr", "different_expr", "assumptions"), EQUALITY_CASES)
def test_are_equal_accepts_equivalent_and_rejects_variant(expr, equivalent_expr, different_expr, assumptions):
    (expr, equivalent_expr, different_expr), context, _ = parse_formulas(
        [expr, equivalent_expr, different_expr], assumptions
    )
    assert are_equal(expr, equivalent_expr, context)
    assert are_equal(equivalent_expr, expr, context)
    assert not are_equal(expr, different_expr, context)


def test_are_equal_rejects_inconsistent_assumptions():
    [x], context, _ = parse_formulas(["x"], ["x > 0", "x < 0"])
    assert not are_equal(x, x, context)
