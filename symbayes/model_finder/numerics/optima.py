"""Maximise a function of real variables, by scanning its derivative or by Newton's method from several starts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import islice, pairwise, product
from typing import NamedTuple

from flint import arb, fmpq

from symbayes.expr import Expr, Num, contains_op, is_op
from symbayes.model_finder.errors import ImpreciseError, UndefinedError
from symbayes.model_finder.numerics.limits import compute_limit
from symbayes.model_finder.numerics.optimum_bounds import bound_maximum
from symbayes.model_finder.numerics.roots import find_sign_change
from symbayes.model_finder.semantics.derivatives import compute_value_and_derivative, differentiate_function
from symbayes.model_finder.semantics.matrices import (
    ScaledIdentity,
    add_error,
    get_entries,
    get_magnitude,
    get_matrix_cost,
    invert_matrix,
    is_definite,
    make_column,
    map_entries,
)
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_HALF,
    Q_ZERO,
    Real,
    Value,
    ValueFunction,
    get_midpoint,
    get_sign,
    is_infinite,
    to_fmpq,
    to_fraction,
)
from symbayes.model_finder.semantics.sets import Interval, are_equal_values, contains_member

OPTIMUM_OPS = ("max_over", "min_over", "argmax", "argmin")
_CONSTANCY_TEST_RADIUS = 2**40
_MAX_NUMERAL_POINTS = 300
_GRID_DISTANCES = tuple(
    fmpq(103, 101) * fmpq(3, 2) ** power for power in (-40, -24, -14, -9, *range(-6, 9), 11, 16, 24, 40)
)
_GRID_FRACTIONS = (
    fmpq(1, 10**7),
    fmpq(1, 1009),
    *(fmpq(numerator, 23) for numerator in range(1, 23)),
    fmpq(1008, 1009),
    1 - fmpq(1, 10**7),
)


class _DerivativeSample(NamedTuple):
    point: Real
    value: Real
    derivative: Real


def select_maxima(candidates: list[tuple[Value, Real]]) -> tuple[list[Value], Real]:
    """Return the points of `candidates` that have the largest value, and that value."""
    if not candidates:
        raise UndefinedError("the maximum or minimum does not exist")
    maximum = candidates[0][1]
    for _, value in candidates:
        maximum = value if get_sign(value - maximum) > 0 else maximum
    return [point for point, value in candidates if not get_sign(value - maximum)], maximum


def compute_interval_maximum(
    model: Model, function: ValueFunction, region: Interval, *, needs_points: bool = True
) -> tuple[list[Value], Real]:
    """Return the maximisers and the maximum over the part of `region` on which `function` is defined.

    Unless `needs_points`, the maximum may be attained on a whole interval.
    """
    candidates, samples = _scan_interval(model, function, region)
    stationary_points = [(sample.point, sample.value) for sample in samples if sample.derivative == 0]
    maximizers, maximum = select_maxima(candidates if needs_points else candidates + stationary_points)
    if any(sample.value > maximum for sample in samples) or (
        needs_points and any(not value < maximum for _, value in stationary_points)
    ):
        raise UndefinedError("an optimum is not attained, or not at isolated points")
    return maximizers, maximum


def find_supremum(model: Model, function: ValueFunction, region: Interval) -> Real:
    """Return the least upper bound of `function` on `region`, which may be a limit at an open bound."""
    candidates, samples = _scan_interval(model, function, region)
    values = [value for _, value in candidates] + [sample.value for sample in samples if sample.derivative == 0]
    for bound, sign, nearest_samples in ((region.lower, 1, samples[:1]), (region.upper, -1, samples[-1:])):
        # Only a bound towards which the function still increases can give the supremum.
        if (
            nearest_samples
            and not nearest_samples[0].derivative * sign > 0
            and (is_infinite(bound) or not contains_member(region, bound))
        ):
            values.append(compute_limit(model, function, bound, sign))
    if any(is_infinite(value) and value > 0 for value in values):
        return INF
    maximum = select_maxima([(None, value) for value in values if not is_infinite(value)])[1]
    if any(sample.value > maximum for sample in samples):
        raise ImpreciseError("a supremum or infimum at an interior discontinuity could not be computed")
    return maximum


def _scan_interval(
    model: Model, function: ValueFunction, region: Interval
) -> tuple[list[tuple[Value, Real]], list[_DerivativeSample]]:
    """Return the local maxima and the closed bounds with their values, and all the samples in order.

    The second method also bisects between the grid points, to find a narrow peak or to show that there is none.
    """
    model.is_estimated = True
    model.has_local_optimum |= model.uses_second_method and any(map(_has_isolated_value, model.analysis.nodes))

    def evaluate_with_derivative(ball: Real) -> tuple[Real, Real]:
        return compute_value_and_derivative(model, function, ball)

    def sample_point(point: Real) -> _DerivativeSample | None:
        try:
            return _DerivativeSample(point, *evaluate_with_derivative(arb(point)))
        except UndefinedError, ImpreciseError:
            return None

    def collect_candidates(points: list[Real]) -> tuple[list[tuple[Value, Real]], list[_DerivativeSample]]:
        grid_samples = list(zip(points, map(sample_point, points), strict=True))
        boundary_samples = [
            _find_domain_boundary(sample_point, *pair)
            for pair in pairwise(grid_samples)
            if (pair[0][1] is None) != (pair[1][1] is None)
        ]
        samples = sorted(
            (item for item in (*(item for _, item in grid_samples), *boundary_samples) if item),
            key=lambda sample: sample.point,
        )
        local_maxima = [
            _find_local_maximum(sample_point, a, b)
            for a, b in pairwise(samples)
            if a.derivative > 0 and b.derivative <= 0
        ]
        candidates = [(point, function(point)) for point in local_maxima]
        for bound in (
            bound for bound in (region.lower, region.upper) if not is_infinite(bound) and contains_member(region, bound)
        ):
            with suppress(UndefinedError):
                candidates.append((bound, function(bound)))
        return candidates, samples

    points = _build_grid(region, fmpq(7, 6) if model.uses_second_method else fmpq(1))
    candidates, samples = collect_candidates(points)
    if not model.uses_second_method or not samples:
        return candidates, samples
    maximum = max(
        (arb(value) for value in (*(item_value for _, item_value in candidates), *(item.value for item in samples))),
        key=arb.mid,
    )
    lower, upper = ([] if is_infinite(bound) else [get_midpoint(bound)] for bound in (region.lower, region.upper))
    extra_points = bound_maximum(model, evaluate_with_derivative, [*lower, *points, *upper], maximum)
    return collect_candidates(sorted({*points, *extra_points})) if extra_points else (candidates, samples)


def _has_isolated_value(node: Expr) -> bool:
    """Return whether `node` can take a value at single points only, as `1[x = 0]` does. No grid finds those."""
    return is_op(node, "sign", "delta") or (is_op(node, "indicator", "cases") and contains_op(node, "eq", "ne", "set"))


def _build_grid(region: Interval, scale: Real) -> list[Real]:
    lower, upper = region.lower, region.upper
    distances = [distance * scale for distance in _GRID_DISTANCES]
    if is_infinite(lower) and is_infinite(upper):
        return [-distance for distance in reversed(distances)] + distances
    if is_infinite(upper):
        return [get_midpoint(lower) + distance for distance in distances]
    if is_infinite(lower):
        return [get_midpoint(upper) - distance for distance in reversed(distances)]
    grid_fractions = (
        grid_fraction * scale / (grid_fraction * scale + 1 - grid_fraction) for grid_fraction in _GRID_FRACTIONS
    )
    return [
        get_midpoint(lower) + (get_midpoint(upper) - get_midpoint(lower)) * grid_fraction
        for grid_fraction in grid_fractions
    ]


def _find_domain_boundary(
    sample_point: Callable[[Real], _DerivativeSample | None], *bounds: tuple[Real, _DerivativeSample | None]
) -> _DerivativeSample | None:
    """Return a sample just inside the boundary of the function's domain, which lies between `bounds`."""
    (inner_point, sample), (outer_point, _) = bounds if bounds[0][1] else reversed(bounds)
    for _ in range(14):
        midpoint = (inner_point + outer_point) * Q_HALF
        inner_point, outer_point, sample = (
            (midpoint, outer_point, middle_sample)
            if (middle_sample := sample_point(midpoint))
            else (inner_point, midpoint, sample)
        )
    return sample


