"""Recognize the assumptions that define a variable or function, and their parameters."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from symbayes.analysis.conventions import INDEX_BASE_NAMES, INTEGER_BASE_NAMES, POINT_BASE_NAMES
from symbayes.expr import serialize
from symbayes.expr.nodes import Expr, Op, Sym, contains_op, is_op, walk
from symbayes.expr.operators import BINDER_OPS, PROBABILISTIC_OPS
from symbayes.expr.substitution import (
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    is_variable,
    rewrite_bottom_up,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_bounds,
    as_call,
    as_derivative,
    as_indexed,
    as_probability,
    as_quantified,
    get_operand,
)

_SIZED_OPS = ("range", "reals", "identity", "ones", "zeros")


class Definition(NamedTuple):
    """`target = body`, for all values of `parameters` that satisfy `conditions`, as stated by `assumption`."""

    target: Expr
    parameters: tuple[Sym, ...]
    body: Expr
    conditions: tuple[Expr, ...]
    assumption: Expr

    def match_arguments(self, occurrence: Expr) -> dict[Expr, Expr] | None:
        """Return the value of each parameter in `occurrence`, or `None` if it is not an instance of this definition."""
        bindings: dict[Expr, Expr] = {}

        def match_pattern(pattern: Expr, node: Expr) -> bool:
            if pattern in self.parameters:
                return bindings.setdefault(pattern, node) == node
            if isinstance(pattern, Op) and isinstance(node, Op) and pattern.name == node.name:
                return len(pattern.args) == len(node.args) and all(
                    map(match_pattern, pattern.args, node.args, strict=True)
                )
            return pattern == node

        return (
            bindings
            if get_base_symbol(occurrence) == get_base_symbol(self.target) and match_pattern(self.target, occurrence)
            else None
        )

    @property
    def array_parameters(self) -> tuple[Sym, ...]:
        """The parameters whose entries the body uses, such as `w` in `y(x, w) = sum_j w_j x^j`."""
        if not self.parameters:
            return ()
        variables = get_free_variables(self.body)
        unindexed_arrays = {get_operand(node) for node in walk(self.body) if is_op(node, "transpose", "norm")}
        indexed_bases = {as_indexed(node).base for node in variables if is_op(node, "index")}
        return tuple(
            parameter
            for parameter in self.parameters
            if parameter.is_bold
            or parameter in unindexed_arrays
            or (parameter in indexed_bases and parameter not in variables)
        )

    @property
    def functional_parameters(self) -> tuple[Sym, ...]:
        """The parameters that denote a function, a distribution, an event or a random variable, and not a value."""
        if not is_op(self.target, "call"):
            return ()
        nodes = walk(self.body)
        functions = {node.args[0] for node in nodes if is_op(node, "call", "prime", "prob")}
        functions |= {
            as_derivative(node).body
            for node in nodes
            if is_op(node, "deriv") and as_derivative(node).body != as_derivative(node).variable
        }
        operand_symbols = [_get_operand_symbols(node) for node in nodes if is_op(node, *PROBABILISTIC_OPS)]
        for candidates in operand_symbols:
            # Next to a capital or a free symbol, a lower-case parameter is a constant, as t is in E[exp(tX)].
            capitals = [symbol for symbol in candidates if symbol.is_capital]
            functions.update(capitals or (candidates if set(candidates) <= set(self.parameters) else ()))
        return tuple(parameter for parameter in self.parameters if parameter in functions)


def _get_operand_symbols(node: Expr) -> list[Sym]:
    """Return the symbols that may be random in the probabilistic `node`. The `x` of `p(x)` is a value."""
    if is_op(node, "prob"):
        return [symbol for symbol in get_free_symbols(node) if symbol.is_capital]
    return get_free_symbols(node)


def find_definitions(assumptions: Iterable[Expr], sizes: Collection[Sym]) -> tuple[list[Definition], list[Definition]]:
    """Return the definitions among `assumptions`, and the equations of the same form that state a value at one point.

    A second or circular definition of a variable is neither, and stays an ordinary equation.
    """
    candidates = [candidate for assumption in assumptions if (candidate := _match_definition(assumption, sizes))]
    definitions: list[Definition] = []
    point_values: list[Definition] = []
    for candidate in candidates:
        if any(_are_overlapping(existing_definition, candidate) for existing_definition in definitions) or _is_circular(
            candidate, definitions
        ):
            continue
        (point_values if _is_point_value(candidate, candidates) else definitions).append(candidate)
    return definitions, point_values


def _is_point_value(candidate: Definition, candidates: Sequence[Definition]) -> bool:
    """Return whether `candidate` is like `f(a) = 0`, `f(a) = a` or `f(x^*) = 2x^*`, where the argument is one point."""
    if not is_op(candidate.target, "call") or is_op(candidate.assumption, "define"):
        return False
    arguments = [
        argument_symbol
        for argument in as_call(candidate.target).arguments
        for argument_symbol in _split_argument(argument)
        if isinstance(argument_symbol, Sym)
    ]
    body_and_conditions = Op("tuple", (candidate.body, *candidate.conditions))
    if is_op(candidate.assumption, "for") and not set(arguments).isdisjoint(
        get_free_symbols(Op("all", as_quantified(candidate.assumption).conditions))
    ):
        return False
    if all(argument.mark == "*" for argument in arguments):
        return True
    if arguments == [candidate.body]:
        return arguments[0].base_name in POINT_BASE_NAMES
    used_symbols = {symbol.unbolded for symbol in find_dependencies(body_and_conditions, candidates)}
    # A probability or a moment may depend on a parameter through its distribution, as in J(theta) = E[R].
    is_implicit = contains_op(body_and_conditions, *PROBABILISTIC_OPS) and any(
        argument.base_name not in POINT_BASE_NAMES for argument in arguments
    )
    return not is_implicit and used_symbols.isdisjoint(argument.unbolded for argument in arguments)


def has_variable_arguments(point_value: Expr) -> bool:
    """Return whether the arguments in the equation `point_value` are symbols that usually vary, as in `f(x) = c`."""
    arguments = as_call(as_binary(point_value).left).arguments if is_op(point_value, "eq") else ()
    return bool(arguments) and all(
        isinstance(argument, Sym) and not (argument.accent or argument.mark or argument.base_name in POINT_BASE_NAMES)
        for argument in arguments
    )


def find_dependencies(expr: Expr, definitions: Sequence[Definition]) -> set[Sym]:
    """Return the free symbols of `expr` and, transitively, of the `definitions` that it uses."""
    dependencies: set[Sym] = set()
    pending_formulas: list[tuple[Expr, tuple[Sym, ...]]] = [(expr, ())]
    expanded_definitions: set[Definition] = set()
    while pending_formulas:
        formula, parameters = pending_formulas.pop()
        measures = (as_probability(node).measure for node in walk(formula) if is_op(node, "prob"))
        used_symbols = {*get_free_symbols(formula), *filter(None, map(get_base_symbol, measures))}.difference(
            parameters
        )
        dependencies |= used_symbols
        for definition in definitions:
            if get_base_symbol(definition.target) in used_symbols and definition not in expanded_definitions:
                expanded_definitions.add(definition)
                pending_formulas.append((definition.body, definition.parameters))
    return dependencies


def _match_definition(assumption: Expr, sizes: Collection[Sym]) -> Definition | None:
    """Return `assumption` as a definition, or `None` if it does not have the form of one."""
    equation, *conditions = assumption.args if is_op(assumption, "for") else (assumption,)
    if not is_op(equation, "eq", "define"):
        return None
    target, body = equation.args
    call_arguments = as_call(target).arguments if is_op(target, "call") else ()
    variable = as_call(target).function if call_arguments else target
    symbol = get_base_symbol(variable)
    if symbol is None or not is_variable(variable) or find_listed_entries(equation) is not None:
        return None
    argument_symbols = [argument_symbol for argument in call_arguments for argument_symbol in _split_argument(argument)]
    if len(set(argument_symbols)) < len(argument_symbols) or not all(
        isinstance(argument_symbol, Sym) for argument_symbol in argument_symbols
    ):
        return None
    if not all(isinstance(index, Sym) or not get_free_variables(index) for index in as_indexed(variable).indices):
        return None
    # The x of `mu_x` is a label, and the N of `m_N` is a size unless the body sums to it: neither is a parameter.
    sizes = () if is_indexed_by_size(variable, body) else sizes
    used_variables = [target for expr in (body, *conditions) for target in get_free_variables(expr)]
    indices = (
        index
        for index in as_indexed(variable).indices
        if index not in sizes and (index in used_variables or serialize(index) in INDEX_BASE_NAMES)
    )
    parameters = tuple(
        dict.fromkeys(
            argument_symbol for argument_symbol in (*indices, *argument_symbols) if isinstance(argument_symbol, Sym)
        )
    )
    if symbol in parameters:
        return None
    # `A_{ij} = 0` for `i != j` leaves the other members undefined, so it is an equation and not a definition.
    condition_indices = [
        (condition, set(get_free_symbols(condition)) & set(as_indexed(variable).indices)) for condition in conditions
    ]
    if any(
        len(ranged_indices) > 1 or (ranged_indices and is_op(condition, "ne", "not_in"))
        for condition, ranged_indices in condition_indices
    ):
        return None
    # The range of an index only specifies which members the family has.
    value_conditions = tuple(condition for condition, ranged_indices in condition_indices if not ranged_indices)
    return Definition(target, parameters, body, value_conditions, assumption)


def _split_argument(argument: Expr) -> tuple[Expr, ...]:
    return (argument.args[0], *argument.args[1].args) if is_op(argument, "given") else (argument,)


def _are_overlapping(existing_definition: Definition, new_definition: Definition) -> bool:
    return (
        existing_definition.match_arguments(new_definition.target) is not None
        or new_definition.match_arguments(existing_definition.target) is not None
    )


def _is_circular(new_definition: Definition, earlier_definitions: list[Definition]) -> bool:
    pending_definitions, visited_definitions = [new_definition], []
    while pending_definitions:
        current_definition = pending_definitions.pop()
        bound_variables = {
            as_binder(node).variable for node in walk(current_definition.body) if is_op(node, *BINDER_OPS)
        } | set(current_definition.parameters)
        occurrences = (
            *get_free_variables(current_definition.body),
            *(node for node in walk(current_definition.body) if is_op(node, "call")),
        )
        for occurrence in (occurrence for occurrence in occurrences if occurrence not in bound_variables):
            if new_definition.match_arguments(occurrence) is not None or _shares_entries(
                new_definition.target, occurrence
            ):
                return True
            referenced_definitions = [
                definition
                for definition in earlier_definitions
                if definition not in visited_definitions and definition.match_arguments(occurrence) is not None
            ]
            visited_definitions += referenced_definitions
            pending_definitions += referenced_definitions
    return False


def _shares_entries(target: Expr, occurrence: Expr) -> bool:
    """Return whether one of `target` and `occurrence` is a bold array and the other is an entry of that array."""
    pairs = ((target, occurrence), (occurrence, target))
    return any(
        isinstance(array, Sym) and array.is_bold and is_op(entry, "index") and as_indexed(entry).base == array.unbolded
        for array, entry in pairs
    )


def find_listed_entries(equation: Expr) -> tuple[Expr, ...] | None:
    """Return the entries in `w = (w_0, ..., w_M)^T`, which declares a vector's indices, or `None` for other forms."""
    match equation:
        case Op("eq" | "define", (Sym() as vector, Op("transpose", (Op("tuple", items),)))):
            members = (as_binder(item).body if is_op(item, "seq") else item for item in items)
            if all(is_op(member, "index") and as_indexed(member).base == vector.unbolded for member in members):
                return items
    return None


