"""Test the optimality rules in models, in ways that can fail.

An equivalence of equations holds in almost any model, because both sides are false, so each side is assumed in turn. An
`argmin` has no value in a model, so the conditions of its rules are tested by the inequalities that they imply.
"""

import pytest

from symbayes.analysis import Context
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import Op, Sym, make_op, substitute
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.proof import Derivation, LocalContext, Rule, load_rule_sets
from symbayes.proof.conditions.convexity import Curvature, compute_curvature
from symbayes.proof.rules.optimality import (
    CONVEX_OPTIMUM_RULE,
    DROP_CONSTANTS_RULE,
    INTERIOR_OPTIMUM_RULE,
    LOG_OBJECTIVE_RULE,
    SQUARE_OBJECTIVE_RULE,
    make_reversal_rule,
)

X, Y = Sym("x"), Sym("y")
EQUATION_RULES = [
    rule for rule in load_rule_sets()["optimality"] if isinstance(rule, Rule) and rule.name.startswith("equation-")
]


@pytest.mark.parametrize("rule", EQUATION_RULES, ids=lambda rule: rule.name)
@pytest.mark.parametrize("direction", [1, -1])
def test_equation_rule_holds_in_both_directions(rule, direction):
    premise, conclusion = rule.pattern.statement.args[::direction]
    assert (
        find_counterexample(conclusion, rule.pattern.context.with_assumptions(premise), budget=300_000).status
        is SearchStatus.PASSED
    )


def test_directional_check_detects_missing_condition():
    (premise, conclusion), context, _ = parse_with_assumptions("x^2 = a", r"x = \sqrt{a}")
    assert find_counterexample(conclusion, context.with_assumptions(premise)).status is SearchStatus.FALSIFIED


CURVATURE_CASES = [
    ("a x + b", Curvature.AFFINE),
    (r"\sum_{i=1}^n r_i (a_i - x)^2", Curvature.CONVEX, "r_i > 0"),
    (r"\sum_{i=1}^n r_i (a_i - x)^2", Curvature.UNKNOWN),
    ("x^4", Curvature.CONVEX),
    ("x^3", Curvature.UNKNOWN),
    ("x^3", Curvature.CONVEX, "x > 0"),
    ("(x^2 - 1)^2", Curvature.UNKNOWN),
    (r"\frac{1}{x}", Curvature.CONVEX, "x > 0"),
    (r"\frac{1}{x}", Curvature.UNKNOWN),
    (r"\sqrt{x}", Curvature.CONCAVE, "x > 0"),
    (r"e^{x^2}", Curvature.CONVEX),
    (r"e^{-x^2}", Curvature.UNKNOWN),
    (r"2^{a x}", Curvature.CONVEX),
    (r"k \log x + \log(1 - x)", Curvature.CONCAVE, "0 < x < 1", "k > 0"),
    (r"\log(1 + x^2)", Curvature.UNKNOWN),
    (r"-x \log x", Curvature.CONCAVE, "x > 0"),
    (r"\log(1 + e^{a x})", Curvature.CONVEX),
    (r"\log \sum_{k=1}^K e^{a_k x}", Curvature.CONVEX),
    (r"\log \sigma(a x) + \log(1 - \sigma(b x))", Curvature.CONCAVE),
    (r"\log(1 - \frac{1}{1 + e^{-x}})", Curvature.CONCAVE),
    (r"\log \frac{e^{x}}{e^{x} + e^{a x}}", Curvature.CONCAVE),
    (r"\lVert x \mathbf{a} - \mathbf{b} \rVert^2", Curvature.CONVEX),
    (r"(x \mathbf{a})^\top \mathbf{S} (x \mathbf{a})", Curvature.UNKNOWN),
]


@pytest.mark.parametrize(
    ("text", "expected", "assumptions"), [(text, kind, assumptions) for text, kind, *assumptions in CURVATURE_CASES]
)
def test_curvature_matches_midpoint_inequality(text, expected, assumptions):
    (expr,), context, _ = parse_with_assumptions(text, given=assumptions)
    assert compute_curvature(expr, X, LocalContext(context, expr)) is expected
    both_points = context.with_assumptions(*(substitute(assumption, {X: Y}) for assumption in context.assumptions))
    chord_midpoint, midpoint_value = (expr + substitute(expr, {X: Y})) / 2, substitute(expr, {X: (X + Y) / 2})
    for kind, relation in ((Curvature.CONVEX, "le"), (Curvature.CONCAVE, "ge")):
        if kind in expected:
            assert (
                find_counterexample(
                    make_op(relation, midpoint_value, chord_midpoint), both_points, budget=60_000
                ).status
                is SearchStatus.PASSED
            )


def build_claim(goal, objective, *assumptions):
    (expr,), context, _ = parse_with_assumptions(objective, given=assumptions)
    return Derivation.from_expr(make_op("in", X, make_op(goal, X, expr, Op("whole"))), Context(context.assumptions))


@pytest.mark.parametrize(
    ("procedure", "valid_problem", "invalid_problem"),
    [
        (CONVEX_OPTIMUM_RULE, ("argmin", "x^2"), ("argmax", "x^2")),
        (CONVEX_OPTIMUM_RULE, ("argmin", "x^2", "x > 1"), ("argmin", "x^2", r"x \ge 1")),
        (CONVEX_OPTIMUM_RULE, ("argmin", "x^2", "x^2 < 4"), ("argmin", "x^2", "x^2 > 4")),
        (CONVEX_OPTIMUM_RULE, ("argmin", "x^2", r"x \in \mathbb{R}"), ("argmin", "x^2", r"x \in \mathbb{N}")),
        (CONVEX_OPTIMUM_RULE, ("argmin", r"x + \frac{1}{x}", "x > 0"), ("argmin", r"x + \frac{1}{x}")),
        (INTERIOR_OPTIMUM_RULE, ("argmin", "x^3 - x"), ("argmin", "|x| - x^2")),
        (INTERIOR_OPTIMUM_RULE, ("argmin", r"\sqrt{x}", "x > 0"), ("argmin", r"\sqrt{x}")),
        (LOG_OBJECTIVE_RULE, ("argmax", "x e^{-x}", "x > 0"), ("argmax", "x e^{-x}")),
        (SQUARE_OBJECTIVE_RULE, ("argmin", "|x - 1|"), ("argmin", "x - 1")),
        (DROP_CONSTANTS_RULE, ("argmin", "a (x^2 + b)"), ("argmin", "x (x + b)")),
        (make_reversal_rule(-Sym("a")), ("argmax", "-x^2", "a > 0"), ("argmax", "-x^2")),
        (make_reversal_rule(-Sym("a")), ("argmax", "-x^2", "a > 0"), ("argmax", "-x^2", "a = e^x")),
    ],
    ids=lambda value: getattr(value, "name", None) or " ".join(value),
)
def test_optimality_rule_requires_its_conditions(procedure, valid_problem, invalid_problem):
    assert build_claim(*valid_problem).try_apply_rule(procedure, ()) is not None
    assert build_claim(*invalid_problem).try_apply_rule(procedure, ()) is None