def _find_local_maximum(
    sample_point: Callable[[Real], _DerivativeSample | None], left: _DerivativeSample, right: _DerivativeSample
) -> Real:
    """Return the point between `left` and `right` at which the derivative changes sign or is undefined."""

    def get_derivative(point: Real) -> Real:
        return middle_sample.derivative if (middle_sample := sample_point(point)) else Q_ZERO

    root = find_sign_change(get_derivative, (left.point, left.derivative), (right.point, right.derivative))
    simple_fraction = to_fmpq(to_fraction(root).limit_denominator(10**6))
    return simple_fraction if root.contains(arb(simple_fraction)) else root


def compute_unconstrained_maximum(model: Model, function: ValueFunction, dimension: int) -> tuple[list[Value], Real]:
    """Return the maximiser and the maximum of `function` over column vectors of length `dimension`.

    Raise `ImpreciseError` unless several starts converge to the same strict maximum.
    """
    model.is_estimated = True
    rng = model.make_rng("starts", model.uses_second_method)
    starts = [make_column(fmpq(rng.randint(2, 12), 7) * scale for _ in range(dimension)) for scale in (1, 3, -1)]
    maximizers = []
    for start in starts:
        try:
            function(start)
        except UndefinedError:
            continue
        maximizers.append(_run_newton_ascent(model, function, start))
    if len(maximizers) < 2 or not all(are_equal_values(maximizers[0], maximizer) for maximizer in maximizers):
        raise ImpreciseError("a function of several variables may have several local optima")
    best_point = maximizers[0]
    if model.uses_second_method and find_constant_hessian(model, function, dimension) is None:
        model.has_local_optimum = True
        for point in _iter_numeral_points(model, dimension):
            with suppress(UndefinedError):
                best_point = (
                    _run_newton_ascent(model, function, point) if function(point) > function(best_point) else best_point
                )
    return [best_point], function(best_point)


