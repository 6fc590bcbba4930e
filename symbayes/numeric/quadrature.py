"""Integrals over an interval, by the double-exponential rule on each subinterval between the integrand's features."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symbayes.numeric.estimates import FLOAT_ARITHMETIC
from symbayes.numeric.frames import Array, Frame, Kernel
from symbayes.numeric.reductions import (
    REDUCTION_BY_OP,
    check_term_count,
    finalize_estimate,
    is_negligible,
    reduce_range_in_blocks,
)
from symbayes.numeric.values import (
    EQUAL,
    GREATER,
    RELATIVE_TOLERANCE,
    UNDECIDED,
    UNDEFINED,
    BoundedArray,
    concatenate_values,
)

_INITIAL_REFINEMENT_LEVEL = 3
"""The first level of the quadrature rule. The step of level n is 2^-n."""
_MAX_NODE_ABSCISSA = 6
"""The largest |t| in the double-exponential substitution. There the nodes are within 1e-270 of a finite endpoint, and
beyond 1e137 towards an infinite endpoint.
"""
_MAX_RELIABLE_ABSCISSA = 2
"""The |t| beyond which nodes may round to an endpoint, or be too large for the integrand's error bound."""
_MIN_BREAKPOINT_DISTANCE = 2.0**-44
"""Breakpoints within this relative distance are merged."""
_MAX_FEATURE_ROUNDS = 4
_NOT_CONVERGED_MESSAGE = "an integral has not converged: it diverges, oscillates, or has too many jumps or peaks"


class Integrand(NamedTuple):
    body: Kernel
    """The kernel, compiled with two bound variables: the subinterval index, and then the variable of integration."""
    linear_zeros: Sequence[Kernel]
    locate_features: Callable[[Frame, Array], Array] | None
    """Maps a frame and a grid of points to the points at which some subterm has a sharp peak or a zero."""
    is_nested: bool
    """Whether `body` contains an integral, which makes ball arithmetic too slow."""


class _Subintervals(NamedTuple):
    """Adjacent intervals along the first axis. At most one end of each is infinite."""

    lower: BoundedArray
    upper: BoundedArray
    is_used: Array

    def compute_nodes(self, t: BoundedArray) -> tuple[BoundedArray, BoundedArray]:
        """Return the points for the abscissas `t`, and their derivatives with respect to `t`."""
        exp_t, half_pi = t.apply_primitive("exp"), t.arithmetic.get_pi() / 2
        u, derivative = (((exp_t - 1 / exp_t) / 2) * half_pi).drop_error(), (exp_t + 1 / exp_t) / 2 * half_pi
        is_open_below, is_open_above = (np.isinf(end.round_to_floats()[0]) for end in (self.lower, self.upper))
        is_infinite, is_near_lower = is_open_below | is_open_above, t.round_to_floats()[0] < 0
        if not (is_infinite.all() and is_infinite.any()):
            decay, width = (abs(u) * -2).apply_primitive("exp"), self.upper - self.lower
            fraction = (decay / (decay + 1)).drop_error()
            offset, weight = width * fraction, width * (derivative * 2 * fraction / (decay + 1)).drop_error()
        if is_infinite.any():
            distance = u.apply_primitive("exp").drop_error()
            open_weight = (derivative * distance).drop_error()
            if is_infinite.all():
                offset, weight = distance, open_weight
            else:
                offset, weight = distance.where(is_infinite, offset), open_weight.where(is_infinite, weight)
        is_from_lower = is_open_above | (is_near_lower & ~is_open_below)
        return self.lower.where(is_from_lower, self.upper) + offset.where(is_from_lower, -offset), weight


def compute_integral(integrand: Integrand, frame: Frame, lower: BoundedArray, upper: BoundedArray) -> BoundedArray:
    """Return the integral of `integrand` from `lower` to `upper`: NaN, with a cause, if it does not converge."""
    order = lower.compare_entries(upper)
    is_reversed, is_nonempty = order == GREATER, (order != EQUAL) & (order < UNDECIDED)
    lower, upper = (
        upper.where(is_reversed, lower).where(is_nonempty, 0),
        lower.where(is_reversed, upper).where(is_nonempty, 1),
    )
    with frame.arithmetic.suspend_ties():
        subintervals = _split_interval_at_features(integrand, frame, lower, upper)
        subintervals = subintervals._replace(is_used=subintervals.is_used & is_nonempty)
        total, magnitude, has_converged = _apply_quadrature_rule(integrand.body, frame, subintervals)
    if integrand.is_nested:
        (log, log_radius), log_magnitude = total.compute_logs(), magnitude.compute_logs()[0]
        is_accurate = log_radius <= log_magnitude + math.log(RELATIVE_TOLERANCE)
        total = total.drop_error().where(log > log_radius, 0).where(is_accurate, total)
    total = finalize_estimate(
        frame, (-total).where(is_reversed, total), magnitude, has_converged, _NOT_CONVERGED_MESSAGE
    )
    return total.where(order != UNDEFINED, np.nan).mark_unknown(order == UNDECIDED)


