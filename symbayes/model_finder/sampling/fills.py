"""Structured values for all members of a family or an array, which random sampling almost never produces."""

from collections.abc import Callable, Sequence

from flint import fmpq

from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, Real

FillFunction = Callable[[Sequence[int], int], Real]
"""A function that returns the value of a member from its indices (row and column last) and the largest size."""


def _make_indicator_fill(condition: Callable[[int, int], bool], default: Real = Q_ZERO) -> FillFunction:
    """Return a fill function that is 1 where `condition(row, column)` holds. The index of a vector is both `row` and
    `column`.
    """
    return lambda indices, size: Q_ONE if condition(indices[-2:][0], indices[-1]) else default


FILL_FUNCTIONS: dict[str, FillFunction] = {
    "unit": _make_indicator_fill(lambda row, column: row == column),
    "zeros": lambda indices, size: Q_ZERO,
    "ones": lambda indices, size: Q_ONE,
    "negated unit": lambda indices, size: -FILL_FUNCTIONS["unit"](indices, size),
    "uniform": lambda indices, size: fmpq(1, max(size, 1)),
    "first": _make_indicator_fill(lambda row, column: row == column == 1),
    "second": _make_indicator_fill(lambda row, column: row == column == 2),
    "dominant": _make_indicator_fill(lambda row, column: row == column == 1, fmpq(1, 10**6)),
    "alternating": lambda indices, size: fmpq((-1) ** (sum(indices) % 2)),
    "ramp": lambda indices, size: fmpq(sum(indices)),
    "harmonic": lambda indices, size: fmpq(1, max(sum(indices), 1)),
    "large": lambda indices, size: fmpq(10**6),
    "nilpotent": _make_indicator_fill(lambda row, column: column == row + 1),
    "jordan": _make_indicator_fill(lambda row, column: column - row in (0, 1)),
    "cyclic": lambda indices, size: fmpq(int((indices[-1] - indices[-2:][0] - 1) % max(size, 1) == 0)),
    "skew": lambda indices, size: fmpq(indices[-1] - indices[-2:][0]),
    "rank one": lambda indices, size: fmpq(indices[-2:][0] * (2 * indices[-1] - 3)),
    "singular diagonal": _make_indicator_fill(lambda row, column: row == column != 1),
}
"""The fill functions, by their name in `SamplingProfile.value_kind`."""
