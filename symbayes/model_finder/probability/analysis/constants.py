"""The rational constants that occur in a problem."""

from collections.abc import Iterator, Sequence

from flint import fmpq

from symbayes.expr import Expr, get_rational, is_op
from symbayes.expr.views import as_power
from symbayes.model_finder.semantics.scalars import to_fmpq

MAX_CONSTANT_BITS = 400


def find_constants(formulas: Sequence[Expr]) -> list[fmpq]:
    """Return the absolute values of the largest rational subterms of `formulas`, sorted, without 0 and duplicates."""
    constants = {abs(constant) for formula in formulas for constant in _iter_constants(formula)}
    return sorted(constant for constant in constants if constant and constant.height_bits() <= MAX_CONSTANT_BITS)


def get_largest_ratio(constants: Sequence[fmpq]) -> fmpq:
    """Return the largest of 1, the positive `constants` and their reciprocals."""
    return max((max(constant, 1 / constant) for constant in constants), default=fmpq(1))


def _iter_constants(expr: Expr) -> Iterator[fmpq]:
    if (value := get_rational(expr)) is not None:
        yield to_fmpq(value)
    elif (
        is_op(expr, "pow")
        and (base := get_rational(as_power(expr).base))
        and (exponent := get_rational(as_power(expr).exponent))
    ):
        if exponent.denominator == 1 and to_fmpq(base).height_bits() * abs(exponent) <= MAX_CONSTANT_BITS:
            yield to_fmpq(base) ** int(exponent)
    else:
        # Indices and exponents do not indicate the scale of a value.
        for argument in expr.args[:1] if is_op(expr, "index", "pow") else expr.args:
            yield from _iter_constants(argument)
