"""Conversion of the values that are passed to a compiled function, without losing digits or masks."""

from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np

from symbayes.expr import SymbayesError, get_rational, to_expr
from symbayes.numeric.values import Array

_MAX_EXACT_INTEGER = 2**53


def convert_argument(label: object, value: Any, exact: bool = False) -> Array:
    """Return `value` as an array of floats, or as an object array with Fractions where floats would round it.

    With `exact`, every entry is a Fraction. `label` names the argument in an error.
    """
    reject_masked_entries(label, value)
    try:
        array = np.asarray(value, dtype=object if exact and not isinstance(value, np.ndarray | np.generic) else None)
        if array.dtype.kind in "cSMmV" or (array.dtype.kind == "U" and not exact):
            raise TypeError
        if isinstance(value, list | tuple) and array.dtype == float and (abs(array) >= _MAX_EXACT_INTEGER).any():
            array = np.asarray(value, dtype=object)  # NumPy rounds a large integer in a list with floats.
        if not exact and _is_float_representable(array):
            return array if array.dtype.kind == "f" else array.astype(float)
        convert_entry = _convert_to_fraction if exact else _convert_to_real
        return np.array([convert_entry(entry) for entry in array.flat], dtype=object).reshape(array.shape)
    except TypeError, ValueError, ArithmeticError, SymbayesError:
        raise SymbayesError(f"{label} must be a real number or a rectangular array of real numbers") from None


def reject_masked_entries(label: object, value: Any) -> None:
    """Raise an error if `value` has masked entries, whose hidden data `numpy.asarray` would expose."""
    if isinstance(value, list | tuple):
        if not {float, int}.issuperset(map(type, value)):
            for item in value:
                reject_masked_entries(label, item)
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise SymbayesError(f"{label} has masked entries: pass its .compressed() or its .filled(numpy.nan)")


def _is_float_representable(array: Array) -> bool:
    if array.dtype.kind in "iu" and array.itemsize == 8:
        return bool(array.min(initial=0) >= -_MAX_EXACT_INTEGER and array.max(initial=0) <= _MAX_EXACT_INTEGER)
    return array.dtype != object and array.itemsize <= 8


def _convert_to_real(entry: Any) -> float | Fraction:
    if isinstance(entry, str | bytes | complex):
        raise TypeError
    if isinstance(entry, Rational):
        return Fraction(int(entry.numerator), int(entry.denominator))
    if isinstance(entry, Decimal | np.longdouble):
        with suppress(ValueError, OverflowError):  # NaN and the infinities stay floats.
            return Fraction(*entry.as_integer_ratio())
    return float(entry)


def _convert_to_fraction(entry: Any) -> Fraction:
    """Convert `entry` to a Fraction. A float is taken as its shortest decimal representation, so 0.1 is 1/10."""
    if isinstance(entry, str | Decimal | np.floating):
        return Fraction(str(entry))
    if (fraction := get_rational(to_expr(int(entry) if isinstance(entry, Integral | np.bool_) else entry))) is None:
        raise ValueError(entry)
    return fraction
