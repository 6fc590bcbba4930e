"""Detect notation that usually implies more than a table models. A claim in it may pass, but is never refuted."""

from collections import Counter
from collections.abc import Iterator, Sequence

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import Assumption, Equation
from symbayes.analysis.conventions import DATASET_BASE_NAMES, DISTRIBUTION_FUNCTION_BASE_NAMES, ENTROPY_BASE_NAMES
from symbayes.analysis.symbols import get_family, get_varied_symbols, is_density, iter_quantities
from symbayes.expr import (
    DISTRIBUTION_OPS,
    INEQUALITY_OPS,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Sym,
    get_base_symbol,
    get_free_symbols,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_call, as_indexed, as_moment, as_probability
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE, canonicalize_measure
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.analysis.views import get_subject, get_targets
from symbayes.model_finder.search.relations import is_infinity


def iter_spuriousness_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield the reasons why a counterexample to a claim of `rv_table` may be spurious."""
    yield from _iter_aggregate_reasons(rv_table)
    yield from _iter_random_index_reasons(rv_table)
    for node in rv_table.nodes:
        yield from _iter_notation_reasons(rv_table, node)
        if is_op(node, "deriv", "hessian", "limit"):
            yield from _iter_derivative_reasons(rv_table, node)
        if is_op(node, *INEQUALITY_OPS):
            left, right = map(rv_table.find_variable, node.args)
            if left == right and left in rv_table.continuous_families:
                yield f"{node} compares values of a density that is modelled at a few points only"
    for subject, _, body, *_ in rv_table.symbol_table.context.definitions:
        if is_op(body, *DISTRIBUTION_OPS) and rv_table.measures.get_probabilities(canonicalize_measure(subject)):
            yield f"it is not stated that {canonicalize_measure(subject)} is the density of {subject}"
    default_symbols = [
        measure for measure, canonical_measure in rv_table.measures.items() if canonical_measure == DEFAULT_MEASURE
    ]
    if any(map(rv_table.measures.get_parameters, default_symbols)) and not all(
        measure.args for measure in default_symbols
    ):
        yield "it is not stated whether a distribution written without its parameter depends on it"
    yield from (f"it is not stated whether {subject} is discrete" for subject in _iter_transformed_variables(rv_table))
    yield from _iter_mixed_entropy_reasons(rv_table)
    yield from _iter_unmodeled_equation_reasons(rv_table)


def _iter_unmodeled_equation_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield a reason for each assumed equation that constrains a claimed moment in a way that no space models."""
    moments = (node for claim in rv_table.symbol_table.claims for node in walk(claim) if is_op(node, *MOMENT_OPS))
    averaged_variables = {subject for node in moments for subject in iter_quantities(as_moment(node).body)}
    context = rv_table.symbol_table.context
    equations = (
        [
            equation
            for equation in context.select_assumptions(Equation, includes_quantified=False)
            if equation.op_name == "eq"
        ]
        if averaged_variables
        else []
    )
    for equation in (equation for equation in equations if equation.source in context.constraints):
        subject, value = equation.left, equation.right
        if not is_probabilistic(equation.source):
            if subject in averaged_variables and not rv_table.find_variable(subject) and rv_table.get_variables(value):
                yield f"{subject} is not modelled as the random variable that {equation.source} makes it"
        elif (
            is_op(subject, *MOMENT_OPS)
            and is_op(successor := as_moment(subject).body, "index")
            and is_op(as_indexed(successor).indices[-1], "add")
        ):
            # `E[Z_{n+1} | Z_n] = m Z_n` also determines `E[Z_n]`, by induction from a base case.
            has_base_case = any(
                get_base_symbol(other_equation.left) == get_base_symbol(successor)
                for other_equation in equations
                if other_equation != equation
            )
            if has_base_case and any(
                get_base_symbol(member) == get_base_symbol(successor) and member != successor
                for member in averaged_variables
            ):
                yield f"the assumption {equation.source} was not applied at every earlier index"


def iter_incompleteness_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield the reasons why a claim may be false although it holds in every sampled space."""
    if not any(node.name == "sum" for node, _ in rv_table.binders):
        yield from (
            f"it holds if {variable} is discrete, which is not assumed"
            for variable in _iter_transformed_variables(rv_table)
        )
    if rv_table.assumed_distributions and rv_table.features.has_inequality:
        yield "it was tested with one density only"
    yield from _iter_mixed_entropy_reasons(rv_table)


def _iter_mixed_entropy_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield a reason for each variable under both `h` and `H`, which the author distinguishes and a model does not."""
    entropies = [node for node in rv_table.nodes if is_op(node, "entropy")]
    discrete_variables = {
        variable for node in entropies if not is_density(node) for variable in rv_table.get_variables(get_targets(node))
    }
    for node in filter(is_density, entropies):
        if not discrete_variables.isdisjoint(rv_table.get_variables(get_targets(node))):
            yield f"{node} is a differential entropy, and the same variable also has a discrete one"


def iter_fixed_parameter_reasons(rv_table: RandomVariableTable, equations: Sequence[Expr]) -> Iterator[str]:
    """Yield a reason for each parameter of `equations` that a claim varies. A table for `P(A) = p` is solved once."""
    varied_symbols = (
        get_varied_symbols(node for claim in rv_table.symbol_table.claims for node in walk(claim))
        if equations
        else set()
    )
    for symbol in (symbol for equation in equations for symbol in iter_quantities(equation)):
        if symbol in varied_symbols and not rv_table.find_variable(symbol):
            yield f"the claim varies {symbol}, on which a partly specified distribution depends"


def iter_pointwise_reasons(rv_table: RandomVariableTable, assumptions: Sequence[Assumption]) -> Iterator[str]:
    """Yield a reason for each of `assumptions` that is probably meant for every value of one of its free symbols.

    Such a symbol is a threshold on both sides, as in `P(X > t) = P(Y > t)`, or occurs nowhere else, as in
    `E[X^n] = n!`. A table satisfies such an assumption at one value only.
    """
    probabilistic_assumptions = [
        formula
        for formula in rv_table.symbol_table.formulas[: len(rv_table.symbol_table.context.assumptions)]
        if is_probabilistic(formula)
    ]
    fixed_operands = {side for formula in probabilistic_assumptions if is_op(formula, "eq") for side in formula.args}
    mention_counts: Counter[Sym | None] = Counter(
        symbol for formula in probabilistic_assumptions for symbol in set(get_free_symbols(formula))
    )
    for statement in (assumption.statement for assumption in assumptions if len(assumption.statement.args) == 2):
        probabilistic_subterms = [
            node for atom in walk(statement) if is_op(atom, *PROBABILISTIC_OPS) for node in walk(atom)
        ]
        thresholds = {
            quantity
            for node in probabilistic_subterms
            if is_op(node, *INEQUALITY_OPS, "exp")
            for quantity in iter_quantities(node)
        }
        left, right = (set(iter_quantities(side, includes_probabilistic=True)) for side in statement.args)
        quantities = (
            left | right | {as_call(node).function for node in probabilistic_subterms if is_op(node, "call")}
        ).intersection(probabilistic_subterms)
        unmatched_symbols = {
            quantity
            for quantity in quantities
            if mention_counts.get(get_base_symbol(quantity)) == 1
            and get_base_symbol(quantity) not in rv_table.symbol_table.claim_symbols
        }
        if any(
            not rv_table.find_variable(quantity) and quantity not in rv_table.measures
            for quantity in (left & right & thresholds | unmatched_symbols) - fixed_operands
        ):
            yield f"the assumption {statement} was satisfied at one point only"


def _iter_transformed_variables(rv_table: RandomVariableTable) -> Iterator[Expr]:
    """Yield the functions of abstract variables under a `p`, whose density would need a Jacobian."""
    for item in (
        item
        for node in rv_table.symbol_table.probabilities
        if as_probability(node).measure == DEFAULT_MEASURE
        for item in as_probability(node).targets.args
    ):
        subject = get_subject(item)
        is_value = is_variable(subject) or (subject is not item and is_variable(as_binary(item).right))
        if (
            is_value
            and rv_table.find_variable(subject) is None
            and any(map(rv_table.is_tabular, rv_table.get_variables(subject)))
        ):
            yield subject


def _iter_aggregate_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield a reason for each `X`, bold `x`, `D` or barred `x` that may aggregate the variables `x_1, ..., x_n`."""
    variables = [
        family
        for family in rv_table.variable_by_family
        if family not in rv_table.value_aliases and family not in rv_table.symbol_table.events
    ]
    base_names = {symbol.base_name.lower() for symbol, index_count in variables if index_count}
    for symbol, index_count in rv_table.variable_by_family if base_names else ():
        is_item = (symbol, 0) in rv_table.symbol_table.marginal_variables and symbol.is_capital
        is_aggregate = symbol.base_name.lower() in base_names and (symbol.accent == "bar" or symbol.is_bold or is_item)
        if (
            not index_count
            and (is_aggregate or symbol.base_name in DATASET_BASE_NAMES)
            and rv_table.is_tabular(rv_table.variable_by_family[symbol, index_count])
        ):
            yield f"the relation of {symbol} to the indexed variables is not stated"


def _iter_random_index_reasons(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield a reason for each `x_J` under a moment or a probability that has a random `J` and may select an `x_i`.

    A model takes such a subscript for a label, as in `mu_X`.
    """
    table = rv_table.symbol_table
    if not table.shapes.labels:
        return
    members = [node for node in table.nodes if is_op(node, "index") and is_variable(node)]
    averaged_nodes = {subterm for node in table.nodes if is_op(node, *PROBABILISTIC_OPS) for subterm in walk(node)}
    indexed_families = {
        get_family(member) for member in members if table.shapes.labels.isdisjoint(as_indexed(member).indices)
    }
    for member in members:
        has_random_label = any(
            index in table.shapes.labels and table.is_random(index) for index in as_indexed(member).indices
        )
        if has_random_label and member in averaged_nodes and get_family(member) in indexed_families:
            yield f"{member} has a random index, which is not modelled"


def _iter_notation_reasons(rv_table: RandomVariableTable, node: Expr) -> Iterator[str]:
    first_operand = node.args[0] if node.args else node
    if is_op(node, "call") and _may_describe_distribution(rv_table, node):
        yield f"it is not stated whether {first_operand} describes the distribution of a variable"
    if (
        is_op(node, "call")
        and rv_table.symbol_table.random_families
        and any(is_op(subterm, "given") for subterm in as_call(node).arguments)
    ):
        yield f"it is not stated whether {node} is a conditional distribution of its variables"
    if (
        is_op(node, "call")
        and first_operand in rv_table.measures
        and not rv_table.symbol_table.context.find_definition(node)
    ):
        yield f"{first_operand} is used both as a distribution and as a function"
    if (
        is_op(node, "index")
        and first_operand in rv_table.measures
        and node not in rv_table.measures
        and not rv_table.measures.find_entry_sum(first_operand)
    ):
        divergences = (candidate for candidate in rv_table.nodes if is_op(candidate, "kl", "cross_entropy", "entropy"))
        yield from (
            f"the relation of {node} to the distribution {first_operand} is not stated"
            for divergence in divergences
            if first_operand in walk(divergence)
        )
    if (
        is_op(node, "sim", "eq")
        and rv_table.symbol_table.is_event(first_operand)
        and not rv_table.symbol_table.denotes_event(as_binary(node).right)
    ):
        yield f"{first_operand} is used both as an event and as a random variable"


def _may_describe_distribution(rv_table: RandomVariableTable, call: Expr) -> bool:
    """Return whether the undefined `call`, such as `f(x)` or `F(x)`, may denote a density, a CDF or an entropy."""
    function = get_base_symbol(call)
    variables = list(map(rv_table.find_variable, as_call(call).arguments))
    base_names = DISTRIBUTION_FUNCTION_BASE_NAMES | {DEFAULT_MEASURE.base_name}
    if all(variable in rv_table.declared_families for variable in variables):
        base_names |= ENTROPY_BASE_NAMES
    elif all(variables):
        base_names |= set(filter(str.isupper, ENTROPY_BASE_NAMES))
    if function is None or function.base_name not in base_names or not rv_table.symbol_table.random_families:
        return False
    probabilistic_subterms = (
        subterm for node in rv_table.nodes if is_op(node, *MOMENT_OPS, "prob") for subterm in walk(node)
    )
    return not any(subterm == function for subterm in probabilistic_subterms)


def _iter_derivative_reasons(rv_table: RandomVariableTable, node: Expr) -> Iterator[str]:
    body, symbol = node.args[1::-1] if is_op(node, "limit") else node.args
    if not is_variable(symbol) or (is_op(node, "limit") and is_infinity(as_binder(node).domain)):
        return
    variable = rv_table.find_variable(symbol)
    probabilities = [subterm for subterm in walk(body) if is_op(subterm, "prob")]
    comparisons = (
        subterm for probability in probabilities for subterm in walk(probability) if is_op(subterm, *INEQUALITY_OPS)
    )
    if any(
        symbol in walk(subterm) and any(map(rv_table.is_tabular, rv_table.get_variables(subterm)))
        for subterm in comparisons
    ):
        yield f"{node} needs a smooth CDF; state the distribution of its variable"
    if rv_table.is_tabular(variable) and probabilities:
        enclosing_nodes = [
            enclosing_node
            for enclosing_node in rv_table.nodes
            if is_op(enclosing_node, "integral", *MOMENT_OPS) and node in walk(enclosing_node)
        ]
        for enclosing_node in enclosing_nodes:
            varied_variables = (
                [as_binder(enclosing_node).variable]
                if is_op(enclosing_node, "integral")
                else _get_averaged_variables(rv_table, enclosing_node)
            )
            if variable in map(rv_table.find_variable, varied_variables):
                yield "a density is modelled at a few points only, so it cannot be integrated by parts"


def _get_averaged_variables(rv_table: RandomVariableTable, moment: Expr) -> list[Expr]:
    subscript = as_moment(moment).subscript
    if is_op(subscript, "prob", "sim"):
        return list(iter_quantities(get_targets(subscript)))
    variables = [
        variable
        for variable in iter_quantities(moment, includes_probabilistic=True)
        if get_family(variable) in rv_table.random_families
    ]
    return [
        *variables,
        *(
            variable
            for probability in rv_table.measures.get_probabilities(subscript)
            for variable in iter_quantities(get_targets(probability))
        ),
        *([subscript] if isinstance(subscript, Sym) and subscript.base_name != "θ" else []),
    ]
