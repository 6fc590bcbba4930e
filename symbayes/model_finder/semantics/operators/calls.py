"""Evaluators of indexed variables and function calls."""

from collections.abc import Iterator, Sequence

from symbayes.analysis import Definition
from symbayes.expr import TWO, Expr, Op, Sym, get_base_symbol, is_op, is_variable
from symbayes.expr.views import as_call, as_power, get_operand
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.numerics.roots import compute_preimage
from symbayes.model_finder.sampling.uninterpreted_functions import evaluate_uninterpreted_call
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.functions import normal_cdf, power
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, make_array, map_entries
from symbayes.model_finder.semantics.model import Model, VariableKey, register_evaluator
from symbayes.model_finder.semantics.operators.arithmetic import iter_item_values
from symbayes.model_finder.semantics.scalars import Q_HALF, Value, require_scalar, to_real


@register_evaluator("index")
def _evaluate_index(model: Model, node: Op) -> Value:
    return model.analysis.variables.get_value(model, model.get_key(node))


def iter_call_arguments(call: Expr) -> Iterator[Expr]:
    """Yield the arguments of `call`, including those on both sides of a conditioning bar."""
    for argument in as_call(call).arguments:
        if is_op(argument, "given"):
            target, conditions = argument.args
            yield from (target, *conditions.args)
        else:
            yield argument


def get_call_key(model: Model, call: Expr) -> VariableKey:
    """Return the key that is bound in order to differentiate by the value of `call`."""
    point = (entry for value in iter_item_values(model, iter_call_arguments(call)) for entry in get_entries(value))
    return (*model.get_key(as_call(call).function), tuple(str(to_real(entry)) for entry in point))


@register_evaluator("call")
def _evaluate_call(model: Model, node: Op) -> Value:
    function, arguments = as_call(node).function, list(iter_call_arguments(node))
    if is_op(function, "prime"):
        if len(arguments) != 1:
            raise UndecidedError(f"the prime in {node} is ambiguous for several arguments; write a partial derivative")
        return _apply_function(model, function, [model.evaluate_expr(arguments[0])])
    key = model.get_key(function)
    if (
        any(type(bound_key[-1]) is tuple for bound_key in model.bindings)
        and get_call_key(model, node) in model.bindings
    ):
        return model.bindings[get_call_key(model, node)]
    pieces = model.analysis.variables.match_definitions(model, key)
    if not pieces:
        return _apply_uninterpreted_function(model, key, list(iter_item_values(model, arguments)))
    if all(
        not is_op(definition.target, "call") or list(iter_call_arguments(definition.target)) == arguments
        for definition, _ in pieces
    ):
        if not all(is_variable(argument) or is_op(argument, "seq", "pow") for argument in arguments):
            raise UndecidedError(f"the definition of {function} has no parameters, but it is called with arguments")
        return model.analysis.variables.evaluate_piecewise_definition(model, pieces)
    families = [
        parameter
        for definition, _ in pieces
        for parameter in definition.array_parameters
        if not model.analysis.shapes.get_rank(parameter)
    ]
    if families and (body := model.analysis.context.unfold_definition(node)) is not None:
        return model.evaluate_expr(body)
    values = list(iter_item_values(model, arguments))
    model.record_call(key, values)
    return _apply_definition(model, pieces, values)


@register_evaluator("inverse_call")
def _evaluate_inverse_call(model: Model, node: Op) -> Value:
    function, argument, *_ = node.args
    value = require_scalar(model.evaluate_expr(argument))
    if function == Sym("Φ") and function not in model.analysis.variables.definitions:
        return compute_preimage(model, normal_cdf, value)
    if model.analysis.function_traits.get(get_base_symbol(function)) != {"monotone"}:
        raise UndecidedError(
            f"the inverse of {function} is not supported together with assumptions on its sign or convexity"
        )
    return compute_preimage(model, lambda point: _apply_function(model, function, [point]), value)


@register_evaluator("prime")
def _reject_uncalled_prime(model: Model, node: Op) -> Value:
    raise UndecidedError(f"the derivative {node} has no variable; write its argument")


def _apply_function(model: Model, function: Expr, values: Sequence[Value]) -> Value:
    if is_op(function, "prime"):
        if type(values[0]) is Matrix:
            return map_entries(lambda entry: _apply_function(model, function, [entry]), values[0])
        return differentiate_function(
            model, lambda point: _apply_function(model, get_operand(function), [point]), values[0]
        )
    key = model.get_key(function)
    pieces = model.analysis.variables.match_definitions(model, key)
    return _apply_definition(model, pieces, values) if pieces else _apply_uninterpreted_function(model, key, values)


def _apply_definition(
    model: Model, pieces: list[tuple[Definition, dict[VariableKey, Value]]], values: Sequence[Value]
) -> Value:
    bound_pieces = []
    for definition, indices in pieces:
        parameters = list(iter_call_arguments(definition.target)) if is_op(definition.target, "call") else []
        if len(parameters) != len(values):
            raise UndecidedError(f"{definition.target} is called with the wrong number of arguments")
        if len(parameters) == 1 and type(values[0]) is Matrix and not model.analysis.shapes.get_rank(parameters[0]):
            return map_entries(lambda entry: _apply_definition(model, pieces, [entry]), values[0])
        bound_pieces.append(
            (definition, indices | dict(_bind_parameter(model, *pair) for pair in zip(parameters, values, strict=True)))
        )
    return model.analysis.variables.evaluate_piecewise_definition(model, bound_pieces)


def _bind_parameter(model: Model, parameter: Expr, value: Value) -> tuple[VariableKey, Value]:
    if is_op(parameter, "pow") and as_power(parameter).exponent == TWO:
        return _bind_parameter(model, as_power(parameter).base, power(value, Q_HALF))
    return model.analysis.variables.make_binding(model, model.get_key(parameter), value)


def _apply_uninterpreted_function(model: Model, key: VariableKey, values: Sequence[Value]) -> Value:
    variable_table = model.analysis.variables
    if key[0] in variable_table.definitions or (
        (parent_array := variable_table.find_parent_array(key)) and parent_array.key[0] in variable_table.definitions
    ):
        raise UndefinedError("a function is called at an index that its definition does not cover")
    model.record_call(key, values)
    subscript_arguments = [
        model.evaluate_expr(label) for label in key[1:] if label in model.analysis.derivative_variables
    ]
    arguments = [*values, *subscript_arguments]
    if array_variable := variable_table.find_array(key):
        return make_array(
            [
                [evaluate_uninterpreted_call(model, entry_key, arguments) for entry_key in row]
                for row in array_variable.list_entry_keys(model)
            ]
        )
    return evaluate_uninterpreted_call(model, key, arguments)
