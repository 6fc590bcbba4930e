"""Elementary and special functions of scalars: exact where the value is rational, with their derivatives."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from flint import acb, arb, fmpq, fmpz

from symbayes.model_finder.errors import ImpreciseError, UndecidedError, UndefinedError
from symbayes.model_finder.semantics.scalars import (
    MAX_EXACT_BITS,
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    DualNumber,
    Real,
    Scalar,
    ValueFunction,
    divide,
    find_integer,
    get_midpoint,
    get_sign,
    is_infinite,
    is_zero,
    limit_bits,
    to_real,
)

MAX_INCOMPLETE_BETA_PARAMETER = 1_000
"""The largest parameter of an incomplete beta function. Above it FLINT may take minutes, and a budget cannot interrupt
FLINT.
"""
MAX_EXACT_FACTORIAL_ARGUMENT = 5_000
STEP_OPS = ("abs", "sign", "floor", "ceil", "relu", "max", "min", "cases", "indicator", "mod", "rank")
"""The operators with a jump or a kink."""


class _FunctionDomain(NamedTuple):
    contains_point: Callable[[Real], bool]
    error_message: str


def _make_smooth_function(
    evaluate_ball: Callable[[Real], Real],
    derivative: Callable[[Scalar, Scalar], Scalar],
    rational_point: tuple[int, int] | None = None,
    domain: _FunctionDomain | None = None,
) -> ValueFunction:
    """Return a function of scalars that extends `evaluate_ball` to dual numbers.

    `derivative` takes the argument and the value. `rational_point` is the one pair at which both are rational.
    """

    def evaluate_scalar(x: Scalar) -> Scalar:
        if type(x) is DualNumber:
            value = evaluate_scalar(x.value)
            return DualNumber(x.tag, value, derivative(x.value, value) * x.derivative)
        if rational_point and to_real(x) == rational_point[0]:
            return fmpq(rational_point[1])
        if domain and not domain.contains_point(x):
            raise UndefinedError(domain.error_message)
        return _require_finite_value(evaluate_ball(arb(to_real(x))))

    return evaluate_scalar


def _require_finite_value(value: Real) -> Real:
    if not value.is_finite() and not is_infinite(value):
        raise ImpreciseError("a value is too large to compute")
    return value


def _is_positive(x: Real) -> bool:
    return get_sign(x) > 0


def _is_in_unit_interval(x: Real) -> bool:
    return get_sign(1 - x * x) >= 0


def _is_not_pole(x: Real) -> bool:
    return get_sign(x) > 0 or not arb(x).contains_integer()


_LOG_DOMAIN = _FunctionDomain(_is_positive, "the argument of a logarithm is not positive")
_ARCSIN_DOMAIN = _FunctionDomain(_is_in_unit_interval, "the argument of arcsin or arccos is outside [-1, 1]")
_GAMMA_DOMAIN = _FunctionDomain(
    _is_not_pole, "a factorial, a gamma function or a polygamma function is evaluated at a pole"
)

exp = _make_smooth_function(arb.exp, lambda x, y: y, (0, 1))
log = _make_smooth_function(arb.log, lambda x, y: divide(Q_ONE, x), (1, 0), _LOG_DOMAIN)
sin: ValueFunction = _make_smooth_function(arb.sin, lambda x, y: cos(x), (0, 0))
cos: ValueFunction = _make_smooth_function(arb.cos, lambda x, y: -sin(x), (0, 1))
sinh: ValueFunction = _make_smooth_function(arb.sinh, lambda x, y: cosh(x), (0, 0))
cosh: ValueFunction = _make_smooth_function(arb.cosh, lambda x, y: sinh(x), (0, 1))
arcsin = _make_smooth_function(arb.asin, lambda x, y: power(1 - x * x, -Q_HALF), (0, 0), _ARCSIN_DOMAIN)
erf = _make_smooth_function(arb.erf, lambda x, y: _compute_erf_derivative(x), (0, 0))
erfc = _make_smooth_function(arb.erfc, lambda x, y: -_compute_erf_derivative(x), (0, 1))


def _compute_erf_derivative(x: Scalar) -> Scalar:
    return exp(-x * x) * (2 / arb.pi().sqrt())


def polygamma(order: int, x: Scalar) -> Scalar:
    def evaluate_ball(ball: Real) -> Real:
        return acb(ball).polygamma(acb(order)).real if order else ball.digamma()

    return _make_smooth_function(evaluate_ball, lambda point, _: polygamma(order + 1, point), domain=_GAMMA_DOMAIN)(x)


_gamma = _make_smooth_function(arb.gamma, lambda x, y: y * polygamma(0, x), domain=_GAMMA_DOMAIN)


def gamma(x: Scalar) -> Scalar:
    count = find_integer(x)
    return fmpq(fmpz(1).rising(count - 1)) if count and 0 < count <= MAX_EXACT_FACTORIAL_ARGUMENT else _gamma(x)


def beta(a: Scalar, b: Scalar) -> Scalar:
    return divide(gamma(a) * gamma(b), gamma(a + b))


def _evaluate_regularized_function(
    evaluate_ball: Callable[..., Real], density: ValueFunction, x: Scalar, *parameters: Scalar
) -> Scalar:
    if any(type(parameter) is DualNumber for parameter in parameters):
        raise UndecidedError(
            "the derivative of an incomplete gamma or beta function with respect to a parameter is not supported"
        )
    if get_sign(x) < 0 or not all(map(_is_positive, parameters)):
        raise UndefinedError("an incomplete gamma or beta function has a negative argument or a non-positive parameter")
    return _make_smooth_function(
        lambda ball: evaluate_ball(ball, *map(arb, parameters), regularized=1), lambda point, _: density(point)
    )(x)


def lower_gamma(a: Scalar, x: Scalar) -> Scalar:
    return _evaluate_regularized_function(
        arb.gamma_lower, lambda point: divide(power(point, a - 1) * exp(-point), gamma(a)), x, a
    )


def upper_gamma(a: Scalar, x: Scalar) -> Scalar:
    return _evaluate_regularized_function(
        arb.gamma_upper, lambda point: -divide(power(point, a - 1) * exp(-point), gamma(a)), x, a
    )


def incomplete_beta(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    if max(to_real(a), to_real(b)) > MAX_INCOMPLETE_BETA_PARAMETER:
        raise ImpreciseError("a parameter of an incomplete beta function is too large to evaluate")
    if to_real(x) == 1 and type(x) is not DualNumber:
        return Q_ONE
    return _evaluate_regularized_function(
        arb.beta_lower, lambda point: divide(power(point, a - 1) * power(1 - point, b - 1), beta(a, b)), x, a, b
    )


def double_factorial(x: Scalar) -> Scalar:
    count = find_integer(x)
    if count is None or count < -1:
        raise UndefinedError("a double factorial requires an integer of at least -1")
    half_count = fmpq((count + 1) // 2)
    even_product = power(fmpq(2), half_count) * gamma(half_count + 1)
    return divide(gamma(2 * half_count + 1), even_product) if count % 2 else even_product


def binomial(n: Scalar, k: Scalar) -> Scalar:
    integer_n, count = find_integer(n), find_integer(k)
    if count is not None and integer_n is not None and integer_n >= 0:
        count = min(count, integer_n - count)
    if count is not None and count < 0:
        return Q_ZERO
    if count is None or count > MAX_EXACT_FACTORIAL_ARGUMENT:
        return divide(gamma(n + 1), gamma(k + 1) * gamma(n - k + 1))
    if integer_n is not None and integer_n >= 0:
        return fmpq(fmpz.bin_uiui(integer_n, count)) if integer_n < 2**62 else _compute_binomial_product(n, count)
    return _compute_binomial_product(n, count)


def _compute_binomial_product(n: Scalar, count: int) -> Scalar:
    result = Q_ONE
    for step in range(count):
        result = limit_bits(result * (n - step) * fmpq(1, step + 1))
    return result


def power(base: Scalar, exponent: Scalar) -> Scalar:
    """Return the real power. `0^0` is 1, and a negative `base` requires an integer `exponent`."""
    if type(exponent) is DualNumber:
        return Q_ZERO if is_zero(base) and get_sign(exponent) > 0 else exp(exponent * log(base))
    if type(base) is DualNumber:
        if is_zero(exponent):
            return Q_ONE
        return DualNumber(
            base.tag, power(base.value, exponent), exponent * power(base.value, exponent - 1) * base.derivative
        )
    count = find_integer(to_real(exponent))
    if count is not None:
        if count < 0:
            return divide(Q_ONE, power(base, -exponent))
        if type(to_real(base)) is fmpq and (base.height_bits() - 1) * count < MAX_EXACT_BITS:
            return base ** (count if base.height_bits() > 1 else min(count, 2 + count % 2))
        if count <= 2:
            return (Q_ONE, base, base * base)[count]
        if (ball := arb(base)).is_finite() and ball.contains(0):  # FLINT returns NaN for such a base.
            return arb(0, _require_finite_value(ball.abs_upper() ** count).abs_upper())
        return _require_finite_value(ball**count)
    sign = get_sign(base)
    if sign < 0 or (sign == 0 and get_sign(exponent) <= 0):
        raise UndefinedError("a non-integer power of a negative number, or a non-positive power of 0, is undefined")
    if sign == 0:
        return Q_ZERO if is_zero(base) else arb(0, (base.abs_upper() ** exponent).abs_upper())
    if type(base) is fmpq and type(exponent) is fmpq and exponent.q < 64:
        degree = int(exponent.q)
        rational_root = fmpq(base.p.root(degree), base.q.root(degree))
        if rational_root**degree == base:
            return power(rational_root, fmpq(exponent.p))
    return _require_finite_value(arb(base) ** exponent)


def root(x: Scalar, degree: Scalar) -> Scalar:
    if get_sign(x) < 0 and (find_integer(degree) or 0) % 2:
        return -root(-x, degree)
    return power(x, divide(Q_ONE, degree))


def log_base(x: Scalar, base: Scalar) -> Scalar:
    value = divide(log(x), log(base))
    nearest_integer = value.unique_fmpz() if type(x) is type(base) is fmpq and type(value) is arb else None
    return fmpq(nearest_integer) if nearest_integer is not None and power(base, fmpq(nearest_integer)) == x else value


def get_branch_sign(x: Scalar) -> int:
    """Return the sign of `x` for a function with a kink or a jump at 0, where a derivative is undefined."""
    sign = get_sign(x)
    if not sign and type(x) is DualNumber and not is_zero(x):
        raise UndefinedError("a function is not differentiable at a kink or a jump")
    return sign


def absolute_value(x: Scalar) -> Scalar:
    return x * get_branch_sign(x) if type(x) is DualNumber else abs(to_real(x))


def floor(x: Scalar) -> Scalar:
    number = to_real(x)
    if type(number) is arb and not (number.rad() < Q_HALF and abs(number) < arb(2) ** MAX_EXACT_BITS):
        raise ImpreciseError("a value is too large to round")
    nearest_integer = fmpq(get_midpoint(number + Q_HALF).floor())
    return nearest_integer - 1 if get_branch_sign(x - nearest_integer) < 0 else nearest_integer


def sigmoid(x: Scalar) -> Scalar:
    return divide(Q_ONE, 1 + exp(-x))


def normal_cdf(x: Scalar) -> Scalar:
    return erfc(-x * (1 / arb(2).sqrt())) * Q_HALF


ELEMENTWISE_FUNCTIONS: dict[str, ValueFunction] = {
    "exp": exp,
    "log": log,
    "sqrt": lambda x: power(x, Q_HALF),
    "abs": absolute_value,
    "sign": lambda x: fmpq(get_branch_sign(x)),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "sin": sin,
    "cos": cos,
    "tan": lambda x: divide(sin(x), cos(x)),
    "cot": lambda x: divide(cos(x), sin(x)),
    "sec": lambda x: divide(Q_ONE, cos(x)),
    "csc": lambda x: divide(Q_ONE, sin(x)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": _make_smooth_function(arb.tanh, lambda x, y: 1 - y * y, (0, 0)),
    "arcsin": arcsin,
    "arccos": lambda x: arb.pi() / 2 - arcsin(x),
    "arctan": _make_smooth_function(arb.atan, lambda x, y: divide(Q_ONE, 1 + x * x), (0, 0)),
    "artanh": lambda x: log(divide(1 + x, 1 - x)) * Q_HALF,
    "factorial": lambda x: gamma(x + 1),
    "double_factorial": double_factorial,
    "gamma": gamma,
    "digamma": partial(polygamma, 0),
    "trigamma": partial(polygamma, 1),
    "erf": erf,
    "erfc": erfc,
    "normal_cdf": normal_cdf,
    "sigmoid": sigmoid,
    "logit": lambda x: log(divide(x, 1 - x)),
    "softplus": lambda x: log(1 + exp(x)),
    "relu": lambda x: x if get_branch_sign(x) > 0 else Q_ZERO,
}
"""The implementation of each operator in `expr.ELEMENTWISE_OPS`."""
