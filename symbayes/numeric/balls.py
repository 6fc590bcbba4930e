"""Arrays of rationals and balls: the high-precision arithmetic for entries whose floats are not accurate enough."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpq, fmpq_mat

from symbayes.expr.budget import Budget
from symbayes.numeric.ball_functions import (
    ONE,
    UNKNOWN_BALL,
    ZERO,
    Number,
    evaluate_primitive,
    get_sign,
    is_integer,
    is_unknown,
    normalize_number,
    round_to_float,
)
from symbayes.numeric.values import (
    EQUAL,
    UNDECIDED,
    UNDEFINED,
    Arithmetic,
    Array,
    BoundedArray,
    reduce_axis_pairwise,
    select_maximum,
)

_RATIONAL_OPERATIONS = ("add", "sub", "mul", "div", "neg", "abs", "floor")
_SATURATING_OPERATIONS = ("tanh", "erf", "erfc", "expm1", "normal_cdf", "gammainc", "gammaincc", "betainc", "betaincc")
"""The functions whose values are arbitrarily close to an integer at moderate arguments."""
_MULTIPLICATIVE_OPERATIONS = ("mul", "div", "pow", "exp", "neg", "abs", "gamma")
_MAX_EXACT_MATRIX_ORDER = 40
"""The largest matrix order that is solved in rationals, whose size grows with the order. Larger systems are solved in
balls.
"""
_UNDERFLOW_THRESHOLD, _OVERFLOW_THRESHOLD = arb(2) ** -1075, arb(2) ** 1024


class BallArithmetic(Arithmetic):
    """The state of one evaluation of a one-dimensional batch of `batch_size` at `precision` bits.

    A tie is an exact 0, or an integer argument of floor. Balls cannot prove a tie between irrational terms, such as log
    1000 / log 10 = 3. With `assumes_ties`, a narrow ball around an integer is rounded to that integer, unless some
    value of the batch element is so extreme that a nonzero difference could be as small.
    """

    max_term_count = 4 * 10**6
    max_series_term_count = 2**17
    max_quadrature_level = 9

    def __init__(self, precision: int, batch_size: int, budget: Budget, *, assumes_ties: bool) -> None:
        self.precision, self.budget, self.assumes_ties = precision, budget, assumes_ties
        self.truncation_tolerance = 2.0 ** -min(precision * 0.6, 1000)
        self.tie_counts = np.zeros(batch_size, dtype=int)
        self.has_extreme_value = np.zeros(batch_size, dtype=bool)
        self.tie_radius = arb(2) ** -(precision // 4)
        self.is_sampling = False

    def convert_array(self, array: Array) -> BallArray:
        self.budget.consume_cost(array.size)
        return BallArray(_map_entries(_convert_number, array), self)

    def get_pi(self) -> BallArray:
        return BallArray(np.full((1, 1), arb.pi(), dtype=object), self)

    @contextmanager
    def suspend_ties(self) -> Iterator[None]:
        was_sampling, self.is_sampling = self.is_sampling, True
        try:
            yield
        finally:
            self.is_sampling = was_sampling

    def count_per_element(self, mask: Array) -> Array:
        """Return how many entries of `mask` hold for each batch element."""
        other_axes = tuple(axis for axis in range(mask.ndim) if axis != mask.ndim - 3)
        return np.asarray(mask.sum(other_axes))

    def is_extreme_result(self, x: Number, operation: str) -> bool:
        """Return whether the result `x` of `operation` may hide a difference below the working precision."""
        if type(x) is arb and operation in _SATURATING_OPERATIONS and x.contains_integer():
            return True
        if type(x) is float or get_sign(x) in (0, None):
            return type(x) is arb and operation in ("exp", "pow")  # FLINT returns only a bound for a very small result.
        return not self.tie_radius < arb(abs(x)) < 1 / self.tie_radius

    def round_near_integer(self, x: Number, scale: Number, has_extreme_value: bool) -> Number:
        if has_extreme_value or type(x) is not arb or not x.rad() < self.tie_radius * abs(arb(scale)):
            return x
        # FLINT's own conversions to integers abort the process at extreme exponents.
        integer = (x + fmpq(1, 2)).mid().floor() if x.rad() < self.tie_radius else arb(0)
        return normalize_number(integer) if x.contains(integer) else x


def _map_entries(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def _convert_number(number: float | Fraction) -> Number:
    return number if isinstance(number, float) and not math.isfinite(number) else fmpq(*number.as_integer_ratio())


class BallArray(BoundedArray):
    __slots__ = ("arithmetic", "entries")
    arithmetic: BallArithmetic

    def __init__(self, entries: Array, arithmetic: BallArithmetic) -> None:
        self.entries, self.arithmetic = entries, arithmetic

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape

    def _with_entries(self, entries: Array) -> BallArray:
        return BallArray(entries, self.arithmetic)

    def rearrange_entries(self, function: Callable[..., Array], *others: BallArray) -> BallArray:
        return self._with_entries(function(self.entries, *(other.entries for other in others)))

    def apply_primitive(self, name: str, *others: BallArray) -> BallArray:
        if name == "max":
            return select_maximum(self, *others)
        arithmetic, operands = self.arithmetic, [self.entries, *(other.entries for other in others)]
        cost_exponent = 1 if name in _RATIONAL_OPERATIONS else 2
        arithmetic.budget.consume_cost(
            np.broadcast(*operands).size * (1 + (arithmetic.precision / 1024) ** cost_exponent)
        )
        entries = _map_entries(partial(evaluate_primitive, name), *operands)
        if arithmetic.is_sampling:
            return self._with_entries(entries)
        if name == "floor":
            arithmetic.tie_counts += arithmetic.count_per_element(_map_entries(is_integer, self.entries).astype(bool))
        scale = entries if name in _MULTIPLICATIVE_OPERATIONS else self.entries
        return self._with_entries(entries)._record_ties(scale, name)

    def _record_ties(self, scale: Array, operation: str = "add") -> BallArray:
        arithmetic, entries = self.arithmetic, self.entries
        if arithmetic.is_sampling:
            return self
        if arithmetic.assumes_ties:
            is_extreme_result = _map_entries(partial(arithmetic.is_extreme_result, operation=operation), entries)
            arithmetic.has_extreme_value |= arithmetic.count_per_element(is_extreme_result.astype(bool)) > 0
            has_extreme_value = arithmetic.has_extreme_value[:, None, None]
            entries = _map_entries(arithmetic.round_near_integer, entries, scale, has_extreme_value)
        arithmetic.tie_counts += arithmetic.count_per_element(entries == ZERO)
        return self._with_entries(entries)

    def round_ties(self, scale: BallArray) -> BallArray:
        return self._record_ties(scale.entries)

    def reduce_axis(self, name: str, axis: int) -> BallArray:
        if not self.shape[axis]:
            return self._with_entries(np.full(self.entries.sum(axis, keepdims=True).shape, ONE * (name == "mul")))
        return reduce_axis_pairwise(self, name, axis)

    def compare_entries(self, other: BallArray) -> Array:
        def compare_numbers(left: Number, right: Number, difference: Number) -> int:
            if type(difference) is float and math.isnan(difference):
                return EQUAL if type(left) is type(right) is float and left == right else UNDEFINED
            sign = get_sign(difference)
            return UNDECIDED if sign is None else EQUAL + sign

        return _map_entries(compare_numbers, self.entries, other.entries, (self - other).entries).astype(np.int8)

    def round_to_floats(self) -> tuple[Array, Array]:
        floats, errors = (
            _map_entries(getter, self.entries).astype(float) for getter in (round_to_float, _compute_relative_error)
        )
        return floats, errors

    def compute_logs(self) -> tuple[Array, Array]:
        log, log_radius = (
            _map_entries(getter, self.entries).astype(float) for getter in (_compute_log, _compute_log_radius)
        )
        return log, log_radius

    def add_radius(self, radius: BallArray) -> BallArray:
        def add_number_radius(x: Number, radius_entry: Number) -> Number:
            if type(x) is float or radius_entry == 0:
                return x
            return (
                UNKNOWN_BALL
                if type(radius_entry) is float or is_unknown(radius_entry)
                else x + arb(0, arb(radius_entry).abs_upper())
            )

        return self._with_entries(_map_entries(add_number_radius, self.entries, radius.entries))

    def mark_unknown(self, mask: Array) -> BallArray:
        return (
            self._with_entries(np.where(mask, np.array(UNKNOWN_BALL, dtype=object), self.entries))
            if mask.any()
            else self
        )

    def drop_error(self) -> BallArray:
        return self._with_entries(
            _map_entries(lambda x: normalize_number(x.mid()) if type(x) is arb else x, self.entries)
        )

    def multiply_matrices(self, other: BallArray) -> BallArray:
        if self.arithmetic.assumes_ties or float in map(type, (*self.entries.flat, *other.entries.flat)):
            # Multiply entrywise, so that infinities and ties are handled as in any other sum.
            column_indices = range(self.shape[-1])
            terms = [self[..., :, column, None] * other[..., column, None, :] for column in column_indices]
            return sum(terms[1:], terms[0])
        return self._map_matrices(lambda left, right: left * right, self.shape[-2], other.shape[-1], other)

    def solve_system(self, right: BallArray) -> tuple[BallArray, bool]:
        is_singular = False

        def solve_single_system(matrix: Any, columns: Any) -> Any:
            nonlocal is_singular
            try:
                return matrix.solve(columns)
            except ZeroDivisionError:
                is_singular |= isinstance(matrix, fmpq_mat)
                return math.nan if isinstance(matrix, fmpq_mat) else UNKNOWN_BALL

        solution = self._map_matrices(
            solve_single_system, right.shape[-2], right.shape[-1], right, max_exact_order=_MAX_EXACT_MATRIX_ORDER
        )
        is_undefined = _map_entries(lambda x: type(x) is float, solution.entries).astype(bool)
        self.arithmetic.tie_counts += self.arithmetic.count_per_element(is_undefined)
        return solution, is_singular

    def compute_determinant(self) -> BallArray:
        return self._map_matrices(lambda matrix: matrix.det(), 1, 1, max_exact_order=_MAX_EXACT_MATRIX_ORDER)

    def _map_matrices(
        self,
        function: Callable[..., Any],
        row_count: int,
        column_count: int,
        *others: BallArray,
        max_exact_order: float = np.inf,
    ) -> BallArray:
        """Apply `function` to corresponding matrices of `self` and `others`. `function` returns a matrix, or one number
        for all entries.
        """
        stacks = [self.entries, *(other.entries for other in others)]
        leading_shape = np.broadcast_shapes(*(stack.shape[:-2] for stack in stacks))
        stacks = [np.broadcast_to(stack, (*leading_shape, *stack.shape[-2:])) for stack in stacks]
        width = column_count if max_exact_order == np.inf else column_count + self.shape[-1]
        cost = math.prod((*leading_shape, *self.shape[-2:])) * (1 + width / 8) * (1 + self.arithmetic.precision / 1024)
        self.arithmetic.budget.consume_cost(cost)
        result = np.empty((*leading_shape, row_count, column_count), dtype=object)
        for index in product(*map(range, leading_shape)):
            matrices = [stack[index] for stack in stacks]
            entry_types = {type(entry) for matrix in matrices for entry in matrix.flat}
            matrix_type: Any = fmpq_mat if entry_types <= {fmpq} and self.shape[-1] <= max_exact_order else arb_mat
            value: Any = (
                math.nan if float in entry_types else function(*(matrix_type(*m.shape, list(m.flat)) for m in matrices))
            )
            result[index].flat = value.entries() if hasattr(value, "entries") else [value]
        entries = _map_entries(normalize_number, result)
        return self._with_entries(entries)._record_ties(entries)


def _compute_relative_error(x: Number) -> float:
    if type(x) is not arb:
        return 0.0
    if not x.is_finite():
        return math.inf
    if x.abs_upper() < _UNDERFLOW_THRESHOLD or x.abs_lower() > _OVERFLOW_THRESHOLD:
        return 0.0
    return math.inf if x.contains(0) else float(x.rad() / abs(x.mid()))


def _compute_log(x: Number) -> float:
    magnitude = abs(round_to_float(x))
    if 1e-300 < magnitude < 1e300:
        return math.log(magnitude)
    if type(x) is float or is_unknown(x):
        return magnitude
    midpoint = abs(arb(x).mid())
    return -math.inf if midpoint == 0 else float(np.clip(float(midpoint.log()), -1e300, 1e300))


def _compute_log_radius(x: Number) -> float:
    return -math.inf if type(x) is not arb else math.inf if is_unknown(x) else _compute_log(x.rad())
