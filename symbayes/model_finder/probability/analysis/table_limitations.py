"""Detect claims that finite tables cannot decide, even if they hold in every table."""

from collections.abc import Iterator
from math import log

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import Membership
from symbayes.expr import INEQUALITY_OPS, Expr, contains_op, get_operands, is_op, walk
from symbayes.expr.views import as_binder
from symbayes.model_finder.probability.analysis.constants import find_constants, get_largest_ratio
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.search.relations import is_infinity

MAX_MULTIVARIATE_SUPPORT_SIZE = 5
"""The approximate support size in a table of several variables. A larger bound on an entropy is never exceeded."""
MAX_TESTED_SUPPORT_SIZE = 100


def iter_table_limitations(rv_table: RandomVariableTable) -> Iterator[str]:
    """Yield the reasons why a claim of `rv_table` may be false although it holds for every small finite support."""
    abstract_families = {
        family
        for family in rv_table.variable_by_family.values()
        if rv_table.is_tabular(family) and family not in rv_table.symbol_table.events
    }
    if not abstract_families:
        return
    if rv_table.features.has_finiteness_claim:
        yield "finite distributions cannot show that a quantity is finite for every distribution"
    nodes = [node for claim in rv_table.symbol_table.claims for node in walk(claim)]
    if any(is_op(node, "limit") and _depends_on_tails(node) for node in nodes):
        yield "finite distributions cannot show that a limit is the same for every distribution"
    finite_variables = (
        membership.member
        for membership in rv_table.symbol_table.context.select_assumptions(Membership, includes_quantified=False)
        if is_op(membership.domain, "set", "range")
    )
    if abstract_families - set(map(rv_table.find_variable, finite_variables)) - rv_table.continuous_families and any(
        map(_needs_large_support, nodes)
    ):
        yield "only a distribution with a larger support than those tested could exceed the bound"


def _depends_on_tails(limit: Expr) -> bool:
    """Return whether `limit` is probabilistic, and does not follow from the continuity of a measure."""
    _, body, point = limit.args
    if not is_probabilistic(body):
        return False
    if is_infinity(point):
        return not is_op(body, "prob") or contains_op(body, "index")
    is_one_sided = is_op(point, "above", "below")
    return not is_one_sided and any(is_op(node, "prob") and contains_op(node, *INEQUALITY_OPS) for node in walk(body))


def _needs_large_support(relation: Expr) -> bool:
    if not is_op(relation, *INEQUALITY_OPS) or not is_probabilistic(relation):
        return False
    if contains_op(relation, "entropy", "mutual"):
        terms = (term for side in relation.args for term in get_operands(side, "add") if not is_probabilistic(term))
        return any(map(_exceeds_tested_entropy, terms))
    ratio = get_largest_ratio(find_constants([relation]))
    support_binders = (
        node for node in walk(relation) if is_op(node, "sum", "max_over") and is_op(as_binder(node).domain, "whole")
    )
    return bool(ratio > MAX_TESTED_SUPPORT_SIZE) and any(contains_op(node, "prob") for node in support_binders)


def _exceeds_tested_entropy(term: Expr) -> bool:
    limit = (
        MAX_MULTIVARIATE_SUPPORT_SIZE if contains_op(term, "log", "log_base") else log(MAX_MULTIVARIATE_SUPPORT_SIZE)
    )
    return any(float(constant) > limit for constant in find_constants([term]))
