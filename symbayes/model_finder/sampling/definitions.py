"""Collect the assumptions that a model can evaluate as definitions, which are a superset of `Context.definitions`."""

from collections.abc import Sequence

from symbayes.analysis import Context, Definition, ShapeInference
from symbayes.analysis.assumptions import Equation, classify_assumption
from symbayes.analysis.definitions import find_dependencies, has_variable_arguments
from symbayes.analysis.indices import split_integer_offset
from symbayes.expr import (
    INEQUALITY_OPS,
    ONE,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    is_op,
    is_variable,
    make_op,
    walk,
)
from symbayes.expr.views import as_binary, as_bounds, as_call, as_indexed, as_power, get_operand


def strip_arguments(target: Expr) -> Expr:
    """Return the callee of `target` if it is a call, else `target`."""
    return as_call(target).function if is_op(target, "call") else target


def collect_definitions(assumptions: Sequence[Expr], shapes: ShapeInference) -> list[Definition]:
    """Return the definitions among `assumptions`, except point values such as `f(0) = 1`.

    Beyond those of `Context`, these are piecewise, labelled and recursive definitions, definitions of an inverse or a
    logarithm, and patterns such as `f(x_1, s^2)`.
    """
    context = Context(assumptions)
    definitions = [
        definition
        for definition in context.definitions
        if is_general_pattern(definition.target) and not _is_defined_by_entries(definition, shapes)
    ]
    for equation in map(classify_assumption, assumptions):
        assumption, conditions = equation.source, equation.quantifier
        if not isinstance(equation, Equation) or assumption in context.point_values:
            continue
        if any(assumption == definition.assumption for definition in definitions):
            continue
        target, body = _isolate_left_side(equation.left, equation.right, shapes=shapes)
        variable = strip_arguments(target)
        if not is_variable(variable) or not is_general_pattern(target):
            continue
        if (
            variable is not target
            and equation.op_name != "define"
            and _is_value_at_point(target, body, conditions, definitions)
        ):
            continue
        same_symbol_definitions = [
            definition for definition in definitions if get_base_symbol(definition.target) == get_base_symbol(target)
        ]
        if get_recurrence_order(target, body, shapes.labels):
            is_new = all(
                not get_free_variables(index)
                for previous_definition in same_symbol_definitions
                for index in as_indexed(strip_arguments(previous_definition.target)).indices
            )
            conditions = tuple(item for item in conditions if not is_op(item, "in", *INEQUALITY_OPS))
        elif _is_circular_definition(target, body, definitions, shapes):
            continue
        elif is_partial_definition(target, conditions):
            is_new = True
        elif same_symbol_definitions:
            is_piece = bool(conditions) and all(
                previous_definition.conditions for previous_definition in same_symbol_definitions
            )
            is_new = is_piece or all(
                _are_distinct_members(previous_definition.target, target, shapes)
                for previous_definition in same_symbol_definitions
            )
        else:
            is_new = target is not equation.left or variable is not target
        if is_new:
            definitions.append(Definition(target, (), body, conditions, assumption))
    return [
        definition._replace(conditions=definition.conditions + _get_range_conditions(definition))
        for definition in definitions
    ]


def _is_value_at_point(
    call: Expr, body: Expr, conditions: Sequence[Expr], known_definitions: Sequence[Definition]
) -> bool:
    """Return whether `call = body` states a value at one point and is no definition, as for `f(x_0) = 0`, `f(a + b) =
    a` or `log f(a) = 0`.
    """
    arguments = as_call(call).arguments
    if len(arguments) == 1 and is_fixed_point(arguments[0]) and not isinstance(arguments[0], Sym):
        return True
    used_symbols = {symbol.unbolded for symbol in find_dependencies(Op("all", (body, *conditions)), known_definitions)}
    leading_symbols = (
        get_base_symbol(variable) for argument in arguments for variable in get_free_variables(argument)[:1]
    )
    return arguments == (body,) or used_symbols.isdisjoint(symbol.unbolded for symbol in leading_symbols if symbol)


def is_fixed_point(argument: Expr) -> bool:
    """Return whether the notation makes `argument` of a function one point, as `a`, `x_0` and `x^*` are."""
    variables = get_free_variables(argument)
    return all(_is_point_variable(variable) for variable in variables)


def _is_point_variable(variable: Expr) -> bool:
    if isinstance(variable, Sym):
        return not has_variable_arguments(variable(variable).equals(variable))
    return not any(map(get_free_variables, as_indexed(variable).indices))


def _get_range_conditions(definition: Definition) -> tuple[Expr, ...]:
    """Return the conditions under which no range in a definition such as `G_t = sum_{k=0}^{T-t} r_k` is reversed."""
    indices = set(as_indexed(strip_arguments(definition.target)).indices)
    free_symbols = set(get_free_symbols(definition.body)) if indices else set()
    ranges = (node for node in walk(definition.body) if indices and is_op(node, "range"))
    return tuple(
        Op("le", (as_bounds(node).lower, as_bounds(node).upper + ONE))
        for node in ranges
        if indices.intersection(used_symbols := get_free_symbols(node)) and free_symbols.issuperset(used_symbols)
    )


