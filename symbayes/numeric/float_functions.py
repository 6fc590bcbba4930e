"""The primitive functions on estimates, each with the rule by which it propagates their errors."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from symbayes.numeric import estimates
from symbayes.numeric.estimates import (
    DECISION_MARGIN,
    MAX_EXACT_INTEGER,
    MAX_UNIFORM_ERROR,
    UNDERFLOW_THRESHOLD,
    UNIT_ROUNDOFF,
    Estimate,
    RelativeError,
    attach_radius,
    compact_error,
    get_rounding_error,
    is_integer,
    may_be_exact,
    shift_exponent,
)
from symbayes.numeric.values import Array

_LOG_2 = math.log(2)
# The high part has 32 bits, so its product with an exponent below 2^21 is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_MAX_UNSCALED_LOG = 700.0
_MAX_EXACT_LOG = 2.0**46
"""The largest logarithm for which sums of exponents are exact."""
_MIN_INCOMPLETE_VALUE = 1e-280
"""The value below which SciPy's incomplete gamma and beta functions lose digits to underflow."""
_MAX_LINEAR_ERROR = 1e-6
"""The largest relative error for which a first-order bound holds."""


def _compute_radius(x: Estimate) -> Array:
    """Return the absolute error of an unscaled `x`, which is 0 or inf for an infinite or NaN entry."""
    return np.where(np.isfinite(x.mantissa), np.abs(x.mantissa) * x.error, np.where(x.error < 1, 0.0, np.inf))


def _is_within(array: Array, lower: float, upper: float) -> bool:
    return not array.size or bool(lower < array.min() and array.max() < upper)


