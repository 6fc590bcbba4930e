"""Flatten and rebuild sums and products. Grouping, signs, factors of 1 and terms of 0 need no proof step."""

from collections.abc import Iterable, Sequence

from symbayes.expr import (
    INFINITY,
    NEGATED_RELATIONS,
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    add,
    get_operands,
    is_op,
    make_conjunction,
    mul,
    rewrite_bottom_up,
)
from symbayes.expr.views import as_quotient, get_operand

MINUS_ONE = -ONE


def get_terms(expr: Expr) -> list[Expr]:
    """Return the terms of `expr`, flattening nested sums that are not negated."""
    if not is_op(expr, "add"):
        return [expr]
    return [term for operand in expr.args for term in get_terms(operand)]


def get_factors(expr: Expr) -> list[Expr]:
    """Return the factors of `expr` in order. A negation is the factor -1, and a denominator `b` is the factor `1/b`."""
    match expr:
        case Op("mul", args):
            return [factor for operand in args for factor in get_factors(operand)]
        case Op("neg", (inner_operand,)):
            return [MINUS_ONE, *get_factors(inner_operand)]
        case Op("div", (numerator, denominator)):
            return [
                *get_factors(numerator),
                *(ONE / operand for operand in get_operands(denominator, "mul") if operand != ONE),
            ]
    return [] if expr == ONE else [expr]


def is_divisor(factor: Expr) -> bool:
    return is_op(factor, "div") and as_quotient(factor).numerator == ONE


def is_infinite(bound: Expr) -> bool:
    return bound in (INFINITY, -INFINITY)


def is_difference(expr: Expr) -> bool:
    return is_op(expr, "add") and [is_op(term, "neg") for term in expr.args] == [False, True]


def build_product(items: Iterable[Expr]) -> Expr:
    """Return the product of `items` as one signed fraction. This is the inverse of `get_factors`."""
    items = list(items)
    numerator = mul(*(item for item in items if item != MINUS_ONE and not is_divisor(item)))
    denominator = [as_quotient(item).denominator for item in items if is_divisor(item)]
    unsigned_product = numerator / mul(*denominator) if denominator else numerator
    return -unsigned_product if items.count(MINUS_ONE) % 2 else unsigned_product


def combine_operands(name: str, items: Sequence[Expr]) -> Expr:
    """Return `items` joined by the operator `name`, which is `add`, `mul`, `and` or `or`."""
    if name == "mul":
        return build_product(items)
    return items[0] if len(items) == 1 else Op(name, tuple(items))


def remove_redundancy(expr: Expr) -> Expr:
    """Return `expr` without the nested groups, ones, zeros and double negations that substitution leaves."""
    return rewrite_bottom_up(expr, remove_node_redundancy)


def remove_node_redundancy(node: Expr) -> Expr:
    """Apply `remove_redundancy` to the root of `node` only."""
    match node:
        case Op("add", args) if any(operand == ZERO or is_op(operand, "add") for operand in args):
            return add(*(term for term in get_terms(node) if term != ZERO))
        case Op("mul", args) if any(operand == ONE or is_op(operand, "mul", "neg") for operand in args):
            return _build_signed_product(args)
        case Op("neg", (Op("neg", (inner_operand,)),)):
            return inner_operand
        case Op("not", (Op(name, sides),)) if name in NEGATED_RELATIONS:
            return Op(NEGATED_RELATIONS[name], sides)
        case Op("not", (Op("not", (inner_operand,)),)):
            return inner_operand
        case Op("neg", (Num(0),)):
            return ZERO
        case Op("div" | "pow", (inner_operand, right_operand)) if right_operand == ONE:
            return inner_operand
        case Op("div", (Op("neg", (numerator,)), denominator)) if numerator != ONE or not isinstance(denominator, Num):
            return -node.with_args((numerator, denominator))
        case Op("and", args) if any(is_op(operand, "and") for operand in args):
            return make_conjunction(
                *args, spelling=node.spelling or next(operand.spelling for operand in args if isinstance(operand, Op))
            )
        case Op("or", args) if any(is_op(operand, "or") for operand in args):
            return node.with_args(tuple(item for operand in args for item in get_operands(operand, "or")))
    return node


def _build_signed_product(args: tuple[Expr, ...]) -> Expr:
    negation_count = sum(is_op(operand, "neg") for operand in args)
    unsigned_factors = (get_operand(operand) if is_op(operand, "neg") else operand for operand in args)
    unsigned_product = mul(*(operand for operand in unsigned_factors if operand != ONE))
    return -unsigned_product if negation_count % 2 else unsigned_product
