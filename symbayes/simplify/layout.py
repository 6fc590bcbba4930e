"""Build the tree of a monomial: the order of its factors, and which of them go into the fraction."""

from collections.abc import Iterable
from fractions import Fraction

from symbayes.expr import (
    ONE,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_number,
    make_op,
    mul,
    serialize,
    walk,
)
from symbayes.expr.arithmetic import get_terms, remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.simplify.additions import BIG_OPERATORS, EULER_NUMBER, negate_terms
from symbayes.simplify.cost import get_cost

type Powers = dict[Expr, Expr]
"""The exponent of each base."""

_PREFIX_OPS = ("sum", "prod", "integral", "expect", "deriv")
_SOURCE_LAYOUT_RANKS = {
    "pi": 0,
    **dict.fromkeys(("exp", "log", "sin", "cos", "sqrt"), 2),
    "delta": 3,
    **dict.fromkeys(_PREFIX_OPS, 4),
    "deriv": 5,
}
_SORTED_LAYOUT_RANKS = {
    "pi": -1,
    "binom": 2,
    "e": 4,
    "sqrt": 4,
    "log": 5,
    "digamma": 5,
    **dict.fromkeys(BIG_OPERATORS, 6),
}
_MAX_SUPERSCRIPT_COST = 7


def build_source_layout(coefficient: Fraction, powers: Powers, arrays: tuple[Expr, ...]) -> Expr:
    """Return the product in the style of an objective or a derivative: `1/2 (y - t)^2`.

    Variables precede groups, functions and sums. Factors of the same kind keep their order in `powers`.
    """
    ordered_powers = sorted(powers.items(), key=lambda item: _get_source_rank(item[0], powers))
    numerator, denominator = _split_powers(ordered_powers)
    has_arrays_or_derivatives = bool(arrays) or any(map(has_derivative, numerator))
    is_fraction = bool(denominator) or coefficient.denominator != 1
    outside_factors = [
        factor
        for factor in numerator
        if is_fraction and _is_outside_fraction(factor, denominator, has_arrays_or_derivatives)
    ]
    inside_factors = [factor for factor in numerator if factor not in outside_factors]
    if arrays and (dot_products := [factor for factor in (*inside_factors, *outside_factors) if is_op(factor, "mul")]):
        # Without parentheses, a dot product would merge with the arrays that it multiplies.
        other_powers = {base: exponent for base, exponent in powers.items() if base not in dot_products}
        scalar = build_source_layout(abs(coefficient), other_powers, ())
        product: Expr = Op("mul", (*(get_operands(scalar, "mul") if scalar != ONE else ()), *dot_products, *arrays))
    else:
        fraction = _build_fraction(abs(coefficient), inside_factors, denominator)
        product = mul(*([] if fraction == ONE else [fraction]), *outside_factors, *arrays)
    return -product if coefficient < 0 else product


def build_sorted_layout(coefficient: Fraction, powers: Powers, arrays: tuple[Expr, ...]) -> Expr:
    """Return the product in the style of a closed form: `n (n + 1) / 2`, one fraction with sorted variables."""
    ordered_powers = sorted(powers.items(), key=lambda item: _get_sorted_rank(item[0], powers))
    numerator, denominator = _split_powers(ordered_powers)
    outside_factors = [
        factor
        for factor in numerator
        if is_op(factor, *BIG_OPERATORS)
        or (is_op(factor, "exp") and contains_op(factor, "div"))
        or (is_op(factor, "log") and not denominator)
    ]
    fraction = _build_fraction(
        abs(coefficient), [factor for factor in numerator if factor not in outside_factors], denominator
    )
    product = remove_redundancy(mul(fraction, *outside_factors, *arrays))
    return -product if coefficient < 0 else product


def make_exponential(exponent: Expr) -> Expr:
    """Return `e^exponent`, spelled `exp(exponent)` if the exponent is too long for a superscript."""
    spelling = "e" if get_cost(exponent) <= _MAX_SUPERSCRIPT_COST else "exp"
    return EULER_NUMBER if exponent == ONE else make_op("exp", exponent, spelling=spelling)


