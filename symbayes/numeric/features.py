"""Detection of features: points where an integrand or the terms of a series change faster than a grid resolves.

A narrow peak added to a wide one is undetectable in their sum. It is detectable in its own term, whose logarithm has a
maximum, or in a subterm such as `x - m` that has a zero. So each such subterm is scanned separately.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from symbayes.expr import (
    BINDER_OPS,
    INFINITY,
    NEGATED_RELATIONS,
    ONE,
    ZERO,
    Expr,
    Op,
    SymbayesError,
    contains_op,
    get_free_symbols,
    get_operands,
    is_op,
    mul,
    substitute,
)
from symbayes.expr.views import as_binder, as_quotient, get_operand
from symbayes.numeric.frames import Array, Frame, Kernel

_MAX_FEATURE_COUNT = 64
"""The maximum number of features per subterm. A subterm with more zeros oscillates, which a grid resolves."""
_MAX_NONSMOOTH_POINTS = 1024
"""The maximum number of zeros for all terms of a sum together, such as the absolute deviations of a sample."""
_MAX_RESOLVED_LOG_VARIATION = 0.25
_MAX_EXPANDED_TERMS = 32
_MAX_REFINEMENTS = 40
_POINTS_PER_REFINEMENT = 17
_MIN_ZERO_CURVATURE = 0.5
"""The minimum second difference of log |u| at a feature. Next to a simple zero of u, it is at least log 3."""
_MIN_PEAK_CURVATURE = 12.0
"""The minimum second difference of the logarithm at a peak. A wider peak is detectable at the nearest grid point."""
_NONSMOOTH_OPS = ("abs", "sign", "relu")
_LINEAR_OPS = ("add", "mul", "neg", "sum", "cases", "indicator")


class FeatureSubterm(NamedTuple):
    expr: Expr
    is_peak: bool
    """Whether the features are the sharp maxima of `expr` rather than its zeros."""
    ranges: tuple[tuple[Expr, Expr], ...] = ()
    """The bound variables inside the integrand on which `expr` depends, with their ranges."""


class FeatureProbe(NamedTuple):
    """A compiled `FeatureSubterm`. The scope of `kernel` has the variables of `ranges`, and then the
    scanned variable.
    """

    kernel: Kernel
    is_peak: bool
    ranges: Sequence[tuple[Kernel, Kernel]]


def collect_subterms(body: Expr, variable: Expr) -> list[FeatureSubterm]:
    """Return the subterms of `body` whose zeros or peaks in `variable` are features."""

    def visit_node(
        node: Expr, ranges: tuple[tuple[Expr, Expr], ...], is_term: bool, is_linear: bool
    ) -> Iterator[FeatureSubterm]:
        if variable not in get_free_symbols(node) or not isinstance(node, Op):
            return
        if is_term and is_op(node, "mul", "div", "exp", "pow", "call") and not _is_power(node, variable):
            yield from (FeatureSubterm(term, True, ranges) for term in _expand_product(node, variable))
        if node.name in (*NEGATED_RELATIONS, "max", "min", "delta"):
            pairs = ((left, right) for offset, left in enumerate(node.args) for right in node.args[offset + 1 :])
            yield from (
                FeatureSubterm(left - right, False, ranges) for left, right in pairs if INFINITY not in (left, right)
            )
        elif node.name in _NONSMOOTH_OPS:
            yield FeatureSubterm(get_operand(node), False, ranges)
        elif not ranges:
            if node.name == "add" and not is_linear:
                yield FeatureSubterm(node, False)
            elif node.name not in _LINEAR_OPS and variable in node.args[node.name == "div" :]:
                yield FeatureSubterm(variable, False)
        children = node.args
        if node.name in BINDER_OPS:
            index, child, domain, *_ = as_binder(node)
            is_finite = (
                is_op(domain, "range") and INFINITY not in domain.args and variable not in get_free_symbols(domain)
            )
            if not is_finite:
                yield from (
                    term for term in visit_node(child, ranges, True, False) if index not in get_free_symbols(term.expr)
                )
                return
            children, ranges = (child,), (*ranges, (index, domain))
        is_sum = is_op(node, "add", "sum", "max", "max_over", "cases") or (is_term and node.name == "neg")
        for child in children:
            yield from visit_node(child, ranges, is_sum, is_linear and node.name in _LINEAR_OPS)

    subterms = (_drop_unused_ranges(subterm) for subterm in visit_node(body, (), True, True))
    return [subterm for subterm in dict.fromkeys(subterms) if variable in get_free_symbols(subterm.expr)]


def _drop_unused_ranges(subterm: FeatureSubterm) -> FeatureSubterm:
    is_used = any(index in get_free_symbols(subterm.expr) for index, _ in subterm.ranges)
    return subterm if is_used else subterm._replace(ranges=())


def _expand_product(node: Expr, variable: Expr) -> Iterator[Expr]:
    """Yield `node` and the terms of its expansion, since a factor shifts the peak of each term that it multiplies."""
    yield node
    terms_by_factor = [
        get_operands(operand, "add") if variable in get_free_symbols(operand) else (operand,)
        for operand in get_operands(node, "mul")
    ]
    if contains_op(node, "exp", "pow"):
        yield from (mul(*factors) for factors in islice(product(*terms_by_factor), _MAX_EXPANDED_TERMS))


def _is_power(node: Expr, variable: Expr) -> bool:
    """Return whether `node` is a power of one linear function of `variable`, so that it has no finite maximum."""
    operands_in_variable = [operand for operand in node.args if variable in get_free_symbols(operand)]
    if is_linear_in(node, variable):
        return True
    if is_op(node, "exp"):
        return is_linear_in(get_operand(node), variable)
    if is_op(node, "pow") and len(operands_in_variable) == 1:
        return is_linear_in(operands_in_variable[0], variable)
    return (
        is_op(node, "mul", "div", "neg")
        and len(operands_in_variable) == 1
        and _is_power(operands_in_variable[0], variable)
    )


def is_linear_in(expr: Expr, variable: Expr) -> bool:
    operands_in_variable = [operand for operand in expr.args if variable in get_free_symbols(operand)]
    if expr == variable or variable not in get_free_symbols(expr):
        return True
    is_scaling = (is_op(expr, "mul") and len(operands_in_variable) == 1) or (
        is_op(expr, "div") and operands_in_variable == [as_quotient(expr).numerator]
    )
    return (is_scaling or is_op(expr, "add", "neg")) and all(
        is_linear_in(operand, variable) for operand in operands_in_variable
    )


def find_linear_root(expr: Expr, variable: Expr) -> Expr:
    """Return the zero of an `expr` that is linear in `variable`."""

    def differentiate_node(node: Expr) -> Expr:
        if node == variable:
            return ONE
        is_varying = [variable in get_free_symbols(operand) for operand in node.args]
        if not isinstance(node, Op) or not any(is_varying):
            return ZERO
        operand_pairs = zip(node.args, is_varying, strict=True)
        return node.with_args(
            tuple(
                differentiate_node(p) if is_operand_varying or node.name == "add" else p
                for p, is_operand_varying in operand_pairs
            )
        )

    return -substitute(expr, {variable: ZERO}) / differentiate_node(expr)


def locate_features(probes: Sequence[FeatureProbe], frame: Frame, grid: Array, *, is_discrete: bool = False) -> Array:
    """Return the features of `probes` along the first axis, padded with NaN across the batch.

    `grid` has the points to scan along its first axis, in runs that NaN separates.
    """
    features = [np.empty((0, *[1] * frame.ndim))]
    for probe in probes:
        inner_frame = frame
        for bounds in probe.ranges:
            first_index, last_index = (bound(inner_frame).round_to_floats()[0] for bound in bounds)
            indices = np.arange(
                np.ceil(np.nanmin(first_index, initial=np.inf)), np.nanmax(last_index, initial=-np.inf) + 1
            )
            inner_frame = inner_frame.bind_variable(inner_frame.align_values(indices))
        points = _scan_probe(
            probe, inner_frame, grid.reshape(len(grid), *[1] * len(probe.ranges), *grid.shape[1:]), is_discrete
        )
        points = points.reshape(-1, *points.shape[1 + len(probe.ranges) :])
        features.append(np.sort(points, axis=0)[: (~np.isnan(points)).sum(axis=0).max(initial=0)])
    shape = np.broadcast_shapes(*(points.shape[1:] for points in features))
    return np.concatenate([np.broadcast_to(points, (len(points), *shape)) for points in features])


class _ProbeSamples(NamedTuple):
    """The values of a subterm at sample points."""

    heights: Array
    """A function whose maxima are the features, or NaN where the subterm is unknown."""
    is_reliable: Array
    """The mask of the points at which the magnitude of the value exceeds its error bound."""
    signs: Array
    """-1 or 1 where the subterm's zeros are features and its sign is certain, and otherwise 0."""


