"""Numerals that denote a rounded result."""

from fractions import Fraction

from symbayes.expr import (
    ONE,
    Expr,
    Num,
    Op,
    get_rational,
    is_op,
)
from symbayes.expr.views import get_operand
from symbayes.model_finder.semantics.scalars import Value, get_sign, is_infinite, to_fmpq, to_real


def list_rounding_units(numeral: Expr, is_approximate: bool) -> list[Fraction]:
    """Return the unit of the last digit of `numeral`, or of each in an array of them, if it may be rounded.

    Under `=`, a numeral with a single significant digit is exact and has the unit 0: 0.2 does not stand for 0.19.
    """
    match numeral:
        case Num() | Op("percent", (Num(),)) if not is_approximate and _has_single_digit(numeral):
            return [Fraction(0)]
        case Num(value) if numeral.decimal_digit_count or is_approximate:
            zero_count = (
                0 if numeral.decimal_digit_count or not value else len(str(value)) - len(str(value).rstrip("0"))
            )
            return [Fraction(10**zero_count, 10**numeral.decimal_digit_count)]
        case Op("neg" | "transpose", (operand,)):
            return list_rounding_units(operand, is_approximate) if not is_op(operand, "matrix") else []
        case Op("pow", (Num(10), _)) if is_approximate:
            return list_rounding_units(Op("mul", (ONE, numeral)), is_approximate)
        case Op("percent", (Num() as operand,)):
            return [Fraction(1, 100 * 10**operand.decimal_digit_count)]
        case Op("mul", (significand, Op("pow", (Num(10), exponent)))) if (
            exponent_value := get_rational(exponent)
        ) is not None:
            if exponent_value.denominator == 1 and abs(exponent_value) < 1000:
                return [
                    unit * Fraction(10) ** int(exponent_value)
                    for unit in list_rounding_units(significand, is_approximate)
                ]
        case Op("matrix" | "tuple" as op_name, children):
            items = [item for row in children for item in row.args] if op_name == "matrix" else children
            units = [
                list_rounding_units(item, is_approximate) if list_rounding_units(item, False) else [] for item in items
            ]
            if any(units) and all(get_rational(item) is not None for item in items):
                return [unit[0] if unit else Fraction(0) for unit in units]
    return []


def _has_single_digit(numeral: Expr) -> bool:
    """Return whether the decimal or percentage `numeral` has fewer than two significant digits."""
    significand = get_operand(numeral) if numeral.args else numeral
    return (
        isinstance(significand, Num)
        and bool(significand.decimal_digit_count or numeral.args)
        and significand.value * 10**significand.decimal_digit_count < 10
    )


def is_rounded_to_numeral(value: Value, numeral: Value, unit: Fraction) -> bool:
    """Return whether `value` is within half of `unit` from `numeral`."""
    return not is_infinite(value) and get_sign(to_fmpq(unit / 2) - abs(to_real(value) - numeral)) >= 0
