"""Set values: those that can be enumerated, and those that only support a membership test."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from flint import fmpq

from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_shape
from symbayes.model_finder.semantics.scalars import (
    INF,
    Scalar,
    Value,
    compute_difference,
    find_integer,
    get_sign,
    intern_integer,
    is_infinite,
    to_real,
)


class FiniteSet(NamedTuple):
    """A finite set without duplicates."""

    items: tuple[Value, ...]


class IntegerRange(NamedTuple):
    """The integers from `first` to `last`, either of which may be infinite."""

    first: Scalar
    last: Scalar


class Interval(NamedTuple):
    """A real interval. `cuts` are interior points at which an integrand may jump."""

    lower: Scalar
    upper: Scalar
    is_lower_open: bool = False
    is_upper_open: bool = False
    cuts: tuple[Scalar, ...] = ()


class DiscretizedSupport(NamedTuple):
    """The discretised support of an abstract density. An integral is the weighted sum over `points`."""

    points: tuple[Value, ...]
    weights: tuple[Scalar, ...]


class PredicateSet(NamedTuple):
    """A set that is defined only by its membership `predicate`."""

    predicate: Callable[[Value], bool]


SET_TYPES = (FiniteSet, IntegerRange, Interval, PredicateSet)
REAL_LINE = Interval(-INF, INF, True, True)
MAX_ENUMERATED_MEMBERS = 200_000


def are_equal_values(left: Value, right: Value) -> bool:
    """Return whether `left` and `right` are equal, to the computed precision."""
    if type(left) is type(right) is fmpq:
        return bool(left == right)
    if type(left) in SET_TYPES or type(right) in SET_TYPES:
        if type(left) is bool or type(right) is bool:
            return coerce_empty_event(left) is coerce_empty_event(right)
        left, right = (side if type(side) in SET_TYPES else FiniteSet((side,)) for side in (left, right))
        return is_subset(left, right) and is_subset(right, left)
    if type(left) is bool or type(right) is bool:
        return left is right
    if type(left) is type(right) is Matrix and get_shape(left) != get_shape(right):
        return False
    return not any(map(get_sign, get_entries(compute_difference(left, right))))


def coerce_empty_event(event: Value) -> Value:
    """Return `False` for the empty set, so that it can be combined with boolean events; else `event`."""
    return False if type(event) is FiniteSet and not event.items else event


def require_bool(statement: Value) -> bool:
    """Return the truth value `statement`, or raise `UndecidedError` if it is another kind of value."""
    if type(result := coerce_empty_event(statement)) is not bool:
        raise UndecidedError("a number, an array or a set is used as a condition")
    return result


def _get_rational_key(number: Value) -> tuple[Value, Value]:
    """Return a hashable key for the rational `number`, since an `fmpq` is slow to hash."""
    return number.p, number.q


def make_finite_set(items: Iterable[Value]) -> FiniteSet:
    distinct_items: list[Value] = []
    rational_keys: set[tuple[Value, Value]] = set()
    for item in items:
        if type(item) is fmpq and len(rational_keys) == len(distinct_items):
            distinct_items += [] if _get_rational_key(item) in rational_keys else [item]
            rational_keys.add(_get_rational_key(item))
        elif not any(are_equal_values(item, member) for member in distinct_items):
            distinct_items.append(item)
    return FiniteSet(tuple(distinct_items))


def is_enumerable(region: Value) -> bool:
    if type(region) is IntegerRange:
        return not (is_infinite(region.first) or is_infinite(region.last))
    return type(region) is FiniteSet


def list_members(region: Value) -> Sequence[Value]:
    if not is_enumerable(region):
        raise UndecidedError("the members of a set cannot be enumerated")
    if type(region) is FiniteSet:
        return region.items
    if region.last - region.first > MAX_ENUMERATED_MEMBERS:
        raise UndecidedError(f"a range has more than {MAX_ENUMERATED_MEMBERS:,} members")
    return list(map(intern_integer, range(int(region.first), int(region.last) + 1)))


def contains_member(region: Value, item: Value, sign_function: Callable[[Scalar], int] = get_sign) -> bool:
    match region:
        case FiniteSet(items):
            return any(are_equal_values(item, member) for member in items)
        case IntegerRange(first, last):
            return (
                find_integer(to_real(item)) is not None and get_sign(item - first) >= 0 and get_sign(last - item) >= 0
            )
        case Interval(lower, upper, is_lower_open, is_upper_open):
            return (
                sign_function(compute_difference(item, lower)) >= is_lower_open
                and sign_function(compute_difference(upper, item)) >= is_upper_open
            )
        case PredicateSet(predicate):
            return predicate(item)
    raise UndecidedError("a number, an array or a statement is used as a set")


def join_intervals(intervals: Sequence[Interval], is_intersection: bool) -> Interval | None:
    """Return the intersection or the union of `intervals`, or `None` unless each overlaps those before it."""
    result = intervals[0]
    for interval in intervals[1:]:
        if (
            min(
                get_sign(compute_difference(result.upper, interval.lower)),
                get_sign(compute_difference(interval.upper, result.lower)),
            )
            <= 0
        ):
            return None
        # Each sign is 1 if the bound of `interval` is tighter. An open bound is tighter than a closed bound at the same
        # number.
        lower_sign = (
            get_sign(compute_difference(interval.lower, result.lower)) or interval.is_lower_open - result.is_lower_open
        )
        upper_sign = (
            get_sign(compute_difference(result.upper, interval.upper)) or interval.is_upper_open - result.is_upper_open
        )
        lower, upper = (interval if (side > 0) == is_intersection else result for side in (lower_sign, upper_sign))
        result = Interval(lower.lower, upper.upper, lower.is_lower_open, upper.is_upper_open)
    return result


def is_subset(subset: Value, region: Value) -> bool:
    if type(subset) is type(region) is Interval:
        lower_sign, upper_sign = (
            get_sign(compute_difference(subset.lower, region.lower)),
            get_sign(compute_difference(region.upper, subset.upper)),
        )
        is_empty = get_sign(compute_difference(subset.upper, subset.lower)) < (
            subset.is_lower_open or subset.is_upper_open
        )
        return is_empty or (
            lower_sign >= (region.is_lower_open > subset.is_lower_open)
            and upper_sign >= (region.is_upper_open > subset.is_upper_open)
        )
    items = list_members(subset)
    # An event may have thousands of outcomes, too many for pairwise comparison.
    if type(region) is FiniteSet and all(type(item) is fmpq for item in (*items, *region.items)):
        return set(map(_get_rational_key, items)) <= set(map(_get_rational_key, region.items))
    return all(contains_member(region, item) for item in items)
