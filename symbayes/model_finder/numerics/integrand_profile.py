"""Locate the jumps, kinks and peaks of an integrand by tracing its comparisons and exponents."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from flint import arb, fmpq

from symbayes.model_finder.errors import ImpreciseError, UndefinedError
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    DualNumber,
    Real,
    Scalar,
    Value,
    ValueFunction,
    divide,
    get_midpoint,
    get_sign,
    is_infinite,
    to_float,
    to_real,
)

MAX_CUT_COUNT = 40
_BOUND_OFFSET = fmpq(1, 2**90)
_SAMPLE_FRACTIONS = (
    _BOUND_OFFSET,
    *(fmpq(numerator, 10007) for numerator in (1201, 2903, 4801, 7103, 8803)),
    1 - _BOUND_OFFSET,
)
_SAMPLE_DISTANCES = (
    _BOUND_OFFSET,
    *(fmpq(numerator, 10007) for numerator in (3701, 13001, 41011, 170003, 10**8 + 7, 10**22 + 7)),
)


class SamplePoint(NamedTuple):
    """The numbers whose signs selected a branch, and the exponents, in one evaluation of an integrand."""

    point: Real
    branches: list[Scalar]
    exponents: list[Real]

    @property
    def signs(self) -> list[int]:
        return [get_sign(branch) for branch in self.branches]


class Peak(NamedTuple):
    point: Real
    width: Real


def trace_integrand(model: Model, function: ValueFunction, point: Value) -> SamplePoint:
    """Evaluate `function` at `point` and return its trace."""
    outer_trace, model.trace = model.trace, []
    try:
        function(point)
        trace = [
            (is_branch, _drop_inner_derivatives(model, number))
            for is_branch, number in model.trace
            if not is_infinite(number)
        ]
    finally:
        model.trace = outer_trace
    return SamplePoint(
        point,
        [number for is_branch, number in trace if is_branch],
        [to_real(number) for is_branch, number in trace if not is_branch],
    )


def _drop_inner_derivatives(model: Model, number: Scalar) -> Scalar:
    """Return `number` without the dual parts of derivatives inside the integrand, which do not move a cut."""
    while type(number) is DualNumber and number.tag > model.derivative_depth:
        number = number.value
    return number


class IntegrandProfile(NamedTuple):
    """The discontinuities and peaks of an integrand on an interval."""

    cuts: list[Scalar]
    """The interior points at which a branch changes."""
    peaks: list[Peak]
    """The maxima of the exponentials, including maxima outside the interval."""
    exponents: list[list[tuple[Real, Real]]]
    """Each exponent at each sample point."""

    @property
    def has_small_exponent_range(self) -> bool:
        """Whether no exponential varies enough to have a peak between the nodes of a quadrature rule."""
        exponent_values = ([to_float(height) for _, height in curve] for curve in self.exponents)
        return all(max(curve) - min(curve) < 24 for curve in exponent_values)

    def find_decay_length(self, bound: Real, direction: int) -> Real | None:
        """Return the distance from `bound` over which the slowest exponential decaying in `direction` falls by e.

        Return `None` if none decays in that direction.
        """
        lengths = []
        for curve in self.exponents:
            (a, value_a), (b, value_b) = curve[-2:] if direction > 0 else curve[1::-1]
            if value_b < value_a - 50:
                peak = _fit_extremum(curve, 1)
                peak_distance = max(0.0, to_float((bound - peak.point) * direction / peak.width)) if peak else 0.0
                lengths.append(peak.width / (1 + peak_distance) if peak else arb(abs(b - a) / (value_a - value_b)))
        return max(lengths, key=to_float).mid() if lengths else None


def profile_integrand(model: Model, function: ValueFunction, lower: Scalar, upper: Scalar) -> IntegrandProfile:
    """Return the profile of `function` between `lower` and `upper`."""
    samples: list[SamplePoint] = []
    for point in _list_sample_points(lower, upper):
        try:
            samples.append(trace_integrand(model, function, point))
        except UndefinedError, ImpreciseError:
            continue
        if not samples[0].branches and not samples[0].exponents:
            return IntegrandProfile([], [], [])

    def is_interior_point(point: Real) -> bool:
        return bool(to_real(lower) < point < to_real(upper))

    # A region such as (x - 3)^2 < 0.01 may lie entirely between two samples.
    extrema = [
        extremum
        for branch in _group_traces(samples, uses_branches=True)
        for sign in (1, -1)
        if (extremum := _fit_extremum(branch, sign))
    ]
    for extremum in (extremum for extremum in extrema if is_interior_point(extremum.point)):
        with suppress(UndefinedError):  # A double pole lies exactly at the extremum.
            samples.append(trace_integrand(model, function, extremum.point))
    samples.sort(key=lambda sample: sample.point)
    # A denominator such as x^2 - 1000x + 250001 has a minimum near 0 without changing sign.
    cuts: list[Scalar] = [extremum.point for extremum in extrema[:MAX_CUT_COUNT] if model.should_trace_singularities]
    for left, right in pairwise(samples):
        _find_cuts(model, function, left, right, cuts)
    exponents = _group_traces(samples, uses_branches=False)
    return IntegrandProfile(
        cuts, [peak for curve in filter(_has_reliable_peak, exponents) if (peak := _fit_extremum(curve, 1))], exponents
    )


def _list_sample_points(lower: Scalar, upper: Scalar) -> list[Real]:
    if is_infinite(lower) and is_infinite(upper):
        return [-step * fmpq(9, 8) for step in reversed(_SAMPLE_DISTANCES[1:])] + list(_SAMPLE_DISTANCES[1:])
    if is_infinite(upper):
        return [get_midpoint(lower) + step for step in _SAMPLE_DISTANCES]
    if is_infinite(lower):
        return [get_midpoint(upper) - step for step in reversed(_SAMPLE_DISTANCES)]
    return [
        get_midpoint(lower) + (get_midpoint(upper) - get_midpoint(lower)) * fraction for fraction in _SAMPLE_FRACTIONS
    ]


def _group_traces(samples: list[SamplePoint], uses_branches: bool) -> list[list[tuple[Real, Real]]]:
    """Return each traced number as a function of the point, over the samples that took the same branches to it."""
    curves: dict[tuple[object, ...], list[tuple[Real, Real]]] = {}
    for sample in samples:
        numbers, signs = sample.branches if uses_branches else sample.exponents, sample.signs
        for index, number in enumerate(numbers):
            curves.setdefault((index, *(signs[:index] if uses_branches else signs)), []).append(
                (sample.point, to_real(number))
            )
    return [curve for curve in curves.values() if len(curve) >= 3]


def _has_reliable_peak(curve: list[tuple[Real, Real]]) -> bool:
    """Return whether a peak fitted to `curve` is reliable. A peak beyond the samples is reliable only if `curve` is a
    parabola.
    """
    exponent_values = [to_float(height) for _, height in curve]
    if max(exponent_values) not in (exponent_values[0], exponent_values[-1]) or len(curve) < 4:
        return True
    first_peak, last_peak = (_fit_extremum(segment, 1) for segment in (curve[:3], curve[-3:]))
    return bool(
        first_peak and last_peak and first_peak.width < 2 * last_peak.width and last_peak.width < 2 * first_peak.width
    )


def _fit_extremum(curve: list[tuple[Real, Real]], sign: int) -> Peak | None:
    """Return the vertex of the parabola through the extreme point of `curve` and its neighbours, or `None`.

    `sign` is 1 for a maximum and -1 for a minimum.
    """
    extreme_index = max(range(len(curve)), key=lambda index: sign * to_float(curve[index][1]))
    start_index = min(max(extreme_index - 1, 0), len(curve) - 3)
    (a, value_a), (b, value_b), (c, value_c) = curve[start_index : start_index + 3]
    if b in (a, c):
        return None
    derivative = (value_b - value_a) / (b - a)
    curvature = ((value_c - value_b) / (c - b) - derivative) / (c - a)
    if not sign * curvature < 0:
        return None
    return Peak(get_midpoint((a + b) * Q_HALF - derivative / (2 * curvature)), arb(-2 * sign * curvature).rsqrt().mid())


def _find_cuts(
    model: Model, function: ValueFunction, left: SamplePoint, right: SamplePoint, cuts: list[Scalar]
) -> None:
    changed_indices = [index for index, (a, b) in enumerate(zip(left.signs, right.signs, strict=False)) if a != b]
    if not changed_indices:
        return
    if len(cuts) > MAX_CUT_COUNT:
        raise ImpreciseError("an integrand has too many discontinuities")
    cut = _find_branch_point(model, function, left, right, changed_indices[0])
    cuts.append(cut)
    offset = min(right.point - left.point, fmpq(1)) / 2**60
    if left.point < get_midpoint(cut) - offset:
        _find_cuts(model, function, left, trace_integrand(model, function, get_midpoint(cut) - offset), cuts)
    if get_midpoint(cut) + offset < right.point:
        _find_cuts(model, function, trace_integrand(model, function, get_midpoint(cut) + offset), right, cuts)


def _find_branch_point(
    model: Model, function: ValueFunction, left: SamplePoint, right: SamplePoint, index: int
) -> Scalar:
    """Return the zero of branch `index` between `left` and `right`.

    The last secant step keeps its derivatives, for a jump whose position depends on a differentiated variable.
    """
    width, left_signs = right.point - left.point, left.signs[: index + 1]
    for step in range(160):
        cut: Scalar = (left.point + right.point) * Q_HALF
        is_secant = (
            len(right.branches) > index
            and right.signs[:index] == left_signs[:index]
            and right.signs[index] != left_signs[index]
        )
        if is_secant and step % 2 == 0:
            left_value, right_value = left.branches[index], right.branches[index]
            cut = left.point + divide(left_value, left_value - right_value) * (right.point - left.point)
        point = to_real(cut) if step == 0 and type(to_real(cut)) is fmpq else get_midpoint(arb(to_real(cut)))
        try:
            middle_sample = trace_integrand(model, function, point)
        except UndefinedError:
            return cut
        if middle_sample.signs[: index + 1] == [*left_signs[:index], 0] or (
            step % 2 == 0 and right.point - left.point < width / 2**70
        ):
            return cut
        left, right = (
            (middle_sample, right) if middle_sample.signs[: index + 1] == left_signs else (left, middle_sample)
        )
    return left.point