def _split_interval_at_features(
    integrand: Integrand, frame: Frame, lower: BoundedArray, upper: BoundedArray
) -> _Subintervals:
    """Split the interval from `lower` to `upper` at each nonsmooth point, discontinuity, pole and sharp peak of
    `integrand`.

    The search is repeated, because the nodes near a breakpoint detect further features.
    """
    breakpoints = [zero(frame).drop_error() for zero in integrand.linear_zeros]
    is_real_line = np.isinf(lower.round_to_floats()[0]) & np.isinf(upper.round_to_floats()[0])
    if is_real_line.any():
        breakpoints.append(lower.coerce_operand(np.where(is_real_line, 0.0, np.nan)))
    subintervals = _split_interval(frame, lower, upper, breakpoints)
    for _ in range(_MAX_FEATURE_ROUNDS if integrand.locate_features and frame.max_entry_count else 0):
        assert integrand.locate_features
        if not len(features := integrand.locate_features(frame, _make_grid(subintervals))):
            break
        breakpoints += map(lower.coerce_operand, features)
        subintervals = _split_interval(frame, lower, upper, breakpoints)
    return subintervals


def _split_interval(
    frame: Frame, lower: BoundedArray, upper: BoundedArray, breakpoints: Sequence[BoundedArray]
) -> _Subintervals:
    """Return the subintervals between those `breakpoints` that are distinct and inside the interval."""
    shape = np.broadcast_shapes((1,) * frame.ndim, *(point.shape for point in (lower, upper, *breakpoints)))
    lower, upper, *breakpoints = (
        point.rearrange_entries(lambda array: np.broadcast_to(array, shape)[None])
        for point in (lower, upper, *breakpoints)
    )
    if not breakpoints:
        return _Subintervals(lower, upper, np.ones(lower.shape, dtype=bool))
    points = concatenate_values(breakpoints, 0)
    floats, lower_floats, upper_floats = (value.round_to_floats()[0] for value in (points, lower, upper))
    margin = np.abs(floats) * _MIN_BREAKPOINT_DISTANCE
    floats = np.where((floats - margin > lower_floats) & (floats + margin < upper_floats), floats, np.nan)
    order = np.argsort(floats, axis=0)
    floats = np.take_along_axis(floats, order, 0)
    is_retained = np.diff(floats, axis=0, prepend=-np.inf) > np.abs(floats) * _MIN_BREAKPOINT_DISTANCE
    retained_indices = np.argsort(~is_retained, axis=0, kind="stable")[: is_retained.sum(axis=0).max(initial=0)]
    order, is_retained = (
        np.take_along_axis(order, retained_indices, 0),
        np.take_along_axis(is_retained, retained_indices, 0),
    )
    points = points.rearrange_entries(lambda array: np.take_along_axis(array, order, 0)).where(is_retained, upper)
    is_used = np.concatenate([np.ones(lower.shape, dtype=bool), is_retained])
    starts, ends = concatenate_values([lower, points], 0), concatenate_values([points, upper], 0)
    return _Subintervals(starts.where(is_used, 0), ends.where(is_used, 1), is_used)


def _make_abscissas(ndim: int) -> Array:
    step = 2.0**-_INITIAL_REFINEMENT_LEVEL
    return np.arange(-_MAX_NODE_ABSCISSA, _MAX_NODE_ABSCISSA + step, step).reshape(-1, *[1] * ndim)


def _make_grid(subintervals: _Subintervals) -> Array:
    """Return the first level's nodes in ascending order within each subinterval, with NaN between subintervals."""
    ends = [end.round_to_floats()[0] for end in subintervals[:2]]
    float_subintervals = _Subintervals(
        FLOAT_ARITHMETIC.convert_array(ends[0]), FLOAT_ARITHMETIC.convert_array(ends[1]), subintervals.is_used
    )
    points = float_subintervals.compute_nodes(FLOAT_ARITHMETIC.convert_array(_make_abscissas(ends[0].ndim)))[
        0
    ].round_to_floats()[0]
    is_inside = subintervals.is_used & (np.minimum(points - ends[0], ends[1] - points) > np.abs(points) * 2.0**-40)
    grid = np.where(is_inside, points, np.nan)
    grid[0] = np.nan
    return np.moveaxis(grid, 0, 1).reshape(-1, *grid.shape[2:])


