"""Recognise an irrational number that is known to hundreds of digits, so that it can be shown exactly."""

from collections.abc import Callable, Iterator
from fractions import Fraction

from flint import arb, ctx

from symbayes.expr import ONE, Expr, Op, add, make_number, make_op, mul
from symbayes.model_finder.semantics.scalars import Real, to_fmpq, to_fraction

_MIN_MATCHING_BITS = 400
_MAX_DENOMINATOR = 10**6
ClosedFormCandidate = tuple[Real, Callable[[Fraction], Expr]]
"""A number that may be rational, and a function that builds the original value from that rational."""


def find_closed_form(value: Real) -> Expr | None:
    """Return the positive ball `value` as a root, a multiple of pi, a logarithm or a power, or `None`."""
    mantissa, exponent = value.mid().man_exp()
    if value.is_exact() and mantissa == 1 and abs(exponent) > 64:
        sign, height = (1 if exponent > 0 else -1), abs(int(exponent))
        is_tower = height.bit_count() == 1
        exponent_expr = make_op("pow", 2, height.bit_length() - 1) if is_tower else make_number(height)
        return make_op("pow", 2, exponent_expr if sign > 0 else -exponent_expr)
    if not (value.rel_accuracy_bits() > _MIN_MATCHING_BITS and arb(2) ** -60 < value < arb(2) ** 60):
        return None
    with ctx.workprec(2 * _MIN_MATCHING_BITS):
        for candidate, build_expr in _iter_closed_form_candidates(value):
            nearest_fraction = to_fraction(candidate).limit_denominator(_MAX_DENOMINATOR)
            if abs(candidate - to_fmpq(nearest_fraction)) < arb(2) ** -_MIN_MATCHING_BITS:
                return build_expr(nearest_fraction)
    return None


def _iter_closed_form_candidates(value: Real) -> Iterator[ClosedFormCandidate]:
    yield value, make_number
    yield value**2, lambda square: make_op("sqrt", square)
    yield value / arb.pi(), lambda ratio: _scale_constant(ratio, Op("pi"))
    yield value.log(), lambda power: Op("e") if power == 1 else make_op("pow", Op("e"), power)
    yield value**3, lambda cube: make_op("root", cube, 3)
    if value < 40:
        yield value.exp(), lambda argument: make_op("log", argument, spelling="ln")
    for shift in dict.fromkeys(
        Fraction(numerator, denominator) for denominator in range(1, 7) for numerator in range(-24, 25)
    ):
        yield _build_quadratic_form(value, shift)


def _build_quadratic_form(value: Real, shift: Fraction) -> ClosedFormCandidate:
    offset = value - to_fmpq(shift)
    return offset**2, lambda square: add(
        make_number(shift), make_op("sqrt", square) if offset > 0 else -make_op("sqrt", square)
    )


def _scale_constant(ratio: Fraction, constant: Expr) -> Expr:
    numerator = constant if make_number(ratio.numerator) == ONE else mul(make_number(ratio.numerator), constant)
    return numerator if ratio.denominator == 1 else numerator / ratio.denominator
