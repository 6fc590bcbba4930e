"""Defined functions that may be meant as the density or CDF of a random variable."""

from collections.abc import Iterator
from typing import NamedTuple

from symbayes.analysis import Definition, SymbolTable, is_probabilistic
from symbayes.analysis.conventions import CHARACTERISTIC_FUNCTION_BASE_NAMES, DISTRIBUTION_FUNCTION_BASE_NAMES
from symbayes.analysis.symbols import iter_quantities
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    is_op,
    make_conjunction,
    make_op,
    walk,
)
from symbayes.expr.views import as_call
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE

_DENSITY_SYMBOL, _CDF_SYMBOL = Sym("f"), Sym("F")


class ImplicitDensity(NamedTuple):
    """A defined function that may describe a distribution."""

    function: Expr
    assumption: Expr | None
    """The distribution that `function` declares, or `None` if the notation is too ambiguous to assume one."""


def iter_implicit_densities(symbol_table: SymbolTable) -> Iterator[ImplicitDensity]:
    """Yield the definitions such as `f(x) = 2x, 0 < x < 1` in a problem with an otherwise unconstrained `X`."""
    candidates = [
        definition
        for definition in symbol_table.context.definitions
        if is_op(definition.target, "call") and not is_probabilistic(definition.body)
    ]
    if not candidates or not symbol_table.random_families:
        return
    context = symbol_table.context
    distribution_constraints = (
        constraint for constraint in context.constraints if contains_op(constraint, "sim", "prob")
    )
    constrained_symbols = {symbol for constraint in distribution_constraints for symbol in get_free_symbols(constraint)}
    abstract_variables = [
        symbol
        for symbol, index_count in symbol_table.random_families
        if not index_count and symbol not in constrained_symbols
    ]
    for definition in candidates if abstract_variables else ():
        function = get_base_symbol(definition.target)
        other_nodes = [
            node
            for formula in symbol_table.shapes.formulas
            if formula != definition.assumption
            for node in walk(formula)
        ]
        is_integrand = any(function in walk(node) for node in other_nodes if is_op(node, *PROBABILISTIC_OPS))
        if (
            function is None
            or is_integrand
            or any(symbol_table.is_random(symbol) for symbol in _get_parameters(definition))
        ):
            continue
        points = [
            argument.args[0] if is_op(argument, "given") else argument
            for argument in as_call(definition.target).arguments
        ]
        variables = [
            next((variable for variable in abstract_variables if _is_value_of_variable(point, variable)), None)
            for point in points
        ]
        pairs = [(variable, point) for variable, point in zip(variables, points, strict=True) if variable]
        if pairs and (assumption := _build_assumption(definition, pairs)):
            yield ImplicitDensity(definition.target, assumption)
        elif function not in other_nodes and (
            pairs or function.base_name in DISTRIBUTION_FUNCTION_BASE_NAMES | CHARACTERISTIC_FUNCTION_BASE_NAMES
        ):
            yield ImplicitDensity(definition.target, None)


def _get_parameters(definition: Definition) -> list[Expr]:
    return [symbol for symbol in iter_quantities(definition.body) if symbol not in definition.parameters]


def _is_value_of_variable(point: Expr, variable: Sym) -> bool:
    return point in (variable, variable.with_base_name(variable.base_name.lower()))


def _build_assumption(definition: Definition, pairs: list[tuple[Sym, Expr]]) -> Expr | None:
    """Return `definition` as the distribution of the variables in `pairs`, if it is an `f` or `F` with a support."""
    function, body = as_call(definition.target).function, definition.body
    if function not in (_DENSITY_SYMBOL, _CDF_SYMBOL) or not (
        definition.conditions or contains_op(body, "cases", "exp", "pdf")
    ):
        return None
    if function == _CDF_SYMBOL and len(pairs) > 1:
        return None
    relation = "le" if function == _CDF_SYMBOL else "eq"
    items = (
        point if (point, relation) == (variable, "eq") else make_op(relation, variable, point)
        for variable, point in pairs
    )
    statement = Op(
        "prob", (Sym("P") if function == _CDF_SYMBOL else DEFAULT_MEASURE, make_conjunction(*items), EMPTY_CONJUNCTION)
    ).equals(body)
    return make_op("for", statement, *definition.conditions) if definition.conditions else statement
