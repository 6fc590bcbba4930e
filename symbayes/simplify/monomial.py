"""`Monomial`: a product, decomposed so that its factors can be cancelled, selected and reordered."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from math import isqrt

from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    add,
    contains_op,
    count_nodes,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_number,
    make_op,
    mul,
    normalize_bound_variables,
    rewrite_bottom_up,
    serialize,
    walk,
)
from symbayes.expr.arithmetic import MINUS_ONE
from symbayes.expr.views import get_operand
from symbayes.simplify.additions import EULER_NUMBER, negate_terms, simplify_additions
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.cost import get_cost
from symbayes.simplify.layout import Powers, build_sorted_layout, build_source_layout, get_variable_rank
from symbayes.simplify.local import MAX_FOLDED_BIT_COUNT
from symbayes.simplify.rearrangement import expand_expr, factor_expr
from symbayes.simplify.scope import Scope

_MAX_DISTRIBUTED_EXPONENT = 9
"""The maximum `n` for which `(2 x)^n` is distributed over its factors. The limit keeps the coefficient short."""


@dataclass(frozen=True)
class Monomial:
    """A coefficient times powers of scalars times an ordered product of arrays. `x^T y` counts as one scalar."""

    coefficient: Fraction = Fraction(1)
    powers: Powers = field(default_factory=dict)
    arrays: tuple[Expr, ...] = ()

    @classmethod
    def from_base(cls, base: Expr) -> Monomial:
        """Return the scalar `base` as a single factor."""
        return cls(powers={base: ONE})

    @classmethod
    def from_expr(cls, expr: Expr, scope: Scope) -> Monomial:
        """Decompose `expr` into arrays and integer powers of scalars. `e^x`, `x^a` and roots are single factors."""
        match expr:
            case Num(value):
                return cls(value)
            case Op("zeros"):
                return cls(Fraction(0))
            case Op("neg", (operand,)):
                return -cls.from_expr(operand, scope)
            case Op("div", (numerator, denominator)):
                divisor = cls.from_expr(denominator, scope)
                if divisor.coefficient and not divisor.arrays:
                    return cls.from_expr(numerator, scope) / divisor
            case Op("mul", factors):
                return multiply_monomials((cls.from_expr(factor, scope) for factor in factors), scope)
        if not scope.is_scalar(expr):
            return cls(arrays=(expr,))
        match expr:
            case Op("pow", (base, exponent)) if (degree := get_rational(exponent)) is not None and not degree % 1:
                root = cls.from_expr(base, scope)
                if root.coefficient and (abs(root.coefficient) == 1 or abs(degree) <= _MAX_DISTRIBUTED_EXPONENT):
                    return root ** int(degree)
        return cls.from_base(expr)

    @classmethod
    def from_scalar(cls, expr: Expr) -> Monomial:
        """Decompose the scalar `expr` into powers with any exponents, with every exponential as a power of `E`.

        A decimal is a base, so that it keeps its spelling.
        """
        match expr:
            case Num(value) if not expr.decimal_digit_count:
                return cls(value)
            case Op("neg", (operand,)):
                return -cls.from_scalar(operand)
            case Op("mul", factors):
                return cls.multiply_factors(map(cls.from_scalar, factors))
            case Op("div", (numerator, denominator)) if denominator != ZERO:
                return cls.from_scalar(numerator) / cls.from_scalar(denominator)
            case Op("exp", (exponent,)):
                return cls(powers={EULER_NUMBER: exponent})
            case Op("pow", (base, exponent)):
                return cls.from_scalar(base) ** exponent
            case Op("sqrt", (operand,)):
                return cls.from_scalar(operand)._take_square_root()
        return cls.from_base(expr)

    @classmethod
    def multiply_factors(cls, items: Iterable[Monomial]) -> Monomial:
        return reduce(cls.__mul__, items, cls())

    def __neg__(self) -> Monomial:
        return Monomial(-self.coefficient, self.powers, self.arrays)

    def __mul__(self, other: Monomial) -> Monomial:
        coefficient, powers = self.coefficient * other.coefficient, dict(self.powers)
        for base, exponent in other.powers.items():
            known_base, sign = _find_like_base(base, exponent, powers)
            coefficient *= sign
            powers[known_base] = _add_exponents(powers[known_base], exponent) if known_base in powers else exponent
        return Monomial(coefficient, _drop_zero_exponents(powers), self.arrays + other.arrays)

    def __truediv__(self, other: Monomial) -> Monomial:
        """Divide by the scalar part of `other`."""
        return self * other**MINUS_ONE

    def __pow__(self, exponent: Expr | int) -> Monomial:
        """Raise the scalar part to `exponent`. A power of the coefficient is evaluated only if it is a short number."""
        exponent = make_number(exponent) if isinstance(exponent, int) else exponent
        powers = _drop_zero_exponents(
            {base: _multiply_exponents(old_exponent, exponent) for base, old_exponent in self.powers.items()}
        )
        degree, value = get_rational(exponent), self.coefficient
        bit_count = max(abs(value.numerator), value.denominator).bit_length() - 1
        is_defined = degree is not None and degree.denominator == 1 and (value or degree > 0)
        if degree is not None and is_defined and bit_count * abs(degree.numerator) < MAX_FOLDED_BIT_COUNT:
            return Monomial(value**degree.numerator, powers)
        numbers = {MINUS_ONE: exponent} if value < 0 else {}
        numbers |= {Num(abs(value.numerator)): exponent, Num(value.denominator): negate_terms(exponent)}
        return Monomial(powers=numbers).filter_factors(lambda base: base != ONE) * Monomial(powers=powers)

    def _take_square_root(self) -> Monomial:
        """Return the square root, evaluated only for a square number. Other monomials stay under the root, since
        `sqrt(s^2)` need not be `s`.
        """
        root = Fraction(isqrt(abs(self.coefficient.numerator)), isqrt(self.coefficient.denominator))
        if not self.powers and root**2 == self.coefficient:
            return Monomial(root)
        return Monomial.from_base(make_op("sqrt", self.sorted_expr))

    def filter_factors(self, predicate: Callable[[Expr], bool]) -> Monomial:
        """Return the scalar factors whose base satisfies `predicate`."""
        return Monomial(powers={base: exponent for base, exponent in self.powers.items() if predicate(base)})

    def select_base(self, base: Expr) -> Monomial:
        """Return the power of `base` alone."""
        return self.filter_factors(lambda candidate: candidate == base)

    def select_dependent_factors(self, variable: Expr) -> Monomial:
        """Return the scalar factors that have `variable` in their base or in their exponent."""
        return self.filter_factors(
            lambda base: has_free_variable(base, variable) or has_free_variable(self.powers[base], variable)
        )

    @cached_property
    def degrees(self) -> dict[Expr, Fraction]:
        """The numeric exponent of each base that has one. After `from_expr`, every exponent is numeric."""
        values = ((base, get_rational(exponent)) for base, exponent in self.powers.items())
        return {base: value for base, value in values if value is not None}

    @property
    def denominator(self) -> Monomial:
        powers = {base: make_number(-degree) for base, degree in self.degrees.items() if degree < 0}
        return Monomial(Fraction(self.coefficient.denominator), powers)

    @cached_property
    def expr(self) -> Expr:
        """The tree of the product, as `build_source_layout` arranges it."""
        return build_source_layout(self.coefficient, self.powers, self.arrays) if self.coefficient else ZERO

    @cached_property
    def sorted_expr(self) -> Expr:
        """The tree of the product, as `build_sorted_layout` arranges it."""
        return build_sorted_layout(self.coefficient, self.powers, self.arrays) if self.coefficient else ZERO


def multiply_monomials(items: Iterable[Monomial], scope: Scope) -> Monomial:
    """Multiply `items`, dropping identities, cancelling inverses and treating scalar-valued array
    products as scalars.
    """
    result = Monomial()
    for item in items:
        result *= item
    arrays: list[Expr] = []
    for array in result.arrays:
        if arrays and (arrays[-1] == array ** (-ONE) or array == arrays[-1] ** (-ONE)):
            arrays[-1] = make_op("identity")
        else:
            arrays.append(array)
    arrays = [array for array in arrays if not is_op(array, "identity")] or arrays[:1]
    runs, arrays = scope.partition_factors(arrays)
    for run in runs:
        result *= Monomial.from_base(mul(*run))
    return replace(result, arrays=tuple(arrays))


def has_free_variable(expr: Expr, variable: Expr) -> bool:
    return variable in get_free_variables(expr)


def simplify_parameter(expr: Expr) -> Expr:
    """Return the cheapest form of a parameter or an exponent."""
    if get_rational(expr := simplify_additions(expr)) is not None or not contains_op(expr, "add", "div"):
        return expr
    expanded_form, factored_form = simplify_expr(expr, rewrites=[expand_expr]), simplify_expr(factor_expr(expr))
    # Factoring an addition must save more than one node, since `a + b` is easier to compare than a product.
    should_factor = get_cost(factored_form) + is_op(expanded_form, "add") < get_cost(expanded_form)
    return rewrite_bottom_up(factored_form if should_factor else expanded_form, sort_operands)


def sort_operands(node: Expr) -> Expr:
    """Sort the operands of a product or a polynomial conventionally, avoiding a leading minus sign."""
    if is_op(node, "mul", "div") and not any(
        isinstance(subterm, Num) and subterm.decimal_digit_count for subterm in walk(node)
    ):
        ordered_product = Monomial.from_scalar(node).sorted_expr
        return ordered_product if get_cost(ordered_product) <= get_cost(node) + contains_op(node, "log") else node
    if not is_op(node, "add"):
        return node
    powers = [Monomial.from_scalar(term).powers for term in node.args]
    parts = list(node.args)
    if all(is_variable(base) and get_rational(power) for term in powers for base, power in term.items()):
        keys = [
            [
                *sorted(
                    (get_variable_rank(factor_base), -(get_rational(exponent) or 0))
                    for factor_base, exponent in term.items()
                ),
                ((3, ""), 0),
            ]
            for term in powers
        ]
        parts = [subterm for _, subterm in sorted(zip(keys, parts, strict=True), key=lambda pair: pair[0])]
    leading_term = next((subterm for subterm in parts if not is_op(subterm, "neg")), parts[0])
    parts.remove(leading_term)
    return add(leading_term, *parts)


def _find_like_base(base: Expr, exponent: Expr, powers: Powers) -> tuple[Expr, int]:
    """Return the key of `powers` that `base^exponent` merges with, or else `base`, and the sign that merging adds."""
    if base in powers or not isinstance(base, Op):
        return base, 1
    for known_base in powers:
        if not is_op(known_base, base.name) or len(known_base.args) != len(base.args):
            continue
        if _are_equal_bases(known_base, base):
            return known_base, 1
        if base.name == "add" and (degree := get_rational(exponent)) is not None and not degree % 1:
            negated_terms = (get_operand(term) if is_op(term, "neg") else -term for term in base.args)
            if Counter(known_base.args) == Counter(negated_terms):
                return known_base, -1 if degree % 2 else 1
    return base, 1


def _are_equal_bases(left: Expr, right: Expr) -> bool:
    """Return whether `left` and `right` differ only in term order, in `ln` for `log`, or in the index of a sum."""
    if count_nodes(left) != count_nodes(right):
        return False
    if is_op(left, "sum") and normalize_bound_variables(left) == normalize_bound_variables(right):
        return True
    return contains_op(left, "add", "log") and _sort_additions(left) == _sort_additions(right)


def _sort_additions(expr: Expr) -> Expr:
    """Return `expr` with the terms of each addition sorted, and without spellings."""
    if not isinstance(expr, Op) or not expr.args:
        return expr
    parts = map(_sort_additions, expr.args)
    return Op(expr.name, tuple(sorted(parts, key=serialize) if expr.name == "add" else parts))


def _drop_zero_exponents(powers: Powers) -> Powers:
    return {base: exponent for base, exponent in powers.items() if exponent != ZERO}


def _add_exponents(left: Expr, right: Expr) -> Expr:
    left_value, right_value = get_rational(left), get_rational(right)
    return (
        simplify_parameter(left + right)
        if left_value is None or right_value is None
        else make_number(left_value + right_value)
    )


def _multiply_exponents(left: Expr, right: Expr) -> Expr:
    left_value, right_value = get_rational(left), get_rational(right)
    if left_value is not None and right_value is not None:
        return make_number(left_value * right_value)
    if MINUS_ONE in (left, right):
        return negate_terms(left if right == MINUS_ONE else right)
    return right if left == ONE else left if right == ONE else simplify_additions(left * right)
