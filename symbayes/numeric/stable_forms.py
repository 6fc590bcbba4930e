"""Equivalent forms without cancellation for common subterms.

The forms are only an optimization: they keep tail probabilities and losses in floats, where the original form would be
evaluated again in ball arithmetic.
"""

from collections.abc import Callable

import numpy as np

from symbayes.expr import ONE, Expr, Num, Op, add, is_op
from symbayes.numeric.operators import compute_sigmoid, compute_softplus
from symbayes.numeric.values import BoundedArray

type StableForm = tuple[Callable[..., BoundedArray], *tuple[Expr, ...]]
"""A function, and the subterms that it is applied to."""

_MAX_LOG1P_INCREMENT = 1e-2


def find_stable_form(node: Expr) -> StableForm | None:
    match node:
        case Op("log", (Op("sigmoid", (x,)),)):
            return lambda x: -compute_softplus(-x), x
        case Op("log", (Op("normal_cdf", (x,)),)):
            return _compute_log_normal_cdf, x
        case Op("log", (Op("cosh", (x,)),)):
            return lambda x: (
                ((x / 2).apply_primitive("expm1") - (-x / 2).apply_primitive("expm1")) ** 2 / 2
            ).apply_primitive("log1p"), x
        case Op("log", (Op("div", (Num(1), Op("add", (Num(1), Op("exp") as increment)))),)):
            return lambda increment: -increment.apply_primitive("log1p"), increment
        case Op("log", (Op("add", (Num(1) | Op("ones"), Op("neg", (operand,)))) as complement,)):
            if _find_complement(operand):
                return _compute_log_complement, operand, complement
            return lambda operand: (-operand).apply_primitive("log1p"), operand
        case Op("log", (Op("add", terms),)) if ONE in terms:
            index = terms.index(ONE)
            return lambda increment: increment.apply_primitive("log1p"), add(*terms[:index], *terms[index + 1 :])
        case Op("add", (Num(1) | Op("ones"), Op("neg", (operand,)))):
            return _find_complement(operand)
        case Op("add", (Op("exp", (x,)), Op("neg", (Num(1),)))):
            return lambda x: x.apply_primitive("expm1"), x
        case Op("add", (Op("normal_cdf", (upper,)), Op("neg", (Op("normal_cdf", (lower,)),)))):
            return _subtract_normal_cdfs, upper, lower
        case Op("pow", (Op("add", (Num(1), *increment_terms)), exponent)) if not isinstance(exponent, Num):
            return _compute_power_near_one, add(*increment_terms), exponent
        case Op("betainc", (a, b, Op("add", (Num(1), Op("neg", (x,)))))):
            return lambda a, b, x: b.apply_primitive("betaincc", a, x), a, b, x
    return None


def _find_complement(node: Expr) -> StableForm | None:
    """Return a stable form of `1 - node`, or `None` if there is none."""
    match node:
        case Op("exp", (x,)):
            return lambda x: -x.apply_primitive("expm1"), x
        case Op("sigmoid", (x,)):
            return lambda x: compute_sigmoid(-x), x
        case Op("normal_cdf", (x,)):
            return lambda x: (-x).apply_primitive("normal_cdf"), x
        case Op("erf", (x,)):
            return lambda x: x.apply_primitive("erfc"), x
        case Op("div", (numerator, Op("add", (first_term, second_term)))) if numerator in (first_term, second_term):
            other_term = second_term if numerator == first_term else first_term
            if is_op(numerator, "exp") or is_op(other_term, "exp"):
                return lambda part, other_term: 1 / (part / other_term + 1), numerator, other_term
    return None


def _compute_log_complement(value: BoundedArray, complement: BoundedArray) -> BoundedArray:
    return (
        (-value)
        .apply_primitive("log1p")
        .where(np.abs(value.round_to_floats()[0]) < 0.5, complement.apply_primitive("log"))
    )


def _compute_log_normal_cdf(x: BoundedArray) -> BoundedArray:
    is_negative = x.round_to_floats()[0] < 0
    tail = x.where(is_negative, -x).apply_primitive("normal_cdf")
    return tail.apply_primitive("log").where(is_negative, (-tail).apply_primitive("log1p"))


def _subtract_normal_cdfs(upper: BoundedArray, lower: BoundedArray) -> BoundedArray:
    sign = upper.coerce_operand(np.where(lower.round_to_floats()[0] > 0, -1.0, 1.0))
    return ((upper * sign).apply_primitive("normal_cdf") - (lower * sign).apply_primitive("normal_cdf")) * sign


def _compute_power_near_one(increment: BoundedArray, exponent: BoundedArray) -> BoundedArray:
    power = (increment + 1) ** exponent
    if not isinstance(error := power.round_to_floats()[1], float):
        is_replaced = (np.abs(increment.round_to_floats()[0]) < _MAX_LOG1P_INCREMENT) & ~(error < 1e-13)
        if is_replaced.any():
            return (increment.apply_primitive("log1p") * exponent).apply_primitive("exp").where(is_replaced, power)
    return power
