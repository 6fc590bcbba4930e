"""Side conditions in `are_equal`, `entails_condition` and `find_closed_form`, which no model check confirms."""

import pytest

from symbayes.parsing import parse_formulas
from symbayes.prover import are_equal, entails_condition
from symbayes.simplify import find_closed_form

INDEPENDENT_NORMALS = [r"X \sim \mathcal{N}(0, 1)", r"Y \sim \mathcal{N}(0, 1)", r"X \perp Y"]


@pytest.mark.parametrize(
    ("equation", "sufficient_assumptions", "insufficient_assumptions"),
    [
        (r"\int_0^1 y \, dx = y", ["y + z = 1"], ["y + z = 1", "e^z = x"]),
        (r"\int_0^1 y \, dx = y", ["x > 0"], ["x = e^y"]),
        (r"\sum_{k=1}^n \frac{1}{n} = 1", [], [r"n \in \mathbb{N}"]),
        (r"\lfloor t \rfloor x_t = t x_t", [], [r"t \in \mathbb{R}"]),
        (r"\mathbb{1}[x = 0] x^{a + 1} = 0", ["a > 0"], []),
        (r"\min_{x \in \mathbb{R}} f(x) = \min_{y \in \mathbb{R}} f(y)", [], ["x > 0"]),
        (r"|X| = X", [r"X \sim \mathrm{Exp}(1)"], [r"X \mid Y = 1 \sim \mathrm{Exp}(1)"]),
        (
            r"\mathbf{Q} \mathbf{Q}^T = \mathbf{I}",
            [r"\mathbf{Q} \in \mathbb{R}^{n \times n}", r"\mathbf{Q} \text{ orthogonal}"],
            [r"\mathbf{Q} \in \mathbb{R}^{n \times k}", r"\mathbf{Q} \text{ orthonormal}"],
        ),
    ],
)
def test_equal_depends_on_side_condition(equation, sufficient_assumptions, insufficient_assumptions):
    for assumptions, expected in ((sufficient_assumptions, True), (insufficient_assumptions, False)):
        [tree], context, _ = parse_formulas([equation], assumptions)
        assert are_equal(*tree.args, context) == expected


def test_equal_distinguishes_differential_entropy_but_not_logarithm_spelling():
    (differential, discrete, ln, log), context, _ = parse_formulas(["h(X)", "H(X)", r"\ln x", r"\log x"], [])
    assert not are_equal(differential, discrete, context)
    assert not entails_condition(context, differential.equals(discrete))
    assert are_equal(ln, log, context)


@pytest.mark.parametrize(
    ("condition", "sufficient_assumptions", "insufficient_assumptions"),
    [
        (r"f(y) > 0", [r"f(x) > 0"], [r"f(x^*) > 0"]),
        (r"x_1 > 0", [r"x_j > 0"], [r"x_{j^*} > 0"]),
        (r"\sum_{k=1}^n 2^k > 0", [], [r"n + 1 > 0"]),
        (r"E[X Y] = 0", INDEPENDENT_NORMALS, ["E[X] = 0", r"Y \sim \mathrm{Cauchy}(0, 1)", r"X \perp Y"]),
        (r"H(X) \ge 0", [r"X \in \{0, 1\}"], [r"x \in \mathbb{R}"]),
    ],
)
def test_entails_depends_on_side_condition(condition, sufficient_assumptions, insufficient_assumptions):
    for assumptions, expected in ((sufficient_assumptions, True), (insufficient_assumptions, False)):
        [tree], context, _ = parse_formulas([condition], assumptions)
        assert entails_condition(context, tree) == expected


@pytest.mark.parametrize(
    ("solvable_formula", "expected", "unsolvable_formula", "assumptions"),
    [
        (r"E[X Y^2]", "0", r"E[X / Y]", INDEPENDENT_NORMALS),
        (r"E[T^2]", "3", r"E[T^3]", [r"T \sim t_3"]),
        (r"\frac{d^2}{dc^2} \int_0^1 (x - c)^2 \, dx", "2", r"\frac{d^2}{dc^2} \int_0^1 |x - c| \, dx", []),
        (r"\int_{-1}^1 \int_1^2 \frac{x}{y} \, dy \, dx", "0", r"\int_{-1}^1 \int_0^1 \frac{x}{y} \, dy \, dx", []),
        (r"\lim_{x \to 0^+} \frac{|x|}{x}", "1", r"\lim_{x \to 0} \frac{|x|}{x}", []),
        (r"\frac{d}{dx} (x z)", "z", r"\frac{d}{dx} (x y)", ["e^y = x"]),
    ],
)
def test_closed_form_requires_side_condition(solvable_formula, expected, unsolvable_formula, assumptions):
    (solvable_formula, expected, unsolvable_formula), context, _ = parse_formulas(
        [solvable_formula, expected, unsolvable_formula], assumptions
    )
    assert find_closed_form(solvable_formula, context) == expected
    assert find_closed_form(unsolvable_formula, context) is None
