"""Substitute the assumed values of sums, moments and matrix products."""

from symbayes import prover
from symbayes.analysis.assumptions import Equation
from symbayes.expr import ZERO, Op, get_free_variables, is_op
from symbayes.expr.views import as_binder
from symbayes.proof import Derivation
from symbayes.tactics.actions import find_known_value, substitute_known_values
from symbayes.tactics.definitions import describe_definitions
from symbayes.tactics.messages import format_list, quote_expr
from symbayes.tactics.rewriting import normalize_and_group_steps, normalize_current_expr, try_rewrite_subterm


def substitute_assumed_value(derivation: Derivation) -> Derivation:
    """Add one step that uses an assumed value, such as the sum of a one-hot target."""
    if not any(
        isinstance(assumption, Equation) or assumption.quantifier
        for assumption in derivation.context.classified_assumptions
    ):
        return derivation
    if (extended_derivation := substitute_known_values(derivation)) is not derivation:
        return normalize_and_group_steps(extended_derivation, derivation, extended_derivation.steps[-1].reason)
    for position, node, _ in derivation.get_subterms("sum", "mul"):
        for tactic in (
            (_evaluate_double_sum, _evaluate_centered_sum) if is_op(node, "sum") else (_cancel_assumed_identity,)
        ):
            if (subderivation := tactic(derivation.focus_subterm(position))) and subderivation.steps:
                return normalize_and_group_steps(
                    derivation.lift_steps(subderivation, position),
                    derivation,
                    subderivation.steps[-1].reason,
                    keep_substeps=True,
                )
    return derivation


def _evaluate_double_sum(derivation: Derivation) -> Derivation | None:
    """Evaluate a double sum by exchanging the sums, if the inner sum then has an assumed value."""
    match derivation.context.expand_definitions(derivation.current_expr):
        case Op(
            "sum", (index, Op("sum", (inner_index, body, inner_domain)) as inner_sum, outer_domain)
        ) as expanded_expr:
            exchanged_sum = inner_sum.with_args(
                (inner_index, expanded_expr.with_args((index, body, outer_domain)), inner_domain)
            )
        case _:
            return None
    if (
        value := find_known_value(as_binder(exchanged_sum).body, derivation.scope.enter_operand(exchanged_sum, 1))
    ) is None:
        return None
    unfolded_derivation = (
        derivation
        if expanded_expr == derivation.current_expr
        else derivation.apply_definition(expanded_expr, describe_definitions([as_binder(derivation.current_expr).body]))
    )
    unfolded_derivation = try_rewrite_subterm(unfolded_derivation, exchanged_sum, "Exchange the sums")
    substituted_derivation = substitute_known_values(unfolded_derivation)
    reason = f"Exchange the sums, and use {quote_expr(as_binder(exchanged_sum).body.equals(value))}"
    return (
        None
        if substituted_derivation is unfolded_derivation
        else normalize_current_expr(substituted_derivation).group_steps(derivation, reason)
    )


def _evaluate_centered_sum(derivation: Derivation) -> Derivation | None:
    """Replace a sum by 0 if the definitions imply that value, as for the deviations from a mean."""
    defined_variables = [
        variable
        for variable in get_free_variables(derivation.current_expr)
        if derivation.context.find_definition(variable)
    ]
    if not defined_variables or not is_op(as_binder(derivation.current_expr).body, "add"):
        return None
    if not prover.are_equal(
        expanded_expr := derivation.context.expand_definitions(derivation.current_expr), ZERO, derivation.scope.facts
    ):
        return None
    equation = derivation.current_expr.equals(ZERO)
    reason = f"By the definition of {format_list(map(quote_expr, defined_variables))}, {quote_expr(equation)}"
    return (
        derivation.apply_definition(expanded_expr, describe_definitions(defined_variables))
        .apply_algebra(ZERO)
        .group_steps(derivation, reason)
    )


def _cancel_assumed_identity(derivation: Derivation) -> Derivation | None:
    """Remove adjacent factors whose product is assumed to be the identity, as for orthonormal columns."""
    factors = derivation.current_expr.args
    for equation in derivation.context.select_assumptions(Equation, includes_quantified=False):
        pair, value = equation.left, equation.right
        if (
            equation.op_name == "eq"
            and is_op(pair, "mul")
            and is_op(value, "identity")
            and pair != derivation.current_expr
        ):
            for factor_index in range(len(factors)):
                if factors[factor_index : factor_index + len(pair.args)] == pair.args:
                    regrouped_product = Op(
                        "mul", (*factors[:factor_index], pair, *factors[factor_index + len(pair.args) :])
                    )
                    return (
                        derivation.apply_algebra(regrouped_product)
                        .apply_assumption(value, "", (factor_index,))
                        .group_steps(derivation, f"Given: {quote_expr(equation.source)}", keeps_substeps=False)
                    )
    return None
