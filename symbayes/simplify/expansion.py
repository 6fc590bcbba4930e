"""Elementary algebra in readable stages that preserve the order of operands."""

from collections.abc import Sequence
from itertools import product as cartesian_product
from math import prod

from symbayes.expr import ONE, ZERO, Expr, Num, Op, add, get_rational, is_op, rewrite_bottom_up
from symbayes.expr.arithmetic import (
    MINUS_ONE,
    build_product,
    get_factors,
    get_terms,
    is_divisor,
    remove_redundancy,
)
from symbayes.expr.views import as_power, as_quotient, get_operand
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.cost import get_cost
from symbayes.simplify.scope import Scope

MAX_EXPANDED_TERMS = 40


def distribute_products(expr: Expr, scope: Scope, *, expands_powers: bool = True) -> list[Expr]:
    """Return the terms of `expr` after distributing products, in source order. Return `[expr]` if there would be more
    than `MAX_EXPANDED_TERMS`.
    """
    match expr:
        case Op("add", parts):
            return [
                term for subterm in parts for term in distribute_products(subterm, scope, expands_powers=expands_powers)
            ]
        case Op("transpose", (operand,)) if (
            len(distributed_terms := distribute_products(operand, scope, expands_powers=expands_powers)) > 1
        ):
            return [_transpose_product(term, scope) for term in distributed_terms]
        case Op("transpose", (Op("mul") as operand,)):
            return [_transpose_product(operand, scope)]
        case Op("pow", (base, Num(exponent))) if (
            expands_powers and exponent in (2, 3, 4) and is_op(base, "add", "mul", "neg")
        ):
            items = [base] * int(exponent)
        case Op("mul" | "neg" | "div"):
            items = get_factors(expr)
        case _:
            return [expr]
    choices = [
        [item]
        if item == MINUS_ONE or is_op(item, "div")
        else distribute_products(item, scope, expands_powers=expands_powers)
        for item in items
    ]
    if prod(map(len, choices)) > MAX_EXPANDED_TERMS or (
        not is_op(expr, "pow") and [[item] for item in items] == choices
    ):
        return [expr]
    distributed_terms = [
        build_product(factor for subterm in selected_terms for factor in get_factors(subterm))
        for selected_terms in cartesian_product(*choices)
    ]
    scope.consume_budget(sum(len(term.args) for term in distributed_terms))
    return distributed_terms


def _transpose_product(term: Expr, scope: Scope) -> Expr:
    scalars, arrays = scope.partition_factors(get_factors(term))
    return build_product((*(item for run in scalars for item in run), *transpose_factors(arrays)))


def transpose_factors(arrays: Sequence[Expr]) -> list[Expr]:
    """Return the factors of the transpose of the product of `arrays`."""
    return [get_operand(item) if is_op(item, "transpose") else item.T for item in reversed(arrays)]


def collect_terms(items: list[Expr], scope: Scope) -> Expr:
    """Add `items`, collecting like terms at the index of their first occurrence."""
    groups: dict[Expr, list[Expr]] = {}
    for item in items:
        term = _simplify_product(item, scope) if _has_collectible_factors(item, scope) else item
        groups.setdefault(scope.get_canonical_key(build_product(_get_symbolic_factors(term))), []).append(term)
    collected_terms = (
        like_terms[0] if len(like_terms) == 1 else _add_like_terms(like_terms, scope) for like_terms in groups.values()
    )
    return add(*(term for term in collected_terms if term != ZERO))


def _get_symbolic_factors(term: Expr) -> list[Expr]:
    return [factor for factor in get_factors(term) if get_rational(factor) is None]


def _add_like_terms(like_terms: list[Expr], scope: Scope) -> Expr:
    numbers = (
        build_product(factor for factor in get_factors(term) if get_rational(factor) is not None) for term in like_terms
    )
    coefficient = simplify_expr(add(*numbers), scope.context)
    return (
        ZERO
        if coefficient == ZERO
        else build_product((*get_factors(coefficient), *_get_symbolic_factors(like_terms[0])))
    )


def _simplify_product(term: Expr, scope: Scope) -> Expr:
    """Collect the factors of `term`, as one fraction if any cancel."""
    simplified_term = simplify_expr(_distribute_powers(term, scope), scope.context)
    is_scalar_product = not scope.has_arrays and not any(
        is_op(factor, "sum", "integral") for factor in get_factors(simplified_term)
    )
    return (
        build_product(get_factors(simplified_term))
        if is_scalar_product and get_cost(simplified_term) < get_cost(term)
        else simplified_term
    )


