"""The queries about limits and convergence that derivations use."""

import pytest

from symbayes import prover
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import INFINITY, ZERO, Sym
from symbayes.prover.finiteness import FinitenessStatus
from symbayes.simplify.checked import classify_convergence, find_limit

FINITE, UNKNOWN, SINGULAR, DIVERGENT = FinitenessStatus
X = Sym("x")
CONVERGENCE_CASES = [
    (r"\int_0^\infty e^{-a x} \cos(b x) dx", [], FINITE, ["0 < a"]),
    (r"\int_0^\infty e^{-a x} dx", ["a > 0"], FINITE, []),
    (r"\int_0^\infty e^{-a x} dx", [r"a \le 0"], DIVERGENT, []),
    (r"\int_0^\infty \frac{\sin x}{x} dx", [], UNKNOWN, []),
    (r"\int_0^\infty (x + 1) \cos x dx", [], DIVERGENT, []),
    (r"\int_0^\infty \cos^2 x dx", [], DIVERGENT, []),
    (r"\int_0^\infty \frac{x}{e^x - 1} dx", [], FINITE, []),
    (r"\int_0^\infty \frac{1}{e^x - 1} dx", [], DIVERGENT, []),
    (r"\int_{-\infty}^\infty x e^{-x - e^{-x}} dx", [], FINITE, []),
    (r"\int_0^\infty e^{e^x} dx", [], DIVERGENT, []),
    (r"\int_0^1 \log|x - a| dx", [], FINITE, []),
    (r"\int_0^1 \frac{1}{x - a} dx", [], UNKNOWN, []),
    (r"\int_0^1 \frac{1}{x - a} dx", [r"0 \le a \le 1"], DIVERGENT, []),
    (r"\int_0^1 \frac{\mathbb{1}[x > a]}{x - a} dx", [], UNKNOWN, []),
    (r"\int_0^1 \frac{1}{x^2 - 2} dx", [], FINITE, []),
    (r"\int_0^3 \frac{1}{x^2 - 2} dx", [], SINGULAR, []),
    (r"\int_1^t \frac{1}{x^2} dx", ["t > 0"], FINITE, []),
    (r"\int_1^t \frac{1}{x^2} dx", [], UNKNOWN, []),
    (r"\int_0^1 \arcsin x dx", [], FINITE, []),
    (r"\sum_{k=1}^\infty \frac{1}{k^s}", [], FINITE, ["1 < s"]),
    (r"\sum_{k=0}^\infty r^k", [], FINITE, ["|r| < 1"]),
    (r"\sum_{k=0}^\infty r^k", [r"|r| \ge 1"], DIVERGENT, []),
    (r"\sum_{k=0}^\infty a_k", [], UNKNOWN, []),
]


@pytest.mark.parametrize(("formula", "assumptions", "expected", "conditions"), CONVERGENCE_CASES)
def test_classify_convergence_returns_status_and_conditions(formula, assumptions, expected, conditions):
    problem = parse_with_assumptions(formula, given=assumptions)
    result = classify_convergence(problem.formulas[0], problem.context)
    assert (result.status, list(map(str, result.conditions))) == (expected, conditions)


@pytest.mark.parametrize(
    ("formula", "point", "side", "expected_limit", "expected_sign"),
    [
        ("1 / x", ZERO, 1, INFINITY, 1),
        ("1 / x", ZERO, -1, -INFINITY, -1),
        ("x e^{-x}", INFINITY, -1, ZERO, 1),
        ("e^{-e^x}", INFINITY, -1, ZERO, None),
        (r"x \sin x", INFINITY, -1, None, None),
        ("a x", INFINITY, -1, None, None),
    ],
)
def test_limit_and_eventual_sign_are_found_or_none(formula, point, side, expected_limit, expected_sign):
    expr, limit_point = parse_with_assumptions(formula).formulas[0], prover.LimitPoint(X, point, side)
    assert find_limit(expr, limit_point) == expected_limit
    assert prover.find_eventual_sign(expr, limit_point) == expected_sign


@pytest.mark.parametrize(("denominator", "is_true"), [("x - a", False), ("x - a + 1", True)])
def test_indicator_does_not_hide_pole_on_its_boundary(denominator, is_true):
    claim = rf"\int_0^1 \frac{{\mathbb{{1}}[x > a]}}{{{denominator}}} dx < \infty"
    problem = parse_with_assumptions(claim, given=["a < 1"])
    assert prover.prove_claim(problem.formulas[0], problem.context) == is_true
