"""The primitive functions on single numbers at the working precision.

A number is an exact `fmpq`, an `arb` ball, or a Python float for inf, -inf and NaN. A non-finite ball means that the
precision was too low to determine the value.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import acb, arb, ctx, fmpq

from symbayes.numeric.estimates import Estimate

type Number = Any

UNKNOWN_BALL = arb.nan()
ZERO, ONE = fmpq(0), fmpq(1)
_MAX_EXTRA_BITS = 4096
"""The number of bits by which a rational may exceed the working precision. It suffices for the exact product of any two
floats.
"""
_MAX_EXACT_GAMMA_ARGUMENT = 400
_MAX_BETA_PARAMETER_SUM = 10**7
"""The limit on `a + b` in the incomplete beta function, whose running time in FLINT grows with its parameters."""


def get_sign(x: Number) -> int | None:
    """Return -1, 0 or 1, or `None` if `x` is NaN or a ball that contains 0."""
    return 1 if x > 0 else -1 if x < 0 else 0 if x == 0 else None


def is_unknown(x: Number) -> bool:
    return type(x) is arb and not x.is_finite()


def is_integer(x: Number) -> bool:
    return type(x) is fmpq and x.q == 1


def round_to_float(x: Number) -> float:
    try:
        return float(x)
    except OverflowError:
        return math.inf if x > 0 else -math.inf


def normalize_number(x: Number) -> Number:
    """Return `x` as a ball if it is a rational with many bits, and as a rational if it is an exact
    ball with few bits.
    """
    if type(x) is fmpq:
        return x if x.height_bits() < _MAX_EXTRA_BITS + ctx.prec else arb(x)
    if type(x) is arb and x.is_exact():
        if not x.is_finite():
            return UNKNOWN_BALL
        return x.fmpq() if x.bits() <= 64 and abs(x.man_exp()[1]) < _MAX_EXTRA_BITS else x
    return x


def evaluate_primitive(name: str, *arguments: Number) -> Number:
    if float in map(type, arguments):
        return _evaluate_special_case(name, arguments)
    return normalize_number(_PRIMITIVE_BY_NAME[name](*arguments))


def _evaluate_special_case(name: str, arguments: tuple[Number, ...]) -> Number:
    """Evaluate `name` at an infinity or a pole, where only the signs and magnitudes of `arguments` matter."""
    if any(type(x) is float and math.isnan(x) for x in arguments):
        return math.nan
    if any(map(is_unknown, arguments)):
        return UNKNOWN_BALL
    if name == "arctan":
        return arb.pi() / math.copysign(2, arguments[0])
    proxies = []
    for x in arguments:
        if (sign := get_sign(x)) is None and name not in ("add", "sub"):
            return UNKNOWN_BALL
        magnitude = abs(x) if type(x) is float else min(max(abs(round_to_float(x)), 1e-300), 1e300)
        if name == "pow" and magnitude == 1 and abs(x) != 1:
            return UNKNOWN_BALL
        proxies.append(Estimate(np.full((1, 1), (sign or 0) * magnitude)))
    floats, error = proxies[0].apply_primitive(name, *proxies[1:]).round_to_floats()
    if not np.max(error) < 0.5:
        return UNKNOWN_BALL
    return floats.item() if not math.isfinite(floats.item()) else fmpq(*floats.item().as_integer_ratio())


def _divide_numbers(numerator: Number, denominator: Number) -> Number:
    return _evaluate_special_case("div", (numerator, denominator)) if denominator == 0 else numerator / denominator


def _raise_to_power(base: Number, exponent: Number) -> Number:
    if is_unknown(base) or is_unknown(exponent):
        return UNKNOWN_BALL
    if base == 0:
        return _evaluate_special_case("pow", (base, exponent))
    if is_integer(exponent):
        if type(base) is fmpq and abs(base) == 1:
            return base ** int(exponent.p % 2)
        if type(base) is fmpq and abs(exponent.p) * base.height_bits() < _MAX_EXTRA_BITS + ctx.prec:
            return base ** int(exponent.p)
        if get_sign(base) is None and exponent >= 0:
            return arb(0, (base.abs_upper() ** exponent).upper()) if exponent else ONE
        return arb(abs(base)) ** arb(exponent.p) * (-1 if exponent.p % 2 and base < 0 else 1)
    if base < 0:
        return UNKNOWN_BALL if type(exponent) is arb and exponent.contains_integer() else math.nan
    return arb(base).sqrt() if exponent == fmpq(1, 2) else arb(base) ** arb(exponent)


def _compute_log(x: Number) -> Number:
    if type(x) is fmpq and abs(x - 1) < fmpq(1, 4):
        return arb(x - 1).log1p()
    return -math.inf if x == 0 else math.nan if x < 0 else arb(x).log()


def _compute_log1p(x: Number) -> Number:
    return arb(x).log1p() if 2 * x > -1 else _compute_log(x + 1)


def _compute_floor(x: Number) -> Number:
    return fmpq(x.floor()) if type(x) is fmpq else x.floor()


def _compute_gamma(x: Number) -> Number:
    if is_integer(x) and x <= _MAX_EXACT_GAMMA_ARGUMENT:
        return math.inf if x <= 0 else fmpq(math.factorial(int(x.p) - 1))
    return arb(x).gamma()


def _compute_polygamma(order: int, x: Number) -> Number:
    if is_integer(x) and x <= 0:
        return math.inf if order else math.nan
    return acb(x).polygamma(order).real if order else arb(x).digamma()


def _compute_lower_gamma(shape: Number, x: Number) -> Number:
    # FLINT's algorithm for the lower function loses all accuracy near the mean of a large shape.
    if shape > 1000 and 2 * x > shape:
        return 1 - arb(x).gamma_upper(arb(shape), regularized=1)
    return arb(x).gamma_lower(arb(shape), regularized=1)


def _compute_lower_beta(a: Number, b: Number, x: Number) -> Number:
    return arb(x).beta_lower(arb(a), arb(b), regularized=1) if a + b < _MAX_BETA_PARAMETER_SUM else UNKNOWN_BALL


def _restrict_domain(name: str, function: Callable[..., Number], *bounds: tuple[int, int | None]) -> Callable[..., Any]:
    """Wrap `function`, to return NaN outside the `bounds` of its arguments and SciPy's conventional
    value at a bound.
    """

    def evaluate_in_domain(*arguments: Number) -> Number:
        signs = []
        for x, (lower, upper) in zip(arguments, bounds, strict=True):
            signs += [get_sign(x - lower), 1 if upper is None else get_sign(upper - x)]
        if -1 in signs or None in signs:
            return math.nan if -1 in signs else UNKNOWN_BALL
        return _evaluate_special_case(name, arguments) if 0 in signs and len(bounds) > 1 else function(*arguments)

    return evaluate_in_domain


def _wrap_method(name: str) -> Callable[[Number], Number]:
    method = getattr(arb, name)
    return lambda x: method(arb(x))


_POSITIVE_BOUNDS, _UNIT_BOUNDS = (0, None), (0, 1)
_PRIMITIVE_BY_NAME: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide_numbers,
    "neg": operator.neg,
    "abs": abs,
    "pow": _raise_to_power,
    "log": _compute_log,
    "log1p": _compute_log1p,
    "floor": _compute_floor,
    **{name: _wrap_method(name) for name in ("exp", "expm1", "sin", "cos", "tanh", "erf", "erfc")},
    "arctan": _wrap_method("atan"),
    "arcsin": _restrict_domain("arcsin", _wrap_method("asin"), (-1, 1)),
    "arccos": _restrict_domain("arccos", _wrap_method("acos"), (-1, 1)),
    "normal_cdf": lambda x: (-x / arb(2).sqrt()).erfc() / 2,
    "gamma": _compute_gamma,
    "digamma": lambda x: _compute_polygamma(0, x),
    "trigamma": lambda x: _compute_polygamma(1, x),
    "gammainc": _restrict_domain("gammainc", _compute_lower_gamma, _POSITIVE_BOUNDS, _POSITIVE_BOUNDS),
    "gammaincc": _restrict_domain(
        "gammaincc", lambda shape, x: arb(x).gamma_upper(arb(shape), regularized=1), _POSITIVE_BOUNDS, _POSITIVE_BOUNDS
    ),
    "betainc": _restrict_domain("betainc", _compute_lower_beta, _POSITIVE_BOUNDS, _POSITIVE_BOUNDS, _UNIT_BOUNDS),
    "betaincc": _restrict_domain(
        "betaincc", lambda a, b, x: _compute_lower_beta(b, a, 1 - x), _POSITIVE_BOUNDS, _POSITIVE_BOUNDS, _UNIT_BOUNDS
    ),
}
