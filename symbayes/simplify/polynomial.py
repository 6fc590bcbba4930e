"""Sums of monomials, and polynomials in one variable."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from math import gcd, lcm

from symbayes.expr import ONE, ZERO, Expr, add, get_rational, is_op, make_number, make_op, mul
from symbayes.expr.arithmetic import get_terms, remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.layout import Powers, has_derivative
from symbayes.simplify.monomial import Monomial, has_free_variable, simplify_parameter
from symbayes.simplify.rearrangement import expand_expr
from symbayes.simplify.scope import Scope

MAX_POLYNOMIAL_DEGREE = 12


def split_monomials(expr: Expr, scope: Scope) -> list[Monomial]:
    """Return the terms of `expr`, flattening nested and negated additions."""
    if is_op(expr, "neg"):
        return [-term for term in split_monomials(get_operand(expr), scope)]
    if is_op(expr, "add"):
        return [term for subterm in expr.args for term in split_monomials(subterm, scope)]
    term = Monomial.from_expr(expr, scope)
    return [term] if term.coefficient else []


def collect_monomials(items: Iterable[Monomial], scope: Scope) -> list[Monomial]:
    """Add the coefficients of like terms among `items`, and drop those that cancel."""
    like_terms: dict[Expr, Monomial] = {}
    for term in items:
        key = scope.get_canonical_key(replace(term, coefficient=Fraction(1)).expr)
        first_term = like_terms.get(key, replace(term, coefficient=Fraction(0)))
        like_terms[key] = replace(first_term, coefficient=first_term.coefficient + term.coefficient)
    return [term for term in like_terms.values() if term.coefficient]


def add_monomials(items: Iterable[Monomial], scope: Scope) -> Expr:
    """Add `items`, collecting like terms. A simple `-a + b` is written `b - a`."""
    collected_terms = collect_monomials(items, scope)
    collected_terms[1:] = sorted(collected_terms[1:], key=lambda term: not (term.powers or term.arrays))
    collected_terms.sort(key=_is_scaled_identity)
    if len(collected_terms) == 2 and collected_terms[0].coefficient < 0 < collected_terms[1].coefficient:
        is_simple = not any(term.denominator.powers or has_derivative(term.expr) for term in collected_terms)
        collected_terms = collected_terms[::-1] if is_simple else collected_terms
    return add(*(term.expr for term in collected_terms))


def _is_scaled_identity(term: Monomial) -> bool:
    """Return whether `term` is the `c I` of `A + c I`."""
    return bool(term.powers) and term.arrays == (make_op("identity"),)


def compute_common_factor(items: Sequence[Monomial]) -> Monomial:
    """Return the greatest scalar that divides all `items`. A divisor counts only if every item has it."""
    coefficients = [term.coefficient for term in items]
    denominators = {coefficient.denominator for coefficient in coefficients}
    coefficient = Fraction(
        gcd(*(coefficient.numerator for coefficient in coefficients)),
        min(denominators) if len(denominators) == 1 else 1,
    )
    powers: Powers = {}
    for base in items[0].powers:
        exponents = [term.degrees.get(base, Fraction(0)) for term in items]
        if min(exponents) > 0 or max(exponents) < 0:
            powers[base] = make_number(min(exponents, key=abs))
    return Monomial(-coefficient if max(coefficients) < 0 else coefficient, powers)


def compute_common_denominator(items: Sequence[Monomial]) -> Monomial:
    """Return the least common multiple of the denominators of `items`."""
    result = Monomial(Fraction(lcm(*(term.coefficient.denominator for term in items))))
    for term in items:
        result *= Monomial(powers=(term * result).denominator.powers)
    return replace(result, coefficient=abs(result.coefficient))


def find_degree(power: Expr) -> int | None:
    """Return `power` as an integer from 0 to `MAX_POLYNOMIAL_DEGREE`, or `None`."""
    value = get_rational(power)
    return int(value) if value is not None and value.denominator == 1 and 0 <= value <= MAX_POLYNOMIAL_DEGREE else None


def get_coefficients(expr: Expr, variable: Expr) -> dict[int, Expr]:
    """Return the nonzero coefficients of `expr` in `variable` by descending degree, or an empty dict if `expr` is not a
    polynomial.
    """
    if expr == variable:
        return {1: ONE}
    if not has_free_variable(expr, variable):
        return {0: expr}
    coefficients_by_degree: dict[int, list[Expr]] = {}
    for term in map(Monomial.from_scalar, get_terms(expand_expr(expr))):
        degree, cofactor = (
            find_degree(term.powers.get(variable, ZERO)),
            term.filter_factors(lambda base: base != variable),
        )
        if degree is None or cofactor.select_dependent_factors(variable).powers:
            return {}
        coefficients_by_degree.setdefault(degree, []).append((Monomial(term.coefficient) * cofactor).sorted_expr)
    return {
        degree: simplify_parameter(add(*coefficients_by_degree[degree]))
        for degree in sorted(coefficients_by_degree, reverse=True)
    }


def find_linear_coefficients(expr: Expr, variable: Expr) -> tuple[Expr, Expr] | None:
    """Return the slope and the intercept of `expr`, or `None` if it is not linear in `variable`."""
    coefficients_by_degree = get_coefficients(expr, variable)
    return (
        (coefficients_by_degree[1], coefficients_by_degree.get(0, ZERO))
        if coefficients_by_degree and max(coefficients_by_degree) == 1
        else None
    )


def select_polynomial(monomial: Monomial, variable: Expr) -> Monomial:
    """Return the factors of `monomial` that are nonnegative integer powers of polynomials in `variable`."""
    return monomial.filter_factors(
        lambda base: (
            find_degree(monomial.powers[base]) is not None
            and has_free_variable(base, variable)
            and bool(get_coefficients(base, variable))
        )
    )


def make_falling_factorial(variable: Expr, degree: int, step: int = 1) -> Expr:
    """Return `k (k - 1) ...` with `degree` factors; `k (k + 1) ...` if `step` is -1, and a power if it is 0."""
    if not step:
        return simplify_expr(variable**degree)
    return mul(*(remove_redundancy(variable + make_number(-n * step)) for n in range(degree)))


def convert_to_factorial_basis(polynomial: Expr, variable: Expr, step: int) -> list[tuple[Expr, Expr]]:
    """Return `polynomial` as pairs of a coefficient and a falling factorial with the given `step`."""
    pairs = []
    for degree in reversed(
        range(max(coefficients_by_degree := get_coefficients(polynomial, variable), default=-1) + 1)
    ):
        if coefficients_by_degree.get(degree, ZERO) != ZERO:
            pairs.append((coefficients_by_degree[degree], make_falling_factorial(variable, degree, step)))
            if step and degree:
                polynomial = expand_expr(polynomial - mul(*pairs[-1]))
                coefficients_by_degree = get_coefficients(polynomial, variable)
    return pairs
