"""Validate the derivation of an optimum before it is returned."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from symbayes.analysis import Context
from symbayes.expr import (
    ZERO,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    is_op,
    make_op,
    rewrite_bottom_up,
)
from symbayes.expr.views import as_binary, as_binder, as_power
from symbayes.model_finder import SearchResult, SearchStatus, find_counterexample
from symbayes.problems.errors import NoDerivationError
from symbayes.problems.validation import MAX_EVALUATED_NODES, certify_conditions, search_counterexample
from symbayes.proof import Derivation, LocalContext
from symbayes.proof.conditions.boundedness import find_unattained_limit, iter_boundary_equations
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.optimization.stationarity import get_extremum_kind

_MAX_NODES_PER_STEP = 4_000
_PARAMETER_VALUES = (Fraction(3), Fraction(1, 2), Fraction(-3), Fraction(-1, 2))


def validate_optimum(derivation: Derivation, original_context: Context) -> Derivation:
    """Return the certified `derivation`. Raise `NoDerivationError` if a model refutes a step or the optimizer.

    `original_context` has the user's assumptions, without the restrictions that the steps added.
    """
    optimum, kind = as_binary(derivation.start).right, get_extremum_kind(derivation)
    assert isinstance(optimum, Op)
    is_proved = derivation.relation == "iff" and derivation.answer is not None
    original_scope = LocalContext(original_context, derivation.start)
    if not is_proved and (limit := find_unattained_limit(optimum, derivation.scope, original_scope)):
        consequence = "" if derivation.answer is None else f", so the stationary point is not a {kind}"
        raise NoDerivationError(f"there is no {kind}: the objective keeps improving as {limit}{consequence}")
    derivation = certify_conditions(derivation)
    if derivation.answer is None:
        _check_unsolved_steps(derivation)
    else:
        _check_equations_at_solution(derivation)
        _check_optimality(derivation, original_context)
    boundary_equations = dict.fromkeys(iter_boundary_equations(optimum, original_scope))
    if boundary_equations and not is_proved:
        equations_text = " or ".join(map(quote_expr, boundary_equations))
        return derivation.add_note(
            f"The steps leave out the boundary, where {equations_text}; the {kind} may lie there instead."
        )
    return derivation


def _check_unsolved_steps(derivation: Derivation) -> None:
    """Test each step between equations. A differentiation keeps the value of each left side."""
    context = derivation.context.with_assumptions(*derivation.conditions)
    for step in derivation.steps:
        if is_op(step.before, "in"):
            continue
        claim: Expr = Op(step.relation, (step.before, step.expr))
        if step.rule == "differentiate":
            pairs = zip(get_operands(step.before, "all"), get_operands(step.expr, "all"), strict=True)
            claim = Op(
                "all",
                tuple(
                    as_binary(old_equation).left.equals(as_binary(new_equation).left)
                    for old_equation, new_equation in pairs
                ),
            )
        if _is_refuted(
            find_counterexample(claim, context, budget=_MAX_NODES_PER_STEP, is_fast=True, should_stop=lambda _: True)
        ):
            raise NoDerivationError(
                f"the derivation that was found is invalid: the step to {step.expr} fails in a model"
            )


def _check_equations_at_solution(derivation: Derivation) -> None:
    equations = (
        equation
        for step in derivation.steps[:-1]
        for equation in get_operands(step.expr, "all")
        if is_op(equation, "eq")
    )
    context = Context(
        (*get_operands(derivation.current_expr, "all"), *derivation.context.assumptions, *derivation.conditions)
    )
    claim = Op("and", tuple(dict.fromkeys(equations)))
    if claim.args and _is_refuted(search_counterexample(claim, context)):
        raise NoDerivationError(f"the solution {derivation.current_expr} does not satisfy the equations in every model")


def _check_optimality(derivation: Derivation, original_context: Context) -> None:
    """Search the original domain for a point that is better than the solution, under each form of the objective."""
    scope, variable = derivation.scope, as_binary(derivation.start).left
    base_symbols = {
        symbol.unbolded for member in get_operands(variable, "tuple") if (symbol := get_base_symbol(member))
    }

    def rename_solution_variables(expr: Expr) -> Expr:
        """Return `expr` at the solution, whose variables are renamed with a star."""
        expanded = derivation.context.expand_definitions(expr)
        return rewrite_bottom_up(
            expanded,
            lambda node: node.with_added_mark("*") if isinstance(node, Sym) and node.unbolded in base_symbols else node,
        )

    solution = get_operands(derivation.current_expr, "all")
    positivity_conditions = [
        make_op("gt", as_power(as_binary(equation).left).base, ZERO)
        for equation in solution
        if is_op(as_binary(equation).left, "pow")
    ]
    parameter_assumptions = [node for node in derivation.context.assumptions if not scope.varies_with(node, variable)]
    context = original_context.with_assumptions(
        *parameter_assumptions,
        *derivation.conditions,
        *positivity_conditions,
        *map(rename_solution_variables, (*solution, *positivity_conditions)),
    )
    optima = [
        as_binary(node).right
        for node in (derivation.start, *(step.expr for step in derivation.steps))
        if is_op(node, "in")
    ]
    claim, *transformed_claims = (
        make_op(
            "le" if is_op(node, "argmin") else "ge",
            rename_solution_variables(as_binder(node).body),
            as_binder(node).body,
        )
        for node in optima
    )
    if derivation.relation == "iff":
        # If the steps restricted the domain, a better point may be far from the generic points.
        is_narrowed = any(
            node not in original_context.assumptions
            for node in derivation.context.assumptions
            if node not in parameter_assumptions
        )
        result = search_counterexample(Op("and", (claim, *transformed_claims)), context)
        if _is_refuted(result) or (is_narrowed and _is_refuted(_run_full_search(claim, context))):
            message = f"{derivation.current_expr} is not the {get_extremum_kind(derivation)} in every model"
            raise NoDerivationError(f"{message}: restrict the variables or parameters with `given`")
        return
    # The steps assume that an optimum exists, which may depend on the values of the parameters.
    parameters = [
        parameter
        for parameter in get_free_variables(scope.context.expand_definitions(optima[0]))
        if parameter not in scope.shapes.sizes
    ]
    results = (
        _run_full_search(claim, context.with_assumptions(*case)) for case in _iter_parameter_cases(parameters, scope)
    )
    if not _is_refuted(next(results)):
        return
    if any(scope.shapes.get_rank(parameter) == 2 for parameter in parameters):
        is_never_optimal = _run_full_search(Op(claim.name, claim.args[::-1]), context).status is SearchStatus.PASSED
    else:
        is_never_optimal = not any(result.status is SearchStatus.PASSED for result in results)
    if is_never_optimal:
        message = f"the only stationary point, {derivation.current_expr}, is not a {get_extremum_kind(derivation)}"
        raise NoDerivationError(f"{message}: the objective is better at other points")


def _iter_parameter_cases(parameters: Sequence[Expr], scope: LocalContext) -> Iterator[list[Expr]]:
    """Yield assumptions about the scalar `parameters`: none, then one sign for all, then fixed values."""
    yield []
    scalars = [parameter for parameter in parameters if scope.is_scalar(parameter)]
    sign_unknown_parameters = [
        scalar for scalar in scalars if not any(scope.entails(make_op(sign, scalar, ZERO)) for sign in ("ge", "le"))
    ]
    for relation in ("gt", "lt") if sign_unknown_parameters else ():
        yield [make_op(relation, parameter, ZERO) for parameter in sign_unknown_parameters]
    unindexed_parameters = [parameter for parameter in scalars if isinstance(parameter, Sym)]
    for base_value in _PARAMETER_VALUES if unindexed_parameters else ():
        yield [
            parameter.equals(base_value * (1 + Fraction(index, 7)))
            for index, parameter in enumerate(unindexed_parameters)
        ]


def _run_full_search(claim: Expr, context: Context) -> SearchResult:
    return find_counterexample(claim, context, budget=MAX_EVALUATED_NODES, is_fast=True)


def _is_refuted(result: SearchResult) -> bool:
    return result.status is SearchStatus.FALSIFIED