def _sample_probe(probe: FeatureProbe, frame: Frame, points: Array) -> _ProbeSamples:
    is_missing = np.isnan(points)
    inner_frame = frame.bind_variable(np.where(is_missing, np.nanmax(points, initial=0), points))
    value = inner_frame.broadcast_value(probe.kernel(inner_frame))
    log, log_radius = value.compute_logs()
    bound = np.clip(np.logaddexp(log, log_radius), -1e300, 1e300)
    heights = np.where(is_missing | (log_radius == np.inf), np.nan, bound if probe.is_peak else -bound)
    is_reliable = (log_radius < log - 1) & ~is_missing
    signs = np.sign(value.round_to_floats()[0]) * (not probe.is_peak)
    return _ProbeSamples(heights, is_reliable, np.where(is_reliable, signs, 0))


def _scan_probe(probe: FeatureProbe, frame: Frame, grid: Array, is_discrete: bool) -> Array:
    heights, is_reliable, signs = _sample_probe(probe, frame, grid)
    previous_heights, center_heights, next_heights = heights[:-2], heights[1:-1], heights[2:]
    threshold = _MIN_PEAK_CURVATURE if probe.is_peak else _MIN_ZERO_CURVATURE
    is_feature = (
        (center_heights > previous_heights)
        & (center_heights >= next_heights)
        & (2 * center_heights - previous_heights - next_heights > threshold)
    )
    if probe.is_peak:
        is_feature &= is_reliable[1:-1]
        if (is_feature.sum(axis=0) > _MAX_FEATURE_COUNT).any():
            raise SymbayesError(f"a term of an integral or a series has more than {_MAX_FEATURE_COUNT} narrow peaks")
    else:
        is_crossing = signs[:-1] * signs[1:] < 0
        is_feature &= is_reliable[:-2] & is_reliable[2:] & ~is_crossing[:-1]
        is_feature |= is_crossing[1:] & ~np.isnan(previous_heights)
        counts = is_feature.sum(axis=tuple(range(1 + len(probe.ranges))))
        is_feature &= counts <= (_MAX_NONSMOOTH_POINTS if probe.ranges else _MAX_FEATURE_COUNT)
    grid_indices = np.argsort(~is_feature, axis=0, kind="stable")[: is_feature.sum(axis=0).max(initial=0)]
    grid, is_found = np.broadcast_to(grid, heights.shape), np.take_along_axis(is_feature, grid_indices, 0)
    lower, upper = (np.where(is_found, np.take_along_axis(grid, grid_indices + offset, 0), np.nan) for offset in (0, 2))
    return _refine_features(probe, frame, lower, upper, is_discrete)


