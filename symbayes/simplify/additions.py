"""Simplify the additions that substitution leaves in bounds, parameters and exponents."""

from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    add,
    contains_op,
    get_rational,
    is_op,
    make_number,
    make_op,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.arithmetic import get_terms, remove_redundancy
from symbayes.expr.views import as_power, get_operand
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.cost import get_cost
from symbayes.simplify.rearrangement import expand_expr

EULER_NUMBER = Op("e")


BIG_OPERATORS = ("sum", "integral", "between")


def simplify_additions(expr: Expr) -> Expr:
    """Simplify `expr`, and remove the groups that substitution leaves: `n - (j + 1) + 1` becomes `n - j`."""

    def simplify_node(node: Expr) -> Expr:
        if not is_op(node, "add") or contains_op(node, *BIG_OPERATORS):
            return EULER_NUMBER if node == make_op("exp", ONE) else node
        node = simplify_expr(node)
        is_nested = any(is_op(subterm, "add", "div") for term in node.args for subterm in walk(term))
        node = min(expand_expr(node), node, key=get_cost) if is_op(node, "add") and is_nested else node
        has_leading_negation = is_op(node, "add") and [is_op(term, "neg") for term in node.args] == [True, False]
        return add(*reversed(node.args)) if has_leading_negation else node

    return simplify_expr(rewrite_bottom_up(simplify_expr(expr), simplify_node))


def simplify_additions_only(expr: Expr) -> Expr:
    """Simplify only the additions in `expr`, so that powers and numbers stay visible."""

    def simplify_node(node: Expr) -> Expr:
        return (
            simplify_additions(node)
            if is_op(node, "add") or (is_op(node, "pow") and as_power(node).exponent == ZERO)
            else node
        )

    return remove_redundancy(rewrite_bottom_up(expr, simplify_node))


def negate_terms(expr: Expr) -> Expr:
    """Return `-expr` with the sign distributed over its terms."""
    if (value := get_rational(expr)) is not None:
        return make_number(-value)
    return simplify_additions(remove_redundancy(add(*(-term for term in get_terms(expr)))))


def reverse_difference(difference: Expr) -> Expr:
    """Return `b - a` for the `difference` `a - b`."""
    minuend, negated_subtrahend = difference.args
    return get_operand(negated_subtrahend) - minuend


def distribute_negation(term: Expr) -> list[Expr]:
    """Return `[-a, -b]` for `-(a + b)`, and `[term]` if `term` is not a negation."""
    return [-subterm for subterm in get_terms(get_operand(term))] if is_op(term, "neg") else [term]
