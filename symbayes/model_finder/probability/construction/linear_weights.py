"""Solve exactly for probability vectors that satisfy linear equations and stay close to initial weights."""

import math
from collections.abc import Mapping, Sequence
from random import Random

from flint import fmpq, fmpq_mat

from symbayes.model_finder.semantics.scalars import Q_ZERO

EquationRow = Mapping[int, fmpq]
"""The coefficients, by outcome index, of a linear combination of weights that must equal 0."""
MAX_NEWTON_STEPS = 30
_DENOMINATOR_GROWTH_FACTOR = 2**20


def satisfies_equations(rows: Sequence[EquationRow], weights: Sequence[fmpq]) -> bool:
    return not any(sum((weights[index] * coefficient for index, coefficient in row.items()), Q_ZERO) for row in rows)


def solve_weights(
    rows: Sequence[EquationRow], initial_weights: Sequence[fmpq], denominators: Sequence[int]
) -> list[fmpq] | None:
    """Return weights that satisfy `rows`, sum to 1 and are 0 where `initial_weights` is, or `None`.

    Free weights are rounded to the first of `denominators` that keeps the solution feasible.
    """
    if satisfies_equations(rows, initial_weights):
        return list(initial_weights)
    support = _remove_forced_zeros(rows, [index for index, weight in enumerate(initial_weights) if weight])
    if not support:
        return None
    # Sort large weights first, so that they become pivots and compensate for the rounding of the free weights.
    support.sort(key=lambda index: -initial_weights[index])
    system = [[row.get(index, 0) for index in support] + [0] for row in rows] + [[1] * (len(support) + 1)]
    echelon_matrix, rank = fmpq_mat(system).rref()
    reduced_rows = echelon_matrix.tolist()[:rank]
    pivots = [next(index for index, entry in enumerate(reduced_row) if entry) for reduced_row in reduced_rows]
    if pivots[-1] == len(support):
        return None
    homogeneous_rows = [
        {support[index]: coefficient for index, coefficient in enumerate(reduced_row[:-1]) if coefficient}
        for reduced_row in reduced_rows
        if not reduced_row[-1]
    ]
    if len(remaining_support := _remove_forced_zeros(homogeneous_rows, support)) < len(support):
        return solve_weights(
            rows,
            [weight if index in remaining_support else Q_ZERO for index, weight in enumerate(initial_weights)],
            denominators,
        )
    interior_point = _find_interior_point(
        reduced_rows, [float(initial_weights[index]) for index in support], max(denominators[0], 2**10)
    )
    if interior_point is None:
        return None
    weight_by_index = dict(
        zip(support, _round_weights(reduced_rows, pivots, interior_point, denominators), strict=True)
    )
    return [weight_by_index.get(index, Q_ZERO) for index in range(len(initial_weights))]


def find_vertex(rows: Sequence[EquationRow], weights: Sequence[fmpq], rng: Random) -> list[fmpq]:
    """Return a random vertex of the polytope of probability vectors that satisfy `rows`.

    `weights` must satisfy `rows`. A linear function of the weights has its extremes at vertices.
    """
    vertex = list(weights)
    while True:
        support = [index for index in rng.sample(range(len(vertex)), len(vertex)) if vertex[index]][: len(rows) + 2]
        echelon_matrix, rank = fmpq_mat(
            [[row.get(index, 0) for index in support] for row in rows] + [[1] * len(support)]
        ).rref()
        if rank == len(support):
            return vertex
        reduced_rows = {
            support[next(column for column, entry in enumerate(reduced_row) if entry)]: reduced_row
            for reduced_row in echelon_matrix.tolist()[:rank]
        }
        free_column = next(column for column, index in enumerate(support) if index not in reduced_rows)
        direction = {index: reduced_row[free_column] for index, reduced_row in reduced_rows.items()} | {
            support[free_column]: fmpq(-1)
        }
        step = min(vertex[index] / -component for index, component in direction.items() if component < 0)
        for index, component in direction.items():
            vertex[index] += step * component


def _remove_forced_zeros(rows: Sequence[EquationRow], support: list[int]) -> list[int]:
    """Return `support` without the outcomes of any row whose coefficients share one sign, which must have weight 0."""
    remaining_indices = set(support)
    for row in (*rows, *rows):
        if (
            len({coefficient > 0 for index, coefficient in row.items() if coefficient and index in remaining_indices})
            == 1
        ):
            remaining_indices -= {index for index, coefficient in row.items() if coefficient}
    return [index for index in support if index in remaining_indices]


def _find_interior_point(
    reduced_rows: list[list[fmpq]], initial_weights: list[float], min_denominator: int
) -> list[fmpq] | None:
    """Return a nonnegative solution near `initial_weights`, or `None`.

    Use Newton's method on the relative entropy. Each iterate satisfies the equations exactly.
    """
    matrix, constants = (
        fmpq_mat([reduced_row[:-1] for reduced_row in reduced_rows]),
        fmpq_mat([reduced_row[-1:] for reduced_row in reduced_rows]),
    )
    if matrix.nrows() == matrix.ncols():
        return constants.entries() if min(constants.entries()) >= 0 else None
    for step in range(MAX_NEWTON_STEPS):
        denominator = min_denominator * (_DENOMINATOR_GROWTH_FACTOR if step else 1)
        point = [fmpq(max(1, round(weight * denominator)), denominator) for weight in initial_weights]
        scaled_transpose = fmpq_mat(
            [[entry * weight for entry in row] for row, weight in zip(matrix.transpose().tolist(), point, strict=True)]
        )
        newton_step = (
            scaled_transpose * (matrix * scaled_transpose).solve(constants - matrix * fmpq_mat(len(point), 1, point))
        ).entries()
        candidate = [weight + delta for weight, delta in zip(point, newton_step, strict=True)]
        if min(candidate) >= 0:
            return candidate
        ratios = [float(delta / weight) for weight, delta in zip(point, newton_step, strict=True)]
        damping = min(1.0, 3 / max(map(abs, ratios)))
        initial_weights = [
            float(weight) * math.exp(ratio * damping) for weight, ratio in zip(point, ratios, strict=True)
        ]
        if damping < 1e-3:
            break
    return None


def _round_weights(
    reduced_rows: list[list[fmpq]], pivots: list[int], interior_point: list[fmpq], denominators: Sequence[int]
) -> list[fmpq]:
    free_indices = [index for index in range(len(interior_point)) if index not in pivots]
    for denominator in denominators:
        weights = list(interior_point)
        for index in free_indices:
            weights[index] = fmpq(max(1, int((interior_point[index] * denominator + fmpq(1, 2)).floor())), denominator)
        for pivot, reduced_row in zip(pivots, reduced_rows, strict=True):
            weights[pivot] = reduced_row[-1] - sum(
                (reduced_row[index] * weights[index] for index in free_indices), Q_ZERO
            )
        if all(
            weight > 0 or weight == unrounded_weight
            for weight, unrounded_weight in zip(weights, interior_point, strict=True)
        ):
            return weights
    return interior_point
