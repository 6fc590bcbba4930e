"""Closed forms of moments, probabilities and posteriors from a pmf or pdf, and of sums and integrals."""

from contextlib import suppress
from dataclasses import replace

from symbayes import prover
from symbayes.analysis.assumptions import DistributedAs
from symbayes.expr import (
    BINDER_OPS,
    PROBABILISTIC_OPS,
    ZERO,
    Expr,
    Op,
    add,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_op,
    walk,
)
from symbayes.expr.arithmetic import get_terms
from symbayes.expr.views import as_binary, as_binder, as_probability, as_quotient, get_operand
from symbayes.proof import Derivation, InvalidStepError, LocalContext, MissingConditionError
from symbayes.simplify import expand_expr
from symbayes.simplify.additions import simplify_additions
from symbayes.tactics.closed_forms.big_operators import evaluate_big_operators, is_explicit_operator
from symbayes.tactics.closed_forms.conjugacy import derive_posterior
from symbayes.tactics.closed_forms.moments import evaluate_from_distributions, unfold_single_quantity
from symbayes.tactics.closed_forms.simplification import simplify_result
from symbayes.tactics.messages import add_decimal_note

_MAX_ADDED_ASSUMPTIONS = 6


def derive_closed_form(derivation: Derivation) -> Derivation:
    """Evaluate the distributions, sums and integrals of the current expression.

    A condition that the result needs, such as `t < 1`, is added to the assumptions of the derivation.
    """
    current_derivation = derivation
    for _ in range(_MAX_ADDED_ASSUMPTIONS + 1):
        try:
            extended_derivation = _evaluate_quantities(current_derivation)
            return (
                _add_decimal_value_note(extended_derivation)
                if len(extended_derivation.steps) > len(current_derivation.steps)
                else _unfold_unevaluated_quantity(current_derivation, derivation)
            )
        except MissingConditionError as error:
            if not _can_assume(error.condition, current_derivation):
                break
            condition = _simplify_condition(error.condition, current_derivation.scope)
            earlier_assumptions = current_derivation.assumed[len(derivation.assumed) :]
            current_derivation = derivation.add_assumptions(
                *(
                    assumption
                    for assumption in earlier_assumptions
                    if not derivation.scope.add_assumptions(condition).entails(assumption)
                ),
                condition,
            )
        except InvalidStepError:
            break
    return _unfold_unevaluated_quantity(derivation, derivation)


def _evaluate_quantities(derivation: Derivation) -> Derivation:
    if (posterior_derivation := derive_posterior(derivation)) is not None:
        return posterior_derivation
    if derivation.get_subterms(*PROBABILISTIC_OPS):
        return evaluate_from_distributions(derivation)
    big_operators = derivation.get_subterms("sum", "integral")
    return (
        simplify_result(evaluate_big_operators(derivation))
        if big_operators and all(is_explicit_operator(node) for _, node, _ in big_operators)
        else derivation
    )


def _add_decimal_value_note(derivation: Derivation) -> Derivation:
    """Add a note with the decimal value of a constant result, unless the result is a simple rational number."""
    exact_value = get_rational(derivation.current_expr)
    is_readable = exact_value is not None and (
        exact_value.denominator < 1000 or not is_op(derivation.current_expr, "div")
    )
    return (
        derivation
        if is_readable or get_free_variables(derivation.current_expr)
        else add_decimal_note(derivation, prover.find_numeric_value(derivation.current_expr))
    )


def _unfold_unevaluated_quantity(derivation: Derivation, fallback_derivation: Derivation) -> Derivation:
    with suppress(InvalidStepError):
        extended_derivation = unfold_single_quantity(derivation)
        return (
            fallback_derivation
            if extended_derivation is derivation
            else replace(extended_derivation, notes=(*derivation.notes, "No closed form was found."))
        )
    return fallback_derivation


def _can_assume(condition: Expr, derivation: Derivation) -> bool:
    """Return whether `condition` concerns only parameters of the problem and is consistent with the assumptions."""
    problem_variables = {
        variable
        for tree in (derivation.current_expr, *derivation.context.assumptions)
        for variable in get_free_variables(tree)
    }
    bound_variables = {as_binder(node).variable for node in walk(derivation.current_expr) if is_op(node, *BINDER_OPS)}
    condition_variables = set(get_free_variables(condition))
    if (
        not condition_variables
        or not condition_variables
        <= problem_variables - (bound_variables - set(get_free_variables(derivation.current_expr)))
        or condition in derivation.context.assumptions
    ):
        return False
    if (
        derivation.scope.is_random(condition)
        and not is_op(condition, "independent")
        and as_binary(condition).left not in _list_argument_values(derivation.current_expr)
    ):
        return False
    return not derivation.scope.entails_negation(condition) and not prover.is_inconsistent(
        derivation.context.with_assumptions(condition)
    )


def _list_argument_values(expr: Expr) -> list[Expr]:
    """Return the argument values of the probability `expr`, such as the `θ` and `k` of `p(θ | k)`."""
    items = [item for side in as_probability(expr).sides for item in side.args] if is_op(expr, "prob") else []
    return [as_binary(item).right if is_op(item, "eq") else item for item in items]


def _collect_query_variables(scope: LocalContext) -> set[Expr]:
    """Return the variables of the query that are not parameters of a distribution."""
    assumptions = scope.context.select_assumptions(DistributedAs, includes_quantified=False)
    parameters = {variable for assumption in assumptions for variable in get_free_variables(assumption.source)}
    return {variable for formula in scope.formulas for variable in get_free_variables(formula)} - parameters


def _simplify_condition(condition: Expr, scope: LocalContext) -> Expr:
    """Rewrite `b - t > 0` as `t < b`, and `0 <= t` as `t >= 0`."""
    if not isinstance(condition, Op) or condition.name not in ("lt", "le", "gt", "ge", "ne"):
        return condition
    left, right = condition.args[:: -1 if condition.name in ("lt", "le") else 1]
    if is_op(right, "abs") and scope.entails(make_op("ge", get_operand(right), ZERO)):
        right = get_operand(right)
    if right == ZERO and is_op(left, "div") and scope.entails(make_op("gt", as_quotient(left).denominator, ZERO)):
        left = as_quotient(left).numerator
    elif right == ZERO and is_op(left, "div") and (numerator := get_rational(as_quotient(left).numerator)):
        denominator = as_quotient(left).denominator
        left = denominator if numerator > 0 else -denominator
    difference_terms = get_terms(expand_expr(left - right))
    greater_side = simplify_additions(add(*(term for term in difference_terms if not is_op(term, "neg"))))
    lesser_side = simplify_additions(add(*(get_operand(term) for term in difference_terms if is_op(term, "neg"))))
    if len(difference_terms) > 2:
        greater_side, lesser_side = simplify_additions(left), simplify_additions(right)
    greater_op, less_op = {"lt": ("gt", "lt"), "gt": ("gt", "lt"), "ne": ("ne", "ne")}.get(condition.name, ("ge", "le"))
    return (
        make_op(less_op, lesser_side, greater_side)
        if get_free_variables(lesser_side)
        and not (is_variable(greater_side) and greater_side in _collect_query_variables(scope))
        else make_op(greater_op, greater_side, lesser_side)
    )
