"""Rewrite assumptions to forms from which a space can be built, and add distributions where a table is inadequate."""

from collections.abc import Iterator, Sequence

from symbayes.analysis import Context, SymbolTable
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, DistributedAs, Equation
from symbayes.analysis.symbols import get_varied_symbols, is_density, iter_quantities
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    TWO,
    Expr,
    Num,
    Op,
    Sym,
    get_free_symbols,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_number,
    make_op,
    walk,
)
from symbayes.expr.views import as_indexed, get_operand
from symbayes.model_finder.probability.analysis.declarations import flatten_quantifier
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE, UnnormalizedMeasure
from symbayes.model_finder.probability.analysis.views import get_subject, get_targets


def rewrite_squared_statistic(symbol_table: SymbolTable, assumption: Expr) -> Expr | None:
    """Return `S = sqrt(...)` for an `assumption` `S^2 = ...` whose right side is random, and else `None`."""
    match assumption:
        case Op("eq" | "define", (Op("pow", (variable, exponent)), body)) if exponent == TWO and is_variable(variable):
            body_variables = list(iter_quantities(symbol_table.context.expand_definitions(body)))
            if variable not in body_variables and any(map(symbol_table.is_random, body_variables)):
                return variable.equals(Op("sqrt", (body,)))
    return None


def rewrite_to_standard_form(assumption: Expr) -> Expr | None:
    """Rewrite a normal logarithm as log-normal, and zero mutual information as independence. Else return `None`."""
    match assumption:
        case Op("sim", (Op("log", (variable,)), Op("normal", parameters), conditions)) if is_variable(variable):
            return Op("sim", (variable, Op("log_normal", parameters), conditions))
        case Op("eq", (Op("mutual", sides), Num(0))):
            return Op("perp", sides)
    return None


def find_unnormalized_measures(context: Context) -> dict[Expr, UnnormalizedMeasure]:
    """Return each `p̃` that is constrained only by `p(x) = p̃(x) / Z`, and optionally by a definition of `Z`."""
    definitions = {}
    for equation in context.select_assumptions(Equation, includes_quantified=False):
        match equation.left, _rewrite_as_quotient(equation.right):
            case Op("prob", (measure, *sides)), Op(
                "div", (Op("prob", (unnormalized_measure, *other_sides)), constant)
            ) if sides == other_sides:
                other_assumptions = (
                    candidate
                    for candidate in context.assumptions
                    if candidate != equation.source and candidate.args[:1] != (constant,)
                )
                if (
                    is_variable(constant)
                    and unnormalized_measure != measure
                    and not any(unnormalized_measure in walk(candidate) for candidate in other_assumptions)
                ):
                    definitions[unnormalized_measure] = UnnormalizedMeasure(constant, measure, equation.source)
    return definitions


def _rewrite_as_quotient(expr: Expr) -> Expr:
    match expr:
        case Op("mul", (Op("div", (Num(1), denominator)), numerator)):
            return numerator / denominator
    return expr


def rewrite_bernoulli_variables(context: Context, formulas: Sequence[Expr]) -> dict[Expr, Expr]:
    """Map Bernoulli declarations to constraints on abstract variables, unless the variables are mutually independent.

    Unlike declared distributions, a table can be pairwise independent only, or have any covariance.
    """
    declarations = context.select_assumptions(DistributedAs)
    if not declarations or not all(is_op(declaration.distribution, "bernoulli") for declaration in declarations):
        return {}
    nodes = [node for formula in (*formulas, *context.assumptions) for node in walk(formula)]
    if sum(is_op(node, "sim") for node in nodes) > len(declarations) or any(
        is_op(node, "iid", "independent") for node in nodes
    ):
        return {}
    variables = [declaration.variable for declaration in declarations]
    if (len(declarations) < 2 and not variables[0].args) or not all(map(is_variable, variables)):
        return {}
    for declaration in declarations:
        probability = context.expand_definitions(get_operand(declaration.distribution))
        is_fixed = get_rational(probability) is not None or (
            is_variable(probability) and probability not in (*variables, *get_varied_symbols(nodes))
        )
        # No table is built for an unbounded family of p_i.
        is_per_member = is_variable(probability) and any(map(get_free_variables, as_indexed(probability).indices))
        if declaration.parents or not is_fixed or is_per_member:
            return {}
    return {declaration.source: _make_binary_constraints(declaration) for declaration in declarations}


def _make_binary_constraints(declaration: DistributedAs) -> Expr:
    variable, quantifier = declaration.variable, flatten_quantifier(declaration).quantifier
    success = make_op("prob", Sym("P"), make_conjunction(variable.equals(1)), EMPTY_CONJUNCTION)
    statements = (make_op("in", variable, make_op("set", 0, 1)), success.equals(get_operand(declaration.distribution)))
    return Op(
        "all", tuple(make_op("for", statement, *quantifier) if quantifier else statement for statement in statements)
    )


def assume_smooth_distributions(symbol_table: SymbolTable) -> list[Expr]:
    """Return an asymmetric normal mixture for each unconstrained variable that is transformed under a density."""
    transformed_variables = dict.fromkeys(
        variable
        for item in _iter_transformed_variables(symbol_table)
        for variable in iter_quantities(item)
        if symbol_table.is_random(variable)
    )
    constraints = (
        assumption
        for assumption in symbol_table.context.constraints
        if not is_op(assumption, *INDEPENDENCE_OPS) or is_op(assumption, "iid")
    )
    constrained_symbols = {
        symbol
        for assumption in constraints
        for symbol in get_free_symbols(symbol_table.context.expand_definitions(assumption))
    }
    if not all(
        isinstance(variable, Sym) and variable.is_capital and not symbol_table.shapes.get_rank(variable)
        for variable in transformed_variables
    ):
        return []
    return (
        [_make_normal_mixture(variable, index) for index, variable in enumerate(transformed_variables, 1)]
        if constrained_symbols.isdisjoint(transformed_variables)
        else []
    )


def _iter_transformed_variables(symbol_table: SymbolTable) -> Iterator[Expr]:
    """Yield the functions of variables whose densities occur. With a Jacobian in the claim, `p` is a density too."""
    densities = [node for node in symbol_table.nodes if is_op(node, "prob", "entropy")]
    if not densities:
        return
    has_jacobian = any(
        is_op(node, "abs", "integral")
        for claim in symbol_table.formulas[-1:]
        for node in _iter_nodes_outside_probabilities(claim)
    )
    for node in densities:
        if is_density(node) or (has_jacobian and node.args[0] == DEFAULT_MEASURE):
            for item in get_targets(node).args:
                subject = symbol_table.context.expand_definitions(get_subject(item))
                yield from () if is_variable(subject) or is_op(subject, "seq", "tuple") else (subject,)


def _iter_nodes_outside_probabilities(expr: Expr) -> Iterator[Expr]:
    probability_subterms = {subterm for node in walk(expr) if is_op(node, "prob") for subterm in walk(node)}
    return (node for node in walk(expr) if node not in probability_subterms)


def _make_normal_mixture(variable: Expr, shift: int) -> Expr:
    point = Sym("u")
    wide_component, narrow_component = make_op("normal", -shift, 1), make_op("normal", 1, make_number(1) / (1 + shift))
    density = make_number(1) / 3 * make_op("pdf", point, wide_component) + TWO / 3 * make_op(
        "pdf", point, narrow_component
    )
    return Op("prob", (DEFAULT_MEASURE, make_conjunction(variable.equals(point)), EMPTY_CONJUNCTION)).equals(density)
