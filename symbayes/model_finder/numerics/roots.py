"""Root finding and numerical inversion of scalar functions."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from flint import arb, fmpq

from symbayes.model_finder.errors import ImpreciseError, NoValueError, UndecidedError, UndefinedError
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.matrices import add_error
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ZERO,
    Real,
    Scalar,
    ValueFunction,
    divide,
    get_midpoint,
    get_sign,
    require_scalar,
    to_real,
)

ROOT_PRECISION = 3000
_GRID_DISTANCES = tuple(fmpq(numerator, 1009) for numerator in (1, 101, 503, 997, 1511, 4001, 20011, 10**6))
_ROOT_ENCLOSURE_WIDTH = fmpq(1, 2**80)
_UNDERFLOW_THRESHOLD = arb(2) ** -10_000
FunctionPoint = tuple[Real, Real]


def find_sign_change(function: Callable[[Real], Real], start: FunctionPoint, end: FunctionPoint) -> Real:
    """Return a narrow ball around a sign change of `function` between the samples `start` and `end`.

    The value at `start` must be nonzero. This is the Illinois method, with bisection steps to handle kinks.
    """
    (left, left_value), (right, right_value) = start, end
    was_left = None
    for step in range(300):
        if right - left < (1 + abs(left)) * _ROOT_ENCLOSURE_WIDTH:
            break
        secant = arb(left + (right - left) * (left_value / (left_value - right_value) if step % 4 < 3 else Q_HALF))
        point = Q_ZERO if abs(secant) < _UNDERFLOW_THRESHOLD else get_midpoint(secant)
        value = function(point)
        if not (value > 0 or value < 0):
            left = right = point
            break
        is_left = bool(value > 0) == bool(left_value > 0)
        damping = Q_HALF if is_left == was_left else 1
        if is_left:
            left, left_value, right_value = point, value, right_value * damping
        else:
            right, left_value, right_value = point, left_value * damping, value
        was_left = is_left
    return add_error(arb(left), right - left + (1 + abs(left)) * _ROOT_ENCLOSURE_WIDTH)


def refine_root(function: Callable[[Real], Real], enclosure: Real) -> Real:
    """Narrow `enclosure` of a simple root to about half of `ROOT_PRECISION`, which must be in effect, by secants.

    Return `enclosure` itself if that fails, as it does at a pole or a jump.
    """
    previous_point, point = enclosure.mid() + enclosure.rad(), enclosure.mid()
    radius = (abs(point) * arb(2) ** (-ROOT_PRECISION // 2)).mid()
    with suppress(NoValueError):
        previous_value = function(previous_point)
        for _ in range(12):
            value = function(point)
            step = value * (point - previous_point) / (value - previous_value)
            if not abs(step) < 4 * enclosure.rad():
                break
            if abs(step) < radius / 4:
                is_bracketed = function((point - radius).mid()) * function((point + radius).mid()) < 0
                return add_error(point, radius) if is_bracketed else enclosure
            previous_point, previous_value, point = point, value, (point - step).mid()
    return enclosure


def compute_preimage(model: Model, function: ValueFunction, value: Scalar) -> Scalar:
    """Return the argument at which the monotone `function` takes `value`.

    Each final Newton step makes one more order of derivatives exact.
    """

    def compute_residual(point: Real) -> Real:
        return to_real(require_scalar(function(arb(point)))) - to_real(value)

    samples = []
    for point in (*(-distance for distance in reversed(_GRID_DISTANCES)), *_GRID_DISTANCES):
        with suppress(UndefinedError, ImpreciseError):
            samples.append((point, compute_residual(point)))
    if {get_sign(b - a) for (_, a), (_, b) in pairwise(samples)} >= {1, -1}:
        raise UndecidedError("a function that is not monotone has no inverse")
    brackets = [(a, b) for a, b in pairwise(samples) if get_sign(a[1]) and get_sign(a[1]) != get_sign(b[1])]
    if not brackets:
        raise UndefinedError("the argument of an inverse function is outside the range of that function")
    root = find_sign_change(compute_residual, *brackets[0])
    derivative = to_real(differentiate_function(model, function, root)) if model.derivative_depth else None
    for _ in range(model.derivative_depth):
        root = root - divide(function(root) - value, derivative)
    return root
