"""Every rule holds in random models, and every computed rule reproduces its examples."""

import pytest

from symbayes.analysis import Context
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import BINDER_OPS, EMPTY_CONJUNCTION, ONE, Op, Sym, is_op, substitute, walk
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.proof import ComputedRule, Derivation, Rule, load_rule_sets
from symbayes.proof.kernel.rule import SHARED_CONDITIONS, SHARED_SUBSCRIPT
from symbayes.tactics.registry import SEARCH_ACTIONS

ALL_RULES = [rule for rule_set in load_rule_sets().values() for rule in rule_set]
ALL_RULES = [
    rule for rule in ALL_RULES if rule not in load_rule_sets()["optimality"]
]  # The optimality rules have no value in a model: see tests/tactics.
PATTERN_RULES = [rule for rule in ALL_RULES if isinstance(rule, Rule)]
COMPUTED_RULE_EXAMPLES = [
    (rule, example) for rule in ALL_RULES if isinstance(rule, ComputedRule) for example in rule.examples
]
MAX_EVALUATED_NODES = 250_000


def build_domain_substitution(tree):
    """Return a concrete range or interval for each pattern variable of `tree` that denotes a domain."""
    domains = {}
    for node in walk(tree):
        if is_op(node, *BINDER_OPS) and isinstance(node.args[2], Sym) and not is_op(node, "at", "limit"):
            kind = "interval" if is_op(node, "integral") else "range"
            domains[node.args[2]] = Op(kind, (ONE, Sym("N" if not domains or node.args[2].base_name == "S" else "M")))
    return domains


def search_counterexample(statement, assumptions):
    domains = build_domain_substitution(statement)
    context = Context(substitute(assumption, domains) for assumption in assumptions)
    return find_counterexample(substitute(statement, domains), context, budget=MAX_EVALUATED_NODES)


def test_rules_have_unique_names_and_reasons():
    assert len({rule.name for rule in ALL_RULES}) == len(ALL_RULES)
    assert all(rule.reason for rule in ALL_RULES)


def test_rule_proofs_name_registered_actions():
    assert {name for rule in PATTERN_RULES for name in rule.proof} <= set(SEARCH_ACTIONS)


@pytest.mark.parametrize("rule", PATTERN_RULES, ids=lambda rule: rule.name)
def test_rule_holds_in_models(rule):
    result = search_counterexample(rule.pattern.statement, rule.pattern.context.assumptions)
    assert result.status is SearchStatus.PASSED, result.reason


@pytest.mark.parametrize(
    "rule",
    [rule for rule in PATTERN_RULES if SHARED_CONDITIONS in walk(rule.pattern.sides[0])],
    ids=lambda rule: rule.name,
)
def test_rule_holds_with_ambient_condition(rule):
    pattern, condition = (
        rule.pattern,
        Sym("W") if "\\mathbb{E}" in rule.formula or "operatorname" in rule.formula else Sym("R"),
    )

    def fill_placeholders(tree):
        return remove_redundancy(substitute(tree, {SHARED_CONDITIONS: condition, SHARED_SUBSCRIPT: EMPTY_CONJUNCTION}))

    declared = pattern.context.get_assumptions_by_op("random", "constant")
    assumptions = [*declared, *map(fill_placeholders, pattern.side_conditions)]
    result = search_counterexample(Op(pattern.relation, tuple(map(fill_placeholders, pattern.sides))), assumptions)
    assert result.status is SearchStatus.PASSED, result.reason


@pytest.mark.parametrize(
    "name", ["independent-product", "disjoint-union", "expect-independent", "variance-independent-sum", "markov"]
)
def test_rule_fails_without_side_condition(name):
    rule = next(rule for rule in PATTERN_RULES if rule.name == name)
    assert search_counterexample(rule.pattern.statement, ()).status is SearchStatus.FALSIFIED


@pytest.mark.parametrize(
    ("computed_rule", "example"), COMPUTED_RULE_EXAMPLES, ids=lambda value: getattr(value, "name", "")
)
def test_computed_rule_examples_apply_and_hold(computed_rule, example):
    (statement,), context, _ = parse_with_assumptions(example[0], given=example[1:])
    derivation = Derivation.from_expr(statement.args[0], context, statement.args[1]).try_apply_rule(computed_rule, ())
    assert derivation is not None
    claim = Op(derivation.relation, (derivation.start, derivation.current_expr))
    assert find_counterexample(claim, context, budget=MAX_EVALUATED_NODES).status is SearchStatus.PASSED
    assert find_counterexample(statement, context, budget=MAX_EVALUATED_NODES).status is SearchStatus.PASSED