def get_variable_rank(variable: Expr) -> tuple[int, str]:
    """Return the sort key of `variable`: coefficients and counts first, then Greek letters, then all other letters."""
    text = serialize(get_base_symbol(variable) or variable) + serialize(variable)
    return 0 if text[0] in "abcnr" else 2 if text[0].isascii() else 1, text


def has_derivative(expr: Expr) -> bool:
    return contains_op(expr, "deriv", "hessian")


def _split_powers(powers: Iterable[tuple[Expr, Expr]]) -> tuple[list[Expr], list[Expr]]:
    """Return the factors of the numerator, and those of the denominator with their exponents negated."""
    numerator: list[Expr] = []
    denominator: list[Expr] = []
    for base, exponent in powers:
        if base == EULER_NUMBER:
            numerator.append(make_exponential(exponent))
        elif all(is_op(term, "neg") for term in get_terms(exponent)) and not (
            is_op(exponent, "add") and contains_op(base, "add")
        ):
            denominator.append(_make_power(base, negate_terms(exponent)))
        else:
            numerator.append(_make_power(base, exponent))
    return numerator, denominator


def _make_power(base: Expr, exponent: Expr) -> Expr:
    if exponent == ONE:
        return base
    value = get_rational(exponent)
    if is_op(base, "sqrt") and value is not None and value % 2 == 0:
        return _make_power(get_operand(base), make_number(value / 2))
    return make_op("sqrt", base) if value == Fraction(1, 2) else base**exponent


def _build_fraction(magnitude: Fraction, numerator: list[Expr], denominator: list[Expr]) -> Expr:
    dividend = mul(*([Num(magnitude.numerator)] if magnitude.numerator != 1 else []), *numerator)
    divisor = mul(*([Num(magnitude.denominator)] if magnitude.denominator != 1 else []), *denominator)
    return dividend if divisor == ONE else dividend / divisor


def _get_source_rank(base: Expr, powers: Powers) -> tuple[int, bool]:
    """Rank `base` by its kind. A group that contains another factor follows it, as in `y (1 - y)`."""
    if not isinstance(base, Op):
        return int(not isinstance(base, Sym) or bool(base.accent)), False
    is_complement = base.name == "add" and any(node in powers for node in walk(base)[1:])
    return _SOURCE_LAYOUT_RANKS.get(base.name, 1), is_complement


def _get_sorted_rank(base: Expr, powers: Powers) -> tuple[int, tuple[int, str], tuple[int, str]]:
    """Rank variables first, each with its groups as in `n (n - 1)`; then other groups, functions and powers."""
    if isinstance(base, Op) and base.name in _SORTED_LAYOUT_RANKS:
        return _SORTED_LAYOUT_RANKS[base.name], (0, ""), (0, "")
    if get_rational(powers[base]) is None:
        return 1 if isinstance(base, Num) else 3, (-1, ""), (0, "")
    if not (variables := get_free_variables(base)):
        return -2, (0, ""), (0, "")
    factor_variables = [
        variable for variable in variables if variable in powers and get_rational(powers[variable]) is not None
    ]
    if factor_variables and (is_variable(base) or (is_op(base, "add") and len(variables) == 1)):
        return 0, get_variable_rank(factor_variables[0]), (count_nodes(base), serialize(base))
    return 1, (0, ""), (0, "")


def _is_outside_fraction(factor: Expr, divisors: list[Expr], has_arrays_or_derivatives: bool) -> bool:
    """Return whether `factor` is written after the fraction rather than in its numerator."""
    if has_derivative(factor):
        return True
    if is_op(factor, "exp") and has_arrays_or_derivatives and all(count_nodes(divisor) < 4 for divisor in divisors):
        return True
    if not divisors:
        return is_op(factor, *_PREFIX_OPS, "exp", "add", "pow", "log", "call", "trace", "mul")
    return is_op(factor, *_PREFIX_OPS) and not any(
        is_op(node, *_PREFIX_OPS) for divisor in divisors for node in walk(divisor)
    )
