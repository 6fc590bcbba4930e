"""`Monomial`, the cost function, and the checks that let trusted code use the simplifier."""

import pytest

from symbayes.expr import Sym
from symbayes.parsing import parse, parse_formulas
from symbayes.proof import LocalContext
from symbayes.simplify import checked, expand_expr, factor_expr, simplify_expr
from symbayes.simplify.cost import CLOSED_FORM_WEIGHTS, DEFAULT_WEIGHTS, DERIVATIVE_WEIGHTS, get_cost
from symbayes.simplify.monomial import Monomial


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"\frac{(y - t)^2}{2}", r"\frac{1}{2} (y - t)^2"),
        (r"(1 - y) y", "y (1 - y)"),
        (r"\frac{x (a - b)}{b - a}", "-x"),
        (r"\mathbf{A} c \mathbf{A}^{-1} \mathbf{x}", r"c \mathbf{x}"),
    ],
)
def test_source_layout_cancels_and_orders_factors(source, expected):
    (expr, expected_expr), context, _ = parse_formulas([source, expected])
    assert Monomial.from_expr(expr, LocalContext(context, expr)).expr == expected_expr


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"\frac{1}{2} (n + 1) n", r"\frac{n (n + 1)}{2}"),
        (r"\frac{x^a x}{x^b}", "x^{a - b + 1}"),
        (r"\frac{p (1 - p)}{p - 1}", "-p"),
        (r"(1 - p)^a \cdot (p - 1)^2", "(1 - p)^{a + 2}"),
    ],
)
def test_sorted_layout_merges_symbolic_exponents(source, expected):
    assert Monomial.from_scalar(parse(source)).sorted_expr == parse(expected)


def test_opposite_bases_do_not_merge_under_symbolic_exponents():
    assert len(Monomial.from_scalar(parse("(1 - p)^a (p - 1)^b")).powers) == 2


@pytest.mark.parametrize(
    ("weights", "cheaper_form", "costlier_form"),
    [
        (DEFAULT_WEIGHTS, "a (b + c)", "a b + a c"),
        (CLOSED_FORM_WEIGHTS, "p (1 - p)", "p - p q"),
        (DERIVATIVE_WEIGHTS, r"\frac{a}{x (b + c)}", r"\frac{a / x}{b}"),
    ],
)
def test_cost_prefers_readable_form(weights, cheaper_form, costlier_form):
    assert get_cost(parse(cheaper_form), weights) < get_cost(parse(costlier_form), weights)


@pytest.mark.parametrize(("source", "expected"), [("(x + 1)^2 - x^2", "2 x + 1"), ("(x + 1)^2", "(x + 1)^2")])
def test_simplify_applies_rewrite_only_if_cheaper(source, expected):
    assert simplify_expr(parse(source), rewrites=[expand_expr, factor_expr]) == parse(expected)


def test_simplify_checked_discards_wrong_result(monkeypatch):
    expr = parse("x + x")
    assert checked.simplify_expr_checked(expr) == parse("2 x")
    monkeypatch.setattr(checked, "simplify_expr", lambda *_: Sym("x"))
    assert checked.simplify_expr_checked(expr) == expr
