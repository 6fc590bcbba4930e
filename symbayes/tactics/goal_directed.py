"""Search actions with too many instances to enumerate, which the subterms of the problem restrict."""

from collections.abc import Iterator
from itertools import combinations

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    TWO,
    ZERO,
    Expr,
    Op,
    Position,
    add,
    contains_op,
    get_rational,
    is_op,
    replace_subterm,
)
from symbayes.expr.arithmetic import combine_operands, get_terms
from symbayes.expr.views import as_moment, as_power, as_probability, get_operand
from symbayes.proof import Derivation, get_rule
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.probability.execution import express_probabilities
from symbayes.tactics.tacticals import SearchAction, make_rewrite_tactic, merge_steps

unfold_information = make_rewrite_tactic("entropy", "mutual-information", "divergence", "cross-entropy")


def drop_nonnegative_term(derivation: Derivation) -> Iterator[Derivation]:
    """Drop a term that is nonnegative for elementary reasons. Divergences are excluded, since they need a theorem."""
    terms = get_terms(derivation.current_expr)
    for term_index, term in enumerate(terms):
        magnitude, relation = (get_operand(term), "le") if is_op(term, "neg") else (term, "ge")
        is_elementary = is_op(magnitude, "prob") or not contains_op(magnitude, "kl", "mutual", "log", "prob")
        if get_rational(magnitude) is None and is_elementary and derivation.scope.entails(Op("ge", (magnitude, ZERO))):
            remaining_sum = add(*terms[:term_index], *terms[term_index + 1 :])
            yield derivation.apply_algebra(
                remaining_sum, f"{quote_expr(magnitude)} is never negative", relation=relation
            )


def expand_centered_square(derivation: Derivation) -> Iterator[Derivation]:
    """Expand the square of `(X - E[X]) + (Y - E[Y])`, keeping the centered groups that the definitions use."""
    for position, subterm, _ in derivation.get_subterms("pow") if derivation.steps else ():
        terms = get_terms(as_power(subterm).base)
        means = {
            as_moment(get_operand(term)).body: term
            for term in terms
            if is_op(term, "neg") and is_op(get_operand(term), "expect")
        }
        centered_groups = [Op("add", (term, means[term])) for term in terms if term in means]
        if len(centered_groups) > 1 and len(terms) == 2 * len(centered_groups) and as_power(subterm).exponent == TWO:
            regrouped_derivation = derivation.reorder_result(
                replace_subterm(derivation.current_expr, position, Op("add", tuple(centered_groups)) ** 2)
            )
            cross_terms = (Op("mul", (TWO, *pair)) for pair in combinations(centered_groups, 2))
            expr = Op("add", (*(group**2 for group in centered_groups), *cross_terms))
            yield regrouped_derivation.apply_algebra(
                expr, "Expand the square", position, reverse_reason="Write it as a square"
            )


def _collect_probabilities_under_logs(derivation: Derivation) -> dict[Position, Expr]:
    """Return the probabilities that occur under a logarithm, keyed by position."""
    log_positions = [position for position, *_ in derivation.get_subterms("log")]
    return {
        position: subterm
        for position, subterm, _ in derivation.get_subterms("prob")
        if any(position[: len(log_position)] == log_position for log_position in log_positions)
    }


def restrict_action_to_outside_logs(action: SearchAction) -> SearchAction:
    """Return `action` restricted to expressions with no probability under a logarithm."""
    return lambda derivation: iter(()) if _collect_probabilities_under_logs(derivation) else action(derivation)


def align_log_arguments(derivation: Derivation) -> Iterator[Derivation]:
    """Express the probabilities under logarithms in terms of those under the logarithms of one side of the problem, or
    in terms of joint probabilities.
    """
    scope = derivation.scope
    side_probabilities = [
        list(_collect_probabilities_under_logs(unfold_information(Derivation(side, scope))).values())
        for side in scope.formulas
    ]
    for known_probabilities in filter(
        None,
        (
            *side_probabilities,
            [subterm for side in side_probabilities for subterm in side if not as_probability(subterm).conditions.args],
        ),
    ):
        extended_derivation = derivation
        for position in reversed(_collect_probabilities_under_logs(derivation)):
            subderivation = express_probabilities(derivation.focus_subterm(position), known_probabilities, max_steps=1)
            if subderivation and subderivation.steps and not subderivation.get_subterms("sum", "integral", "add"):
                extended_derivation = extended_derivation.apply_step(subderivation.steps[0], position)
        if extended_derivation is not derivation:
            yield merge_steps(extended_derivation, derivation)


def condition_moment(derivation: Derivation) -> Iterator[Derivation]:
    """Condition a mean or a variance on each condition that the problem has for a moment of the same variable."""
    scope = derivation.scope
    conditional_moments = [
        node
        for name in ("expect", "var")
        for node in scope.nodes_by_op.get(name, ())
        if as_moment(node).conditions != EMPTY_CONJUNCTION
    ]
    for position, subterm, _ in derivation.get_subterms("expect", "var"):
        conditions = (
            combine_operands("and", as_moment(node).conditions.args)
            for node in conditional_moments
            if scope.are_ac_equal(as_moment(node).body, as_moment(subterm).body)
        )
        for condition in dict.fromkeys(conditions) if as_moment(subterm).conditions == EMPTY_CONJUNCTION else ():
            if is_op(subterm, "var"):
                rule_candidates = [("total-variance", False, "Y")]
            else:
                rule_candidates = [
                    ("tower", True, "Y"),
                    ("expect-partition", False, ""),
                    ("expect-complement", False, "A"),
                ]
            for name, is_backward, metavariable in rule_candidates if not is_op(condition, "not") else ():
                rule = get_rule(name)
                if extended_derivation := derivation.try_apply_rule(
                    rule, position, is_backward, rule.make_bindings(**{metavariable: condition} if metavariable else {})
                ):
                    yield extended_derivation
                    break
