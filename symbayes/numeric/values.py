"""The interface between a compiled formula and its two arithmetics: floats with error bounds, and balls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

RELATIVE_TOLERANCE = 1e-10
"""The largest relative error bound with which a result is returned."""

# The results of `BoundedArray.compare_entries`. UNDECIDED means that the error bounds overlap,
# and UNDEFINED that a side is NaN.
LESS, EQUAL, GREATER, UNDECIDED, UNDEFINED = range(5)


class Arithmetic(ABC):
    """A factory of values, with the limits for their precision."""

    truncation_tolerance: float
    """The relative error at which a series or a quadrature stops."""
    max_term_count: int
    max_series_term_count: int
    max_quadrature_level: int

    @abstractmethod
    def convert_array(self, array: Array) -> BoundedArray:
        """Convert an `array` of floats, or an object array of Fractions and floats."""

    def convert_number(self, number: float | Fraction) -> BoundedArray:
        return self.convert_array(np.full((1, 1), number, dtype=object if isinstance(number, Fraction) else float))

    @abstractmethod
    def get_pi(self) -> BoundedArray: ...

    def suspend_ties(self) -> AbstractContextManager[None]:
        """Return a context for sampling a series or an integrand, in which ties are neither assumed nor counted."""
        return nullcontext()


class BoundedArray(ABC):
    """An array of extended real numbers, each with a bound on its error.

    An entry is undefined if it is NaN for certain, and unknown if its bound is infinite.
    """

    __slots__ = ()
    __array_ufunc__ = None
    arithmetic: Arithmetic

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def rearrange_entries(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply a `function` that only moves or selects entries to this array and the `others`."""

    @abstractmethod
    def apply_primitive(self, name: str, *others: Self) -> Self:
        """Apply the primitive function `name` entrywise to `self` and `others`."""

    @abstractmethod
    def reduce_axis(self, name: str, axis: int) -> Self:
        """Combine the entries along `axis`, which is kept with length 1, by "add", "mul" or "max"."""

    @abstractmethod
    def compare_entries(self, other: Self) -> Array:
        """Return LESS, EQUAL, GREATER, UNDECIDED or UNDEFINED for each entry."""

    @abstractmethod
    def round_to_floats(self) -> tuple[Array, Array | float]:
        """Return the nearest floats, and their relative errors apart from overflow and underflow."""

    @abstractmethod
    def compute_logs(self) -> tuple[Array, Array]:
        """Return the logarithms of the midpoints' magnitudes and of the radii. An unknown entry has radius inf."""

    @abstractmethod
    def add_radius(self, radius: Self) -> Self:
        """Add an upper bound on the magnitude of `radius` to the error."""

    @abstractmethod
    def mark_unknown(self, mask: Array) -> Self: ...

    @abstractmethod
    def drop_error(self) -> Self:
        """Return the midpoints as exact values."""

    def round_ties(self, scale: Self) -> Self:
        """Round each entry to an integer where the arithmetic assumes that tie, for operands as large as `scale`."""
        return self

    @abstractmethod
    def multiply_matrices(self, other: Self) -> Self: ...

    @abstractmethod
    def solve_system(self, right: Self) -> tuple[Self, bool]:
        """Return `self^{-1} right`, with NaN for each singular matrix of the stack, and whether there is one."""

    @abstractmethod
    def compute_determinant(self) -> Self: ...

    def coerce_operand(self, value: Self | Array | float) -> Self:
        """Return `value` in this value's arithmetic."""
        if isinstance(value, BoundedArray):
            return value
        if isinstance(value, np.ndarray):
            return cast("Self", self.arithmetic.convert_array(value))
        return cast("Self", self.arithmetic.convert_number(value))

    def where(self, mask: Array, other: Self | float) -> Self:
        """Return this value where `mask` holds, and `other` elsewhere."""
        return self.rearrange_entries(
            lambda left, right: np.asarray(np.where(mask, left, right)), self.coerce_operand(other)
        )

    def transpose(self) -> Self:
        return self.rearrange_entries(lambda array: array.swapaxes(-2, -1))

    def __getitem__(self, index: Any) -> Self:
        return self.rearrange_entries(lambda array: array[index])

    def __add__(self, other: Self | float) -> Self:
        return self.apply_primitive("add", self.coerce_operand(other))

    def __sub__(self, other: Self | float) -> Self:
        return self.apply_primitive("sub", self.coerce_operand(other))

    def __rsub__(self, other: float) -> Self:
        return self.coerce_operand(other) - self

    def __mul__(self, other: Self | float) -> Self:
        return self.apply_primitive("mul", self.coerce_operand(other))

    def __truediv__(self, other: Self | float) -> Self:
        return self.apply_primitive("div", self.coerce_operand(other))

    def __rtruediv__(self, other: float) -> Self:
        return self.coerce_operand(other) / self

    def __pow__(self, other: Self | float) -> Self:
        return self.apply_primitive("pow", self.coerce_operand(other))

    def __neg__(self) -> Self:
        return self.apply_primitive("neg")

    def __abs__(self) -> Self:
        return self.apply_primitive("abs")


def select_maximum[V: BoundedArray](left: V, right: V) -> V:
    """Return the larger of `left` and `right`, with an error that covers both where they overlap."""
    order = left.compare_entries(right)
    maximum = right.where(order == LESS, left)
    if (order < UNDECIDED).all():
        return maximum
    return maximum.add_radius((left - right).where(order == UNDECIDED, 0)).where(order != UNDEFINED, np.nan)


def reduce_axis_pairwise[V: BoundedArray](value: V, name: str, axis: int) -> V:
    """Reduce a non-empty `axis` of `value` by applying the binary primitive `name` to its halves."""
    prefix = (slice(None),) * (axis % len(value.shape))
    while (length := value.shape[axis]) > 1:
        half_length = length // 2
        merged_halves = value[*prefix, :half_length].apply_primitive(
            name, value[*prefix, half_length : 2 * half_length]
        )
        value = concatenate_values([merged_halves, value[*prefix, -1:]], axis) if length % 2 else merged_halves
    return value


def concatenate_values[V: BoundedArray](values: Sequence[V], axis: int) -> V:
    return values[0].rearrange_entries(lambda *arrays: np.concatenate(arrays, axis), *values[1:])


def round_matrices(value: BoundedArray) -> tuple[Array, Array]:
    """Return the floats of `value`, and for each matrix whether it is accurate relative to its largest entry."""
    floats, error = value.round_to_floats()
    if isinstance(error, float):
        return floats, np.full((1, 1), error <= RELATIVE_TOLERANCE)
    magnitude = np.abs(floats)
    max_magnitude = np.where(np.isfinite(magnitude), magnitude, 0).max(axis=(-2, -1), keepdims=True, initial=0)
    is_accurate = (error <= RELATIVE_TOLERANCE) | (magnitude * error < RELATIVE_TOLERANCE * max_magnitude)
    return floats, np.asarray(is_accurate.all(axis=(-2, -1), keepdims=True))


def call_on_floats[V: BoundedArray](function: Callable[..., Array], *arguments: V) -> V:
    """Call a `function` whose error cannot be bounded. Its result is taken as exact where `arguments` are accurate."""
    rounded_arguments = [round_matrices(argument) for argument in arguments]
    result = arguments[0].coerce_operand(function(*(floats for floats, _ in rounded_arguments)))
    for _, is_accurate in rounded_arguments:
        result = result.mark_unknown(~is_accurate)
    return result
