"""Simplify an evaluated derivative: collapse Kronecker deltas, and select the cheapest form."""

from collections.abc import Iterator
from functools import partial

from symbayes.expr import Expr, Op, count_nodes, is_op, substitute, walk
from symbayes.expr.views import as_binder, get_operand
from symbayes.proof import Derivation
from symbayes.simplify import factor_expr
from symbayes.simplify.cost import DERIVATIVE_WEIGHTS, get_cost
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.normalization import (
    expand_terms,
    factor_terms,
    is_addition,
    normalize_expr,
    rewrite_in_scope,
    sum_monomial,
)
from symbayes.simplify.polynomial import add_monomials, collect_monomials, split_monomials
from symbayes.simplify.scope import Scope
from symbayes.tactics.differentiation.known_values import substitute_assumed_value
from symbayes.tactics.messages import format_list, join_reasons, quote_expr
from symbayes.tactics.rewriting import try_rewrite_subterm

MAX_SIMPLIFIED_NODE_COUNT = 150
"""The maximum node count of a subterm for which alternative forms are generated."""


def collapse_deltas(derivation: Derivation) -> Derivation:
    """Reduce each sum over a Kronecker delta to the term that the delta selects."""
    selections: list[Expr] = []
    new_expr = rewrite_in_scope(
        derivation.current_expr, derivation.scope, partial(_collapse_sum, selections=selections)
    )
    if not selections:
        return derivation
    template = "the term with {} remains" if len(set(selections)) == 1 else "the terms with {} remain"
    reason = "Only " + template.format(format_list(map(quote_expr, selections)))
    return try_rewrite_subterm(derivation, normalize_expr(new_expr, derivation.scope), reason).group_steps(
        derivation, reason, "sum-delta", keeps_substeps=False
    )


def _collapse_sum(node: Op, scope: Scope, selections: list[Expr]) -> Expr:
    if node.name != "sum" or len(node.args) != 3:
        return node
    index, body, _ = node.args

    def is_index_delta(subterm: Expr) -> bool:
        return is_op(subterm, "delta") and index in subterm.args

    def has_index_delta(subterm: Expr) -> bool:
        return any(map(is_index_delta, walk(subterm)))

    def collapse_term(term: Monomial) -> Monomial:
        delta = next(filter(is_index_delta, term.powers), None)
        if delta is None:
            return sum_monomial(node, term, scope)
        selected_index = delta.args[delta.args[0] == index]
        selections.append(index.equals(selected_index))
        return Monomial.from_expr(substitute((term / term.select_base(delta)).expr, {index: selected_index}), scope)

    return (
        add_monomials(map(collapse_term, expand_terms(body, scope.enter_operand(node, 1), has_index_delta)), scope)
        if has_index_delta(body)
        else node
    )


def simplify_derivative(derivation: Derivation, *, is_final: bool = True) -> Derivation:
    """Rewrite to a cheaper form if there is one. Unless `is_final`, only forms in which terms cancel are considered."""
    derivation = substitute_assumed_value(derivation)
    reasons: list[str] = []

    def select_form(node: Op, scope: Scope) -> Expr:
        candidates = [(normalize_expr(form, scope), reason) for form, reason in _iter_candidates(node, scope, is_final)]
        cheapest_form, reason = min(
            [(node, ""), *candidates], key=lambda candidate: get_cost(candidate[0], DERIVATIVE_WEIGHTS)
        )
        reasons.append(reason)
        return cheapest_form

    new_expr = normalize_expr(
        rewrite_in_scope(derivation.current_expr, derivation.scope, select_form), derivation.scope
    )
    used_reasons = list(dict.fromkeys(filter(None, reasons)))
    return (
        try_rewrite_subterm(
            derivation, new_expr, join_reasons(used_reasons) if 0 < len(used_reasons) < 3 else "Simplify"
        )
        if get_cost(new_expr, DERIVATIVE_WEIGHTS) < get_cost(derivation.current_expr, DERIVATIVE_WEIGHTS)
        else derivation
    )


def _iter_candidates(node: Op, scope: Scope, is_final: bool) -> Iterator[tuple[Expr, str]]:
    """Yield alternative forms of `node`, each with its reason. Of forms with equal cost, the earliest is selected."""
    if node.name == "neg" and isinstance(inner_sum := get_operand(node), Op) and inner_sum.name == "sum":
        body = normalize_expr(-as_binder(inner_sum).body, scope.enter_operand(inner_sum, 1))
        if not is_op(body, "neg"):
            yield (
                inner_sum.with_args((as_binder(inner_sum).variable, body, *inner_sum.args[2:])),
                "Take the sign into the sum",
            )
    if (
        node.name not in ("add", "mul", "div")
        or count_nodes(node) > MAX_SIMPLIFIED_NODE_COUNT
        or not any(map(is_addition, walk(node)))
    ):
        return
    terms = split_monomials(node, scope)
    expanded_terms = [monomial for term in terms for monomial in expand_terms(term.expr, scope, is_addition)]
    collected_terms = collect_monomials(expanded_terms, scope)
    if is_final:
        yield factor_terms(terms, scope), "Take out the common factor"
    if is_final or len(collected_terms) < len(expanded_terms):
        second_action = (
            "collect like terms" if len(collected_terms) < len(expanded_terms) else "take out the common factor"
        )
        yield factor_terms(collected_terms, scope), f"Multiply out, and {second_action}"
        yield add_monomials(collected_terms, scope), "Multiply out"
    if is_final and scope.is_scalar(node) and any(term.denominator.powers for term in expanded_terms):
        yield factor_expr(node, scope.context), "Write it as one fraction"
