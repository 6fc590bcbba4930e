"""Limits, from high-precision values near the point, or by extrapolation where those are too costly."""

from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from math import log2

from flint import arb, ctx, fmpq

from symbayes.expr import PROBABILISTIC_OPS, get_rational, is_op
from symbayes.model_finder.errors import ImpreciseError, NonConvergenceError, NoValueError, UndefinedError
from symbayes.model_finder.semantics.functions import STEP_OPS
from symbayes.model_finder.semantics.matrices import add_error, get_magnitude
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import INF, Real, Scalar, Value, ValueFunction, is_infinite, is_zero
from symbayes.model_finder.semantics.sets import are_equal_values

_LIMIT_PRECISION_BITS = 6000
"""The precision that suffices for the cancellation in a third difference at the nearest point."""
_MAX_PRECISION_FACTOR = 40
_TOWER_HEIGHTS = (90, 180)
_OPS_UNSAFE_AT_TOWERS = (*STEP_OPS, "binom", "index", "gammainc", "gammaincc", "betainc", *PROBABILISTIC_OPS)
"""The operators that need an exact argument, could round a ball near zero to zero, or are too slow at a power tower."""
_MAX_SEQUENCE_NUMERAL_BITS = 5
_INNER_TOLERANCE = arb(2) ** -130
"""The tolerance for the integrals and series in a sequence, whose errors the extrapolation magnifies."""


def compute_limit(model: Model, function: ValueFunction, point: Scalar, side: int) -> Value:
    """Return the limit of `function` at `point`: from above if `side` is 1, from below if -1, and two-sided if 0."""
    model.is_estimated = True
    if is_infinite(point):
        return _compute_limit_at_infinity(model, lambda argument: function(argument if point > 0 else -argument))
    return combine_sided_limits(
        lambda direction: _compute_limit_at_infinity(model, lambda argument: function(point + direction / argument)),
        side,
    )


def combine_sided_limits(compute_sided_limit: Callable[[int], Value], side: int) -> Value:
    """Return the limit from `side`. If `side` is 0, return the common limit of the sides on which it is defined."""
    sided_limits = []
    for direction in (side,) if side else (1, -1):
        try:
            sided_limits.append(compute_sided_limit(direction))
        except NonConvergenceError:
            raise
        except UndefinedError:
            continue
    if not sided_limits:
        raise UndefinedError("a limit does not exist")
    if not are_equal_values(sided_limits[0], sided_limits[-1]):
        raise NonConvergenceError("the left and right limits differ")
    return sided_limits[0]


def _compute_limit_at_infinity(model: Model, function: ValueFunction) -> Value:
    """Return the limit of `function` at infinity, from large integers and, if convergence is slow,
    from power towers.
    """
    try:
        result = _estimate_limit_at_integers(model, function)
    except ImpreciseError:
        if (tower_estimate := _estimate_limit_at_towers(model, function)) is None:
            raise
        return tower_estimate
    # A sequence may be nearly constant or increasing only up to an argument beyond the sampled integers, as `log(n) /
    # n^0.001` is.
    tower_estimate = (
        _estimate_limit_at_towers(model, function) if model.uses_second_method or is_infinite(result) else None
    )
    return result if tower_estimate is None or are_equal_values(result, tower_estimate) else tower_estimate


def _estimate_limit_at_integers(model: Model, function: ValueFunction) -> Value:
    """Evaluate `function` at integers, both odd and even, whose digits double and lie beyond every numeral."""
    initial_budget = model.budget.remaining_cost
    base, precision_factor = 5 if model.uses_second_method else 3, 1 + _get_numeral_bits(model) // 32
    if precision_factor > _MAX_PRECISION_FACTOR:
        raise ImpreciseError("a limit contains a numeral too large or too small to evaluate beyond")
    model.cache.clear()  # The cached values have too few digits.
    with ctx.workprec(_LIMIT_PRECISION_BITS * precision_factor):
        points = [
            base ** (digit_count * precision_factor) + index
            for index, digit_count in enumerate((25, 50, 100, 200, 400))
        ]
        values = [function(fmpq(point)) * arb(1) for point in points]
        # Consume additional budget for the higher precision.
        model.budget.consume_cost(8 * precision_factor * (initial_budget - model.budget.remaining_cost))
        steps = [b - a for a, b in pairwise(values)]
        step_magnitudes = [get_magnitude(step) for step in steps]
        if _is_negligible_step(model, step_magnitudes[-1], values[-1]):
            return add_error(values[-1], 4 * step_magnitudes[-1] + arb(2) ** -200 * get_magnitude(values[-1]))
        is_scalar = all(type(step) is arb for step in steps)
        if (
            is_scalar
            and all(step * steps[0] > 0 for step in steps)
            and all(b > 0.99 * a for a, b in pairwise(step_magnitudes))
        ):
            return INF if steps[0] > 0 else -INF
        if (
            is_scalar
            and abs(steps[-1]) > 0.01
            and _is_negligible_step(model, get_magnitude(values[-1] - values[-3]), values[-1])
        ):
            raise NonConvergenceError("a sequence has one limit at even and another at odd indices")
    raise ImpreciseError("the numerical estimates of a limit did not converge")