def is_indexed_by_size(target: Expr, body: Expr) -> bool:
    """Return whether `target = body` is like `S_n = sum_{i=1}^n x_i`, which also defines `S_m` and `S_{n-1}`."""
    is_sized = is_op(target, "index") and len(target.args) == 2 and target.args[1] in get_size_symbols(body)
    return is_sized and get_base_symbol(target) not in get_free_symbols(body)


def get_size_symbols(expr: Expr) -> list[Sym]:
    """Return the free symbols of `expr` that are used as a dimension or as the upper bound of a range."""
    sized_nodes = [node for node in walk(expr) if type(node) is Op and node.name in _SIZED_OPS]
    sizes = [as_bounds(node).upper for node in sized_nodes if node.name == "range"]
    sizes += [size for node in sized_nodes if node.name != "range" for size in node.args]
    variables = [
        variable for size in sizes for variable in get_free_variables(rewrite_bottom_up(size, _drop_real_operands))
    ]
    subscripts = {
        index for variable in variables for index in as_indexed(variable).indices if serialize(index) in ("i", "j")
    }
    candidates = [variable for variable in variables if isinstance(variable, Sym) and variable not in subscripts]
    free_symbols = get_free_symbols(expr) if candidates else ()
    return [symbol for symbol in dict.fromkeys(candidates) if symbol in free_symbols]


def _drop_real_operands(node: Expr) -> Expr:
    """Drop the symbols under a floor, ceiling or absolute value, which may be real, except likely counts and sets."""
    if not is_op(node, "floor", "ceil", "abs"):
        return node
    symbols = get_free_symbols(node)
    counts = (
        symbol
        for symbol in symbols
        if symbol.base_name.lower() in INTEGER_BASE_NAMES or (symbol.is_capital and is_op(node, "abs"))
    )
    return Op("tuple", tuple(counts))
