"""Derivatives have their textbook form, and every intermediate step holds in models."""

import re

import pytest

import symbayes as sb
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import Op, count_nodes, is_op, walk
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.proof import BodyBinding, Derivation, InvalidStepError, get_rule
from symbayes.proof.rules.calculus import LINEARITY_RULE
from symbayes.proof.rules.matrix_calculus import DIFFERENTIAL_RULE, LINEAR_LAYER_CHAIN_RULE
from symbayes.tactics.differentiation import differentiate_expr

SIGMOID_DEFINITION = r"\sigma(a) = \frac{1}{1 + e^{-a}}"
SOFTMAX_DEFINITION = r"y_k = \frac{e^{a_k}}{\sum_{l=1}^K e^{a_l}}"
POLYNOMIAL_DEFINITION = r"y(x, \mathbf{w}) = \sum_{j=0}^M w_j x^j"


def expand_bold_shorthand(text):
    """Expand each `@x` in `text` to a bold x."""
    return re.sub(r"@(\w)", r"\\mathbf{\1}", text)


DERIVATIVE_CASES = [
    (r"\frac{d}{dx} x^2 \sin(x^2)", r"2 x (\sin(x^2) + x^2 \cos(x^2))"),
    (r"\frac{d}{dx} \frac{x}{1 + x^2}", r"\frac{1 - x^2}{(1 + x^2)^2}"),
    (r"\frac{d}{dx} x^x", r"x^x (\log x + 1)", "x > 0"),
    (r"\frac{d}{dx} \sqrt{1 + x^2}", r"\frac{x}{\sqrt{1 + x^2}}"),
    (r"\frac{d}{dx} \tanh(a x)", r"a (1 - \tanh^2(a x))"),
    (r"\frac{d}{dx} \max(0, 1 - x)", r"-\mathbb{1}[1 - x > 0]"),
    (r"\frac{d}{dx} f(x^2)", r"2 x f'(x^2)"),
    (r"\frac{d}{dp} \log \frac{p}{1 - p}", r"\frac{1}{p (1 - p)}", "0 < p < 1"),
    (r"\frac{\partial^2}{\partial x \partial y} e^{x y}", r"(1 + x y) e^{x y}"),
    (r"\frac{d}{da} \sigma(a)", r"\sigma(a) (1 - \sigma(a))", SIGMOID_DEFINITION),
    (r"\frac{d}{dz} (-t \ln \sigma(z) - (1 - t) \ln(1 - \sigma(z)))", r"\sigma(z) - t", SIGMOID_DEFINITION),
    (r"\frac{\partial}{\partial b} \sum_{i=1}^n (y_i - a x_i - b)^2", r"-2 \sum_{i=1}^n (y_i - a x_i - b)"),
    (
        r"\frac{d}{d\lambda} \log \prod_{i=1}^n \lambda e^{-\lambda x_i}",
        r"\sum_{i=1}^n (\frac{1}{\lambda} - x_i)",
        r"\lambda > 0",
    ),
    (r"\frac{\partial}{\partial \mu} \log \mathcal{N}(x \mid \mu, v)", r"\frac{x - \mu}{v}", "v > 0"),
    (r"\frac{\partial}{\partial z_i} \log \sum_{k=1}^K e^{z_k}", r"\frac{e^{z_i}}{\sum_{k=1}^K e^{z_k}}"),
    (r"\frac{\partial}{\partial p_j} \sum_{j=1}^K p_j \log p_j", r"\log p_j + 1", "p_j > 0"),
    (r"\frac{\partial y_k}{\partial a_j}", r"y_k (\delta_{jk} - y_j)", SOFTMAX_DEFINITION),
    (
        r"\frac{\partial}{\partial a_j} (-\sum_{k=1}^K t_k \log y_k)",
        "y_j - t_j",
        SOFTMAX_DEFINITION,
        r"\sum_{k=1}^K t_k = 1",
    ),
    (
        r"\frac{\partial}{\partial w_i} \frac{1}{2} \sum_{n=1}^N (y(x_n, @w) - t_n)^2",
        r"\sum_{n=1}^N (y(x_n, @w) - t_n) x_n^i",
        POLYNOMIAL_DEFINITION,
    ),
    (r"\frac{\partial}{\partial w_i} \lVert @w \rVert^2", "2 w_i"),
    (r"\nabla_{@w} \sum_{j=1}^d w_j^2", "2 @w"),
    (r"\nabla_{@x} @x^\top @A @x", r"(@A + @A^\top) @x"),
    (r"\nabla_{@x} @x^\top @A @x", "2 @A @x", r"@A = @A^\top"),
    (r"\nabla_{@x} @b^\top @A @x", r"@A^\top @b"),
    (r"\nabla_{@x} \lVert @b - @A @x \rVert^2", r"-2 @A^\top (@b - @A @x)"),
    (r"\nabla^2_{@x} \lVert @A @x - @b \rVert^2", r"2 @A^\top @A"),
    (
        r"\nabla_{@w} (-\sum_{n=1}^N (t_n \ln y_n + (1 - t_n) \ln(1 - y_n)))",
        r"\sum_{n=1}^N (y_n - t_n) @x_n",
        r"y_n = \sigma(@w^\top @x_n)",
    ),
    (r"\nabla_{@X} \log \det @X", r"@X^{-\top}"),
    (r"\nabla_{@X} @a^\top @X^{-1} @b", r"-@X^{-\top} @a @b^\top @X^{-\top}"),
    (r"\nabla_{@X} \operatorname{tr}(@A @X @B)", r"@A^\top @B^\top"),
    (r"\nabla_{@X} \lVert @A @X - @B \rVert_F^2", r"2 @A^\top (@A @X - @B)"),
    (r"\frac{d}{dt} (@A + t @B)^{-1}", r"-(@A + t @B)^{-1} @B (@A + t @B)^{-1}"),
    (
        r"\nabla_{@W} \frac{1}{2} \lVert @a - @t \rVert^2",
        r"((@a - @t) \odot (@1 - @a \odot @a)) @x^\top",
        r"@a = \tanh(@z)",
        "@z = @W @x + @b",
    ),
]