def _isolate_left_side(left: Expr, right: Expr, *, shapes: ShapeInference) -> tuple[Expr, Expr]:
    """Return the sides of `left = right` with a matrix inverse or a logarithm on the left moved to the right."""
    if is_op(left, "pow") and (power := as_power(left)).exponent == -ONE and not shapes.is_scalar(left):
        return power.base, right**-ONE
    if isinstance(left, Op) and left.name == "log" and shapes.is_scalar(left):
        return get_operand(left), make_op("exp", right / left.with_args((Op("e"),)))  # Holds for any base of `log`.
    return left, right


def is_partial_definition(target: Expr, conditions: Sequence[Expr]) -> bool:
    """Return whether `conditions` select only some entries of `target`, as in `L_{ij}` for `j > i`."""
    order_conditions = (condition for condition in conditions if is_op(condition, "lt", "le", "gt", "ge", "ne"))
    return is_op(target, "index") and any({*order.args} == {*as_indexed(target).indices} for order in order_conditions)


def get_recurrence_order(target: Expr, body: Expr, labels: frozenset[Sym]) -> int:
    """Return the order of the recurrence `target = body`, such as 1 for `a_{n+1} = 2 a_n`, or 0 if it is not a
    recurrence.
    """
    if not is_op(target, "index") or len(target.args) != 2:
        return 0
    base, index = target.args
    index_terms, shift = split_integer_offset(index)
    if len(index_terms) != 1 or not isinstance(index_terms[0], Sym) or index_terms[0] in labels:
        return 0
    uses = [
        split_integer_offset(node.args[-1])
        for node in walk(body)
        if is_op(node, "index") and as_indexed(node).base == base
    ]
    lags = [shift - use_shift for terms, use_shift in uses if terms == index_terms]
    is_recurrence = bool(lags) and min(lags) > 0 and all(terms in (index_terms, []) for terms, _ in uses)
    return max(lags) if is_recurrence else 0


def is_general_pattern(target: Expr) -> bool:
    """Return whether `target` is not a call at a constant argument, such as `f(0)`."""
    return not is_op(target, "call") or all(get_free_variables(argument) for argument in as_call(target).arguments)


def _is_defined_by_entries(definition: Definition, shapes: ShapeInference) -> bool:
    """Return whether `definition` gives an array in terms of its entries, as `A` by `a_{ij}`."""
    entries = map(shapes.find_entry, walk(definition.body)) if shapes.get_rank(definition.target) else ()
    return any(entry and entry[0] == definition.target for entry in entries)


def _are_distinct_members(left: Expr, right: Expr, shapes: ShapeInference) -> bool:
    """Return whether `left` and `right` never denote the same member of a family, as for `mu_x` and `mu_y`."""
    left, right = strip_arguments(left), strip_arguments(right)
    has_label = any(index in shapes.labels for index in (*as_indexed(left).indices, *as_indexed(right).indices))
    return left != right and (has_label or len(left.args) != len(right.args))


def _is_circular_definition(
    target: Expr, body: Expr, earlier_definitions: Sequence[Definition], shapes: ShapeInference
) -> bool:
    symbol, pending_formulas = get_base_symbol(target), [body]
    seen_symbols: set[Sym] = set()
    while pending_formulas:
        formula = pending_formulas.pop()
        for use in (use for use in get_free_variables(formula) if get_base_symbol(use) == symbol):
            if not (
                _are_distinct_members(use, target, shapes)
                or (use.args and use != target and not get_free_variables(use.args[-1]))
            ):
                return True
        used_symbols = set(get_free_symbols(formula)) - seen_symbols
        seen_symbols |= used_symbols
        pending_formulas += [
            definition.body for definition in earlier_definitions if get_base_symbol(definition.target) in used_symbols
        ]
    return False


def normalize_assumption(assumption: Expr, shapes: ShapeInference) -> Expr:
    """Rewrite `x_1, ..., x_n > 0` as a quantified statement, and `x in argmin` as a definition of `x`."""
    if is_op(assumption, "in") and is_op(as_binary(assumption).right, "argmax", "argmin"):
        left_side, optimum = assumption.args
        if not is_op(left_side, "tuple"):
            return Op("eq", assumption.args)
        if all(map(shapes.is_scalar, left_side.args)):
            return Op(
                "all",
                tuple(
                    variable.equals(make_op("entry", optimum, index))
                    for index, variable in enumerate(left_side.args, 1)
                ),
            )
    if isinstance(assumption, Op) and assumption.name in ("lt", "le", "gt", "ge", "ne", "in", "eq"):
        for item in (item for item in assumption.args if is_op(item, "seq")):
            index, member, region = item.args
            statement = assumption.with_args(
                tuple(member if operand == item else operand for operand in assumption.args)
            )
            return Op("for", (statement, Op("in", (index, region))))
    return assumption
