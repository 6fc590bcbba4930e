"""Simplify a closed form: cancel gamma functions, and select the cheapest form."""

from contextlib import suppress

from symbayes.expr import (
    Expr,
    Num,
    get_free_variables,
    is_op,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.proof import Derivation, InvalidStepError, StepKind
from symbayes.simplify import expand_expr
from symbayes.simplify.additions import BIG_OPERATORS
from symbayes.simplify.closed_forms import cancel_factors, rank_closed_forms
from symbayes.simplify.special_functions import fold_constants, reduce_binomials, reduce_gammas, rewrite_beta_as_gammas
from symbayes.tactics.messages import quote_expr


def _describe_folded_constants(expr: Expr) -> str:
    foldable_nodes = [
        node
        for node in walk(expr)
        if is_op(node, "gamma", "beta", "factorial", "binom") and fold_constants(node) != node
    ]
    facts = [quote_expr(node.equals(fold_constants(node))) for node in dict.fromkeys(foldable_nodes)]
    return f"Use {' and '.join(facts)}" if 0 < len(facts) < 3 else "Work out the numbers"


def _simplify_gamma_functions(derivation: Derivation) -> Derivation:
    if (expr := fold_constants(derivation.current_expr)) != derivation.current_expr:
        reason = _describe_folded_constants(derivation.current_expr)
        derivation = derivation.apply_algebra(remove_redundancy(expr), reason)
    if (expr := reduce_binomials(derivation.current_expr)) != derivation.current_expr:
        derivation = derivation.apply_algebra(expr, r"Use $\binom{a}{b} = \frac{a}{b} \binom{a - 1}{b - 1}$")
    gamma_form = rewrite_bottom_up(derivation.current_expr, rewrite_beta_as_gammas)
    if reduce_gammas(gamma_form) == remove_redundancy(gamma_form):
        return derivation
    if gamma_form != derivation.current_expr:
        derivation = derivation.apply_algebra(cancel_factors(gamma_form), "Write the beta functions by gamma functions")
    return derivation.apply_algebra(reduce_gammas(derivation.current_expr), r"Use $\Gamma(z + 1) = z \Gamma(z)$")


def simplify_result(derivation: Derivation) -> Derivation:
    """Rewrite a result without sums and integrals to its cheapest form that the kernel accepts."""
    if derivation.get_subterms(*BIG_OPERATORS):
        return derivation
    with suppress(InvalidStepError):
        derivation = _simplify_gamma_functions(derivation)
    current_expr = derivation.current_expr
    nodes = (node for formula in (derivation.start, *derivation.context.assumptions) for node in walk(formula))
    uses_decimals = any(isinstance(node, Num) and node.decimal_digit_count for node in nodes)
    for form in rank_closed_forms(current_expr, derivation.scope, uses_decimals=uses_decimals):
        if derivation.scope.are_ac_equal(form, current_expr):
            return derivation.reorder_result(form) if derivation.steps and form != current_expr else derivation
        is_factored = is_op(current_expr, "add") and is_op(form, "mul") and expand_expr(form) == current_expr
        reason = "Factor" if is_factored else "Simplify" if get_free_variables(current_expr) else "Arithmetic"
        with suppress(InvalidStepError):
            extended_derivation = derivation.apply_algebra(form, reason)
            if derivation.steps and derivation.steps[-1].kind is StepKind.SIMPLIFICATION:
                extended_derivation = extended_derivation.group_steps(
                    derivation.truncate_steps(-1), reason, keeps_substeps=False
                )
            return extended_derivation.annotate_last_step(None if is_factored else StepKind.SIMPLIFICATION)
    return derivation
