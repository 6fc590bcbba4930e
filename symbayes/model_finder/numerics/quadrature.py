"""Definite integrals, as balls whose radius is an estimate of the error.

Balls do not underflow and all tolerances are relative, so a narrow peak is never rounded to zero. A counterexample that
depends on an integral is evaluated again with `Model.uses_second_method`, by other rules on other nodes.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise, product
from math import prod

from flint import arb, arb_mat, ctx, fmpq, fmpz_poly

from symbayes.expr.operators import PERIODIC_OPS
from symbayes.model_finder.errors import (
    ImpreciseError,
    NonConvergenceError,
    NoValueError,
    UndecidedError,
    UndefinedError,
)
from symbayes.model_finder.numerics.divergence import TailFunction, confirm_divergence
from symbayes.model_finder.numerics.integrand_profile import IntegrandProfile, Peak, profile_integrand, trace_integrand
from symbayes.model_finder.semantics.matrices import add_error, get_magnitude, make_column
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    DEFAULT_PRECISION_BITS,
    INF,
    Q_HALF,
    Q_ZERO,
    Real,
    Scalar,
    Value,
    ValueFunction,
    compute_difference,
    compute_real_roots,
    get_midpoint,
    get_sign,
    is_infinite,
    to_real,
)
from symbayes.model_finder.semantics.sets import REAL_LINE, Interval, are_equal_values

TransformedIntegrand = Callable[[Real], Value]
"""An integrand times the Jacobian of a change of variable that makes it vanish quickly in both directions."""
NodeFunction = Callable[[Real], tuple[Real, Real]]
"""A change of variable, which returns the abscissa and the weight of a node."""
MAX_INTEGRAL_DEPTH = 5
MAX_HALVINGS = 7
MAX_HALF_STEPS = 18
"""The limit on the half steps in one direction. At the last half step, a node is about 10^-5000 from a bound."""
_MIN_NODE_COUNT = 30
_PANEL_ORDER = 64
_NODE_OFFSET = fmpq(7, 64)  # Keeps nodes off the centre of a range, where removable singularities are common.


class _DivergenceError(Exception):
    def __init__(self, limit: Real) -> None:
        self.limit = limit


@contextmanager
def _enter_integral(model: Model) -> Iterator[None]:
    """Increase the integral depth and suspend tracing, since inner branches are irrelevant to an outer profile."""
    outer_trace, model.trace, model.is_estimated = model.trace, None, True
    model.integral_depth += 1
    try:
        yield
    finally:
        model.trace = outer_trace
        model.integral_depth -= 1


def integrate_function(model: Model, function: ValueFunction, region: Interval) -> Value:
    """Return the oriented integral of `function` over `region`. A divergent integral of one sign gives infinity."""
    if model.integral_depth >= MAX_INTEGRAL_DEPTH:
        raise UndecidedError(f"integrals are nested more than {MAX_INTEGRAL_DEPTH} deep")
    lower, upper = region.lower, region.upper
    if model.trace_sign(to_real(compute_difference(upper, lower))) < 0:
        return -integrate_function(model, function, region._replace(lower=upper, upper=lower))
    if not get_sign(compute_difference(upper, lower)):
        return Q_ZERO if is_infinite(lower) else function(lower) * (upper - lower)
    with _enter_integral(model):
        is_real_line = is_infinite(lower) and is_infinite(upper)
        if is_real_line and not region.cuts and (result := _apply_gauss_hermite_rule(model, function, 1)) is not None:
            return result
        try:
            pieces = _integrate_pieces(model, function, region, should_find_singularities=_uses_second_rule(model))
        except ImpreciseError:
            if model.integral_depth > 1:
                raise
            pieces = _integrate_pieces(model, function, region, should_find_singularities=not _uses_second_rule(model))
    if sum(map(is_infinite, pieces)) > 1 and not is_infinite(sum(pieces)):
        raise NonConvergenceError("an integral does not converge")
    return sum(pieces, Q_ZERO)


def _integrate_pieces(
    model: Model, function: ValueFunction, region: Interval, *, should_find_singularities: bool
) -> list[Value]:
    """Return the integrals of `function` between its jumps, its peaks and, if `should_find_singularities`, the zeros of
    its denominators.
    """
    lower, upper = region.lower, region.upper
    outer_setting, model.should_trace_singularities = model.should_trace_singularities, should_find_singularities
    try:
        profile = profile_integrand(model, function, lower, upper)
    finally:
        model.should_trace_singularities = outer_setting
    cuts = [*region.cuts, *profile.cuts, *_iter_peak_cuts(profile.peaks, lower, upper)]
    breakpoints = _list_breakpoints(
        lower, upper, cuts or ([Q_ZERO] if is_infinite(lower) and is_infinite(upper) else [])
    )
    return [_integrate_piece(model, function, a, b, profile) for a, b in pairwise(breakpoints)]


def find_gaussian_integral(model: Model, function: ValueFunction, dimension: int) -> Value | None:
    """Integrate over R^`dimension`, or return `None` unless `function` is a polynomial times a Gaussian."""
    with _enter_integral(model):
        return _apply_gauss_hermite_rule(model, function, dimension)


def integrate_space(model: Model, function: ValueFunction, dimension: int) -> Value:
    """Return the integral of `function` over all column vectors of length `dimension`."""
    if (result := find_gaussian_integral(model, function, dimension)) is not None:
        return result
    if dimension > 2:
        raise ImpreciseError("an integral over more than two dimensions is supported only for a Gaussian integrand")
    if dimension == 1:
        return integrate_function(model, function, REAL_LINE)
    return integrate_function(
        model, lambda x: integrate_function(model, lambda y: function(make_column([x, y])), REAL_LINE), REAL_LINE
    )


def _iter_peak_cuts(peaks: list[Peak], lower: Scalar, upper: Scalar) -> Iterator[Real]:
    """Yield a cut at each peak, and on both sides of one that is narrow relative to the range or to another peak."""
    length = to_real(upper) - to_real(lower)
    max_width = max((peak.width for peak in peaks), key=float, default=Q_ZERO) if is_infinite(length) else length / 4
    for point, width in peaks:
        if not length < 4 * width:
            yield point
        if 16 * width < max_width:
            yield from (get_midpoint(point + sign * 13 * width) for sign in (-1, 1))


def _list_breakpoints(lower: Scalar, upper: Scalar, cuts: Iterable[Scalar]) -> list[Scalar]:
    breakpoints = [lower]
    for cut in sorted(cuts, key=get_midpoint):
        if get_sign(cut - breakpoints[-1]) > 0 and get_sign(upper - cut) > 0:
            breakpoints.append(cut)
    return [*breakpoints, upper]


def _uses_second_rule(model: Model) -> bool:
    return model.uses_second_method and model.integral_depth == 1


def _integrate_piece(
    model: Model, function: ValueFunction, lower: Scalar, upper: Scalar, profile: IntegrandProfile
) -> Value:
    try:
        if is_infinite(lower):
            return _integrate_half_line(model, function, upper, -1, profile)
        if is_infinite(upper):
            return _integrate_half_line(model, function, lower, 1, profile)
        return _integrate_segment(model, function, lower, upper, profile)
    except _DivergenceError as divergence:
        confirm_divergence(model, _make_tail(function, lower, -1), _make_tail(function, upper, 1))
        return divergence.limit


def _make_tail(function: ValueFunction, bound: Scalar, direction: int) -> TailFunction:
    """Return the tail of `function` towards `bound`, which is a lower bound if `direction` is -1."""
    if is_infinite(bound):
        return lambda scale: function(scale * direction) * scale
    return lambda scale: function(_add_offset(bound, -direction / scale)) * (1 / scale)


def _integrate_segment(
    model: Model, function: ValueFunction, lower: Scalar, upper: Scalar, profile: IntegrandProfile
) -> Value:
    length = upper - lower

    def evaluate_term(t: Real) -> Value:
        fraction, weight = _get_tanh_sinh_node(abs(t))
        bound, step = (lower, length) if t < 0 else (upper, -length)
        return function(_add_offset(bound, step * fraction)) * (length * weight)

    result = (
        _apply_gauss_legendre_rule(model, function, lower, length)
        if profile.has_small_exponent_range and not _uses_second_rule(model)
        else None
    )
    try:
        return _apply_double_exponential_rule(model, evaluate_term) if result is None else result
    except ImpreciseError:
        if not model.analysis.has_op("sin", "cos") or model.integral_depth > 1:
            raise
    return _integrate_oscillating_function(model, function, lower, length)


def _integrate_oscillating_function(model: Model, function: ValueFunction, lower: Scalar, length: Scalar) -> Value:
    """Apply a Gauss-Legendre rule of high order on an increasing number of panels, for an integrand
    with many periods.
    """
    rule = _get_legendre_rule(_PANEL_ORDER + 5 * model.uses_second_method)

    def compute_estimate(count: int) -> tuple[Value, Real]:
        width = length * fmpq(1, count)
        terms = (
            function(lower + width * (x + index)) * (width * weight) for index in range(count) for x, weight in rule
        )
        return _sum_with_magnitude(model, terms, count * len(rule))

    if (result := _find_converged_estimate(model, map(compute_estimate, (5, 11, 23, 47, 97)))) is None:
        raise ImpreciseError("numerical integration did not converge")
    return result


def _integrate_half_line(
    model: Model, function: ValueFunction, bound: Scalar, direction: int, profile: IntegrandProfile
) -> Value:
    def apply_rule(get_node: NodeFunction, scale: Real) -> Value:
        def evaluate_term(t: Real) -> Value:
            distance, weight = get_node(t)
            return function(_add_offset(bound, distance * scale * direction)) * (weight * scale)

        return _apply_double_exponential_rule(model, evaluate_term)

    is_monotone_tail = not model.analysis.has_op(*PERIODIC_OPS) and not model.analysis.probabilistic
    if (
        _uses_second_rule(model)
        and is_monotone_tail
        and (infinity := _find_heavy_tail(function, direction)) is not None
    ):
        raise _DivergenceError(infinity)
    decay_length = profile.find_decay_length(to_real(bound), direction)
    if decay_length is not None:
        with suppress(ImpreciseError, UndefinedError, _DivergenceError):
            return apply_rule(_get_decaying_node, decay_length)
    return apply_rule(_get_exp_sinh_node, decay_length or arb(1))


def _find_heavy_tail(function: ValueFunction, direction: int) -> Real | None:
    """Return an infinity if `function` decays no faster than `1/x` far beyond the truncation point of a rule, else
    `None`.
    """
    try:
        with ctx.workprec(4 * DEFAULT_PRECISION_BITS):
            weighted_values = [function(arb((direction * 3, bits))) * arb((1, bits)) for bits in (150, 151, 225, 300)]
    except NoValueError:
        return None
    if all(type(item) is arb and item * weighted_values[0] > 0 for item in weighted_values):
        is_heavy = all(
            abs(later_value) > abs(earlier_value) * (1 - arb(2) ** -100)
            for earlier_value, later_value in pairwise(weighted_values)
        )
        return (INF if weighted_values[0] > 0 else -INF) if is_heavy else None
    return None


def _add_offset(bound: Scalar, step: Scalar) -> Scalar:
    """Return `bound + step`, exactly if `step` is below 1e-40: a ball would round away `step` and any singularity at
    `bound`.
    """
    if type(bound) is fmpq and type(step) is arb and bound != 0 and abs(step) < 1e-40:
        return bound + get_midpoint(step)
    return bound + step


def _memoize_nodes(compute_node: NodeFunction) -> NodeFunction:
    """Cache `compute_node` by the numerator and denominator of its argument, since an `fmpq` is slow to hash."""

    @cache
    def get_node(numerator: int, denominator: int) -> tuple[Real, Real]:
        with ctx.workprec(DEFAULT_PRECISION_BITS):
            abscissa, weight = compute_node(arb(fmpq(numerator, denominator)))
            return abscissa.mid(), weight.mid()

    return lambda t: get_node(int(t.p), int(t.q))


@_memoize_nodes
def _get_tanh_sinh_node(t: Real) -> tuple[Real, Real]:
    """Return the distance to the nearer bound, as a fraction of the length, and the weight."""
    fraction = 1 / (1 + (arb.pi() * t.sinh()).exp())
    return fraction, arb.pi() * t.cosh() * fraction * (1 - fraction)


@_memoize_nodes
def _get_exp_sinh_node(t: Real) -> tuple[Real, Real]:
    """Return the distance from the finite bound, and the weight."""
    distance = (arb.pi() / 2 * t.sinh()).exp()
    return distance, arb.pi() / 2 * t.cosh() * distance


@_memoize_nodes
def _get_decaying_node(t: Real) -> tuple[Real, Real]:
    """Return the node `exp(t - exp(-t))` and its weight. An exponentially decaying integrand needs few such nodes."""
    decay = (-t).exp()
    distance = (t - decay).exp()
    return distance, distance * (1 + decay)


@cache
def _get_legendre_rule(count: int) -> list[tuple[Real, Real]]:
    """Return `count` Gauss-Legendre nodes and weights on [0, 1]."""
    with ctx.workprec(DEFAULT_PRECISION_BITS):
        rule = (arb.legendre_p_root(count, index, weight=True) for index in range(count))
        return [(((node + 1) / 2).mid(), (weight / 2).mid()) for node, weight in rule]


@cache
def _get_hermite_rule(count: int) -> list[tuple[Real, Real]]:
    """Return `count` Gauss-Hermite nodes and weights, with the factor exp(-x²/2) divided out of the weights."""
    x = fmpz_poly([0, 1])
    previous_polynomial, polynomial = fmpz_poly([1]), x
    for degree in range(1, count):
        previous_polynomial, polynomial = polynomial, x * polynomial - degree * previous_polynomial
    with ctx.workprec(DEFAULT_PRECISION_BITS):
        nodes = [root.mid() for root in compute_real_roots(polynomial)]
        scale = (2 * arb.pi()).sqrt() * arb.fac_ui(count - 1) / count
        return [(node, (scale / previous_polynomial(node) ** 2 * (node * node / 2).exp()).mid()) for node in nodes]


def _sum_with_magnitude(model: Model, terms: Iterable[Value], count: int) -> tuple[Value, Real]:
    """Return the sum of `terms` and the sum of their magnitudes, against which errors are measured."""
    values = list(model.budget.iter_within_budget(terms, count))
    return sum(values, Q_ZERO), sum(map(get_magnitude, values), arb(0))


def _is_within_tolerance(model: Model, error: Real, magnitude: Real) -> bool:
    """Return whether `error` is within tolerance. An inner integral has a smaller tolerance, since its error
    accumulates.
    """
    return bool(error <= model.tolerance * magnitude * (1 if model.integral_depth > 1 else 16))


def _find_converged_estimate(model: Model, estimates: Iterable[tuple[Value, Real]]) -> Value | None:
    """Return the first of `estimates` that agrees with the previous one, or `None`."""
    for (previous_total, _), (total, magnitude) in pairwise(estimates):
        error = get_magnitude(total - previous_total)
        if _is_within_tolerance(model, error, magnitude):
            return add_error(total, error + magnitude * arb(2) ** (40 - DEFAULT_PRECISION_BITS))
    return None


def _apply_gauss_legendre_rule(model: Model, function: ValueFunction, lower: Scalar, length: Scalar) -> Value | None:
    """Return the integral by low-order Gauss-Legendre rules, or `None` if they disagree, as near a singularity."""

    def compute_estimate(count: int) -> tuple[Value, Real]:
        terms = (function(lower + length * x) * (length * weight) for x, weight in _get_legendre_rule(count))
        return _sum_with_magnitude(model, terms, count)

    return _find_converged_estimate(model, map(compute_estimate, (6, 10, 16)))


def _apply_double_exponential_rule(model: Model, evaluate_term: TransformedIntegrand) -> Value:
    """Apply the trapezoid rule to `evaluate_term`. Each halving of the step about doubles the correct digits."""
    previous_value = model.budget.remaining_cost
    terms = [evaluate_term(_NODE_OFFSET)]
    model.budget.require_cost((previous_value - model.budget.remaining_cost) * _MIN_NODE_COUNT)
    first_step, last_step = (_find_truncation_step(model, evaluate_term, direction, terms) for direction in (-1, 1))
    if _uses_second_rule(model):
        return add_error(
            _integrate_panels(model, evaluate_term, first_step, last_step), get_magnitude(terms[0]) * model.tolerance
        )
    total, magnitude = _sum_with_magnitude(model, (item * Q_HALF for item in terms), len(terms))
    change = magnitude
    for halving_count in range(2, MAX_HALVINGS + 2):
        step, count = fmpq(1, 2**halving_count), 2 ** (halving_count - 1)
        odd_indices = range(first_step * count + 1, last_step * count, 2)
        new_total, new_magnitude = _sum_with_magnitude(
            model, (evaluate_term(_NODE_OFFSET + index * step) for index in odd_indices), len(odd_indices)
        )
        previous_value, previous_change, total, magnitude = (
            total,
            change,
            total * Q_HALF + new_total * step,
            magnitude / 2 + new_magnitude * step,
        )
        change = get_magnitude(total - previous_value)
        error = (
            change * 8 * change / previous_change if halving_count > 2 and 256 * change < previous_change else change
        )
        if _is_within_tolerance(model, error, magnitude):
            return add_error(total, error + model.tolerance * magnitude / 16)
    raise ImpreciseError("numerical integration did not converge")


def _integrate_panels(model: Model, evaluate_term: TransformedIntegrand, first_step: int, last_step: int) -> Value:
    """Apply the second method: Gauss-Legendre on each half step from `first_step` to `last_step`."""
    starts = [_NODE_OFFSET + fmpq(start, 2) for start in range(first_step, last_step)]

    def compute_estimate(count: int) -> tuple[Value, Real]:
        nodes = [(get_midpoint(x) / 2, weight / 2) for x, weight in _get_legendre_rule(count)]
        return _sum_with_magnitude(
            model, (evaluate_term(start + x) * weight for start in starts for x, weight in nodes), count * len(starts)
        )

    if (result := _find_converged_estimate(model, map(compute_estimate, (5, 8, 12, 20, 32, 64)))) is None:
        raise ImpreciseError("numerical integration by a second method did not converge")
    return add_error(result, model.tolerance * get_magnitude(result))


def _find_truncation_step(model: Model, evaluate_term: TransformedIntegrand, direction: int, terms: list[Value]) -> int:
    """Return the signed number of half steps in `direction` until the terms vanish, and append them to `terms`."""
    magnitudes = [get_magnitude(item) for item in terms]
    # An integrand such as floor(t) exp(-30 t) is zero at all near nodes, so the second method evaluates more nodes.
    min_zero_count = MAX_HALF_STEPS if _uses_second_rule(model) and model.analysis.has_op(*PERIODIC_OPS) else 6
    for count in range(1, MAX_HALF_STEPS + 1):
        terms.append(evaluate_term(_NODE_OFFSET + fmpq(direction * count, 2)))
        magnitudes.append(get_magnitude(terms[-1]))
        scale = sum(magnitudes)
        if count >= (3 if scale > 0 else min_zero_count) and magnitudes[-1] <= scale * model.tolerance / 64:
            return direction * count
        is_growing = (
            count >= 5 and all(b > 2**40 * a for a, b in pairwise(magnitudes[-3:])) and magnitudes[-1] > 2**3000
        )
        if is_growing or (count == MAX_HALF_STEPS and _has_reciprocal_decay(magnitudes[-6:], direction)):
            if all(type(item) is arb and item * terms[-1] > 0 for item in terms[-5:]):
                raise _DivergenceError(INF if terms[-1] > 0 else -INF)
            raise UndefinedError("an integral does not converge")
    raise ImpreciseError("an integrand decays too slowly for numerical integration")


def _has_reciprocal_decay(magnitudes: list[Real], direction: int) -> bool:
    """Return whether the last `magnitudes` of a rule's terms indicate an integrand that decays no faster than `1/x`.

    The weights alone make the terms of `x^-1.000001` increase up to the last node, so they are divided out.
    """
    steps = range(MAX_HALF_STEPS + 1 - len(magnitudes), MAX_HALF_STEPS + 1)
    weights = (arb(_NODE_OFFSET + fmpq(direction * step, 2)).cosh() for step in steps)
    scaled_magnitudes = [size / weight for size, weight in zip(magnitudes, weights, strict=True)]
    return all(
        later_value > earlier_value * (1 - arb(2) ** -150) for earlier_value, later_value in pairwise(scaled_magnitudes)
    )


def _apply_gauss_hermite_rule(model: Model, function: ValueFunction, dimension: int) -> Value | None:
    """Return the Gauss-Hermite integral, or `None` unless the exponents in `function` sum to a concave quadratic."""
    if _uses_second_rule(model) and dimension == 1:
        return None
    if (gaussian_fit := _fit_gaussian(model, function, dimension)) is None:
        return None
    center, factor = gaussian_fit
    volume = abs(factor.det())

    def evaluate_term(nodes: tuple[tuple[Real, Real], ...]) -> Value:
        point = center + factor * arb_mat([[node] for node, _ in nodes])
        return function(make_column(point.entries())) * prod((weight for _, weight in nodes), start=volume)

    counts = (4, 6, 8) if dimension == 1 else (4, 5) if _uses_second_rule(model) else (2, 3, 4)
    if counts[1] ** dimension > 2000:
        raise ImpreciseError("an integral has too many dimensions")
    try:
        grids = ((product(_get_hermite_rule(count), repeat=dimension), count**dimension) for count in counts)
        return _find_converged_estimate(
            model, (_sum_with_magnitude(model, map(evaluate_term, grid), size) for grid, size in grids)
        )
    except UndefinedError:
        return None


def _fit_gaussian(model: Model, function: ValueFunction, dimension: int) -> tuple[arb_mat, arb_mat] | None:
    """Return the maximiser of the quadratic exponent and a factor of its covariance, or `None` if there is none."""
    axes = range(dimension)
    branches: list[list[Scalar]] = []

    def evaluate_exponent(*steps: tuple[int, int]) -> Real:
        point = [fmpq(3 + i, 17) + sum(step for axis, step in steps if axis == i) for i in axes]
        sample = trace_integrand(model, function, make_column(point))
        branches.append(sample.branches)
        has_same_branches = len(sample.branches) == len(branches[0]) and all(
            map(are_equal_values, sample.branches, branches[0], strict=True)
        )
        if not has_same_branches or not sample.exponents:
            raise UndecidedError("the integrand is not a single exponential branch")
        return arb(sum(sample.exponents))

    try:
        central_value = evaluate_exponent()
        forward_values, backward_values = ([evaluate_exponent((i, step)) for i in axes] for step in (1, -1))
        precision_matrix = arb_mat(dimension, dimension)
        for i in axes:
            precision_matrix[i, i] = 2 * central_value - forward_values[i] - backward_values[i]
            for j in range(i):
                precision_matrix[i, j] = precision_matrix[j, i] = (
                    forward_values[i] + forward_values[j] - central_value - evaluate_exponent((i, 1), (j, 1))
                )
    except UndecidedError, UndefinedError:
        return None
    cholesky_factor = arb_mat(dimension, dimension)
    for i in axes:
        for j in range(i + 1):
            remainder = precision_matrix[i, j] - sum(
                (cholesky_factor[i, k] * cholesky_factor[j, k] for k in range(j)), arb(0)
            )
            if i == j and not remainder > 0:
                return None
            cholesky_factor[i, j] = remainder.sqrt() if i == j else remainder / cholesky_factor[j, j]
    gradient = arb_mat([[(forward_values[i] - backward_values[i]) / 2] for i in axes])
    start = arb_mat([[fmpq(3 + i, 17)] for i in axes])
    return (start + precision_matrix.solve(gradient)).mid(), cholesky_factor.transpose().inv().mid()