def _estimate_limit_at_towers(model: Model, function: ValueFunction) -> Value | None:
    """Return the limit estimated at arguments such as `2^(2^100)`, or `None` if the values do not converge."""
    if model.analysis.has_op(*_OPS_UNSAFE_AT_TOWERS):
        return None
    try:
        values = [function(arb((3, 2**height))) * arb(1) for height in _TOWER_HEIGHTS]
    except NoValueError:
        return None
    error = get_magnitude(values[-1] - values[-2])
    if error.is_finite() and _is_negligible_step(model, error, values[-1]):
        return add_error(values[-1], 4 * error + arb(2) ** -200 * get_magnitude(values[-1]))
    return None


def _is_negligible_step(model: Model, step: Real, value: Value) -> bool:
    return bool(step <= model.tolerance * (1 + get_magnitude(value)) / 2**20)


def _get_numeral_bits(model: Model) -> int:
    """Return the approximate bit length of the largest numeral, power of numerals or reciprocal of either in the
    problem.
    """
    bits = 0.0
    for node in model.analysis.nodes:
        base, exponent = map(get_rational, node.args) if is_op(node, "pow") else (get_rational(node), Fraction(1))
        if base and exponent is not None:
            bits = max(
                bits,
                abs((log2(abs(base.numerator)) - log2(base.denominator)) * float(min(abs(exponent), Fraction(10**9)))),
            )
    return int(bits)


def extrapolate_sequence(model: Model, function: ValueFunction) -> Value:
    """Return the limit of a sequence that is costly at large n, such as a sum of n terms, by extrapolating in 1/n."""
    model.is_estimated = True
    start_index = 41 if model.uses_second_method else 24
    counts = range(start_index, start_index + 3 * 18, 3)
    tolerance, model.tolerance = model.tolerance, min(model.tolerance, _INNER_TOLERANCE)
    try:
        terms = list(model.budget.iter_within_budget(map(function, map(fmpq, counts)), len(counts)))
    finally:
        model.tolerance = tolerance
    values = [term * arb(1) for term in terms]
    magnitude, last_step = 1 + get_magnitude(values[-1]), get_magnitude(values[-1] - values[-4])
    # With a large numeral, as in `1 / (1 + e^(200 - n))`, the first terms may be nearly constant but far from the
    # limit.
    has_small_numerals = _get_numeral_bits(model) <= _MAX_SEQUENCE_NUMERAL_BITS
    is_constant = all(is_zero(term - terms[0]) for term in terms) and not model.analysis.has_op(*STEP_OPS)
    if is_constant or (has_small_numerals and last_step <= model.tolerance * magnitude):
        return add_error(values[-1], 64 * last_step)
    coarse_estimate, fine_estimate = (
        _evaluate_interpolant_at_zero([fmpq(1, count) for count in counts[skip_count:]], values[skip_count:])
        for skip_count in (3, 0)
    )
    error = 16 * get_magnitude(fine_estimate - coarse_estimate)
    if error <= model.tolerance * magnitude and (
        has_small_numerals or error < get_magnitude(values[-1] - values[0]) / 2**20
    ):
        return add_error(fine_estimate, error)
    raise ImpreciseError("the numerical estimates of a limit did not converge")


def _evaluate_interpolant_at_zero(points: list[Real], values: list[Value]) -> Value:
    """Evaluate the polynomial through `points` and `values` at 0, by Neville's algorithm."""
    for order in range(1, len(points)):
        windows = zip(points, points[order:], pairwise(values), strict=False)
        values = [
            (later_value * a - earlier_value * b) * (1 / (a - b)) for a, b, (earlier_value, later_value) in windows
        ]
    return values[0]
