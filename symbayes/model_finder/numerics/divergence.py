"""Confirm that a series or an integral diverges, and does not merely decay beyond the sampled terms."""

from collections.abc import Callable

from flint import arb, ctx, fmpq

from symbayes.model_finder.errors import ImpreciseError, NoValueError
from symbayes.model_finder.semantics.matrices import get_magnitude
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS, Q_HALF, Value

type TailFunction = Callable[[arb], Value]
"""A function from a scale `s` to `s` times the term at `s`, which approximates the mass between `s` and `2 s`."""

_NEAR_SCALE_BITS, _FAR_SCALE_BITS = 2**11, 2**18
_MAX_PARAMETER_MAGNITUDE = 2**12
"""`exp(-t^b)` starts to decay near `t = (1/b)^(1/b)`, which is below `2^_FAR_SCALE_BITS` for `1/b` up to this limit."""


def confirm_divergence(model: Model, *tails: TailFunction) -> None:
    """Raise `ImpreciseError` if all `tails` decay at very large scales, or if `model` has an extreme
    parameter value.
    """
    if any(map(_is_extreme_parameter, model.values.values())) or all(_is_decaying(tail) for tail in tails):
        raise ImpreciseError("a series or an integral seems to diverge, but may converge very slowly")


def _is_extreme_parameter(value: Value) -> bool:
    """Return whether `value` is very large, or very near an integer, where exponents usually become critical."""
    if type(value) is not fmpq:
        return False
    offset = abs(value - (value + Q_HALF).floor())
    return bool(abs(value) > _MAX_PARAMETER_MAGNITUDE or 0 < offset * _MAX_PARAMETER_MAGNITUDE < 1)


def _is_decaying(tail: TailFunction) -> bool:
    """Return whether `tail` certainly decays faster than the tail of `1 / (s log s)`, which still diverges."""
    try:
        with ctx.workprec(2 * DEFAULT_PRECISION_BITS):
            near_magnitude, far_magnitude = (
                get_magnitude(tail(arb((1, bits))) * arb(bits)) for bits in (_NEAR_SCALE_BITS, _FAR_SCALE_BITS)
            )
    except NoValueError:
        return False
    return bool(far_magnitude == 0 or far_magnitude < near_magnitude * (1 - arb(2) ** -20))