def _distribute_powers(term: Expr, scope: Scope) -> Expr:
    """Rewrite `(a/n)^2` as `a^2/n^2`, so that its factors can cancel."""
    items: list[Expr] = []
    for item in get_factors(term):
        if (
            is_op(item, "pow")
            and is_op(as_power(item).base, "div", "mul")
            and isinstance(as_power(item).exponent, Num)
            and not scope.has_arrays
        ):
            base, power = item.args
            items += [
                ONE / as_quotient(subterm).denominator ** power if is_op(subterm, "div") else subterm**power
                for subterm in get_factors(base)
            ]
        else:
            items.append(item)
    return term if items == get_factors(term) else build_product(items)


def _has_collectible_factors(term: Expr, scope: Scope) -> bool:
    """Return whether `term` has several numbers, a zero, or a repeated factor."""
    items = [
        as_quotient(item).denominator if is_op(item, "div") else item for item in get_factors(term) if item != MINUS_ONE
    ]
    bases = [
        ONE if isinstance(item, Num) else scope.get_canonical_key(as_power(item).base if is_op(item, "pow") else item)
        for item in items
    ]
    return ZERO in items or len(set(bases)) < len(bases) or any(is_op(item, "pow", "div") for item in items)


def expand_and_collect_terms(expr: Expr, scope: Scope) -> Expr:
    """Expand `expr` and collect like terms, with the constants of each term first."""
    distributed_terms = distribute_products(expr, scope)
    if distributed_terms == get_terms(expr):
        return expr

    def get_factor_rank(factor: Expr) -> int:
        """Rank numbers, constants, random factors and means in this order: `2 c X E[X]`."""
        return 0 if get_rational(factor) is not None else 3 if is_op(factor, "expect") else 1 + scope.is_random(factor)

    def sort_factors(term: Expr) -> Expr:
        return (
            build_product(sorted(get_factors(term), key=get_factor_rank))
            if all(map(scope.is_scalar, get_factors(term)))
            else term
        )

    return collect_terms(list(map(sort_factors, distributed_terms)), scope)


def collect_and_cancel_terms(expr: Expr, scope: Scope) -> Expr:
    """Collect like terms and cancel common factors. Groups are expanded only where that is cheaper."""

    def simplify_node(node: Expr) -> Expr:
        if not is_op(node, "add", "mul", "div", "neg", "pow") or get_rational(node) == 0:
            return node
        candidates = [collect_terms(get_terms(node), scope)]
        if is_op(node, "add"):
            candidates += [
                collect_terms(distribute_products(node, scope, expands_powers=expands_powers), scope)
                for expands_powers in (False, True)
            ]
        return min(candidates, key=get_cost)

    return remove_redundancy(rewrite_bottom_up(expr, simplify_node))


def combine_fraction_terms(expr: Expr, scope: Scope) -> Expr:
    """Rewrite a sum of fractions as one fraction, without expanding."""
    term_divisors = [[item for item in get_factors(term) if is_divisor(item)] for term in get_terms(expr)]
    common_divisors = list({scope.get_canonical_key(item): item for items in term_divisors for item in items}.values())
    if (
        len(term_divisors) < 2
        or not common_divisors
        or scope.has_arrays
        or any(len(set(items)) < len(items) for items in term_divisors)
    ):
        return expr

    def scale_numerator(term: Expr, divisors: list[Expr]) -> Expr:
        missing_denominators = (
            as_quotient(item).denominator
            for item in common_divisors
            if not any(scope.are_ac_equal(item, divisor) for divisor in divisors)
        )
        return build_product((*(item for item in get_factors(term) if not is_divisor(item)), *missing_denominators))

    return build_product((add(*map(scale_numerator, get_terms(expr), term_divisors, strict=True)), *common_divisors))


def flatten_fraction(expr: Expr) -> Expr:
    """Rewrite `a / (b / c)` as `a c / b`, without cancelling."""
    items: list[Expr] = []
    for item in get_factors(expr):
        denominator_factors = get_factors(flatten_fraction(as_quotient(item).denominator)) if is_divisor(item) else None
        items += (
            [item]
            if denominator_factors is None
            else [
                as_quotient(subterm).denominator if is_divisor(subterm) else ONE / subterm
                for subterm in denominator_factors
            ]
        )
    return expr if items == get_factors(expr) else build_product(items)
