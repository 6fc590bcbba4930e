"""Evaluate and cancel factorials, binomial coefficients, and gamma and beta functions."""

import math
from fractions import Fraction
from itertools import permutations

from symbayes.expr import (
    ONE,
    TWO,
    ZERO,
    Expr,
    Num,
    Op,
    contains_op,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.simplify.additions import simplify_additions
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.monomial import simplify_parameter
from symbayes.simplify.polynomial import MAX_POLYNOMIAL_DEGREE, make_falling_factorial

_MAX_FACTORIAL_ARGUMENT = 30


_MAX_BINOMIAL_VALUE = 10**40


def fold_constants(expr: Expr) -> Expr:
    """Evaluate factorials, binomial coefficients and special functions of small numerals."""

    def fold_node(node: Expr) -> Expr:
        match node:
            case Op("entry", (Op("transpose", (Op("tuple", items),)), Num(entry_index))) if not contains_op(
                node, "seq"
            ):
                return items[int(entry_index) - 1] if 0 < entry_index <= len(items) else node
        if is_op(node, "abs", "max", "min"):
            return _fold_comparison(node)
        if not is_op(node, "factorial", "binom", "gamma", "beta", "arctan", "normal_cdf"):
            return node
        values = [get_rational(simplify_expr(arg)) for arg in node.args]
        if (
            is_op(node, "gamma")
            and (value := values[0])
            and value.denominator == 2
            and 0 < value < MAX_POLYNOMIAL_DEGREE
        ):
            return simplify_additions(
                make_number(math.prod((value - n for n in range(1, int(value) + 1)), start=Fraction(1)))
                * make_op("sqrt", make_op("pi"))
            )
        match (
            getattr(node, "name", ""),
            *(None if item is None or item % 1 or item < 0 else int(item) for item in values),
        ):
            case "factorial", int(n) if n <= _MAX_FACTORIAL_ARGUMENT:
                return Num(math.factorial(n))
            case "gamma", int(n) if 0 < n <= _MAX_FACTORIAL_ARGUMENT:
                return Num(math.factorial(n - 1))
            case "beta", int(a), int(b) if a and b and a + b <= _MAX_FACTORIAL_ARGUMENT:
                return make_number(Fraction(1, (a + b - 1) * math.comb(a + b - 2, a - 1)))
            case "binom", int(n), int(k) if min(k, n - k) < 500 and math.comb(n, k) < _MAX_BINOMIAL_VALUE:
                return Num(math.comb(n, k))
            case "binom", _, 0 | 1 as k:
                return node.args[0] if k else ONE
            case "arctan", 0:
                return ZERO
            case "arctan", 1:
                return make_op("pi") / 4
            case "normal_cdf", 0:
                return ONE / TWO
        return node

    return rewrite_bottom_up(expr, fold_node)


def _fold_comparison(node: Expr) -> Expr:
    """Evaluate the `abs`, `max` or `min` `node` if all its operands are numbers."""
    operands = [simplify_additions(operand) for operand in node.args]
    values = [value for operand in operands if (value := get_rational(operand)) is not None]
    if len(values) < len(operands):
        return node
    if is_op(node, "abs"):
        return make_number(abs(values[0]))
    return operands[values.index(max(values) if is_op(node, "max") else min(values))]


def rewrite_beta_as_gammas(node: Expr) -> Expr:
    """Return `B(a, b)` as `Γ(a) Γ(b) / Γ(a + b)`, and any other `node` unchanged."""
    match node:
        case Op("beta", (a, b)):
            return make_op("gamma", a) * make_op("gamma", b) / make_op("gamma", simplify_parameter(a + b))
    return node


def reduce_gammas(expr: Expr) -> Expr:
    """Express each gamma function by the lowest one in `expr` whose argument differs by an integer."""
    arguments = [get_operand(node) for node in walk(expr) if is_op(node, "gamma")]

    def reduce_gamma(node: Expr) -> Expr:
        if not is_op(node, "gamma"):
            return node
        offsets = ((get_rational(simplify_parameter(get_operand(node) - argument)), argument) for argument in arguments)
        offset, lowest_argument = max(
            ((offset, item) for offset, item in offsets if offset is not None and not offset % 1),
            key=lambda item: item[0],
        )
        rising_factors = (simplify_additions(lowest_argument + make_number(n)) for n in range(int(offset)))
        return mul(*rising_factors, make_op("gamma", lowest_argument)) if offset <= MAX_POLYNOMIAL_DEGREE else node

    return remove_redundancy(rewrite_bottom_up(expr, reduce_gamma))


def reduce_binomials(expr: Expr) -> Expr:
    """Express one `binom(a + n, b + n)` in `expr` by a `binom(a, b)` that also occurs, so that they can cancel."""
    for higher_binomial, lower_binomial in permutations([node for node in walk(expr) if is_op(node, "binom")], 2):
        upper_offset, lower_offset = (
            get_rational(simplify_parameter(a - b))
            for a, b in zip(higher_binomial.args, lower_binomial.args, strict=True)
        )
        if (
            upper_offset == lower_offset
            and (degree := upper_offset)
            and 0 < degree <= MAX_POLYNOMIAL_DEGREE
            and not degree % 1
        ):
            numerator, denominator = (
                make_falling_factorial(argument, int(degree)) for argument in higher_binomial.args
            )
            return substitute(expr, {higher_binomial: numerator / denominator * lower_binomial})
    return expr
