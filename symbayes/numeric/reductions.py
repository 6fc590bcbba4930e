"""Sums, products and maxima over finite or infinite ranges, evaluated in blocks to bound memory use."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symbayes.expr import LimitError
from symbayes.numeric.frames import Array, Frame, Kernel
from symbayes.numeric.values import GREATER, UNDECIDED, UNDEFINED, BoundedArray, concatenate_values

_MAX_INDEX = 2**53
_MAX_BLOCK_SIZE = 2**17
"""Entries per block: large enough to amortize interpreter overhead, small enough to fit in the CPU cache."""
_SAMPLES_PER_DOUBLING = 4


class Reduction(NamedTuple):
    primitive: str
    neutral_element: float
    compute_change: Callable[[BoundedArray, BoundedArray], BoundedArray]
    """Maps terms and the partial total to the change that each term would make to that total."""


REDUCTION_BY_OP = {
    "sum": Reduction("add", 0, lambda terms, total: abs(terms)),
    "prod": Reduction("mul", 1, lambda terms, total: abs((terms.drop_error() - 1) * total)),
    "max_over": Reduction(
        "max", -np.inf, lambda terms, total: (terms - total).apply_primitive("max", terms.coerce_operand(0))
    ),
}


class SeriesOptions(NamedTuple):
    """Parameters of the convergence test for an infinite range."""

    min_term_count: int
    """Minimum number of terms to reduce: terms that are periodic in the index may be 0 at every sample."""
    max_index: float
    locate_features: Callable[[Frame, Array], Array]
    """Maps a frame and a grid of indices to the indices at which some subterm has a sharp peak or a zero."""


def check_term_count(frame: Frame, term_count: float) -> None:
    """Raise LimitError if `term_count` terms per iteration of the enclosing ranges exceed the arithmetic's
    `max_term_count`.
    """
    if not (total := term_count * frame.iteration_count) <= frame.arithmetic.max_term_count:
        limit = frame.arithmetic.max_term_count
        raise LimitError(
            f"the ranges have {total:.3g} terms in total; the limit at the required precision is {limit:,}"
        )


def reduce_range(
    reduction: Reduction,
    body: Kernel,
    frame: Frame,
    lower: BoundedArray,
    upper: BoundedArray,
    series_options: SeriesOptions,
) -> BoundedArray:
    """Reduce `body` over the integers from `lower` to `upper`.

    The bounds may vary across the batch or with an outer variable; terms outside them are masked.
    """
    (negated_first_index, lower_error), (last_index, upper_error) = (
        (bound.apply_primitive("floor").round_to_floats()) for bound in (-lower, upper)
    )
    is_unknown = np.asarray((lower_error != 0) | (upper_error != 0))
    first_index, last_index = np.broadcast_arrays(-negated_first_index, np.where(is_unknown, np.nan, last_index))
    has_terms = first_index <= last_index
    start, stop = first_index[has_terms].min(initial=np.inf), last_index[has_terms].max(initial=-np.inf)

    def mask_terms(inner_frame: Frame) -> BoundedArray:
        index = inner_frame.variables[-1].round_to_floats()[0]
        return body(inner_frame).where((first_index <= index) & (index <= last_index), reduction.neutral_element)

    terms = (
        body
        if has_terms.all() and first_index.max(initial=start) == start and last_index.min(initial=stop) == stop
        else mask_terms
    )
    if stop == np.inf and abs(start) < _MAX_INDEX / 2:
        total = _reduce_series(reduction, terms, frame, start, series_options)
    elif start > stop:
        # Evaluate one masked term to get the shape of the result, and discard the errors that it records.
        cause_count = len(frame.shared_state.nan_causes)
        total = reduce_range_in_blocks(reduction, mask_terms, frame, 0, 1)
        del frame.shared_state.nan_causes[cause_count:]
    elif max(abs(start), abs(stop)) < _MAX_INDEX:
        total = reduce_range_in_blocks(reduction, terms, frame, start, int(stop - start) + 1)
    else:
        raise LimitError(f"the range from {start:g} to {stop:g} has too many terms, or indices beyond 2^53")
    is_missing = np.isnan(first_index + np.where(last_index == first_index, 0, -last_index))
    return (total.where(~is_missing, np.nan) if is_missing.any() else total).mark_unknown(is_unknown)


def reduce_range_in_blocks(
    reduction: Reduction, body: Kernel, frame: Frame, start: float, term_count: int, step: float = 1
) -> BoundedArray:
    """Reduce `body` over `term_count` values from `start`, spaced by `step`."""
    check_term_count(frame, term_count)
    total, reduced_count, block_length = None, 0, min(256, _MAX_BLOCK_SIZE // max(frame.max_entry_count, 1))
    while total is None or reduced_count < term_count:
        steps = frame.align_values(
            np.arange(reduced_count, min(term_count, reduced_count + max(block_length, 1)), dtype=float)
        )
        inner_frame = frame.bind_variable(start + step * steps, term_count)
        block_total = inner_frame.broadcast_value(body(inner_frame)).reduce_axis(reduction.primitive, 0)[0]
        total = block_total if total is None else total.apply_primitive(reduction.primitive, block_total)
        reduced_count += len(steps)
        block_length = _MAX_BLOCK_SIZE // max(math.prod(block_total.shape), 1)
    return total


def is_negligible(change: BoundedArray, total: BoundedArray, magnitude: BoundedArray) -> Array:
    """Return where `change` is within the truncation tolerance relative to `magnitude`, or within the
    error of `total`.
    """
    log_total, log_radius = total.compute_logs()
    log_limit = np.maximum(
        magnitude.compute_logs()[0] + math.log(total.arithmetic.truncation_tolerance), log_radius + 1
    )
    return np.asarray((change.compute_logs()[0] <= log_limit) | ~(log_total < np.inf) | (log_radius == np.inf))


def _reduce_series(
    reduction: Reduction, body: Kernel, frame: Frame, start: float, series_options: SeriesOptions
) -> BoundedArray:
    """Double the number of terms until the last half is negligible, and so is an estimate of all later terms.

    That estimate samples a geometric grid of indices, and the peaks and zeros of the subterms.
    """
    term_count, max_term_count = 64, frame.arithmetic.max_series_term_count
    with frame.arithmetic.suspend_ties():
        offsets = np.unique(np.floor(2 ** np.arange(6, math.log2(series_options.max_index), 1 / _SAMPLES_PER_DOUBLING)))
        grid = frame.align_values(start + offsets)
        features = series_options.locate_features(frame, grid) if frame.max_entry_count else grid[:0]
        samples = [grid, *([features] if len(features) else [])]
        tail_samples = [(indices - start, _sample_terms(reduction, body, frame, indices)) for indices in samples]
        total = reduce_range_in_blocks(reduction, body, frame, start, term_count)
        magnitude = abs(
            _sample_terms(reduction, body, frame, frame.align_values(start + np.arange(term_count)))
        ).reduce_axis("max", 0)[0]
        while term_count < max_term_count:
            block = reduce_range_in_blocks(reduction, body, frame, start + term_count, term_count)
            total = total.apply_primitive(reduction.primitive, block)
            recent_offsets = frame.align_values(
                np.linspace(term_count, 2 * term_count - 8, 4).round()[:, None] + np.arange(8.0)
            )
            term_count *= 2
            recent_terms = _sample_terms(reduction, body, frame, start + recent_offsets)
            changes = [
                reduction.compute_change(recent_terms, total).reduce_axis("add", 0)[0]
                * (term_count / len(recent_offsets))
            ]
            changes.append(reduction.compute_change(_drop_unreliable_terms(block, reduction.neutral_element), total))
            for distances, terms in tail_samples:
                weights = terms.coerce_operand(
                    np.where(distances >= term_count, distances / _SAMPLES_PER_DOUBLING, 0.0)
                )
                change = reduction.compute_change(terms, total) * weights
                changes.append(change.where(distances >= term_count, 0).reduce_axis("add", 0)[0])
            tail, magnitude = (
                sum(changes[1:], changes[0]),
                magnitude.apply_primitive("max", abs(recent_terms).reduce_axis("max", 0)[0]),
            )
            if (
                has_converged := is_negligible(tail, total, total)
            ).all() and term_count >= series_options.min_term_count:
                break
    message = f"a series has not converged after {term_count:,} terms: derive its closed form first"
    return finalize_estimate(frame, total.add_radius(tail), magnitude, has_converged, message)


def finalize_estimate(
    frame: Frame, total: BoundedArray, magnitude: BoundedArray, has_converged: Array, message: str
) -> BoundedArray:
    """Return `total`, whose terms are of order `magnitude`, or NaN with the cause `message` where not
    `has_converged`.
    """
    if not has_converged.all():
        frame.shared_state.nan_causes.append(message)
        total = total.where(has_converged, np.nan)
    return total.round_ties(magnitude)


def _sample_terms(reduction: Reduction, body: Kernel, frame: Frame, indices: Array) -> BoundedArray:
    inner_frame = frame.bind_variable(indices)
    return _drop_unreliable_terms(inner_frame.broadcast_value(body(inner_frame)), reduction.neutral_element)


def _drop_unreliable_terms(terms: BoundedArray, neutral_element: float) -> BoundedArray:
    """Replace each of `terms` that is undefined, or dominated by its error bound, by `neutral_element`."""
    log, log_radius = terms.compute_logs()
    return terms.where(log_radius <= log - 1, neutral_element)


def compute_argmax(terms: BoundedArray, candidates: Array) -> BoundedArray:
    """Return the first of `candidates` at which `terms` are largest along their first axis."""
    maxima, indices = terms, np.arange(len(candidates)).reshape(-1, *[1] * (len(terms.shape) - 1))
    best_indices = np.broadcast_to(indices, terms.shape)
    while (length := maxima.shape[0]) > 1:
        # In each adjacent pair, a tie selects the first; an unpaired element stays last.
        left, right = maxima[: length - 1 : 2], maxima[1::2]
        is_right = right.compare_entries(left) == GREATER
        larger_indices = np.where(is_right, best_indices[1::2], best_indices[: length - 1 : 2])
        unpaired_slice = slice(length - length % 2, None)
        maxima = concatenate_values([right.where(is_right, left), maxima[unpaired_slice]], 0)
        best_indices = np.concatenate([larger_indices, best_indices[unpaired_slice]])
    order = terms.compare_entries(maxima)
    is_unknown = ((order == UNDECIDED) & (indices != best_indices)).any(axis=0)
    result = np.where((order == UNDEFINED).any(axis=0), np.nan, candidates[best_indices[0]])
    return terms.coerce_operand(result).mark_unknown(is_unknown)
