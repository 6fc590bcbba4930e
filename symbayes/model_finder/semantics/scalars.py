"""Scalars: exact rationals, balls that enclose a real number, and dual numbers over either."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from typing import Any

from flint import arb, fmpq, fmpz

from symbayes.model_finder.errors import ImpreciseError, ShapeMismatchError, UndefinedError

type Real = Any
"""An `fmpq` or an `arb`. Both can be mixed under + - *, which flint's type stubs do not declare."""
type Scalar = Any
"""A `Real` or a `DualNumber`. Divide with `divide` and compare with `get_sign`."""
type Value = Any
"""A `Scalar`, a `Matrix`, an instance of `sets.SET_TYPES`, or a bool."""
type ValueFunction = Callable[[Value], Value]

DEFAULT_PRECISION_BITS = 256
"""The default number of bits in a ball's midpoint."""
MAX_EXACT_BITS = 60_000
"""The bit length above which a rational is enclosed in a ball, whose cost does not depend on its magnitude."""
Q_ZERO, Q_ONE, Q_HALF = fmpq(0), fmpq(1), fmpq(1, 2)
_Z_ZERO, _Z_ONE = fmpz(0), fmpz(1)
INF = arb.pos_inf()
MAX_ZERO_RADIUS = arb(2) ** -36
"""The largest radius at which a ball around zero is treated as zero. The sign of a wider ball is unknown."""
_inexact_zeros: ContextVar[list[Real] | None] = ContextVar("inexact_zeros", default=None)


