"""Implicit differentiation: derivatives by a variable that equations such as `x^2 + y^2 = 1` couple to others."""

from typing import NamedTuple

from symbayes.expr import (
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Op,
    contains_op,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_derivative, as_indexed
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.matrices import get_entries, invert_matrix, make_column
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import DualNumber, Value, ValueFunction, to_real
lazy from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis


class ImplicitDependence(NamedTuple):
    """The variables that vary with the variable of a derivative, so that `equations` keep holding."""

    variables: tuple[Expr, ...]
    equations: tuple[Expr, ...]
    is_ambiguous: bool
    """Whether the author may instead mean to hold `variables` constant, or to vary others."""


def find_dependences(analysis: ProblemAnalysis) -> dict[tuple[Expr, ...], ImplicitDependence]:
    """Return the dependence of each derivative whose body has a coupled variable, by the derivative's arguments."""
    derivatives = [node for node in analysis.nodes if isinstance(node, Op) and node.name == "deriv"]
    dependences = (
        (node.args, _find_dependence(analysis, node))
        for node in derivatives
        if _is_fixed_variable(as_derivative(node).variable)
    )
    return {arguments: dependence for arguments, dependence in dependences if dependence}


def _find_dependence(analysis: ProblemAnalysis, node: Op) -> ImplicitDependence | None:
    body, variable = node.args
    defining_assumptions = [
        assumption for assumption, input_variable in analysis.definition_targets.items() if input_variable == variable
    ]
    candidates = [
        assumption for assumption in (*defining_assumptions, *analysis.constraints) if _can_couple_variables(assumption)
    ]
    if not candidates or not analysis.shapes.is_scalar(variable):
        return None
    inputs_by_equation = {assumption: _list_inputs(analysis, assumption, variable) for assumption in candidates}
    equations, connected_variables = [], {variable: None}
    while connected_equations := [
        assumption
        for assumption in inputs_by_equation
        if assumption not in equations and not connected_variables.keys().isdisjoint(inputs_by_equation[assumption])
    ]:
        equations += connected_equations
        connected_variables |= dict.fromkeys(
            input_variable for assumption in connected_equations for input_variable in inputs_by_equation[assumption]
        )
    coupled_variables = [input_variable for input_variable in connected_variables if input_variable != variable]
    body_variables = [
        input_variable
        for input_variable in coupled_variables
        if input_variable in _list_inputs(analysis, body, variable)
    ]
    is_unique, is_total = len(coupled_variables) == len(equations), node.spelling == "d"
    # A partial derivative by a defined variable, as in backpropagation, holds the inputs of its definition constant.
    if not body_variables or (equations == defining_assumptions and not is_unique and not is_total):
        return None
    varying_variables = coupled_variables if is_unique else body_variables
    scalars = [
        input_variable
        for input_variable in varying_variables
        if _is_fixed_variable(input_variable) and analysis.shapes.is_scalar(input_variable)
    ]
    return ImplicitDependence(
        tuple(scalars) if scalars == varying_variables else (), tuple(equations), not (is_unique and is_total)
    )


def _is_fixed_variable(expr: Expr) -> bool:
    """Return whether `expr` is a symbol, or one member of a family, such as `p_1`."""
    return is_variable(expr) and all(isinstance(index, Num) for index in as_indexed(expr).indices)


def _can_couple_variables(assumption: Expr) -> bool:
    return is_op(assumption, "eq", "define") and not contains_op(
        assumption, "deriv", "prime", "argmax", "argmin", *PROBABILISTIC_OPS
    )


def _list_inputs(analysis: ProblemAnalysis, expr: Expr, variable: Expr) -> list[Expr]:
    """Return the undefined real variables of `expr`, through every definition but that of `variable`."""
    inputs: dict[Expr, None] = {}
    pending_formulas, seen_variables = [expr], {variable}
    while pending_formulas:
        formula = pending_formulas.pop()
        functions = {node.args[0] for node in walk(formula) if is_op(node, "call", "prime")}
        for input_variable in get_free_variables(formula):
            symbol = get_base_symbol(input_variable)
            definitions = (
                analysis.variables.definitions.get(symbol, []) if symbol and input_variable != variable else []
            )
            if input_variable.args and _is_fixed_variable(input_variable):
                definitions = [
                    definition
                    for definition in definitions
                    if definition.target == input_variable or not _is_fixed_variable(definition.target)
                ]
            if not definitions and input_variable not in (
                *functions,
                *analysis.domains.sizes,
                *analysis.domains.indices,
            ):
                inputs[input_variable] = None
            elif input_variable not in seen_variables:
                seen_variables.add(input_variable)
                for definition in definitions:
                    parameters = definition.target.args[1:]
                    pending_formulas += [
                        dependency for dependency in get_free_variables(definition.body) if dependency not in parameters
                    ]
    return list(inputs)


def build_implicit_function(model: Model, node: Op, dependence: ImplicitDependence) -> ValueFunction:
    """Return the body of the derivative `node` as a function of its variable, solving for the coupled variables."""
    body, variable = node.args
    variables, equations, is_ambiguous = dependence
    key = model.get_key(variable)
    if key in model.bindings and type(model.bindings[key]) is not DualNumber:
        # An integral or a sum binds the variable, whereas the assumptions constrain the free variable.
        return model.build_function(variable, body)
    reason = (
        f"the assumption {equations[0]} couples other variables to {variable}, "
        "and it is not specified which are held constant"
    )
    if len(variables) != len(equations):
        raise UndecidedError(reason)
    if is_ambiguous:
        model.analysis.unmodeled_reason = reason
    keys, initial_values = list(map(model.get_key, variables)), make_column(map(model.evaluate_expr, variables))

    def compute_residuals(point: Value, coupled_values: Value) -> Value:
        with model.bind_values({key: point, **dict(zip(keys, get_entries(coupled_values), strict=True))}):
            sides = (equation.args for equation in equations)
            return make_column(model.evaluate_expr(left) - model.evaluate_expr(right) for left, right in sides)

    origin = to_real(model.evaluate_expr(variable))
    jacobian = differentiate_function(
        model,
        lambda coupled_values: compute_residuals(origin, coupled_values),
        make_column(map(to_real, get_entries(initial_values))),
    )
    correction = invert_matrix(jacobian)

    def evaluate_body(point: Value) -> Value:
        coupled_values = initial_values
        for _ in range(model.derivative_depth):  # Each Newton step makes one more order of derivatives exact.
            coupled_values = coupled_values - correction * compute_residuals(point, coupled_values)
        return model.evaluate_with_bindings(
            {key: point, **dict(zip(keys, get_entries(coupled_values), strict=True))}, body
        )

    return evaluate_body
