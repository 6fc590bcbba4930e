"""Statements on arrays, in a logic that distinguishes missing and undecided values from false ones."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from symbayes.numeric.values import Arithmetic, Array, BoundedArray, round_matrices

# MISSING means that an operand is NaN. UNDECIDED is either true or false, and UNKNOWN may also be MISSING.
# In this order, a conjunction is a minimum, except that UNDECIDED with MISSING is UNKNOWN.
FALSE, UNKNOWN, UNDECIDED, MISSING, TRUE = range(5)
_NEGATION_TABLE = np.array([TRUE, UNKNOWN, UNDECIDED, MISSING, FALSE], dtype=np.int8)
_SYMMETRY_TOLERANCE = 1e-8
"""The allowed asymmetry relative to the standard deviations. A computed covariance is symmetric only up to rounding."""


def _build_relation_test(*truths_by_order: int) -> Callable[[BoundedArray, BoundedArray], Array]:
    """Return the test of a relation whose truth values for less, equal and greater are `truths_by_order`. On arrays,
    the relation must hold for every entry.
    """
    table = np.array([*truths_by_order, UNDECIDED, MISSING], dtype=np.int8)

    def decide_relation(left: BoundedArray, right: BoundedArray) -> Array:
        entries = table.take(left.compare_entries(right))
        if (is_undecided := entries == UNDECIDED).any():
            # An operand without a finite error bound may be NaN.
            is_unbounded = (left.compute_logs()[1] == np.inf) | (right.compute_logs()[1] == np.inf)
            entries = np.where(is_undecided & is_unbounded, UNKNOWN, entries)
        if entries.shape[-2:] == (1, 1):
            return entries
        has_missing = (entries == MISSING).any(axis=(-2, -1), keepdims=True)
        return conjoin_truth_values(
            entries.min(axis=(-2, -1), keepdims=True, initial=TRUE), np.where(has_missing, MISSING, TRUE)
        )

    return decide_relation


def negate_truth(truth: Array) -> Array:
    return np.asarray(_NEGATION_TABLE.take(truth))


def conjoin_truth_values(*truths: Array) -> Array:
    if not truths:
        return np.full((1, 1), TRUE, dtype=np.int8)
    minimum = np.asarray(reduce(np.minimum, truths))
    if (is_undecided := minimum == UNDECIDED).any():
        has_missing = reduce(np.logical_or, (truth == MISSING for truth in truths))
        return np.where(is_undecided & has_missing, UNKNOWN, minimum)
    return minimum


def _decide_positive_definiteness(left: BoundedArray, right: BoundedArray) -> Array:
    """Return whether `left - right` is positive definite. A matrix that is singular up to rounding is not."""
    floats, is_accurate = round_matrices(left - right)
    deviations = np.sqrt(np.diagonal(floats, axis1=-2, axis2=-1))[..., None]
    correlations = floats / deviations / deviations.swapaxes(-2, -1)
    is_symmetric = (np.abs(correlations - correlations.swapaxes(-2, -1)) <= _SYMMETRY_TOLERANCE).all(axis=(-2, -1))
    min_eigenvalue = np.linalg.eigvalsh(np.where(is_symmetric[..., None, None], correlations, 0.0))[..., :1, None]
    truth = np.where(min_eigenvalue > 1e-15 * floats.shape[-1], TRUE, FALSE)
    return np.asarray(np.where(is_accurate, truth, UNDECIDED), dtype=np.int8)


def convert_truth(arithmetic: Arithmetic, truth: Array) -> BoundedArray:
    """Return 1 where `truth` holds, 0 where it does not, NaN where it is missing, and an interval where undecided."""
    value = arithmetic.convert_array(np.array([0, 0.5, 0.5, np.nan, 1]).take(truth))
    if (is_undecided := truth == UNDECIDED).any():
        value = value.add_radius(value.coerce_operand(is_undecided * 0.6))
    return value.mark_unknown(truth == UNKNOWN)


_decide_equality = _build_relation_test(FALSE, TRUE, FALSE)
TEST_BY_RELATION: dict[str, Callable[[BoundedArray, BoundedArray], Array]] = {
    "eq": _decide_equality,
    "ne": lambda left, right: negate_truth(_decide_equality(left, right)),
    "lt": _build_relation_test(TRUE, FALSE, FALSE),
    "le": _build_relation_test(TRUE, TRUE, FALSE),
    "gt": _build_relation_test(FALSE, FALSE, TRUE),
    "ge": _build_relation_test(FALSE, TRUE, TRUE),
    "succ": _decide_positive_definiteness,
}
FUNCTION_BY_CONNECTIVE: dict[str, Callable[..., Array]] = {
    "and": conjoin_truth_values,
    "all": conjoin_truth_values,
    "chain": conjoin_truth_values,
    "or": lambda *truths: negate_truth(conjoin_truth_values(*map(negate_truth, truths))),
    "not": negate_truth,
}
