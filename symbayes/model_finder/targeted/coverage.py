"""Detect that the search for a claim without a failure is too incomplete to report a pass."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from flint import fmpq

from symbayes.expr import Expr
from symbayes.model_finder.errors import NoValueError, UndefinedError
from symbayes.model_finder.sampling.domains import is_weight_key
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Real, get_midpoint
from symbayes.model_finder.semantics.variables import key_to_expr
from symbayes.model_finder.targeted.lines import SearchLine, list_lines
from symbayes.model_finder.targeted.target import InconclusiveError, SearchTarget

_MAX_SIGN_CHANGES = 3
_MIN_DEFINED_FRACTION = 0.1
_SAMPLE_COUNT = 41
_SLOW_DECAY_RATIO = 0.75
"""The ratio of consecutive decrements above which their sum may diverge."""


def check_trend(history: Sequence[tuple[Real, Real]], direction: str) -> None:
    """Raise `InconclusiveError` if the slacks in `history` extrapolate to a negative value.

    `history` holds the slack and the magnitude of the sides at geometrically spaced points.
    """
    slacks = [slack for slack, _ in history]
    relative_decrements = _list_decrements([slack / magnitude for slack, magnitude in history[-3:] if magnitude > 0])
    if _has_negative_limit(slacks) or (
        len(relative_decrements) == 2 and relative_decrements[1] > relative_decrements[0] > 1e-6
    ):
        raise InconclusiveError(
            f"the sides approach each other {direction}, and may cross beyond the values that can be evaluated"
        )


def _list_decrements(values: Sequence[Real]) -> list[Real]:
    return [earlier_value - later_value for earlier_value, later_value in pairwise(values)]


def _has_negative_limit(slacks: Sequence[Real]) -> bool:
    decrements = _list_decrements(slacks)
    if len(decrements) < 2 or not (decrements[-2] > 0 and decrements[-1] > 0):
        return False
    if not decrements[-1] < decrements[-2] * _SLOW_DECAY_RATIO:
        return True

    def extrapolate_limit(index: int) -> Real:
        """Return Aitken's estimate of the limit from the three slacks that end at `index`."""
        return slacks[index] - decrements[index] ** 2 / (decrements[index - 1] - decrements[index])

    # The change between two estimates bounds the error of the later one.
    if len(decrements) > 2 and decrements[-3] > decrements[-2]:
        return bool(extrapolate_limit(-1) + abs(extrapolate_limit(-1) - extrapolate_limit(-2)) < 0)
    return bool(8 * slacks[-1] > slacks[-2] and extrapolate_limit(-1) < -slacks[-1] / 4)


def iter_trend_values(target: SearchTarget) -> Iterator[Model]:
    """Yield models towards each bound of each variable that the grid cannot approach, and check the slack's trend."""
    for line in list_lines(target) if target.is_inequality else ():
        if line.max_magnitude is None and not line.domain.is_integer:
            continue
        max_distance = 10**500 if line.max_magnitude is None else int(line.max_magnitude)
        distances = (
            [fmpq(10**125), fmpq(10**250), fmpq(max_distance)]
            if line.max_magnitude is None
            else [fmpq(max_distance // 16), fmpq(max_distance // 4), fmpq(max_distance)]
        )
        sequences = [[sign * distance for distance in distances] for sign in (1, -1)]
        sequences += [[get_midpoint(bound) + sign / distance for distance in distances] for bound, sign in line.bounds]
        for sequence in sequences:
            models = list(filter(None, map(line.build_model, line.select_points(sequence))))
            yield from models
            slacks = list(filter(None, map(target.compute_slack, models)))
            check_trend(slacks, f"towards a bound of {_describe_variable(line)}")


def check_integer_disequality(target: SearchTarget) -> Iterator[Model]:
    """Raise `InconclusiveError` if the sides of `≠` cross along one of several integers, or often along one."""
    lines = list_lines(target) if target.relation.op == "ne" else []
    lines = [line for line in lines if line.domain.is_integer and len(line.bounds) < 2]
    for line in lines:
        function, signs = line.build_function(target.relation.left - target.relation.right), []
        for point in line.grid:
            with suppress(NoValueError):
                signs.append(bool(function(point) > 0))
        if sum(a != b for a, b in pairwise(signs)) > (_MAX_SIGN_CHANGES if len(lines) == 1 else 0):
            raise InconclusiveError(f"the sides cross, and may be equal at a large {_describe_variable(line)}")
    yield from ()


def check_definedness(target: SearchTarget) -> Iterator[Model]:
    """Raise `InconclusiveError` if one side is defined on only a small fraction of the other's domain."""
    lines = [line for line in list_lines(target, 3) if len(line.keys[0]) == 1 and len(line.keys) == 1]
    for key in dict.fromkeys(line.keys[0] for line in lines):
        coverages = [_measure_coverage(line) for line in lines if line.keys[0] == key]
        if any(one_sided_count for _, one_sided_count in coverages) and not any(
            is_covered for is_covered, _ in coverages
        ):
            raise InconclusiveError(
                f"one side is undefined for almost all values of {key_to_expr(key)}; "
                "add an assumption that restricts it"
            )
    yield from ()


def _measure_coverage(line: SearchLine) -> tuple[bool, int]:
    """Return whether both sides are defined on enough of `line`, and the number of points at which only one is."""
    current_value = line.model.values[line.keys[0]]
    if line.domain.is_integer:
        points = [current_value + step for step in range(-4, 5)]
    elif len(line.bounds) == 2:
        lower, upper = (get_midpoint(bound) for bound, _ in line.bounds)
        points = [lower + (upper - lower) * fmpq(2 * index + 1, 2 * _SAMPLE_COUNT) for index in range(_SAMPLE_COUNT)]
    else:
        points = [current_value + side * (1 + abs(current_value)) / 10**power for power in (2, 4) for side in (1, -1)]
    counts = [0, 0, 0]
    for model in filter(None, map(line.build_model, line.select_points(points))):
        counts[
            sum(_is_side_defined(model, side) for side in (line.target.relation.left, line.target.relation.right))
        ] += 1
        if counts[2] > _SAMPLE_COUNT * _MIN_DEFINED_FRACTION:
            break
    if line.domain.is_integer:
        return counts[2] > 1 or (counts[2] == 1 and counts[1] == 1), counts[1]
    return counts[2] > _MIN_DEFINED_FRACTION * (counts[1] + counts[2]), counts[1]


def _is_side_defined(model: Model, side: Expr) -> bool:
    try:
        model.evaluate_expr(side)
    except NoValueError as error:
        return not isinstance(error, UndefinedError)
    return True


def _describe_variable(line: SearchLine) -> Expr:
    return line.keys[0][0] if is_weight_key(line.keys[0]) else key_to_expr(line.keys[0])