class DualNumber:
    """`value + derivative ε` with ε² = 0. Each derivative has its own ε; `value` and `derivative` contain only an ε of
    lower `tag`.
    """

    __slots__ = ("derivative", "tag", "value")

    def __init__(self, tag: int, value: Scalar, derivative: Scalar) -> None:
        self.tag, self.value, self.derivative = tag, value, derivative

    def __add__(self, other: Scalar) -> Scalar:
        if type(other) is DualNumber:
            if other.tag == self.tag:
                return DualNumber(self.tag, self.value + other.value, self.derivative + other.derivative)
            if other.tag > self.tag:
                return other + self
        elif not isinstance(other, _REAL_TYPES):
            return NotImplemented
        return DualNumber(self.tag, self.value + other, self.derivative)

    def __mul__(self, other: Scalar) -> Scalar:
        if type(other) is DualNumber:
            if other.tag == self.tag:
                return DualNumber(
                    self.tag, self.value * other.value, self.value * other.derivative + self.derivative * other.value
                )
            if other.tag > self.tag:
                return other * self
        elif not isinstance(other, _REAL_TYPES):
            return NotImplemented
        return DualNumber(self.tag, self.value * other, self.derivative * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> DualNumber:
        return DualNumber(self.tag, -self.value, -self.derivative)

    def __sub__(self, other: Scalar) -> Scalar:
        return self + -other

    def __rsub__(self, other: Scalar) -> Scalar:
        return -self + other


_REAL_TYPES = (fmpq, arb, int)
SCALAR_TYPES = (fmpq, arb, DualNumber)


def to_fmpq(number: int | Fraction) -> Real:
    return fmpq(number.numerator, number.denominator)


@lru_cache(maxsize=1024)
def intern_integer(number: int) -> Real:
    """Return `number` as a shared `fmpq` object, since the cache of a model is keyed by object id."""
    return fmpq(number)


def to_fraction(number: Real) -> Fraction:
    """Return a rational `number` exactly, and the midpoint of a ball."""
    number = get_midpoint(number)
    return Fraction(int(number.p), int(number.q))


def get_midpoint(number: Scalar) -> Real:
    number = to_real(number)
    if type(number) is fmpq:
        return number
    # FLINT aborts the process when an integer does not fit in memory.
    if not number.mid().is_finite() or abs(number.mid().man_exp()[1]) > 2 * MAX_EXACT_BITS:
        raise ImpreciseError("a value is too large or too small to evaluate")
    return number.mid().fmpq()


def to_real(number: Scalar) -> Real:
    """Return `number` without its derivatives."""
    while type(number) is DualNumber:
        number = number.value
    return number if type(number) in _REAL_TYPES else require_scalar(number)


def require_scalar(value: Value) -> Scalar:
    """Return `value`, or raise `ShapeMismatchError` unless it is a scalar."""
    if type(value) is not DualNumber and type(value) not in _REAL_TYPES:
        raise ShapeMismatchError("an array, a set or a statement is used as a number")
    return value


def to_float(number: Scalar) -> float:
    """Return `number` as a float, for ordering and heuristics. It overflows to infinity."""
    return float(arb(to_real(number)))


def limit_bits(value: Value, max_bits: int = MAX_EXACT_BITS) -> Value:
    """Return `value`, with each rational longer than `max_bits` replaced by a ball."""
    if type(value) is fmpq:
        return arb(value) if value.height_bits() > max_bits else value
    return (
        DualNumber(value.tag, limit_bits(value.value, max_bits), limit_bits(value.derivative, max_bits))
        if type(value) is DualNumber
        else value
    )


def get_bit_cost(value: Value) -> int:
    """Return the cost of computing the long rational `value`, beyond that of a node."""
    return value.height_bits() >> 9 if type(value) is fmpq else 0


def split_dual(number: Scalar, tag: int) -> tuple[Scalar, Scalar]:
    """Return the value of `number` and its derivative for `tag`, which must be the outermost tag."""
    return (number.value, number.derivative) if type(number) is DualNumber and number.tag == tag else (number, Q_ZERO)


def is_zero(number: Value) -> bool:
    """Return whether `number` and all its derivatives are exactly zero."""
    if type(number) is DualNumber:
        return is_zero(number.value) and is_zero(number.derivative)
    return type(number) in _REAL_TYPES and bool(number == 0)


def is_infinite(number: Value) -> bool:
    return type(number) is arb and not number.is_finite() and bool(number > 0 or number < 0)


def get_sign(number: Scalar) -> int:
    """Return the sign of `number`. For a ball, 0 means zero to the computed precision; other results are certain."""
    if type(number) is fmpq:
        return (1 if number.p > _Z_ZERO else -1) if number else 0
    number = to_real(number)
    if number > 0:
        return 1
    if number < 0:
        return -1
    if type(number) is arb and not number.rad() < MAX_ZERO_RADIUS:
        raise ImpreciseError("a value could not be computed with enough precision")
    if (radii := _inexact_zeros.get()) is not None and type(number) is arb and not number.is_exact():
        radii.append(number.rad())
    return 0


@contextmanager
def collect_inexact_zeros() -> Iterator[list[Real]]:
    """Collect the radius of every ball that `get_sign` treats as zero."""
    radii: list[Real] = []
    with _inexact_zeros.set(radii):
        yield radii


def compute_difference(left: Scalar, right: Scalar) -> Scalar:
    """Return `left - right` for a comparison: the difference of equal infinities is 0."""
    if type(left) is type(right) is fmpq:
        return left - right
    if isinstance(left, tuple) or isinstance(right, tuple):
        raise ShapeMismatchError("a set is used as a number")
    return Q_ZERO if is_infinite(left) and is_infinite(right) and (left > 0) == (right > 0) else left - right


def divide(numerator: Value, denominator: Scalar) -> Value:
    if type(denominator) is DualNumber:
        inverse = divide(Q_ONE, denominator.value)
        return numerator * DualNumber(denominator.tag, inverse, -denominator.derivative * inverse * inverse)
    if not get_sign(denominator):
        raise UndefinedError("a denominator is zero")
    return numerator / denominator if type(numerator) in (fmpq, arb) else numerator * (Q_ONE / denominator)


def compute_real_roots(polynomial: Any) -> list[Real]:
    """Return the roots of a flint `polynomial` whose roots are all real."""
    return [root.real for root, _ in polynomial.complex_roots()]


def find_integer(number: Scalar) -> int | None:
    """Return `number` as an int if it is exactly an integer, else `None`."""
    if type(number) is fmpq:
        return int(number.p) if number.q == _Z_ONE else None
    if type(number) is arb and number.is_finite() and number.is_integer() and abs(number) < 2**62:
        return int(number.fmpq())
    return None


def to_integer(number: Scalar) -> int:
    """Return `number` as an int, or raise `UndefinedError`."""
    if (integer := find_integer(number if type(number) is fmpq else to_real(number))) is None:
        raise UndefinedError("an index, a size or a count is not an integer")
    return integer
