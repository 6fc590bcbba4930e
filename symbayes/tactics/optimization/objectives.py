"""Replace an objective by a simpler one with the same optima."""

from dataclasses import replace

from symbayes.expr import contains_op, get_subterm, is_op
from symbayes.expr.views import as_binary
from symbayes.proof import Derivation
from symbayes.proof.rules.optimality import (
    DROP_CONSTANTS_RULE,
    LOG_OBJECTIVE_RULE,
    OBJECTIVE_POSITION,
    SQUARE_OBJECTIVE_RULE,
    make_reversal_rule,
)
from symbayes.proof.spelling import apply_source_notation
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.polynomial import add_monomials, split_monomials
from symbayes.tactics.differentiation.log_likelihoods import is_multiplicative, split_logarithms, unfold_densities
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.rewriting import normalize_current_expr, try_rewrite_subterm
from symbayes.tactics.tacticals import repeat_tactics


def simplify_objective(derivation: Derivation) -> Derivation:
    """Replace a product by its logarithm and a norm by its square, and split the logarithms of products."""
    variable, objective = (
        as_binary(derivation.start).left,
        derivation.context.expand_definitions(get_subterm(derivation.current_expr, OBJECTIVE_POSITION)),
    )
    extended_derivation = start = repeat_tactics(
        derivation,
        lambda current_derivation: current_derivation.unfold_definition(OBJECTIVE_POSITION) or current_derivation,
    )
    if is_op(objective, "norm", "abs", "sqrt"):
        return normalize_current_expr(start.try_apply_rule(SQUARE_OBJECTIVE_RULE, ()) or derivation).group_steps(
            start, SQUARE_OBJECTIVE_RULE.reason, keeps_substeps=False
        )
    if is_multiplicative(objective, variable, derivation.scope) and (
        log_derivation := start.try_apply_rule(LOG_OBJECTIVE_RULE, ())
    ):
        extended_derivation = split_logarithms(
            log_derivation.reorder_result(apply_source_notation(log_derivation.current_expr, derivation.scope)),
            OBJECTIVE_POSITION,
            variable,
        )
        reason_suffix = " and turns a product into a sum" * is_op(objective, "prod", "mul")
        extended_derivation = extended_derivation.group_steps(
            start, LOG_OBJECTIVE_RULE.reason + reason_suffix, keeps_substeps=False
        )
    for tactic in (split_logarithms, unfold_densities, split_logarithms, split_logarithms):
        extended_derivation = tactic(extended_derivation, OBJECTIVE_POSITION, variable)
    is_likelihood = extended_derivation is not start or contains_op(objective, "pdf")
    return _drop_constants(extended_derivation) if is_likelihood else derivation


def _drop_constants(derivation: Derivation) -> Derivation:
    """Drop the constant terms of a log-likelihood, and turn its maximum into a minimum if no logarithm remains."""
    variable, clauses = as_binary(derivation.start).left, []
    if extended_derivation := derivation.try_apply_rule(DROP_CONSTANTS_RULE, ()):
        clauses.append(f"drop the terms without {quote_expr(variable)}")
    extended_derivation = normalize_current_expr(extended_derivation or derivation)
    terms = split_monomials(get_subterm(extended_derivation.current_expr, OBJECTIVE_POSITION), derivation.scope)
    if all(term.coefficient < 0 for term in terms) and not contains_op(extended_derivation.current_expr, "log"):
        weight = terms[0].filter_factors(lambda base: not derivation.scope.varies_with(base, variable))
        factor = -Monomial() if terms[1:] else replace(weight, coefficient=terms[0].coefficient) ** -1
        if reversed_derivation := extended_derivation.try_apply_rule(make_reversal_rule(factor.expr), ()):
            extended_derivation = try_rewrite_subterm(
                reversed_derivation,
                add_monomials((factor * term for term in terms), derivation.scope),
                "",
                OBJECTIVE_POSITION,
            )
            action_text = "change the sign" if factor == -Monomial() else f"multiply by {quote_expr(factor.expr)}"
            clauses.append(f"{action_text}, which turns the maximum into a minimum")
    reason = ", and ".join(clauses)
    return (
        extended_derivation.group_steps(derivation, reason[0].upper() + reason[1:], keeps_substeps=False)
        if clauses
        else derivation
    )
