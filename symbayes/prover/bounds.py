"""Rigorous bounds: of a linear form under linear inequalities, and of a constant in ball arithmetic."""

from collections.abc import Callable, Mapping
from itertools import product

from flint import arb, fmpq

from symbayes.expr.precision import set_working_precision
from symbayes.prover.normal_form import (
    CONSTANT_TERM,
    Atom,
    NormalForm,
    RationalNumber,
    Term,
    UndecidedError,
    divide_exactly,
)

LinearConstraint = tuple[Mapping[Term, RationalNumber], bool]
"""A linear form that is nonnegative, and whether it is strictly positive."""

PRECISION_BITS = 200
_OBJECTIVE_TERM: Term = ((), (Atom(0),))


def compute_feasible_signs(
    form: Mapping[Term, RationalNumber], rows: list[LinearConstraint], consume_budget: Callable[[int], None]
) -> frozenset[int]:
    """Return the signs that `form` can take under the constraints `rows`, by Fourier-Motzkin elimination.

    The result is empty if `rows` are inconsistent.
    """
    rows = [
        *rows,
        ({**form, _OBJECTIVE_TERM: -1}, False),
        ({**{term: -n for term, n in form.items()}, _OBJECTIVE_TERM: 1}, False),
    ]
    unknowns = [
        term
        for term in dict.fromkeys(row_term for row, _ in rows for row_term in row)
        if term not in (CONSTANT_TERM, _OBJECTIVE_TERM)
    ]
    origin_masks = [1 << n for n in range(len(rows))]

    def partition_rows(unknown: Term) -> tuple[list[int], list[int]]:
        coefficients = [(row_index, row[unknown]) for row_index, (row, _) in enumerate(rows) if unknown in row]
        return [row_index for row_index, coefficient in coefficients if coefficient > 0], [
            row_index for row_index, coefficient in coefficients if coefficient < 0
        ]

    for eliminated_count in range(1, len(unknowns) + 1):
        partitions = {unknown: partition_rows(unknown) for unknown in unknowns}
        unknown = min(
            unknowns, key=lambda candidate: (len(partitions[candidate][0]) - 1) * (len(partitions[candidate][1]) - 1)
        )
        positive_rows, negative_rows = partitions[unknown]
        consume_budget(len(rows) * len(unknowns) // 4 + 2 * len(positive_rows) * len(negative_rows))
        unknowns.remove(unknown)
        remaining_rows = {
            origin_mask: row for origin_mask, row in zip(origin_masks, rows, strict=True) if unknown not in row[0]
        }
        for positive_index, negative_index in product(positive_rows, negative_rows):
            # Chernikov's rule: a row that combines more than `eliminated_count + 1` original rows is redundant.
            if (
                origin_mask := origin_masks[positive_index] | origin_masks[negative_index]
            ).bit_count() <= eliminated_count + 1 and origin_mask not in remaining_rows:
                remaining_rows[origin_mask] = _eliminate_unknown(unknown, rows[positive_index], rows[negative_index])
        origin_masks, rows = list(remaining_rows), list(remaining_rows.values())
    signs = {-1, 0, 1}
    for row, is_strict in rows:
        coefficient, constant = row.get(_OBJECTIVE_TERM, 0), row.get(CONSTANT_TERM, 0)
        if constant < 0 or (constant == 0 and is_strict):
            signs &= {(coefficient > 0) - (coefficient < 0)} - {0}
        elif constant == 0 and coefficient:
            signs.discard(-1 if coefficient > 0 else 1)
    return frozenset(signs)


def _eliminate_unknown(
    unknown: Term, positive_row: LinearConstraint, negative_row: LinearConstraint
) -> LinearConstraint:
    scale = divide_exactly(-positive_row[0][unknown], negative_row[0][unknown])
    row = dict(positive_row[0])
    for term, number in negative_row[0].items():
        row[term] = row.get(term, 0) + scale * number
    return {term: number for term, number in row.items() if number}, positive_row[1] or negative_row[1]


_BALL_FUNCTIONS_BY_KIND: dict[str, Callable[..., arb]] = {
    "pi": arb.pi,
    "exp": arb.exp,
    "log": arb.log,
    "sin": arb.sin,
    "cos": arb.cos,
    "arctan": arb.atan,
    "erf": arb.erf,
    "digamma": arb.digamma,
    "abs": abs,
    "factorial": lambda x: (x + 1).gamma(),
    "power": pow,
    "root": lambda x: x,
    "group": lambda x: x,
}


def find_enclosure(form: NormalForm) -> arb | None:
    """Return a ball that contains the value of `form`, or `None` if it is not a known constant."""

    def convert_to_ball(number: RationalNumber) -> arb:
        return arb(fmpq(number.numerator, number.denominator))

    def evaluate_ball(form: NormalForm) -> arb:
        total = arb(0)
        for (powers, arrays), number in form.terms.items():
            if arrays or any(atom.kind not in _BALL_FUNCTIONS_BY_KIND for atom, _ in powers):
                raise UndecidedError("not a known constant")
            term = convert_to_ball(number)
            for atom, power in powers:
                term *= _BALL_FUNCTIONS_BY_KIND[atom.kind](*map(evaluate_ball, atom.args)) ** convert_to_ball(power)
            total += term
        return total

    try:
        with set_working_precision(PRECISION_BITS):
            return evaluate_ball(form)
    except UndecidedError:
        return None
