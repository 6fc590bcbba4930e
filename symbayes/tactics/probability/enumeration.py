"""Evaluate probabilities and moments of variables whose distribution the assumptions tabulate."""

from symbayes.analysis import is_probabilistic
from symbayes.expr import EMPTY_CONJUNCTION, PROBABILISTIC_OPS, Expr, is_op, make_conjunction, walk
from symbayes.expr.views import as_moment, as_probability
from symbayes.proof.conditions.enumeration import FiniteEnumerator
from symbayes.proof.derivation import Derivation
from symbayes.proof.kernel.rule import ComputedRule, Rule
from symbayes.proof.rules import finite, get_rule
from symbayes.tactics.tacticals import merge_steps

_MAX_PROBABILITY_COUNT = 2 * finite.MAX_LISTED_OUTCOMES
_MAX_FACTOR_COUNT = 6


def evaluate_by_enumeration(derivation: Derivation) -> Derivation:
    """Unfold moments and conditionals, split events into outcomes while the expression stays short, and substitute
    values.
    """
    quantities = [node for node in walk(derivation.current_expr) if is_op(node, *PROBABILISTIC_OPS)]
    context = derivation.context
    if not quantities or not all(
        FiniteEnumerator.from_expr(_get_enumerated_event(subterm), context) for subterm in quantities
    ):
        return derivation
    extended_derivation = derivation
    for rule in (
        get_rule("variance-shortcut"),
        finite.FINITE_MEAN_RULE,
        finite.EXPAND_CONDITIONAL_RULE,
        get_rule("conditional"),
    ):
        extended_derivation = _apply_rule_everywhere(extended_derivation, rule)
    factored_derivation = _apply_rule_within_limits(extended_derivation, finite.FACTOR_EVENTS_RULE)
    enumerated_derivation = _apply_rule_everywhere(
        _apply_rule_within_limits(
            _apply_rule_within_limits(factored_derivation, finite.EXPAND_OUTCOMES_RULE), finite.FACTOR_EVENTS_RULE
        ),
        finite.OUTCOME_PROBABILITY_RULE,
    )
    extended_derivation = (
        _apply_rule_everywhere(factored_derivation, finite.ENUMERATE_PROBABILITY_RULE)
        if is_probabilistic(enumerated_derivation.current_expr)
        else enumerated_derivation
    )
    return derivation if is_probabilistic(extended_derivation.current_expr) else extended_derivation


def _get_enumerated_event(subterm: Expr) -> Expr:
    """Return the event that must be enumerable to evaluate the probability or moment `subterm`."""
    if is_op(subterm, "prob"):
        return make_conjunction(*as_probability(subterm).sides)
    return (
        make_conjunction(as_moment(subterm).body.equals(0), as_moment(subterm).conditions)
        if is_op(subterm, "expect", "var")
        else EMPTY_CONJUNCTION
    )


def _apply_rule_within_limits(derivation: Derivation, computed_rule: ComputedRule) -> Derivation:
    extended_derivation = _apply_rule_everywhere(derivation, computed_rule)
    nodes = list(walk(extended_derivation.current_expr))
    has_long_product = any(is_op(node, "mul") and len(node.args) > _MAX_FACTOR_COUNT for node in nodes)
    return (
        derivation
        if has_long_product or sum(is_op(node, "prob") for node in nodes) > _MAX_PROBABILITY_COUNT
        else extended_derivation
    )


def _apply_rule_everywhere(derivation: Derivation, rule: Rule | ComputedRule) -> Derivation:
    """Apply `rule` once to each probability or moment that it matches, as one step."""
    extended_derivation = derivation
    # Iterate from the right, so that rewriting a subterm does not invalidate the remaining positions.
    for position, subterm, _ in reversed(derivation.get_subterms(*PROBABILISTIC_OPS)):
        if not rule.name.endswith("conditional") or (
            is_op(subterm, "prob") and as_probability(subterm).conditions != EMPTY_CONJUNCTION
        ):
            extended_derivation = extended_derivation.try_apply_rule(rule, position) or extended_derivation
    return merge_steps(extended_derivation, derivation)