def _iter_numeral_points(model: Model, dimension: int) -> Iterator[Value]:
    """Yield columns whose entries are numerals of the problem, which are the most likely centers of a narrow peak."""
    numerals = sorted({node.value for node in model.analysis.nodes if isinstance(node, Num)} | {Fraction(0)})
    coordinates = dict.fromkeys(to_fmpq(sign * value) for value in numerals for sign in (1, -1))
    return map(make_column, islice(product(coordinates, repeat=dimension), _MAX_NUMERAL_POINTS))


def find_constant_jacobian(model: Model, function: ValueFunction, dimension: int) -> Value | None:
    """Return the derivative of `function` if ball arithmetic shows it to be constant within `_CONSTANCY_TEST_RADIUS`,
    else `None`.
    """
    try:
        jacobian = differentiate_function(model, function, make_column([arb(0, _CONSTANCY_TEST_RADIUS)] * dimension))
    except UndefinedError, ImpreciseError:
        return None
    return jacobian if all(arb(entry).rad() < arb(2) ** -100 for entry in get_entries(jacobian)) else None


def find_constant_hessian(model: Model, function: ValueFunction, dimension: int) -> Value | None:
    """Return the Hessian of `function` if it is a quadratic, else `None`."""
    return find_constant_jacobian(model, partial(differentiate_function, model, function), dimension)


def _run_newton_ascent(model: Model, function: ValueFunction, point: Value) -> Value:
    def compute_gradient(trial_point: Value) -> Value:
        return differentiate_function(model, function, trial_point)

    for _ in range(40):
        gradient = compute_gradient(point)
        curvature = -differentiate_function(model, compute_gradient, point)
        is_concave = is_definite(curvature, is_strict=True)
        if not is_concave:
            curvature = curvature + ScaledIdentity(
                get_midpoint(get_magnitude(curvature) + get_magnitude(gradient)) + fmpq(1, 100)
            )
        step = invert_matrix(curvature) * gradient
        model.budget.consume_cost(100 + 4 * get_matrix_cost(curvature))
        if get_magnitude(step) < arb(2) ** -70:
            if not is_concave:
                break
            return point if get_magnitude(step) == 0 else add_error(point + step, get_magnitude(step))
        point = _take_ascent_step(function, point, step)
    raise ImpreciseError("no strict local optimum was found")


def _take_ascent_step(function: ValueFunction, point: Value, step: Value) -> Value:
    value = function(point)
    for halving_count in range(30):
        next_point = map_entries(limit_number_size, point + step * fmpq(1, 2**halving_count))
        try:
            if not function(next_point) - value < Q_ZERO:
                return next_point
        except UndefinedError:
            continue
    raise ImpreciseError("no strict local optimum was found")


def limit_number_size(number: Real) -> Real:
    """Return `number` if it is a rational of few bits, else its midpoint, to bound the cost of an iteration."""
    return number if type(number) is fmpq and number.height_bits() < 400 else arb(number).mid()