def start_derivation(start, *other_formulas, assumptions=()):
    formulas, context, _ = parse_with_assumptions(
        expand_bold_shorthand(start),
        *map(expand_bold_shorthand, other_formulas),
        given=[expand_bold_shorthand(assumption) for assumption in assumptions],
    )
    return Derivation.from_expr(formulas[0], context), formulas[1:]


@pytest.mark.parametrize(
    ("start", "expected", "assumptions"),
    [(start, expected, assumptions) for start, expected, *assumptions in DERIVATIVE_CASES],
)
def test_differentiate_returns_textbook_form_with_valid_steps(start, expected, assumptions):
    problem, (target,) = start_derivation(start, expected, assumptions=assumptions)
    derivation = differentiate_expr(problem)
    assert sb.latex(derivation.result) == sb.latex(target)
    derivation.replay()
    for step in derivation.steps:
        assert step.reason
        assert step.expr != step.before
        claim = Op("eq", (derivation.start, step.expr))
        assert (
            find_counterexample(
                claim, derivation.context.with_assumptions(*derivation.conditions), budget=20_000
            ).status
            is not SearchStatus.FALSIFIED
        )
    assert (
        find_counterexample(Op("eq", (derivation.start, target)), derivation.context, budget=200_000).status
        is SearchStatus.PASSED
    )


def test_differentiate_ignores_expression_without_derivatives():
    problem, _ = start_derivation("x + x")
    assert differentiate_expr(problem) is problem


def test_differentiate_notes_derivative_without_rule():
    problem, _ = start_derivation(r"\frac{d}{dx} (x^2 + \lfloor x \rfloor)")
    derivation = differentiate_expr(problem)
    assert any(is_op(node, "deriv") for node in walk(derivation.result))
    assert r"\lfloor x \rfloor" in derivation.notes[0]


def test_derive_groups_derivative_of_definition_into_substeps():
    derivation = sb.derive(r"\frac{d}{dz} \log \sigma(z)", given=SIGMOID_DEFINITION, detail="normal")
    full = sb.derive(r"\frac{d}{dz} \log \sigma(z)", given=SIGMOID_DEFINITION, detail="full")
    assert len(full.steps) > len(derivation.steps)
    assert count_nodes(derivation.result) == count_nodes(sb.parse(r"1 - \sigma(z)", given=SIGMOID_DEFINITION))


@pytest.mark.parametrize(
    ("procedure", "start", "assumptions"),
    [
        (LINEARITY_RULE, r"\frac{d}{d\mu} \mathbb{E}[X \mu]", [r"X \sim \mathcal{N}(\mu, 1)"]),
        (LINEARITY_RULE, r"\frac{d}{dx} \sum_{k=1}^\infty \frac{\sin(k x)}{k}", []),
        (DIFFERENTIAL_RULE, r"\nabla_{@X} \lVert @X \rVert_2^2", []),
        (LINEAR_LAYER_CHAIN_RULE, r"\nabla_{@W} (\lVert @z \rVert^2 + \operatorname{tr}(@W))", ["@z = @W @x"]),
    ],
)
def test_computed_rule_does_not_apply_where_unsound(procedure, start, assumptions):
    assert start_derivation(start, assumptions=assumptions)[0].try_apply_rule(procedure, ()) is None


def test_power_rule_rejects_variable_exponent():
    derivation, _ = start_derivation(r"\frac{d}{dx} x^x")
    x, rule = sb.parse("x"), get_rule("derivative-power")
    with pytest.raises(InvalidStepError):
        derivation.apply_rule(rule, rule.make_bindings(x=x, f=BodyBinding((x,), x), c=x))