def _refine_features(probe: FeatureProbe, frame: Frame, lower: Array, upper: Array, is_discrete: bool) -> Array:
    """Narrow each bracket from `lower` to `upper` around its sign change or its maximum, until that is resolved."""
    best_points, fractions = lower, np.linspace(0, 1, _POINTS_PER_REFINEMENT).reshape(-1, *[1] * lower.ndim)
    for _ in range(_MAX_REFINEMENTS):
        if not (is_active := ~np.isnan(lower)).any():
            break
        points, spacing = lower + (upper - lower) * fractions, np.abs(upper - lower) / (_POINTS_PER_REFINEMENT - 1)
        points = np.rint(points) if is_discrete else points
        samples = _sample_probe(probe, frame, points.reshape(-1, *lower.shape[1:]))
        heights, _, signs = (field_values.reshape(points.shape) for field_values in samples)
        heights, is_crossing = np.nan_to_num(heights, nan=-1e300), signs[:-1] * signs[1:] < 0
        has_crossing = is_crossing.any(axis=0)
        best_index = np.where(has_crossing, len(points) - 2 - is_crossing[::-1].argmax(axis=0), heights.argmax(axis=0))
        best_points = np.where(is_active, np.take_along_axis(points, best_index[None], 0)[0], best_points)
        is_flat = (np.ptp(heights, axis=0) < _MAX_RESOLVED_LOG_VARIATION) & ~has_crossing
        is_resolved = is_flat | (spacing <= (1 if is_discrete else np.abs(best_points) * 2.0**-53))
        lower, upper = (np.where(is_resolved, np.nan, best_points + sign * spacing) for sign in (-1, 1))
    return np.concatenate([best_points, best_points + 1]) if is_discrete else best_points
