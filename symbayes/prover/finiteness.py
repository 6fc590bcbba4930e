"""The result of a convergence test of a series, an integral or a moment, and how results combine."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from symbayes.expr import Expr


class FinitenessStatus(IntEnum):
    FINITE = 0
    UNKNOWN = 1
    SINGULAR = 2
    """A divisor may be 0 in the range, at a point that was not found. No value of a parameter would
    exclude that point.
    """
    DIVERGENT = 3


class Finiteness(NamedTuple):
    """The result of a convergence test. A `FINITE` status holds under the `conditions` on the parameters."""

    status: FinitenessStatus
    conditions: tuple[Expr, ...] = ()


FINITE_RESULT, UNKNOWN_RESULT, SINGULAR_RESULT, DIVERGENT_RESULT = map(Finiteness, FinitenessStatus)


def combine_results(results: Iterable[Finiteness]) -> Finiteness:
    """Return the result for a quantity that is finite exactly when each of `results` is."""
    results = list(results)
    conditions = dict.fromkeys(condition for result in results for condition in result.conditions)
    return Finiteness(max((result.status for result in results), default=FinitenessStatus.FINITE), tuple(conditions))


def combine_summands(results: Iterable[Finiteness]) -> Finiteness:
    """Return the result for a sum whose summands have `results`. Two summands that are not finite may cancel."""
    results = list(results)
    may_cancel = sum(result.status is not FinitenessStatus.FINITE for result in results) > 1
    return UNKNOWN_RESULT if may_cancel else combine_results(results)
