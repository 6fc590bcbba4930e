"""Use interval arithmetic to show that a numerical maximum, which is only a lower bound, is global."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from math import prod

from flint import arb, fmpq

from symbayes.expr import LimitError, Num
from symbayes.model_finder.errors import ImpreciseError, UndefinedError
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Real, get_midpoint, to_fmpq

MAX_BOX_COUNT = 700
_BISECTION_BUDGET = 60_000
_SPLIT_FRACTION = fmpq(499, 1024)
"""The relative position at which a box is split. It is not 1/2, because a symmetric function may have a kink or a pole
there.
"""
_MIN_BOX_WIDTH = fmpq(1, 2**32)
OPTIMUM_MARGIN = arb(2) ** -24
BallEvaluator = Callable[[Real], tuple[Real, Real]]
"""A function that returns the value and the derivative at a ball."""


def bound_maximum(model: Model, evaluate_ball: BallEvaluator, points: Sequence[Real], maximum: Real) -> list[Real]:
    """Bisect the intervals between `points` until none can contain a value above `maximum` or above a sampled value.

    Return the sampled points if one exceeds `maximum`. Set `model.has_local_optimum` if an interval within the search
    radius remains.
    """
    boxes, sampled_points, best_value = (
        sorted(pairwise(points), key=_get_distance_from_origin, reverse=True),
        [],
        maximum,
    )
    with suppress(LimitError), model.budget.limit_cost(_BISECTION_BUDGET):
        for _ in range(MAX_BOX_COUNT):
            if not boxes:
                break
            lower, upper = boxes[-1]
            split_point = get_midpoint(arb(lower + (upper - lower) * _SPLIT_FRACTION))
            value = _find_function_value(evaluate_ball, split_point)
            best_value = value if value is not None and value > best_value else best_value
            is_excluded = _is_box_excluded(
                evaluate_ball, lower, upper, value, best_value + OPTIMUM_MARGIN * (1 + abs(best_value))
            )
            boxes[-1:] = [] if is_excluded else [(lower, split_point), (split_point, upper)]
            sampled_points.append(split_point)
    radius = _compute_search_radius(model)
    model.has_local_optimum |= any(_get_distance_from_origin(box) < radius for box in boxes)
    return sampled_points if best_value > maximum else []


def _get_distance_from_origin(box: tuple[Real, Real]) -> Real:
    return max(box[0], -box[1], fmpq(0))


def _compute_search_radius(model: Model) -> Real:
    """Return the distance from 0 within which extrema are expected: 16 times the product of the three largest numbers
    in `model`.

    Beyond that radius, a ball around a term such as `e^x` is too wide to give a bound, and only the samples are
    compared.
    """
    numerals = {to_fmpq(node.value) for node in model.analysis.nodes if isinstance(node, Num)}
    numbers = [abs(value) for value in (*numerals, *model.values.values()) if type(value) is fmpq and value]
    return 16 * prod(sorted(max(value, 1 / value) for value in numbers)[-3:])


def _find_function_value(evaluate_ball: BallEvaluator, point: Real) -> Real | None:
    try:
        return evaluate_ball(arb(point))[0]
    except UndefinedError, ImpreciseError:
        return None


def _is_box_excluded(
    evaluate_ball: BallEvaluator, lower: Real, upper: Real, inner_value: Real | None, limit: Real
) -> bool:
    """Return whether the box from `lower` to `upper` needs no more bisection to rule out a peak above `limit`."""
    if upper - lower < _MIN_BOX_WIDTH * (1 + abs(lower)):
        return True
    try:
        value, derivative = evaluate_ball(arb(lower).union(arb(upper)))
    except UndefinedError:
        return inner_value is None and all(
            _find_function_value(evaluate_ball, bound) is None for bound in (lower, upper)
        )
    except ImpreciseError:
        return False
    if value < limit or derivative > 0 or derivative < 0:
        return True
    return inner_value is not None and bool(inner_value + abs(arb(derivative)).upper() * (upper - lower) < limit)
