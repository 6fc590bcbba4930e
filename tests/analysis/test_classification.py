import pytest

from symbayes.analysis import assumptions
from symbayes.parsing import parse, parse_context


@pytest.mark.parametrize(
    ("text", "expected_class"),
    [
        ("a + b = 1", assumptions.Equation),
        (r"p(x \mid y) = \mathcal{N}(x \mid y, 1)", assumptions.DensityEquation),
        (r"p(x \mid y) = \mathcal{N}(y \mid x, 1)", assumptions.Equation),
        (r"a \ne 0", assumptions.BoundAssumption),
        (r"\mathbf{x} \in \mathbb{R}^n", assumptions.Membership),
        (r"X_i \sim N(0, 1), \quad i = 1, \dots, n", assumptions.DistributedAs),
        (r"X \perp Y \mid Z", assumptions.Independence),
        (r"A, B \text{ disjoint}", assumptions.DisjointEvents),
        (r"\mathbf{A} \text{ symmetric}", assumptions.MatrixProperty),
        (r"\mathbf{A} \succ 0", assumptions.MatrixOrder),
        (r"f \text{ convex}", assumptions.TraitDeclaration),
        (r"A \subseteq B", assumptions.Assumption),
    ],
)
def test_assumption_gets_most_specific_class(text, expected_class):
    [assumption] = parse_context([text]).classified_assumptions
    assert type(assumption) is expected_class


def test_select_omits_quantified_assumptions_on_request():
    context = parse_context([r"x_i > 0, \quad i = 1, \dots, n", "a > 0", "b = 1"])
    assert [bound.left for bound in context.select_assumptions(assumptions.BoundAssumption)] == [
        parse("x_i"),
        parse("a"),
    ]
    assert [
        bound.left for bound in context.select_assumptions(assumptions.BoundAssumption, includes_quantified=False)
    ] == [parse("a")]
