"""Detect posterior formulas that hold only on a support that the observation truncates."""

from collections.abc import Iterator

from symbayes.analysis import Context
from symbayes.distributions import find_distribution
from symbayes.expr import (
    INEQUALITY_OPS,
    Expr,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_operands,
    is_op,
    walk,
)
from symbayes.expr.views import as_binary, as_probability


def iter_unstated_truncations(claim: Expr, context: Context) -> Iterator[str]:
    """Yield each reason why a posterior formula in `claim` is false outside bounds that `context` does not state.

    `x | θ ~ U(0, θ)` implies `x ≤ θ` in every model and proof, so no check covers smaller `θ`, where `p(θ | x)` is 0.
    """
    relations = get_operands(claim, "chain")
    if not all(is_op(relation, "eq", "propto") for relation in relations):
        return
    posterior, formula = as_binary(relations[0]).left, as_binary(relations[-1]).right
    if not is_op(posterior, "prob") or contains_op(formula, "prob", "pdf", "indicator", "cases"):
        return
    targets, observed_symbols = (set(get_free_symbols(side)) for side in as_probability(posterior).sides)
    for statement in (node for assumption in context.assumptions for node in walk(assumption) if is_op(node, "sim")):
        variable, distribution, _ = statement.args
        instance = find_distribution(distribution)
        support = instance.support if instance else None
        if not support or observed_symbols.isdisjoint(get_free_symbols(variable)):
            continue
        for parameter in (symbol for symbol in get_free_symbols(support) if symbol in targets):
            if not _is_bounded_by_variable(parameter, context):
                yield (
                    f"it holds only where {get_base_symbol(variable) or variable} is in {support}, and"
                    f" {posterior} is 0 for other {parameter}: add an indicator, or assume that bound"
                )


def _is_bounded_by_variable(parameter: Sym, context: Context) -> bool:
    compared_symbols = (
        get_free_symbols(node)
        for assumption in context.assumptions
        for node in walk(assumption)
        if is_op(node, *INEQUALITY_OPS)
    )
    return any(parameter in symbols and len(symbols) > 1 for symbols in compared_symbols)
