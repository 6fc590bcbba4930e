"""Solve the stationarity equations for the optimizer, as far as possible."""

from collections.abc import Sequence
from dataclasses import replace

from symbayes.analysis import Context, is_probabilistic
from symbayes.analysis.assumptions import DistributedAs
from symbayes.expr import (
    PROBABILISTIC_OPS,
    ZERO,
    Expr,
    Op,
    Position,
    SymbayesError,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    make_op,
    substitute,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binary
from symbayes.proof import Derivation, LocalContext
from symbayes.proof.conditions.convexity import iter_domain_constraints
from symbayes.proof.rules.optimality import get_constraints, get_multipliers
from symbayes.simplify import simplify_expr
from symbayes.tactics.differentiation.derivatives import differentiate_expr
from symbayes.tactics.evaluation import evaluate_derivation
from symbayes.tactics.messages import format_bounds, format_list, quote_expr
from symbayes.tactics.optimization.equations import get_unknown_variable, move_negative_term, solve_equation
from symbayes.tactics.optimization.normal_equations import derive_linear_system
from symbayes.tactics.optimization.stationarity import get_extremum_kind
from symbayes.tactics.optimization.systems import cancel_common_factors, rename_sum_indices, solve_system
from symbayes.tactics.rewriting import list_equations, normalize_and_group_steps
from symbayes.tactics.tacticals import apply_tactic_to_subterms


def solve_for_optimizer(derivation: Derivation, unknowns: Sequence[Expr]) -> Derivation:
    """Solve the current equations for `unknowns`, and set the optimizer as the answer if there is a closed form.

    Raise `SymbayesError` if no stationary point can be the requested optimum.
    """
    if contradictions := [
        subterm
        for subterm in get_operands(derivation.current_expr, "all")
        if derivation.scope.entails_negation(subterm)
    ]:
        raise SymbayesError(
            f"the objective has no stationary point, since {contradictions[0]} cannot hold: "
            f"any {get_extremum_kind(derivation)} is on the boundary"
        )
    if is_op(derivation.current_expr, "all"):
        solution = solve_system(
            derivation, unknowns, get_multipliers(as_binary(derivation.start).right, derivation.scope)
        )
    else:
        solution = solve_equation(derivation, unknowns[0])
        if (
            solution is None
            and is_op(unknowns[0], "index")
            and (system := derive_linear_system(derivation, unknowns[0]))
        ):
            return system
    if solution is None:
        return _present_unsolved_equations(derivation, unknowns)
    if refuted_conditions := [
        condition for condition in solution.conditions if solution.scope.entails_negation(condition)
    ]:
        raise SymbayesError(f"the objective has no stationary point: that would need {refuted_conditions[0]}")
    solution = _substitute_numbers(_evaluate_moments(solution))
    point = Context(get_operands(solution.current_expr, "all"))
    values = {
        target_variable: _eliminate_unknowns(value, point, solution)
        for target_variable, value in (subterm.args for subterm in point.assumptions)
    }
    _check_extremum_kind(derivation, solution.current_expr, values)
    answer = tuple(values[unknown] for unknown in unknowns)
    return replace(_check_domain(solution, values), answer=Op("tuple", answer) if answer[1:] else answer[0])


def _evaluate_moments(derivation: Derivation) -> Derivation:
    """Evaluate the moments that the assumptions determine."""

    def evaluate_moment(derivation: Derivation, position: Position) -> Derivation | None:
        subderivation = evaluate_derivation(derivation.focus_subterm(position))
        if is_probabilistic(subderivation.current_expr):
            return None
        return normalize_and_group_steps(
            derivation.lift_steps(subderivation, position),
            derivation,
            f"From the givens, {quote_expr(subderivation.claim)}",
            keep_substeps=True,
        )

    has_moment_assumptions = any(
        isinstance(assumption, DistributedAs) or assumption.quantifier or is_probabilistic(assumption.source)
        for assumption in derivation.context.classified_assumptions
    )
    return (
        apply_tactic_to_subterms(
            derivation, [node for _, node, _ in derivation.get_subterms(*PROBABILISTIC_OPS)], evaluate_moment
        )
        if has_moment_assumptions
        else derivation
    )


def _substitute_numbers(derivation: Derivation) -> Derivation:
    numeric_variables = (
        definition.target for definition in derivation.context.definitions if get_rational(definition.body) is not None
    )
    numbers = {
        target_variable: derivation.context.expand_definitions(target_variable)
        for target_variable in numeric_variables
        if target_variable in get_free_variables(derivation.current_expr)
    }
    if not numbers:
        return derivation
    reason = (
        f"Put in {format_list(quote_expr(target_variable.equals(value)) for target_variable, value in numbers.items())}"
    )
    return normalize_and_group_steps(
        derivation.apply_definition(substitute(derivation.current_expr, numbers), reason), derivation, reason
    )


def _eliminate_unknowns(value: Expr, point: Context, derivation: Derivation) -> Expr:
    """Return `value` with the other unknowns replaced by their values at `point`."""
    explicit_value = point.expand_definitions(value)
    return value if explicit_value == value else rename_sum_indices(remove_redundancy(explicit_value), derivation)


def _present_unsolved_equations(derivation: Derivation, unknowns: Sequence[Expr]) -> Derivation:
    start = derivation = cancel_common_factors(derivation, unknowns)
    for position, _ in list_equations(derivation):
        derivation = derivation.lift_steps(move_negative_term(derivation.focus_subterm(position)), position)
    if len(derivation.steps) > len(start.steps) + 1:
        derivation = derivation.group_steps(start, "Move the negative terms across")
    result_text = "these equations" if is_op(derivation.current_expr, "all") else "this equation"
    unknowns_text = format_list(map(quote_expr, unknowns))
    return derivation.add_note(f"No single closed form was found for {unknowns_text}, so the result is {result_text}.")


def _check_extremum_kind(derivation: Derivation, solution: Expr, values: dict[Expr, Expr]) -> None:
    """Raise `SymbayesError` if a second derivative has the wrong sign at the only stationary point."""
    if derivation.relation != "implies" or get_constraints(as_binary(derivation.start).right):
        return
    point = Context(target_variable.equals(value) for target_variable, value in values.items())
    for variable, equation in zip(
        get_operands(as_binary(derivation.start).left, "tuple"),
        get_operands(derivation.current_expr, "all"),
        strict=True,
    ):
        if not derivation.scope.is_scalar(variable):
            continue
        second_derivation = differentiate_expr(
            Derivation(make_op("deriv", as_binary(equation).left, variable), derivation.scope), is_final=False
        )
        if derivation.scope.entails(
            make_op(
                "lt" if get_extremum_kind(derivation) == "minimum" else "gt",
                point.expand_definitions(second_derivation.current_expr),
                ZERO,
            )
        ):
            raise SymbayesError(
                f"there is no {get_extremum_kind(derivation)} inside the domain: "
                f"at the only stationary point, {solution}, the second "
                f"derivative by {variable} has the wrong sign"
            )


def _check_domain(derivation: Derivation, values: dict[Expr, Expr]) -> Derivation:
    """Raise `SymbayesError` if the assumptions exclude the stationary point `values`. Add a note for each bound that is
    undecided.
    """
    bounds = list(iter_domain_constraints(as_binary(derivation.start).left, derivation.scope))
    other_assumptions = [
        assumption
        for assumption in derivation.context.assumptions
        if not derivation.scope.varies_with(assumption, as_binary(derivation.start).left)
    ]
    scope = LocalContext(Context(other_assumptions), *derivation.scope.formulas)
    point = Context(target_variable.equals(value) for target_variable, value in values.items())
    positivity_conditions: dict[Expr, Expr] = {
        make_op("gt", get_unknown_variable(target_variable), ZERO): make_op("gt", value, ZERO)
        for target_variable, value in values.items()
    }
    undecided_conditions: dict[Expr, Expr] = {}
    for bound in bounds:
        condition = positivity_conditions.get(bound) or substitute(point.expand_definitions(bound), values)
        if scope.entails(condition):
            continue
        if scope.entails_negation(condition):
            raise SymbayesError(
                f"the only stationary point, {derivation.current_expr}, does not satisfy {bound}: "
                f"any {get_extremum_kind(derivation)} is on the boundary"
            )
        if not any(
            is_op(other_bound, "lt", "gt") and other_bound.args == bound.args and other_bound != bound
            for other_bound in bounds
        ):
            undecided_conditions[bound] = simplify_expr(condition)
    if not undecided_conditions:
        return derivation
    note = f"The value found must satisfy {format_bounds(list(undecided_conditions))}"
    derivation = replace(derivation, assumed=(*derivation.assumed, *undecided_conditions.values()))
    return derivation.add_note(f"{note}; where it does not, any {get_extremum_kind(derivation)} is on the boundary.")
