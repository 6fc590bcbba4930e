"""`minimize` and `maximize`: parse the problem, make its domain explicit, then find and validate the optimizer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from symbayes.coercion import Assumptions, Formula, parse_with_assumptions
from symbayes.expr import Expr, Op, SymbayesError, get_operands, get_rational, is_op, is_variable
from symbayes.expr.limits import raise_recursion_limit
from symbayes.expr.views import as_indexed, as_power
from symbayes.parsing import is_statement
from symbayes.problems.deriving import apply_presentation
from symbayes.problems.errors import NoDerivationError
from symbayes.problems.optimum_validation import validate_optimum
from symbayes.problems.validation import check_problem
from symbayes.proof import Derivation, InvalidStepError, LocalContext
from symbayes.proof.budget import start_budget
from symbayes.proof.rules.optimality import OBJECTIVE_POSITION, get_constraints
from symbayes.tactics.differentiation.matrix_form import convert_to_matrix_form, uses_entries
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.optimization.equations import get_unknown_variable
from symbayes.tactics.optimization.objectives import simplify_objective
from symbayes.tactics.optimization.problem_setup import (
    build_optimality_claim,
    find_constrained_unknowns,
    make_general_entry,
)
from symbayes.tactics.optimization.solutions import solve_for_optimizer
from symbayes.tactics.optimization.stationarity import derive_stationarity_equations
from symbayes.tactics.presentation import Detail


@raise_recursion_limit()
def minimize(
    objective: Formula,
    wrt: Formula | Sequence[Formula],
    given: Assumptions = (),
    *,
    names: Iterable[Formula] | Formula = (),
    detail: Detail = "normal",
    reasons: Mapping[str, str] | None = None,
) -> Derivation:
    """Return a `Derivation` of the minimizer of `objective` with respect to `wrt`, under the assumptions `given`.

    `wrt` is one variable or a list. The `result` is the minimizer, or a tuple for several variables; without a closed
    form, it is the last equation. `names`, `detail`, `reasons` and the errors are those of `derive`.

    >>> sb.minimize("(x - a)^2", wrt="x").result
    a
    """
    return apply_presentation(
        _derive_optimum("argmin", objective, wrt, given), names=names, detail=detail, reasons=reasons
    )


@raise_recursion_limit()
def maximize(
    objective: Formula,
    wrt: Formula | Sequence[Formula],
    given: Assumptions = (),
    *,
    names: Iterable[Formula] | Formula = (),
    detail: Detail = "normal",
    reasons: Mapping[str, str] | None = None,
) -> Derivation:
    """Return a `Derivation` of the maximizer of `objective` with respect to `wrt`, under the assumptions `given`.

    The other parameters, the result and the errors are those of `minimize`.

    >>> sb.maximize("x (1 - x)", wrt="x").result
    ½
    """
    return apply_presentation(
        _derive_optimum("argmax", objective, wrt, given), names=names, detail=detail, reasons=reasons
    )


def _derive_optimum(goal: str, objective: Formula, wrt: Formula | Sequence[Formula], given: Assumptions) -> Derivation:
    parse_result = parse_with_assumptions(objective, *(wrt if isinstance(wrt, list | tuple) else [wrt]), given=given)
    function, *wrt_exprs = parse_result.formulas
    scope = LocalContext(parse_result.context, function)
    unknowns = [
        member
        for wrt_expr in wrt_exprs
        for member in (wrt_expr.args if is_op(wrt_expr, "tuple", "all", "and") else [wrt_expr])
    ]
    _check_arguments(function, unknowns, scope)
    dependent_variables = find_constrained_unknowns(function, unknowns, scope)
    check_problem(Derivation(function, scope))
    try:
        with start_budget():
            solved_derivation = _solve_optimum(
                simplify_objective(build_optimality_claim(goal, function, [*unknowns, *dependent_variables], scope)),
                [*unknowns, *dependent_variables],
            )
    except InvalidStepError as error:
        raise NoDerivationError(f"a step towards the optimum could not be checked: {error}") from None
    validated_derivation = validate_optimum(solved_derivation, parse_result.context)
    return (
        _restrict_answer(validated_derivation, len(unknowns), dependent_variables[0])
        if dependent_variables
        else validated_derivation
    )


def _restrict_answer(derivation: Derivation, unknown_count: int, dependent_variable: Expr) -> Derivation:
    """Return `derivation` with only the first `unknown_count` values as its answer."""
    derivation = derivation.add_note(
        f"The constraints determine every variable unless {quote_expr(dependent_variable)} varies too."
    )
    if derivation.answer is None:
        return derivation
    values = derivation.answer.args[:unknown_count]
    return replace(derivation, answer=Op("tuple", values) if unknown_count > 1 else values[0])


def _solve_optimum(derivation: Derivation, unknowns: Sequence[Expr]) -> Derivation:
    """Solve in matrix form if `unknowns` is a single unconstrained vector, and else entry by entry."""
    variable, optimum = derivation.start.args
    arrays = get_operands(variable, "tuple")
    is_one_vector = len(unknowns) == 1 and not unknowns[0].args and not get_constraints(optimum)
    if is_one_vector and uses_entries(derivation, arrays[0]):
        derivation = convert_to_matrix_form(derivation, OBJECTIVE_POSITION, arrays[0]) or derivation
    unknowns = [
        unknown if unknown.args else make_general_entry(derivation, array) if uses_entries(derivation, array) else array
        for unknown, array in zip(unknowns, arrays, strict=True)
    ]
    members = zip(arrays, map(get_unknown_variable, unknowns), strict=True)
    indices = {
        array: as_indexed(member).indices[0] for array, member in members if is_op(member, "index") and member != array
    }
    derivation = replace(derivation, scope=LocalContext(derivation.context, *derivation.scope.formulas, *unknowns))
    return solve_for_optimizer(derive_stationarity_equations(derivation, indices), unknowns)


def _check_arguments(objective: Expr, unknowns: list[Expr], scope: LocalContext) -> None:
    if not scope.is_scalar(objective) or is_statement(objective):
        raise SymbayesError(f"`objective` must be a scalar expression, but got {objective}")
    if not unknowns or len(set(unknowns)) < len(unknowns):
        raise SymbayesError(
            f"`wrt` must list one or more distinct variables, but got [{', '.join(map(str, unknowns))}]"
        )
    for unknown in unknowns:
        variable = get_unknown_variable(unknown)
        if not is_variable(variable) or (unknown != variable and get_rational(as_power(unknown).exponent) != 2):
            raise SymbayesError(f"`wrt` must be a variable or its square, but got {unknown}")
        if not scope.varies_with(objective, variable):
            raise SymbayesError(f"the objective does not depend on {variable}")
        if variable in scope.shapes.sizes:
            raise SymbayesError(
                f"cannot differentiate with respect to {variable}: it is a dimension or a summation bound"
            )