def _apply_quadrature_rule(
    body: Kernel, frame: Frame, subintervals: _Subintervals
) -> tuple[BoundedArray, BoundedArray, Array]:
    """Halve the step until two totals agree. Return the integral, that of the magnitude, and where it has converged."""
    subinterval_frame = frame.bind_variable(frame.align_values(np.arange(float(len(subintervals.is_used)))))
    arithmetic = frame.arithmetic

    def evaluate_terms(t: BoundedArray, node_count: float) -> BoundedArray:
        points, weights = subintervals.compute_nodes(t)
        inner_frame = subinterval_frame.bind_variable(points, node_count)
        return inner_frame.broadcast_value(body(inner_frame)) * weights

    def evaluate_retained_terms(inner_frame: Frame) -> BoundedArray:
        t = inner_frame.variables[-1]
        floats, terms = (
            t.round_to_floats()[0],
            evaluate_terms(t, inner_frame.iteration_count / subinterval_frame.iteration_count),
        )
        return terms.where((floats > -abscissa_limits[0]) & (floats < abscissa_limits[1]) & subintervals.is_used, 0)

    abscissas, step = _make_abscissas(subinterval_frame.ndim), 2.0**-_INITIAL_REFINEMENT_LEVEL
    check_term_count(subinterval_frame, len(abscissas))
    terms = evaluate_terms(arithmetic.convert_array(abscissas), len(abscissas)).where(subintervals.is_used, 0)
    abscissa_limits, is_retained, truncation, is_divergent = _truncate_nodes(terms, abscissas)
    terms = terms.where(is_retained, 0)
    total, magnitude, truncation = (
        _sum_subintervals(part.reduce_axis("add", 0)[0]) * step for part in (terms, abs(terms), truncation)
    )
    has_converged = np.asarray(False)
    for _ in range(_INITIAL_REFINEMENT_LEVEL, arithmetic.max_quadrature_level):
        node_count = int(2 * _MAX_NODE_ABSCISSA / step)
        midpoints = reduce_range_in_blocks(
            REDUCTION_BY_OP["sum"],
            evaluate_retained_terms,
            subinterval_frame,
            step / 2 - _MAX_NODE_ABSCISSA,
            node_count,
            step,
        )
        previous_total, step = total, step / 2
        total = total / 2 + _sum_subintervals(midpoints) * step
        change, magnitude = (
            total.drop_error() - previous_total.drop_error(),
            magnitude.apply_primitive("max", abs(total)),
        )
        has_converged = is_negligible(change, total.add_radius(truncation), magnitude)
        if (has_converged | is_divergent).all():
            break
    log_magnitude = magnitude.compute_logs()[0]
    has_converged = has_converged | (change.compute_logs()[0] <= log_magnitude + math.log(RELATIVE_TOLERANCE))
    is_infinite = (log_magnitude == np.inf) & (total.compute_logs()[1] < np.inf)
    return total.add_radius(change).add_radius(truncation), magnitude, has_converged & ~is_divergent & ~is_infinite


def _sum_subintervals(values: BoundedArray) -> BoundedArray:
    return values.reduce_axis("add", 0)[0]


def _truncate_nodes(terms: BoundedArray, abscissas: Array) -> tuple[list[Array], Array, BoundedArray, Array]:
    """Drop the outer nodes of each subinterval, from the first whose term is undefined or dominated by its error.

    Return the abscissa limit on each side, the mask of retained nodes, the terms that bound the truncation error, and
    the mask of divergent integrals.
    """
    log, log_radius = terms.compute_logs()
    is_reliable = (log_radius <= log - 1) & (log < np.inf)
    log_magnitude = np.where(is_reliable, log, -np.inf).max(axis=(0, 1))
    is_usable = is_reliable | (
        (log_radius < log_magnitude + math.log(terms.arithmetic.truncation_tolerance) - 5) & (log < np.inf)
    )
    step, is_divergent = 2.0**-_INITIAL_REFINEMENT_LEVEL, np.asarray(False)
    abscissa_limits: list[Array] = []
    for distance, outermost_index, adjacent_index in ((-abscissas, 0, 1), (abscissas, -1, -2)):
        abscissa_limits.append(
            np.where(~is_usable & (distance > _MAX_RELIABLE_ABSCISSA), distance - step, _MAX_NODE_ABSCISSA).min(axis=0)
        )
        # Terms that still increase at the outermost node indicate divergence, however small they are.
        is_increasing = (
            (log[outermost_index] >= log[adjacent_index])
            & (log[outermost_index] > log_magnitude - 200)
            & is_reliable[outermost_index]
        )
        is_significant = is_increasing | (log[outermost_index] > log_magnitude + math.log(RELATIVE_TOLERANCE))
        is_divergent = is_divergent | ((abscissa_limits[-1] == _MAX_NODE_ABSCISSA) & is_significant).any(axis=0)
    is_retained = (abscissas >= -abscissa_limits[0]) & (abscissas <= abscissa_limits[1])
    is_boundary = (abscissas == -abscissa_limits[0]) | (abscissas == abscissa_limits[1])
    return abscissa_limits, is_retained, abs(terms).where(is_boundary | (is_reliable & ~is_retained), 0), is_divergent
