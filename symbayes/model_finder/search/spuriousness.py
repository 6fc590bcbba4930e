"""Reasons why a counterexample may be spurious.

A model treats symbols as unrelated unless an assumption relates them, whereas authors often leave a conventional
relationship implicit.
"""

from collections.abc import Iterator, Sequence

from symbayes.analysis import Context, ShapeInference
from symbayes.analysis.conventions import COUNT_BASE_NAMES, MEASURE_BASE_NAMES
from symbayes.expr import (
    PROBABILISTIC_OPS,
    Expr,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_symbols,
    is_marginal_variable,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binder, as_call, as_derivative, as_indexed, as_power, get_operand
from symbayes.model_finder.sampling.definitions import get_recurrence_order
lazy from symbayes.analysis.standard_symbols import iter_standard_interpretations
lazy from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis

_BASIS_SYMBOL, _IMAGINARY_UNIT = Sym("e", "bold"), Sym("i")
_PERTURBATION_STABLE_OPS = ("invertible", "symmetric", "diagonal", "succ", "lt", "gt", "ne", "in")
"""The assumptions that stay true when a symbol is perturbed together with its variable."""


def iter_spuriousness_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield each reason why a counterexample to the problem in `analysis` may be spurious."""
    for symbol, variables in analysis.implicit_arguments.items():
        if not _is_calculus_rule(analysis, symbol):
            yield f"the dependence of {symbol} on {variables[0]} is not specified; define {symbol} in an assumption"
    yield from _iter_unspecified_set_reasons(analysis)
    yield from _iter_uncalled_function_reasons(analysis)
    yield from _iter_shifted_size_reasons(analysis)
    yield from _iter_matrix_slice_reasons(analysis)
    yield from _iter_constrained_derivative_reasons(analysis)
    yield from _iter_renamed_marginal_reasons(analysis)
    yield from _iter_imaginary_unit_reasons(analysis)
    yield from iter_notation_reasons(
        analysis.formulas, analysis.context, analysis.shapes, is_probabilistic=bool(analysis.probabilistic)
    )
    diagonal_arguments = (get_operand(node) for node in analysis.nodes if is_op(node, "diag") and len(node.args) == 1)
    yield from (
        f"{item} in diag({item}) may be a vector; declare its shape"
        for item in diagonal_arguments
        if _is_scalar_item(analysis, item)
    )
    if _BASIS_SYMBOL not in analysis.variables.definitions and any(
        is_op(candidate, "index") and as_indexed(candidate).base == _BASIS_SYMBOL for candidate in analysis.nodes
    ):
        yield f"an indexed {_BASIS_SYMBOL} may be a standard basis vector; define it in an assumption"


def iter_notation_reasons(
    formulas: Sequence[Expr], context: Context, shapes: ShapeInference | None = None, *, is_probabilistic: bool = False
) -> Iterator[str]:
    """Yield a reason for each part of `formulas` that may have a standard meaning which is not modelled."""
    for node, meaning in iter_standard_interpretations(formulas, context, shapes, is_probabilistic=is_probabilistic):
        yield f"{node} may be {meaning}; define it in an assumption"


def _is_scalar_item(analysis: ProblemAnalysis, item: Expr) -> bool:
    return not is_op(item, "seq") and analysis.shapes.is_scalar(item)


def _is_calculus_rule(analysis: ProblemAnalysis, dependent_symbol: Sym) -> bool:
    """Return whether the claim is a rule of calculus, which holds for any dependence of `dependent_symbol` on the
    variable.
    """

    def mentions_symbol(expr: Expr) -> bool:
        return any(symbol.unbolded == dependent_symbol for symbol in get_symbols(expr))

    derivatives = [node.args for formula in analysis.formulas for node in walk(formula) if is_op(node, "deriv")]
    is_variable_flags = {
        is_variable(body)
        for body, _ in derivatives
        if mentions_symbol(body) and not is_op(body, "deriv", "transpose", "call")
    }
    restrictions = (
        assumption for assumption in analysis.context.assumptions if not is_op(assumption, *_PERTURBATION_STABLE_OPS)
    )
    return (
        is_variable_flags == {True, False}
        and len({variable for _, variable in derivatives}) == 1
        and not any(map(mentions_symbol, restrictions))
    )


def _iter_imaginary_unit_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason for each exponential of a free `i` that is not an integer and occurs in no assumption."""
    if _IMAGINARY_UNIT in (*analysis.domains.indices, *analysis.domains.integer_minima):
        return
    is_free = any(_IMAGINARY_UNIT in get_free_symbols(formula) for formula in analysis.formulas)
    if not is_free or any(_IMAGINARY_UNIT in get_symbols(assumption) for assumption in analysis.context.assumptions):
        return
    for node in analysis.nodes:
        is_exponential = is_op(node, "exp") or (is_op(node, "pow") and is_op(as_power(node).base, "e"))
        if is_exponential and _IMAGINARY_UNIT in walk(node):
            yield "i may be the imaginary unit, and complex numbers are not modelled"


def _iter_unspecified_set_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason if an undefined set may have `N_k` members, or partition a range with other sets."""
    sets = analysis.domains.index_sets
    free_symbols = (
        [symbol for formula in analysis.shapes.formulas for symbol in get_free_symbols(formula)] if sets else []
    )
    free_symbols = [
        symbol
        for symbol in free_symbols
        if symbol not in (*sets, *analysis.variables.definitions, *analysis.domains.indices)
    ]
    dimensions = {size for node in analysis.nodes if is_op(node, "reals") for size in node.args}
    count_symbols = [
        symbol
        for symbol in free_symbols
        if symbol.base_name in COUNT_BASE_NAMES and symbol not in dimensions and symbol not in analysis.shapes.ranks
    ]
    domains = (as_binder(node).domain for node in analysis.nodes if is_op(node, "sum", "prod"))
    regions = {domain for domain in domains if get_base_symbol(domain) in sets}
    if count_symbols or len(regions) > 1 or any(region.args for region in regions):
        yield f"the members of the set {next(iter(sets))} are not specified; define it in an assumption"


def _iter_uncalled_function_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    called_functions = {
        as_call(node).function
        for node in analysis.nodes
        if analysis.is_uninterpreted_call(node) and not analysis.shapes.get_rank(node)
    }
    called_functions |= {as_call(node).function for node in analysis.nodes if is_op(node, "inverse_call")}
    called_functions |= {function.with_added_mark("'") for function in called_functions if isinstance(function, Sym)}
    for node in analysis.nodes if called_functions else ():
        if not is_op(node, "call", "inverse_call", "prime", "index", "convex", "concave", *PROBABILISTIC_OPS):
            yield from (
                f"{function} is used both as a function and as a number; write its arguments"
                for function in node.args
                if function in called_functions
            )


def _iter_shifted_size_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason for each use such as `m_{N-1}` that a definition of `m_N` may be meant to cover."""
    for definition in (definition for group in analysis.variables.definitions.values() for definition in group):
        target = definition.target
        is_sized = (
            is_op(target, "index")
            and target.args[-1] in analysis.shapes.context.sizes - analysis.variables.indexing_sizes
        )
        if (
            is_sized
            and not analysis.variables.is_general_in_size(definition)
            and not get_recurrence_order(target, definition.body, frozenset())
        ):
            uses = (
                node
                for node in analysis.nodes
                if is_op(node, "index") and as_indexed(node).base == as_indexed(target).base
            )
            yield from (
                f"the definition of {target} does not cover {use}; define it too" for use in uses if use.args[-1].args
            )


def _iter_matrix_slice_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason where `x_n` may be a row or a column of `X`, or `lambda_i` a diagonal entry of `Lambda`."""
    shapes = analysis.shapes
    matrices = {
        other_symbol.unbolded: other_symbol
        for other_symbol, rank in shapes.ranks.items()
        if isinstance(other_symbol, Sym) and rank == 2
    }
    for node in analysis.nodes if matrices else ():
        if (
            is_op(node, "index")
            and len(node.args) == 2
            and (symbol := get_base_symbol(node))
            and not shapes.find_entry(node)
        ):
            capital_symbol = symbol.unbolded.with_base_name(symbol.base_name.upper())
            if capital_symbol in matrices and not symbol.is_capital and is_variable(node.args[1]):
                mentioned_symbols = (
                    {other_symbol.unbolded for other_symbol in get_symbols(assumption)}
                    for assumption in shapes.context.assumptions
                )
                if not any({capital_symbol, symbol.unbolded} <= symbols for symbols in mentioned_symbols):
                    yield (
                        f"{node} may be a row, a column or an entry of {matrices[capital_symbol]}; "
                        "state their relation in an assumption"
                    )


def _iter_constrained_derivative_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason where a derivative by `p_i` may be meant to vary `q_i` too, as under `p_i + q_i = 1`.

    `implicit_derivatives` handles variables without a free index.
    """
    derivatives = [
        node.args
        for node in analysis.nodes
        if is_op(node, "deriv") and analysis.shapes.is_scalar(as_derivative(node).variable)
    ]
    derivatives = [
        arguments
        for arguments in derivatives
        if not isinstance(arguments[1], Sym) and arguments not in analysis.implicit_dependences
    ]
    for assumption in (assumption for assumption in analysis.constraints if derivatives and is_op(assumption, "eq")):
        # The assumption may involve any member of the variable's family, also under a sum or through a definition.
        constrained_symbols = (
            frozenset()
            if contains_op(assumption, "deriv", "prime")
            else analysis.variables.get_dependencies(assumption)
        )
        for body, variable in derivatives:
            coupled_symbols = (
                (constrained_symbols & analysis.variables.get_dependencies(body))
                - analysis.variables.get_dependencies(variable)
                - set(analysis.domains.sizes)
            )
            if get_base_symbol(variable) in constrained_symbols and any(
                symbol in analysis.nodes and symbol not in analysis.variables.definitions for symbol in coupled_symbols
            ):
                yield (
                    f"under the assumption {assumption}, other variables may vary "
                    f"in the derivative with respect to {variable}"
                )


def _iter_renamed_marginal_reasons(analysis: ProblemAnalysis) -> Iterator[str]:
    """Yield a reason for each call that may rename a random variable.

    With `a(x, y) = q(x | y)`, `a(y, x)` may mean `q(y | x)`, whereas a model only exchanges the two values.
    """
    for call in (node for node in analysis.nodes if analysis.probabilistic and is_op(node, "call")):
        if match := analysis.context.find_definition(call):
            definition, arguments = match
            for parameter, argument in arguments.items():
                is_marginal = argument != parameter and any(
                    is_marginal_variable(argument, root) for root in analysis.formulas
                )
                if is_marginal and is_marginal_variable(parameter, definition.body):
                    yield f"in {call}, {argument} may replace the random variable {parameter} or only set its value"


def collect_implicit_arguments(analysis: ProblemAnalysis) -> dict[Sym, list[Sym]]:
    """Map each symbol that is differentiated but never defined to the variables on which it must depend."""
    arguments_by_symbol: dict[Sym, list[Sym]] = {}
    defined_symbols = {symbol.unbolded for symbol in analysis.variables.definitions}
    coupled_variables = (
        variable for dependence in analysis.implicit_dependences.values() for variable in dependence.variables
    )
    defined_symbols.update(variable for variable in coupled_variables if isinstance(variable, Sym))
    for node in (node for node in analysis.nodes if is_op(node, "deriv", "hessian")):
        body, derivative_variable = node.args
        derivative_symbol = get_base_symbol(derivative_variable)
        while is_op(body, "deriv", "transpose"):
            body = as_derivative(body).body if is_op(body, "deriv") else get_operand(body)
        dependent_variables = [body] if is_variable(body) else []
        if derivative_symbol in analysis.shapes.labels:
            # Functions and distributions treat such a subscript as an argument.
            called_functions = {use.args[0] for use in analysis.nodes if is_op(use, "call", "prob")}
            called_functions |= {
                use
                for use in analysis.nodes
                if analysis.probabilistic
                and (measure := get_base_symbol(use))
                and measure.base_name in MEASURE_BASE_NAMES
            }
            dependent_variables += [
                use
                for use in analysis.nodes
                if is_op(use, "index") and derivative_symbol in as_indexed(use).indices and use not in called_functions
            ]
        for symbol in (symbol.unbolded for symbol in map(get_base_symbol, dependent_variables) if symbol):
            if (
                derivative_symbol
                and symbol != derivative_symbol.unbolded
                and symbol not in defined_symbols
                and derivative_symbol.unbolded not in arguments_by_symbol.setdefault(symbol, [])
            ):
                arguments_by_symbol[symbol].append(derivative_symbol.unbolded)
    for variables in arguments_by_symbol.values():
        # If y depends on u and u on x, then y depends on x only through u.
        indirect_arguments = {
            symbol
            for argument in variables
            for symbol in (*arguments_by_symbol.get(argument, ()), *analysis.variables.get_dependencies(argument))
            if symbol != argument
        }
        variables[:] = [variable for variable in variables if variable not in indirect_arguments] or variables
    return arguments_by_symbol
