"""Instantiate an assumption with a free index, which holds for every value of that index."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from flint import fmpq

from symbayes.expr import Expr, Sym, get_free_symbols, is_op, walk
from symbayes.expr.views import as_indexed, split_quantifier
from symbayes.model_finder.semantics.scalars import Value, is_infinite
from symbayes.model_finder.semantics.sets import IntegerRange, list_members
lazy from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
lazy from symbayes.model_finder.semantics.model import Model, VariableKey

MAX_MODELED_MEMBERS = 5
"""The number of members of an unbounded family that are modelled."""


def list_quantified_indices(analysis: ProblemAnalysis, assumption: Expr) -> list[Sym]:
    """Return the symbols over which `assumption` is universally quantified."""
    statement, conditions = split_quantifier(assumption)
    memberships = (condition.args for condition in conditions if is_op(condition, "in"))
    ranged_symbols = [member for member, domain in memberships if is_op(domain, "range", "set", "naturals")]
    indices = [index for node in walk(statement) if is_op(node, "index", "entry") for index in as_indexed(node).indices]
    index_symbols = {*analysis.domains.indices, *analysis.variables.indexing_sizes}
    used_symbols = {symbol for index in indices for symbol in get_free_symbols(index) if symbol in index_symbols}
    return [
        symbol
        for symbol in get_free_symbols(assumption)
        if symbol in ranged_symbols or (symbol in used_symbols and symbol not in analysis.variables.definitions)
    ]


def iter_instances(
    model: Model, assumption: Expr, fixed_values: Mapping[VariableKey, Value] | None = None
) -> Iterator[Expr]:
    """Yield the statement of `assumption` with its free indices bound to each combination that meets its conditions.

    Each variable in `fixed_values` takes only its value in that mapping.
    """
    analysis = model.analysis
    if assumption not in analysis.quantified_indices:
        analysis.quantified_indices[assumption] = list_quantified_indices(analysis, assumption)
    variables = analysis.quantified_indices[assumption]
    statement, conditions = split_quantifier(assumption)
    if not variables and not conditions and not fixed_values:
        yield statement
        return
    conditions += tuple(condition for condition, indices in analysis.index_conditions if indices <= set(variables))
    fixed_values = fixed_values or {}
    keys = [(variable,) for variable in variables if (variable,) not in fixed_values]
    for values in product(*(_list_index_values(model, variable, assumption, conditions) for (variable,) in keys)):
        with model.bind_values({**fixed_values, **dict(zip(keys, values, strict=True))}):
            if all(map(model.is_true, conditions)):
                yield statement


def _list_index_values(model: Model, variable: Sym, assumption: Expr, conditions: Sequence[Expr]) -> list[Value]:
    domains, shapes = model.analysis.domains, model.analysis.shapes
    memberships = (condition.args for condition in conditions if is_op(condition, "in"))
    regions = [model.evaluate_expr(domain) for member, domain in memberships if member == variable]
    if regions:
        region = regions[0]
    elif shapes.infer_index_range(variable, assumption) or domains.sum_lengths:
        region = domains.get_index_range(model, variable, assumption)
    else:
        used_members = (node for node in walk(assumption) if is_op(node, "index"))
        first_index = min(
            (model.analysis.variables.get_first_index(as_indexed(node).base) for node in used_members), default=1
        )
        has_negative_shift = any(
            is_op(subterm, "neg") for node in walk(assumption) if is_op(node, "index") for subterm in walk(node)
        )
        region = IntegerRange(
            fmpq(first_index + has_negative_shift),
            fmpq(max([MAX_MODELED_MEMBERS, *map(model.evaluate_integer, shapes.sizes)])),
        )
    if type(region) is IntegerRange and is_infinite(region.last):
        region = IntegerRange(region.first, region.first + MAX_MODELED_MEMBERS)
    return list(list_members(region))
