"""Sums over finite sets and infinite ranges of integers."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import comb

from flint import arb, ctx, fmpq

from symbayes.expr import Num
from symbayes.expr.operators import PERIODIC_OPS
from symbayes.model_finder.errors import ImpreciseError, NonConvergenceError, NoValueError, UndecidedError
from symbayes.model_finder.numerics.divergence import confirm_divergence
from symbayes.model_finder.semantics.matrices import add_error, get_magnitude
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    Real,
    Scalar,
    Value,
    ValueFunction,
    divide,
    get_bit_cost,
    is_infinite,
    limit_bits,
    to_fmpq,
    to_real,
)
from symbayes.model_finder.semantics.sets import IntegerRange, is_enumerable, list_members

type SeriesTerm = Callable[[int | arb], Value]
"""Maps a count from 0 to that term of a series. A count too large for an integer is a ball."""

MAX_TERM_COUNT = 1500
_ASYMPTOTIC_INDEX_BITS = (1000, 1500, 2000)
_SIGN_SAMPLE_BITS = range(7, 31)
_BLOCK_SIZE = 30
"""The number of terms in a block. The remainder of a series is extrapolated from the last block."""


def compute_sum_over_set(model: Model, function: ValueFunction, region: Value) -> Value:
    """Return the sum of `function` over `region`. A divergent series of one sign gives infinity."""
    if is_enumerable(region):
        partial_sum: Value = Q_ZERO
        points = list_members(region)
        for get_term in model.budget.iter_within_budget(map(function, points), len(points)):
            partial_sum = limit_bits(partial_sum + get_term)
            model.budget.consume_cost(get_bit_cost(get_term) + get_bit_cost(partial_sum) // 8)
        return partial_sum
    if type(region) is not IntegerRange:
        raise UndecidedError("the domain of a sum cannot be enumerated")
    first_index, last_index = region
    if not is_infinite(first_index):
        return _sum_series(model, lambda count: function(first_index + count))
    if not is_infinite(last_index):
        return _sum_series(model, lambda count: function(last_index - count))
    return _sum_series(model, lambda count: function(Q_ZERO + count)) + _sum_series(
        model, lambda count: function(-Q_ONE - count)
    )


def _sum_series(model: Model, get_term: SeriesTerm) -> Value:
    model.is_estimated = True
    partial_sum: Value = Q_ZERO
    total_magnitude = arb(0)
    # The second method extrapolates from later terms, and so by a different formula.
    min_term_count = 3 * _BLOCK_SIZE if model.uses_second_method else _BLOCK_SIZE
    has_cases = model.analysis.has_op("delta", "indicator", "cases", "max", "min", "relu")
    for start_index in range(0, MAX_TERM_COUNT, _BLOCK_SIZE):
        terms = [
            item * arb(1)
            for item in model.budget.iter_within_budget(
                map(get_term, range(start_index, start_index + _BLOCK_SIZE)), _BLOCK_SIZE
            )
        ]
        magnitudes = [get_magnitude(item) for item in terms]
        previous_sum, partial_sum, total_magnitude = (
            partial_sum,
            sum(terms, partial_sum),
            sum(magnitudes, total_magnitude),
        )
        term_count, tail_magnitude = start_index + _BLOCK_SIZE, sum(magnitudes[-8:], arb(0))
        if term_count < min_term_count or (
            (has_cases or total_magnitude == 0) and term_count < 2 * _get_largest_number(model)
        ):
            continue
        if (
            total_magnitude > 0
            and 64 * tail_magnitude <= total_magnitude * model.tolerance
            and 2 * tail_magnitude <= sum(magnitudes[-16:-8], arb(0))
        ):
            extrapolated_sum = (
                _extrapolate_tail(model, previous_sum, terms, start_index, total_magnitude)
                if tail_magnitude > 0
                else None
            )
            if _are_later_terms_bounded(get_term, term_count, total_magnitude * model.tolerance):
                return add_error(partial_sum, 16 * tail_magnitude) if extrapolated_sum is None else extrapolated_sum
        elif total_magnitude > 0 and (infinity := _find_divergence(model, get_term, term_count)) is not None:
            return infinity
        elif all(b < a for a, b in pairwise(magnitudes[3:])):
            extrapolated_sum = _extrapolate_tail(model, previous_sum, terms, start_index, total_magnitude)
            if extrapolated_sum is not None and _are_later_terms_bounded(get_term, term_count, magnitudes[-1]):
                if model.analysis.has_op(*PERIODIC_OPS) and not _has_stable_signs(get_term, term_count):
                    break
                return extrapolated_sum
        elif (
            term_count >= 4 * _BLOCK_SIZE
            and total_magnitude == 0
            and _are_later_terms_bounded(get_term, term_count, total_magnitude)
        ):
            return partial_sum
    raise ImpreciseError("a series converges too slowly")


def _get_largest_number(model: Model) -> Real:
    """Return an estimate of the largest index at which a term may become nonzero or change its form."""
    numerals = (to_fmpq(node.value) for node in model.analysis.nodes if isinstance(node, Num))
    return max((abs(value) for value in (*numerals, *model.values.values()) if type(value) is fmpq), default=Q_ZERO)


def _evaluate_terms(get_term: SeriesTerm, counts: Sequence[int]) -> list[Value]:
    return [get_term(count) * arb(1) for count in counts]


def _are_later_terms_bounded(get_term: SeriesTerm, term_count: int, bound: Real) -> bool:
    """Return whether a few terms beyond `term_count` are at most `bound`, to detect terms that increase again."""
    return all(
        get_magnitude(item) <= bound
        for item in _evaluate_terms(get_term, (term_count + 7, 2 * term_count, 4 * term_count + 1))
    )


def _has_stable_signs(get_term: SeriesTerm, term_count: int) -> bool:
    """Return whether distant terms have the sign of the last summed term of the same parity.

    Extrapolation and the test for divergence assume stable signs, but the first terms of `sin(kx) / k` are all positive
    for a small `x`.
    """
    counts = [2**bits + bits // 2 for bits in _SIGN_SAMPLE_BITS]
    last_by_parity = {count % 2: to_real(get_term(count)) for count in (term_count - 2, term_count - 1)}
    return not any(to_real(get_term(count)) * last_by_parity[count % 2] < 0 for count in counts)


def _find_divergence(model: Model, get_term: SeriesTerm, term_count: int) -> Real | None:
    """Return an infinity if the terms at large indices have one sign and decay no faster than `1/k` or `1/(k log k)`,
    else `None`.
    """
    near_terms = _evaluate_terms(get_term, (term_count, 2 * term_count))
    if term_count != 4 * _BLOCK_SIZE or 2.5 * get_magnitude(near_terms[1]) < get_magnitude(near_terms[0]):
        return None
    far_index = 2**30
    far_term, next_term, doubled_term = _evaluate_terms(get_term, (far_index, far_index + 1, 2 * far_index))
    if not get_magnitude(doubled_term) * 2.1 > get_magnitude(far_term) or not _has_slow_decay(model, get_term):
        return None
    if type(far_term) is arb and far_term * next_term > 0 and far_term * doubled_term > 0:
        if model.analysis.has_op(*PERIODIC_OPS) and not _has_stable_signs(get_term, term_count):
            return None
        confirm_divergence(model, lambda scale: get_term(scale) * scale)
        return INF if far_term > 0 else -INF
    # A ball around 0 has only an upper bound, which does not determine the decay.
    is_nonzero = type(doubled_term) is not arb or not doubled_term.contains(0)
    if is_nonzero and get_magnitude(doubled_term) * (1 + arb(2) ** -20) > get_magnitude(far_term):
        raise NonConvergenceError("a series does not converge")
    return None


def _has_slow_decay(model: Model, get_term: SeriesTerm) -> bool:
    """Return whether `k a_k` does not decrease at very large `k`, or `k log(k) a_k` is constant there.

    The terms of `x^k / k!` grow until `k` passes `x`, so nearer terms would prove nothing for a large `x`.
    """
    with ctx.workprec(2 * _ASYMPTOTIC_INDEX_BITS[-1]):
        model.cache.clear()
        weighted_magnitudes = [get_magnitude(get_term(2**bits) * arb(2) ** bits) for bits in _ASYMPTOTIC_INDEX_BITS]
    first_term, *later_terms = (
        magnitude * bits for magnitude, bits in zip(weighted_magnitudes, _ASYMPTOTIC_INDEX_BITS, strict=True)
    )
    return bool(weighted_magnitudes[-1] > weighted_magnitudes[0] * (1 - arb(2) ** -200)) or all(
        abs(x - first_term) < first_term / 500 for x in later_terms
    )


def _extrapolate_tail(
    model: Model, previous_sum: Value, terms: list[Value], start_index: int, total_magnitude: Real
) -> Value | None:
    """Return the sum by Levin's u-transform, or `None` if two orders disagree or the series diverges.

    The transform handles geometric, alternating and power-law tails.
    """
    if any(type(item) not in SCALAR_TYPES or not abs(to_real(item)) > 0 for item in terms):
        return None
    partial_sums = list(accumulate(terms, initial=previous_sum))[1:]
    weights = [divide(Q_ONE, item * count) for count, item in enumerate(terms, start_index + 1)]

    def apply_transform(order: int) -> Scalar:
        skip_count = len(terms) - 1 - order
        scales = [
            (-1) ** j * comb(order, j) * (start_index + skip_count + j + 1) ** (order - 1) for j in range(order + 1)
        ]
        pairs = list(zip(scales, weights[skip_count:], partial_sums[skip_count:], strict=True))
        denominator = sum(weight * scale for scale, weight, _ in pairs)
        return sum(partial_sum * weight * scale for scale, weight, partial_sum in pairs) * divide(Q_ONE, denominator)

    try:
        coarse_estimate, fine_estimate = apply_transform(14), apply_transform(19)
    except NoValueError:
        return None
    # For a divergent tail such as that of 1/sqrt(k), the transform converges to an analytic continuation, whose
    # remainder has the opposite sign to the terms.
    last_term, remainder = to_real(terms[-1]), to_real(fine_estimate - partial_sums[-1])
    if last_term * to_real(terms[-2]) > 0 and last_term * remainder < 0:
        return None
    error = 16 * get_magnitude(fine_estimate - coarse_estimate)
    return add_error(fine_estimate, error) if error <= total_magnitude * model.tolerance else None