def compute_exp(x: Estimate) -> Estimate:
    value = x.mantissa if x.exponent is None else shift_exponent(x.mantissa, x.exponent)
    max_magnitude = float(np.maximum(value.max(initial=0), -value.min(initial=0)))
    if max_magnitude < _MAX_UNSCALED_LOG:
        if isinstance(x.error, float) and max_magnitude * x.error <= MAX_UNIFORM_ERROR:
            return Estimate(np.exp(value), max_magnitude * x.error + 2 * UNIT_ROUNDOFF)
        if (radius := np.abs(value) * x.error).max(initial=0) < _MAX_LINEAR_ERROR:
            return Estimate(np.exp(value), compact_error(radius + 2 * UNIT_ROUNDOFF))
    is_regular = np.isfinite(x.mantissa)
    radius = np.abs(value) * (x.error + 2 * UNIT_ROUNDOFF * (np.abs(value) > 2.0**20))
    # Without a digit of accuracy, the result is still between 0 and the exponential of the upper bound.
    is_upper_bound = is_regular & ~((radius < 1) & (value > -_MAX_EXACT_LOG))
    upper = value * (1 + np.sign(value) * (x.error + 4 * UNIT_ROUNDOFF))
    log = np.where(is_regular, np.where(is_upper_bound, np.maximum(upper, -_MAX_EXACT_LOG), value), 0.0)
    is_unknown = ~(log < _MAX_EXACT_LOG) | ~(is_regular | (x.error < 1))
    exponent = np.where(is_unknown, 0.0, np.rint(log / _LOG_2))
    mantissa = np.exp(np.where(is_regular, (log - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW, value))
    error = np.where(is_upper_bound, 1.0, np.where(is_regular, np.expm1(radius), 0.0) + 4 * UNIT_ROUNDOFF)
    return Estimate(mantissa, compact_error(np.where(is_unknown, np.inf, error)), exponent)


def compute_log(x: Estimate) -> Estimate:
    if x.exponent is None:
        value = np.log(x.mantissa)
    else:
        mantissa, exponent = x.normalize_mantissa()
        is_unscaled = np.abs(exponent) < 1000
        value = np.log(shift_exponent(mantissa, exponent * is_unscaled)) + exponent * ~is_unscaled * _LOG_2
    if x.is_exact:
        return Estimate(value, 2 * UNIT_ROUNDOFF)
    radius = x.error / (1 - x.error if isinstance(x.error, float) else np.maximum(1 - x.error, 0))
    return attach_radius(value, radius, (x,), 2 * UNIT_ROUNDOFF)


def _compute_log1p(x: Estimate) -> Estimate:
    unscaled_x = x.remove_exponent()
    value = np.log1p(unscaled_x.mantissa)
    if x.exponent is None and isinstance(x.error, float) and value.min(initial=0) > -0.5:
        return Estimate(value, 2 * x.error + 2 * UNIT_ROUNDOFF)
    radius = _compute_radius(unscaled_x)
    distance = np.maximum(1 + unscaled_x.mantissa - radius, 0)
    result = attach_radius(value, np.where(radius == 0, 0.0, radius / distance), (unscaled_x,), 2 * UNIT_ROUNDOFF)
    result = result.mark_unknown((radius > 0) & (radius >= np.abs(1 + unscaled_x.mantissa)))
    if x.exponent is None:
        return result
    result = compute_log(x + 1).where(np.abs(unscaled_x.mantissa) == np.inf, result)
    return _restore_underflowed_arguments(x, unscaled_x, result)


def _compute_expm1(x: Estimate) -> Estimate:
    unscaled_x = x.remove_exponent()
    is_near_zero = np.abs(unscaled_x.mantissa) < 1
    result = Estimate(np.expm1(unscaled_x.mantissa), 2 * unscaled_x.error * (1 + unscaled_x.error) + 2 * UNIT_ROUNDOFF)
    result = _restore_underflowed_arguments(
        x, unscaled_x, result.mark_unknown(np.asarray(~(_compute_radius(unscaled_x) < 1)))
    )
    return result if is_near_zero.all() else result.where(is_near_zero, compute_exp(x) - 1)


def _restore_underflowed_arguments(x: Estimate, unscaled_x: Estimate, result: Estimate) -> Estimate:
    """For a function with f(x) = x + O(x^2), replace `result` by `x` where `unscaled_x` has underflowed."""
    if x.exponent is None:
        return result
    is_underflow = (np.abs(unscaled_x.mantissa) == UNDERFLOW_THRESHOLD) & (x.error < 1e100)
    return Estimate(x.mantissa, x.error + UNIT_ROUNDOFF, x.exponent).where(is_underflow, result)


def _compute_power(base: Estimate, exponent: Estimate) -> Estimate:
    exponent = exponent.remove_exponent()
    power = exponent.mantissa
    if exponent.is_exact and power.size == 1 and power.ndim <= len(base.shape):
        match power.item():
            case 1:
                return base
            case 2:
                return base * base
            case -1:
                return 1 / base
    result = _raise_midpoints(base, power)
    if base.is_exact and exponent.is_exact:
        if result.exponent is None and may_be_exact(result.mantissa):
            is_below_exact_limit = np.abs(result.mantissa) < MAX_EXACT_INTEGER
            is_exact = is_integer(base.mantissa) & is_integer(power) & (power >= 0) & is_below_exact_limit
            return Estimate(result.mantissa, 2 * get_rounding_error(is_exact))
        return result
    if exponent.is_exact and isinstance(base.error, float):
        max_error = float(np.abs(power).max(initial=0)) * base.error
        if max_error <= MAX_UNIFORM_ERROR:
            return Estimate(result.mantissa, result.error + max_error, result.exponent)
    # The relative error of the result is the absolute error of `power * log |base|`.
    is_polynomial = is_integer(power) & (power >= 0) & (exponent.error == 0)
    log_radius = np.where(is_polynomial, np.log1p(base.error), -np.log1p(-np.minimum(base.error, 1.0)))
    radius = np.abs(power) * log_radius * (1 + exponent.error)
    is_unknown = np.asarray(False)
    if not exponent.is_exact:
        log, power_radius = base.compute_logs()[0], _compute_radius(exponent)
        radius = radius + np.where(
            np.isfinite(log), np.abs(log) * power_radius, np.where(exponent.error < 1, 0, np.inf)
        )
        is_unknown = (base.mantissa < 0) & (power_radius > 0) & (np.abs(power - np.rint(power)) <= 2 * power_radius)
    is_certain = np.isnan(base.mantissa + power) & (base.error < 1) & (exponent.error < 1)
    error = np.where(is_certain, 0.0, np.where(is_unknown, np.inf, np.expm1(radius) * (1 + result.error)))
    return Estimate(result.mantissa, compact_error(error + result.error), result.exponent)


def _raise_midpoints(base: Estimate, power: Array) -> Estimate:
    """Return `base^power` with its rounding error alone."""
    is_constant = power.size == 1 and power.ndim <= len(base.shape) and abs(power.item()) > 0
    if base.exponent is None and is_constant:
        try:
            with np.errstate(over="raise", under="raise", divide="raise"):
                return Estimate(base.mantissa ** power.item(), 2 * UNIT_ROUNDOFF)
        except FloatingPointError:
            pass
    floats = base.mantissa + 0.0 if base.exponent is None else shift_exponent(base.mantissa + 0.0, base.exponent)
    unscaled_power = floats**power
    if not np.isfinite(floats.sum() + power.sum()):
        unscaled_power = np.where(
            np.isnan(floats) | np.isnan(power), np.nan, unscaled_power
        )  # IEEE has 1^NaN = NaN^0 = 1.
    if base.exponent is None and _is_within(np.abs(unscaled_power), UNDERFLOW_THRESHOLD, np.inf):
        return Estimate(unscaled_power, 2 * UNIT_ROUNDOFF)
    is_regular = np.isfinite(base.mantissa) & (base.mantissa != 0) & np.isfinite(power)
    is_in_range = [(np.abs(part) > UNDERFLOW_THRESHOLD) & (np.abs(part) < np.inf) for part in (floats, unscaled_power)]
    if not (is_scaled := is_regular & ~(is_in_range[0] & is_in_range[1])).any():
        return Estimate(unscaled_power, 2 * UNIT_ROUNDOFF)
    mantissa, exponent = base.normalize_mantissa()
    shift = exponent * power
    is_directly_scalable = (np.abs(power) < 900) & (np.abs(shift) < _MAX_EXACT_LOG)
    error = 4 * UNIT_ROUNDOFF + UNIT_ROUNDOFF * np.abs(shift) * ~is_integer(power * 16)
    scaled_estimate = Estimate(mantissa**power * np.exp2(shift - np.rint(shift)), error, np.rint(shift))
    if not (is_directly_scalable | ~is_scaled).all():
        magnitude = compute_exp(compute_log(abs(base.drop_error())) * Estimate(power))
        scaled_estimate = scaled_estimate.where(
            is_directly_scalable, magnitude * Estimate(np.sign(base.mantissa) ** power)
        )
    return scaled_estimate.where(is_scaled, Estimate(unscaled_power, 2 * UNIT_ROUNDOFF))


def _compute_floor(x: Estimate) -> Estimate:
    unscaled_x = x.remove_exponent()
    value = np.floor(unscaled_x.mantissa)
    if unscaled_x.is_exact:
        return Estimate(value)
    radius = _compute_radius(unscaled_x)
    distance = np.abs(unscaled_x.mantissa - np.rint(unscaled_x.mantissa))
    is_decided = (
        (radius == 0)
        | (radius * DECISION_MARGIN < distance)
        | ((np.abs(unscaled_x.mantissa) == UNDERFLOW_THRESHOLD) & (x.error < 1))
    )
    if is_decided.all():
        return Estimate(value)
    return Estimate(value).add_radius(
        Estimate(np.where(is_decided, 0.0, np.where(radius < np.inf, radius + 1, np.inf)))
    )


def _compute_sinusoid(function: np.ufunc, x: Estimate) -> Estimate:
    unscaled_x = x.remove_exponent()
    if unscaled_x.is_exact:
        return Estimate(function(unscaled_x.mantissa), 2 * UNIT_ROUNDOFF)
    is_overflow = np.isinf(unscaled_x.mantissa) & np.isfinite(x.mantissa) & (x.error < np.inf)
    radius = _compute_radius(unscaled_x)
    radius = np.where((radius < np.inf) | is_overflow, np.minimum(radius, 2), np.inf)
    result = attach_radius(
        function(np.where(is_overflow, 1.0, unscaled_x.mantissa)), radius, (unscaled_x,), 2 * UNIT_ROUNDOFF
    )
    return _restore_underflowed_arguments(x, unscaled_x, result) if function is np.sin else result


def _propagate_error(
    evaluate: Callable[..., Estimate],
    *arguments: Estimate,
    condition: Callable[[Array], RelativeError] | None = None,
    has_poles: bool = False,
) -> Estimate:
    """Return `evaluate` at the midpoints of `arguments`, with the error that their errors cause.

    `condition` bounds the condition number of a function of one argument. Without it, or where that is not enough,
    the function is evaluated at the ends of each argument's interval, on which it must be monotone or nearly linear.
    """
    arguments = tuple(argument.remove_exponent() for argument in arguments)
    midpoints = [argument.mantissa for argument in arguments]
    center = evaluate(*midpoints)
    if all(argument.is_exact for argument in arguments):
        return center
    if condition is not None:
        error = compact_error(condition(midpoints[0]) * arguments[0].error)
        if np.max(error, initial=0) < _MAX_LINEAR_ERROR:
            return Estimate(center.mantissa, center.error + error, center.exponent)
    result = center
    for argument_index, argument in enumerate(arguments):
        if argument.is_exact:
            continue
        radius = _compute_radius(argument)
        step = np.where(radius > 0, radius + 2 * UNIT_ROUNDOFF * np.abs(argument.mantissa), 0.0)
        # A wide interval may span the whole domain, with both ends outside it.
        is_unknown = ~(radius < np.where(np.isnan(center.mantissa), 0.25, np.inf))
        for endpoint in (argument.mantissa - step, argument.mantissa + step):
            perturbed_value = evaluate(*midpoints[:argument_index], endpoint, *midpoints[argument_index + 1 :])
            is_finite = np.isfinite(center.mantissa) & np.isfinite(perturbed_value.mantissa)
            is_same = (perturbed_value.mantissa == center.mantissa) | (
                np.isnan(perturbed_value.mantissa) & np.isnan(center.mantissa)
            )
            result = result.add_radius((perturbed_value - center.drop_error()).where(is_finite & (step > 0), 0))
            is_unknown = is_unknown | ~(is_finite | is_same)
        if has_poles:
            nearest_pole = np.minimum(np.rint(argument.mantissa), 0)
            is_unknown = is_unknown | (step * 100 > np.abs(argument.mantissa - nearest_pole))
        result = result.mark_unknown(is_unknown)
    return result


def _wrap_function(function: Callable[..., Array], ulp_count: float) -> Callable[..., Estimate]:
    return lambda *arguments: Estimate(np.asarray(function(*arguments)), ulp_count * UNIT_ROUNDOFF)


def _replace_entries_from_logs(
    unscaled_estimate: Estimate, is_replaced: Array, compute_logs: Callable[[], Array]
) -> Estimate:
    """Return `unscaled_estimate`, with the exponential of `compute_logs()` where `is_replaced`."""
    if not is_replaced.any():
        return unscaled_estimate
    log = compute_logs()
    scaled_estimate = compute_exp(Estimate(np.maximum(log, -1e300), 4 * UNIT_ROUNDOFF))
    return scaled_estimate.where(is_replaced, unscaled_estimate)


def _evaluate_gamma(x: Array) -> Estimate:
    # At a pole the sign is arbitrary, and the reciprocal must be 0.
    is_pole = (x <= 0) & is_integer(x) & np.isfinite(x)
    value = np.where(is_pole, np.inf, special.gamma(x))
    is_exact = is_integer(x) & (x < 20)
    unscaled_estimate = Estimate(value, 0.0 if is_exact.all() else np.where(is_exact, 0.0, 32 * UNIT_ROUNDOFF))
    is_scaled = np.isfinite(x) & ~is_pole & ~((np.abs(value) > UNDERFLOW_THRESHOLD) & (np.abs(value) < np.inf))
    magnitude = _replace_entries_from_logs(unscaled_estimate, is_scaled, lambda: special.gammaln(x))
    return (-magnitude).where(is_scaled & (special.gammasgn(x) < 0), magnitude) if is_scaled.any() else magnitude


def _evaluate_digamma(x: Array) -> Estimate:
    """Evaluate the digamma function. For `x` < 0, the error bound covers the cancellation in the reflection formula."""
    value = np.where((x <= 0) & is_integer(x), np.nan, special.digamma(x))
    radius = np.where(x < 0, 16 * UNIT_ROUNDOFF * (1 + np.abs(x)) * (20 + value**2), 0.0)
    return attach_radius(value, radius, (), 16 * UNIT_ROUNDOFF).mark_unknown(np.isinf(value) & np.isfinite(x))


def _evaluate_trigamma(x: Array) -> Estimate:
    is_pole = (x <= 0) & is_integer(x)
    value = np.where(is_pole, np.inf, special.polygamma(1, np.where(x < 0, 1.0, x)))
    return Estimate(value, 64 * UNIT_ROUNDOFF).mark_unknown(~is_pole & ((x < 0) | np.isinf(value)))


def _evaluate_normal_cdf(x: Array) -> Estimate:
    error = (
        8 * UNIT_ROUNDOFF if x.min(initial=0) > -1 else compact_error(4 * UNIT_ROUNDOFF * (2 + np.clip(x, -40, 0) ** 2))
    )
    is_scaled = (x < -36) & (x > -np.inf)
    return _replace_entries_from_logs(Estimate(special.ndtr(x), error), is_scaled, lambda: special.log_ndtr(x))


def _evaluate_erfc(x: Array) -> Estimate:
    unscaled_estimate = Estimate(
        np.asarray(special.erfc(x)), compact_error(4 * UNIT_ROUNDOFF * (2 + np.nan_to_num(x).clip(0, 30) ** 2))
    )
    return _replace_entries_from_logs(
        unscaled_estimate, (x > 25) & (x < np.inf), lambda: np.log(special.erfcx(x)) - x * x
    )


def _evaluate_incomplete_function(function: Callable[..., Array], upper: float, *arguments: Array) -> Estimate:
    """Evaluate a regularized incomplete gamma or beta function, whose last argument runs from 0 to `upper`."""
    value = np.asarray(function(*arguments))
    is_interior = (arguments[-1] > 0) & (arguments[-1] < upper)
    for parameter in arguments[:-1]:
        is_interior = is_interior & (parameter > 0) & (parameter < np.inf)
    is_underflow = is_interior & (value < _MIN_INCOMPLETE_VALUE)
    result = Estimate(
        value, np.where(is_interior & ~is_underflow, 64 * UNIT_ROUNDOFF * (1 + np.abs(np.log(value))), 0.0)
    )
    if is_underflow.any():
        log_bound = np.clip(-0.99 * _compute_chernoff_rate(*arguments), -1e300, math.log(_MIN_INCOMPLETE_VALUE))
        bound = compute_exp(Estimate(log_bound))
        result = Estimate(bound.mantissa, 1.0, bound.exponent).where(is_underflow, result)
    if upper == np.inf and (arguments[0] > 5e4).any():
        # Beyond its asymptotic expansion's range, SciPy truncates the series of the lower function too early.
        shape, x = arguments
        is_truncated = (shape > 5e4) & (shape - x > 4 * np.sqrt(shape))
        result = result.add_radius(Estimate(np.where(is_truncated, shape * special.gammainc(shape, x), 0.0)))
    return result


def _compute_chernoff_rate(*arguments: Array) -> Array:
    """Return r such that the smaller tail of a gamma or a beta distribution at the last argument is below e^-r."""
    if len(arguments) == 2:
        shape, x = arguments
        return np.asarray(x - shape - shape * (np.log(x) - np.log(shape)))
    a, b, x = arguments
    return np.asarray(-a * (np.log(x) + np.log1p(b / a)) - b * (np.log1p(-x) + np.log1p(a / b)))


def _bound_gamma_condition(x: Array) -> Array:
    return np.where(x > 0, 2 + x * np.abs(np.log(x)), np.inf)


def _compute_near_identity_function(
    function: Callable[..., Array], x: Estimate, is_contraction: bool = True
) -> Estimate:
    result = _propagate_error(_wrap_function(function, 4), x, condition=(lambda _: 1.0) if is_contraction else None)
    return _restore_underflowed_arguments(x, x.remove_exponent(), result)


PRIMITIVE_BY_NAME: dict[str, Callable[..., Estimate]] = {
    "add": estimates.add,
    "sub": estimates.subtract,
    "mul": estimates.multiply,
    "div": estimates.divide,
    "max": estimates.compute_maximum,
    "neg": lambda x: Estimate(-x.mantissa, x.error, x.exponent),
    "abs": lambda x: Estimate(np.abs(x.mantissa), x.error, x.exponent),
    "pow": _compute_power,
    "exp": compute_exp,
    "expm1": _compute_expm1,
    "log": compute_log,
    "log1p": _compute_log1p,
    "floor": _compute_floor,
    "sin": partial(_compute_sinusoid, np.sin),
    "cos": partial(_compute_sinusoid, np.cos),
    "tanh": partial(_compute_near_identity_function, np.tanh),
    "arctan": partial(_compute_near_identity_function, np.arctan),
    "arcsin": partial(_compute_near_identity_function, np.arcsin, is_contraction=False),
    "arccos": partial(_propagate_error, _wrap_function(np.arccos, 4)),
    "erf": partial(_propagate_error, _wrap_function(special.erf, 8), condition=lambda _: 1.0),
    "erfc": partial(_propagate_error, _evaluate_erfc, condition=lambda x: 2 + 2 * np.maximum(x, 0) ** 2),
    "normal_cdf": partial(_propagate_error, _evaluate_normal_cdf, condition=lambda x: 2 + np.minimum(x, 0) ** 2),
    "gamma": partial(_propagate_error, _evaluate_gamma, condition=_bound_gamma_condition, has_poles=True),
    "digamma": partial(_propagate_error, _evaluate_digamma, has_poles=True),
    "trigamma": partial(_propagate_error, _evaluate_trigamma, has_poles=True),
    "gammainc": partial(_propagate_error, partial(_evaluate_incomplete_function, special.gammainc, np.inf)),
    "gammaincc": partial(_propagate_error, partial(_evaluate_incomplete_function, special.gammaincc, np.inf)),
    "betainc": partial(_propagate_error, partial(_evaluate_incomplete_function, special.betainc, 1.0)),
    "betaincc": partial(_propagate_error, partial(_evaluate_incomplete_function, special.betaincc, 1.0)),
}
