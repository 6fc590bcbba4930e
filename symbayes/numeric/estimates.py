"""Floats with a running error bound and an unlimited exponent: the fast arithmetic, and its rational operations."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from symbayes.numeric.values import (
    EQUAL,
    GREATER,
    LESS,
    UNDECIDED,
    UNDEFINED,
    Arithmetic,
    Array,
    BoundedArray,
    reduce_axis_pairwise,
    select_maximum,
)
lazy from symbayes.numeric import linear_algebra
lazy from symbayes.numeric.float_functions import PRIMITIVE_BY_NAME

UNIT_ROUNDOFF = 2.0**-53
"""The relative error of one rounding."""
MAX_UNIFORM_ERROR = 256 * UNIT_ROUNDOFF
"""The largest error that is stored as one bound for all entries, which later operations propagate without an array
operation.
"""
MAX_EXACT_INTEGER = 2.0**53
DECISION_MARGIN = 16
"""The distance, in error bounds, that a comparison or a floor requires, so that a tie between decimals is detected."""
UNDERFLOW_THRESHOLD = 2.0**-960
"""A value that underflows is replaced by the interval from 0 to twice this threshold."""
_MAX_SEQUENTIAL_TERMS = 256
_MAX_SEQUENTIAL_FACTORS = 512
"""The maximum length of a block of mantissas between 1/2 and 1, chosen so that its product does not underflow."""

type RelativeError = Array | float

raise_on_range_error = np.errstate(over="raise", under="raise", divide="raise")
"""A decorator that raises on overflow, underflow and division by 0. The processor's flags detect these without
overhead, so a separate exponent is used only when needed.
"""


class FloatArithmetic(Arithmetic):
    truncation_tolerance = 1e-14
    max_term_count = 2 * 10**8
    max_series_term_count = 2**21
    max_quadrature_level = 14

    def convert_array(self, array: Array) -> Estimate:
        if array.dtype != object:
            return Estimate(array.astype(float, copy=False))
        parts = np.array([_split_number(number) for number in array.flat]).reshape(*array.shape, 3)
        mantissa, exponent, error = np.moveaxis(parts, -1, 0)
        return Estimate(mantissa, compact_error(error), exponent if exponent.any() else None)

    def get_pi(self) -> Estimate:
        return Estimate(np.full((1, 1), np.pi), UNIT_ROUNDOFF)


FLOAT_ARITHMETIC = FloatArithmetic()


def _split_number(number: Fraction | float) -> tuple[float, float, float]:
    """Return the mantissa, the exponent and the relative error of `number`."""
    if isinstance(number, float):
        return number, 0, 0
    exponent = number.numerator.bit_length() - number.denominator.bit_length()
    exponent, number = (exponent, number / Fraction(2) ** exponent) if abs(exponent) > 900 else (0, number)
    return float(number), exponent, UNIT_ROUNDOFF * (float(number) != number)


class Estimate(BoundedArray):
    """`mantissa * 2^exponent`, within the relative `error`.

    An error is one float for the whole array, or an array in which inf and NaN mean unknown. From 1 on, the sign is
    uncertain. A mantissa of 0 is exact unless it is unknown, so a difference that cancels is given a nonzero one.
    """

    __slots__ = ("error", "exponent", "mantissa")
    arithmetic = FLOAT_ARITHMETIC

    def __init__(self, mantissa: Array, error: RelativeError = 0.0, exponent: Array | None = None) -> None:
        if not (isinstance(error, float) and error < 0.5) and np.shape(error) != mantissa.shape:
            mantissa, error = np.broadcast_arrays(mantissa, error)
        if exponent is not None and exponent.shape != mantissa.shape:
            exponent = np.broadcast_to(exponent, mantissa.shape)
        self.mantissa, self.error, self.exponent = mantissa, error, exponent

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    @property
    def is_exact(self) -> bool:
        return isinstance(self.error, float) and not self.error

    def normalize_mantissa(self) -> tuple[Array, Array]:
        """Return a mantissa from 1/2 to 1 in magnitude, and its exponent."""
        mantissa, shift = np.frexp(self.mantissa)
        return mantissa, shift.astype(float) if self.exponent is None else self.exponent + shift

    def remove_exponent(self) -> Estimate:
        """Return the value without an exponent: unknown where it overflows, and an interval where it underflows."""
        if self.exponent is None:
            return self
        floats = shift_exponent(self.mantissa, self.exponent)
        magnitude, is_regular = np.abs(floats), np.isfinite(self.mantissa) & (self.mantissa != 0)
        is_underflow, is_overflow = is_regular & (magnitude < UNDERFLOW_THRESHOLD), is_regular & (magnitude == np.inf)
        if not (is_underflow | is_overflow).any():
            return Estimate(floats, self.error)
        error = np.where(is_overflow, np.inf, np.where(is_underflow, np.maximum(self.error, 1.0), self.error))
        return Estimate(np.where(is_underflow, np.copysign(UNDERFLOW_THRESHOLD, self.mantissa), floats), error)

    def rearrange_entries(self, function: Callable[..., Array], *others: Estimate) -> Estimate:
        values, error, exponent = (self, *others), self.error, None
        if not all(isinstance(value.error, float) and value.error == error for value in values):
            error = function(*(np.broadcast_to(value.error, value.shape) for value in values))
            error = compact_error(error) if others else error
        if any(value.exponent is not None for value in values):
            exponent = function(*(np.broadcast_to(0.0, v.shape) if v.exponent is None else v.exponent for v in values))
        return Estimate(function(*(value.mantissa for value in values)), error, exponent)

    def apply_primitive(self, name: str, *others: Estimate) -> Estimate:
        return PRIMITIVE_BY_NAME[name](self, *others)

    def reduce_axis(self, name: str, axis: int) -> Estimate:
        if self.shape[axis] == 1:
            return self
        if name != "max":
            return (_compute_sum if name == "add" else _compute_product)(self, axis)
        if self.exponent is None and isinstance(self.error, float):
            return Estimate(self.mantissa.max(axis, keepdims=True), self.error)
        return reduce_axis_pairwise(self, name, axis)

    def compare_entries(self, other: Estimate) -> Array:
        if self.is_exact and other.is_exact and self.exponent is None and other.exponent is None:
            return _compare_floats(self.mantissa, other.mantissa)
        difference = subtract(self, other)
        order = _compare_floats(difference.mantissa, np.zeros(()))
        if (order == UNDEFINED).any():
            order = np.where(np.isinf(self.mantissa) & (self.mantissa == other.mantissa), EQUAL, order)
        is_decided = np.asarray(difference.error < 1 / DECISION_MARGIN)
        return order if is_decided.all() else np.where(is_decided, order, UNDECIDED)

    def round_to_floats(self) -> tuple[Array, RelativeError]:
        floats = self.mantissa if self.exponent is None else shift_exponent(self.mantissa, self.exponent)
        if isinstance(self.error, float):
            return floats, self.error
        error = self.error
        if self.exponent is not None:
            error = np.where(shift_exponent(self.mantissa * (1 + error), self.exponent) == 0, 0.0, error)
        is_certain = ((self.mantissa == 0) & (error < np.inf)) | (~np.isfinite(floats) & (error < 0.5))
        return floats, np.where(is_certain, 0.0, np.where((floats == 0) & (error >= 1), np.inf, error))

    def compute_logs(self) -> tuple[Array, Array]:
        log = np.log(np.abs(self.mantissa)) + (0 if self.exponent is None else self.exponent * math.log(2))
        log_radius = np.where(np.isfinite(log), log + np.log(self.error), -np.inf)
        return log, np.where(np.where(log < np.inf, self.error < np.inf, self.error < 1), log_radius, np.inf)

    def add_radius(self, radius: Estimate) -> Estimate:
        (center, extent), exponent = _align_exponents(self, radius)
        total = np.abs(center) * self.error + np.abs(extent) * (1 + radius.error)
        widened_estimate = attach_radius(center, total, (self,), rounding=0.0)
        result = Estimate(widened_estimate.mantissa, widened_estimate.error, exponent)
        return result.mark_unknown(~np.isfinite(center) & ~(np.abs(extent) * (1 + radius.error) < np.inf))

    def mark_unknown(self, mask: Array) -> Estimate:
        return Estimate(self.mantissa, np.where(mask, np.inf, self.error), self.exponent) if mask.any() else self

    def drop_error(self) -> Estimate:
        return Estimate(self.mantissa, 0.0, self.exponent)

    def multiply_matrices(self, other: Estimate) -> Estimate:
        return linear_algebra.multiply_estimates(self.remove_exponent(), other.remove_exponent())

    def solve_system(self, right: Estimate) -> tuple[Estimate, bool]:
        return linear_algebra.solve_estimates(self.remove_exponent(), right.remove_exponent())

    def compute_determinant(self) -> Estimate:
        return linear_algebra.estimate_determinant(self.remove_exponent())


def shift_exponent(mantissa: Array, exponent: Array) -> Array:
    return np.asarray(np.ldexp(mantissa, np.clip(exponent, -4000, 4000).astype(np.int32)))


def compact_error(error: RelativeError) -> RelativeError:
    """Return one bound for all entries if each entry of `error` is small."""
    if isinstance(error, float):
        return error
    max_error = float(error.max(initial=0))
    return max_error if max_error <= MAX_UNIFORM_ERROR else error


def attach_radius(
    value: Array, radius: RelativeError, operands: tuple[Estimate, ...], rounding: float = UNIT_ROUNDOFF
) -> Estimate:
    """Return `value` with an absolute error of `radius` and a relative one of `rounding`.

    An infinite or NaN entry is as certain as the `operands` that it came from.
    """
    error = radius / np.abs(value)
    max_error = float(error.max(initial=0))
    if max_error <= MAX_UNIFORM_ERROR and all(isinstance(operand.error, float) for operand in operands):
        return Estimate(value, max_error + rounding)
    if max_error < 1 / UNIT_ROUNDOFF and np.isfinite(value).all():
        return Estimate(value, max_error + rounding if max_error <= MAX_UNIFORM_ERROR else error + rounding)
    inherited_error: RelativeError = 0.0
    for operand in operands:
        # An uncertain sign matters for an infinite operand; a finite operand added to it need only be bounded.
        is_bounded = np.isfinite(operand.mantissa) & (operand.error < np.inf) & (len(operands) > 1)
        inherited_error = np.maximum(inherited_error, np.where(is_bounded, 0.0, operand.error))
    is_canceled = np.isfinite(radius) & (np.abs(value) < radius * UNIT_ROUNDOFF)
    error = np.where(is_canceled, 2.0, np.where(radius == 0, 0.0, error))
    error = np.where(np.isfinite(value), error, np.where(inherited_error < 1, inherited_error, np.inf))
    return Estimate(np.where(is_canceled, radius, value), compact_error(error + rounding))


def _compare_floats(left: Array, right: Array) -> Array:
    is_at_least = left >= right
    order = is_at_least.view(np.int8) + (left > right).view(np.int8)
    assert (LESS, EQUAL, GREATER) == (0, 1, 2)
    is_ordered = is_at_least | (left < right)
    return order if is_ordered.all() else np.where(is_ordered, order, UNDEFINED)


def may_be_exact(result: Array) -> bool:
    """Return whether one sample of `result` has few significant bits, which justifies testing every entry for
    exactness.

    Indices, exponents and arguments of floor require that arithmetic on integers has no error.
    """
    return bool(result.size) and (result.item(-1) * 1024).is_integer()


def is_integer(array: Array) -> Array:
    return np.asarray(array == np.rint(array))


def get_rounding_error(is_exact: Array) -> RelativeError:
    return 0.0 if is_exact.all() else np.where(is_exact, 0.0, UNIT_ROUNDOFF)


def _align_exponents(left: Estimate, right: Estimate) -> tuple[list[Array], Array]:
    """Return the mantissas of `left` and `right` at a common exponent, and that exponent."""
    parts = [left.normalize_mantissa(), right.normalize_mantissa()]
    orders = [np.where(mantissa == 0, -np.inf, exponent) for mantissa, exponent in parts]
    common_exponent = np.maximum(*orders)
    common_exponent = np.where(common_exponent == -np.inf, 0.0, common_exponent)
    return [_scale_mantissa(mantissa, exponent - common_exponent) for mantissa, exponent in parts], common_exponent


def _scale_mantissa(mantissa: Array, shift: Array) -> Array:
    """Scale a normalized `mantissa` by `2^shift`. A negligible value stays nonzero, since 0 denotes an exact zero."""
    return shift_exponent(mantissa, np.maximum(shift, -900))


def add(left: Estimate, right: Estimate, operation: np.ufunc = np.add) -> Estimate:
    if left.exponent is None and right.exponent is None:
        try:
            return _add_floats_in_range(left, right, operation)
        except FloatingPointError:
            pass
    (left_mantissa, right_mantissa), exponent = _align_exponents(left, right)
    total = _add_floats(Estimate(left_mantissa, left.error), Estimate(right_mantissa, right.error), operation)
    return Estimate(total.mantissa, total.error, exponent)


def subtract(left: Estimate, right: Estimate) -> Estimate:
    return add(left, right, np.subtract)


def _add_floats(left: Estimate, right: Estimate, operation: np.ufunc) -> Estimate:
    left_mantissa, right_mantissa = left.mantissa, right.mantissa
    total = operation(left_mantissa, right_mantissa)
    if left.is_exact and right.is_exact:
        if not may_be_exact(total):
            return Estimate(total, UNIT_ROUNDOFF)
        right_mantissa = right_mantissa if operation is np.add else -right_mantissa
        return Estimate(
            total,
            get_rounding_error((total - left_mantissa == right_mantissa) & (total - right_mantissa == left_mantissa)),
        )
    is_uniform = isinstance(left.error, float) and isinstance(right.error, float)
    if is_uniform and operation is np.add and _is_nonnegative(right_mantissa) and _is_nonnegative(left_mantissa):
        return Estimate(total, max(float(left.error), float(right.error)) + UNIT_ROUNDOFF)
    radii = [np.abs(term.mantissa) * term.error for term in (left, right) if not term.is_exact]
    with np.errstate(divide="ignore"):
        return attach_radius(total, radii[0] + radii[1] if len(radii) > 1 else radii[0], (left, right))


_add_floats_in_range = raise_on_range_error(_add_floats)


def _is_nonnegative(array: Array) -> bool:
    return bool(array.size and array.item(0) >= 0 and array.item(-1) >= 0 and array.min() >= 0)


def _is_exact_product(left: Array, right: Array, product: Array) -> Array:
    are_single_precision = (left.astype(np.float32) == left) & (right.astype(np.float32) == right)
    return np.asarray(
        are_single_precision | (is_integer(left) & is_integer(right) & (np.abs(product) < MAX_EXACT_INTEGER))
    )


@raise_on_range_error
def _apply_ufunc_in_range(operation: np.ufunc, left: Array, right: Array) -> Array:
    return np.asarray(operation(left, right))


def _apply_scaled_operation(left: Estimate, right: Estimate, operation: np.ufunc) -> tuple[Array, Array | None]:
    """Return the mantissa and the exponent of a product or a quotient."""
    exponents = left.exponent, right.exponent
    try:
        mantissa = _apply_ufunc_in_range(operation, left.mantissa, right.mantissa)
    except FloatingPointError:
        mantissas, exponents = zip(left.normalize_mantissa(), right.normalize_mantissa(), strict=True)
        mantissa = operation(mantissas[0], mantissas[1] + 0.0)  # Adding 0 drops the sign of a zero divisor.
    if exponents[1] is None:
        return mantissa, exponents[0]
    exponent = exponents[1] if operation is np.multiply else -exponents[1]
    return mantissa, exponent if exponents[0] is None else exponents[0] + exponent


def multiply(left: Estimate, right: Estimate) -> Estimate:
    mantissa, exponent = _apply_scaled_operation(left, right, np.multiply)
    if left.is_exact and right.is_exact and exponent is None and may_be_exact(mantissa):
        return Estimate(mantissa, get_rounding_error(_is_exact_product(left.mantissa, right.mantissa, mantissa)))
    return Estimate(mantissa, _combine_errors(left.error, right.error), exponent)


def divide(left: Estimate, right: Estimate) -> Estimate:
    mantissa, exponent = _apply_scaled_operation(left, right, np.divide)
    if left.is_exact and right.is_exact and exponent is None and may_be_exact(left.mantissa):
        is_exact = (mantissa * right.mantissa == left.mantissa) & _is_exact_product(
            mantissa, right.mantissa, left.mantissa
        )
        return Estimate(mantissa, get_rounding_error(is_exact))
    error = right.error / (1 - right.error if isinstance(right.error, float) else np.maximum(1 - right.error, 0))
    return Estimate(mantissa, _combine_errors(left.error, error), exponent)


def _combine_errors(left_error: RelativeError, right_error: RelativeError) -> RelativeError:
    """Return the relative error of a rounded product whose factors have the errors `left_error` and `right_error`."""
    left_error, right_error = (right_error, left_error) if isinstance(right_error, float) else (left_error, right_error)
    return right_error * (1 + left_error) + (left_error + UNIT_ROUNDOFF)


def compute_maximum(left: Estimate, right: Estimate) -> Estimate:
    is_unscaled = left.exponent is None and right.exponent is None
    if is_unscaled and isinstance(left.error, float) and isinstance(right.error, float):
        return Estimate(np.maximum(left.mantissa, right.mantissa), max(left.error, right.error))
    return select_maximum(left, right)


def _sum_terms_pairwise(terms: Array, axis: int) -> Array:
    """Sum `terms` along `axis` pairwise, which NumPy does only along a contiguous axis."""
    if (length := terms.shape[axis]) <= _MAX_SEQUENTIAL_TERMS or length == terms.size:
        return np.asarray(terms.sum(axis, keepdims=True))
    first_half, second_half = np.split(terms, [length // 2], axis)
    return _sum_terms_pairwise(first_half, axis) + _sum_terms_pairwise(second_half, axis)


def _sum_floats(terms: Estimate, axis: int) -> Estimate:
    mantissa, error = terms.mantissa, terms.error
    total, rounding = _sum_terms_pairwise(mantissa, axis), UNIT_ROUNDOFF * mantissa.shape[axis].bit_length()
    are_integers = terms.is_exact and may_be_exact(total) and is_integer(mantissa).all()
    if are_integers and np.abs(mantissa).sum(axis).max() < MAX_EXACT_INTEGER:
        return Estimate(total)
    if isinstance(error, float) and _is_nonnegative(mantissa):
        return Estimate(total, error + rounding)
    max_operand_error: RelativeError
    if isinstance(error, float):
        radius, max_operand_error = np.abs(mantissa).sum(axis, keepdims=True) * (error + 2 * UNIT_ROUNDOFF), error
    else:
        radius = (np.abs(mantissa) * (error + 2 * UNIT_ROUNDOFF)).sum(axis, keepdims=True)
        max_operand_error = np.where(np.isfinite(mantissa) & (error < np.inf), 0.0, error).max(axis, keepdims=True)
    with np.errstate(divide="ignore"):
        return attach_radius(total, radius, (Estimate(total, max_operand_error),), rounding)


_sum_floats_in_range = raise_on_range_error(_sum_floats)


def _compute_sum(terms: Estimate, axis: int) -> Estimate:
    if terms.exponent is None:
        try:
            return _sum_floats_in_range(terms, axis)
        except FloatingPointError:
            pass
    mantissa, exponent = terms.normalize_mantissa()
    common_exponent = np.where(mantissa == 0, -np.inf, exponent).max(axis, keepdims=True, initial=-np.inf)
    common_exponent = np.where(common_exponent == -np.inf, 0.0, common_exponent)
    total = _sum_floats(Estimate(_scale_mantissa(mantissa, exponent - common_exponent), terms.error), axis)
    return Estimate(total.mantissa, total.error, common_exponent)


def _compute_product(factors: Estimate, axis: int) -> Estimate:
    factor_count = factors.shape[axis]
    errors = (
        factors.error * factor_count if isinstance(factors.error, float) else factors.error.sum(axis, keepdims=True)
    )
    error = compact_error(np.expm1(np.asarray(errors + factor_count * UNIT_ROUNDOFF)))
    if factors.exponent is None:
        try:
            with np.errstate(over="raise", under="raise"):
                product = factors.mantissa.prod(axis, keepdims=True)
        except FloatingPointError:
            pass
        else:
            is_below_exact_limit = (
                factors.is_exact and may_be_exact(product) and (np.abs(product) < MAX_EXACT_INTEGER).all()
            )
            return Estimate(product, 0.0 if is_below_exact_limit and is_integer(factors.mantissa).all() else error)
    mantissa, exponent = factors.normalize_mantissa()
    total_exponent = exponent.sum(axis, keepdims=True)
    while (length := mantissa.shape[axis]) > 1:
        blocks = np.split(mantissa, range(_MAX_SEQUENTIAL_FACTORS, length, _MAX_SEQUENTIAL_FACTORS), axis)
        mantissa, shift = np.frexp(np.concatenate([block.prod(axis, keepdims=True) for block in blocks], axis))
        total_exponent = total_exponent + shift.sum(axis, keepdims=True)
    return Estimate(mantissa, error, total_exponent)
