"""Least squares on stacks of float matrices by QR, without the normal equations, and with an error estimate."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import lapack

from symbayes.numeric.estimates import UNIT_ROUNDOFF, Estimate, attach_radius
from symbayes.numeric.frames import join_blocks, make_contiguous_copy
from symbayes.numeric.linear_algebra import (
    MAX_NORMWISE_ERROR,
    MAX_SMALL_OPERATION_COST,
    LuFactorization,
    accept_large_result,
    apply_to_columns,
    get_largest_entries,
    multiply_stacks,
    solve_linear_system,
)
from symbayes.numeric.values import Array

_QR_PANEL_WIDTH = 16
"""The number of columns per block in LAPACK's recursive QR."""
_DEPENDENCE_TOLERANCE = 1e-14
"""A column is linearly dependent if its component orthogonal to the earlier columns is below this
fraction of its norm.
"""
_MAX_ENTRY_MAGNITUDE = 1e140
"""The largest magnitude of an entry, and the reciprocal of the smallest, for which squares neither overflow nor
underflow.
"""


class NoSquareRootError(Exception):
    """A weight or a penalty is not positive, or an entry is out of range, so the normal equations must be used."""


class LeastSquaresBlock(NamedTuple):
    """One block of a least-squares problem. It adds `scale A^T A` to the matrix and `A^T b` to the right side."""

    scale: Estimate
    design: Estimate
    targets: Estimate | None


def build_matrix_whitener(weight: Estimate, is_inverted: bool) -> Callable[[Estimate], Estimate]:
    """Return multiplication by a matrix F such that `F^T F` is `weight`, or its inverse if `is_inverted`."""
    matrix = weight.remove_exponent().mantissa
    diagonal = weight.rearrange_entries(lambda array: np.diagonal(array, axis1=-2, axis2=-1)[..., None])
    if np.count_nonzero(matrix) == np.count_nonzero(diagonal.mantissa):
        return build_diagonal_whitener(1 / diagonal if is_inverted else diagonal)
    if not np.abs(matrix - matrix.swapaxes(-2, -1)).max() <= 1e-14 * np.abs(matrix).max():
        raise NoSquareRootError
    try:
        lower_factor = np.linalg.cholesky(matrix)
    except LinAlgError:
        raise NoSquareRootError from None
    error = float(LuFactorization(weight.remove_exponent()).estimate_error().max())
    if not error < MAX_NORMWISE_ERROR:
        raise NoSquareRootError
    factor = Estimate(lower_factor, error if matrix.shape[-1] ** 3 <= MAX_SMALL_OPERATION_COST else 0.0)
    return lambda rows: factor.solve_system(rows)[0] if is_inverted else factor.transpose().multiply_matrices(rows)


def build_diagonal_whitener(weights: Estimate) -> Callable[[Estimate], Estimate]:
    """Return a function that multiplies by the square root of the diagonal matrix of the column `weights`."""
    if not (np.isfinite(weights.mantissa) & (weights.mantissa >= 0)).all():
        raise NoSquareRootError
    return lambda rows: weights**0.5 * rows


def solve_least_squares(blocks: Sequence[LeastSquaresBlock], extra_term: Estimate | None) -> tuple[Estimate, bool]:
    """Return the solution with `extra_term` added to the right side, and whether some problem has dependent columns.

    The solution of such a problem is NaN.
    """
    blocks = [
        LeastSquaresBlock(scale.remove_exponent(), design.remove_exponent(), targets and targets.remove_exponent())
        for scale, design, targets in blocks
    ]
    extra_term = extra_term and extra_term.remove_exponent()
    scales = [block.scale.mantissa for block in blocks]
    if not all((s >= 0 if block.targets is None else s > 0).all() for s, block in zip(scales, blocks, strict=True)):
        raise NoSquareRootError
    reduced_blocks = [_triangularize_block(block) for block in blocks]
    stacked_design = join_blocks(
        [[np.sqrt(scale) * design] for scale, (design, _) in zip(scales, reduced_blocks, strict=True)]
    )
    max_magnitudes = np.abs(stacked_design).max(axis=-2, initial=0)
    if not (
        (max_magnitudes < _MAX_ENTRY_MAGNITUDE) & ((max_magnitudes > 1 / _MAX_ENTRY_MAGNITUDE) | (max_magnitudes == 0))
    ).all():
        raise NoSquareRootError
    if (missing_row_count := stacked_design.shape[-1] - stacked_design.shape[-2]) > 0:
        stacked_design = join_blocks([[stacked_design], [np.zeros((missing_row_count, stacked_design.shape[-1]))]])
    orthogonal_factor, upper_factor = np.linalg.qr(stacked_design)
    column_norms = np.sqrt((upper_factor * upper_factor).sum(axis=-2))[..., None]
    pivots = np.abs(np.diagonal(upper_factor, axis1=-2, axis2=-1))[..., None]
    is_dependent = np.asarray((pivots <= _DEPENDENCE_TOLERANCE * column_norms).any(axis=-2, keepdims=True))
    identity = np.eye(upper_factor.shape[-1])
    upper_factor = np.where(is_dependent, identity, upper_factor) if is_dependent.any() else upper_factor
    right_terms = (
        []
        if extra_term is None
        else [apply_to_columns(_solve_lower_triangular, upper_factor.swapaxes(-2, -1), extra_term.mantissa)]
    )
    start = 0
    for scale, (design, targets) in zip(scales, reduced_blocks, strict=True):
        rows, start = orthogonal_factor[..., start : start + design.shape[-2], :], start + design.shape[-2]
        right_terms += [] if targets is None else [multiply_stacks(rows.swapaxes(-2, -1), targets) / np.sqrt(scale)]
    # Pivoting swaps no rows of an upper triangular matrix, so this is back substitution.
    solution = solve_linear_system(upper_factor, reduce(np.add, right_terms))
    result = _bound_solution_error(blocks, extra_term, upper_factor, column_norms, solution)
    if not is_dependent.any():
        return result, False
    is_accurate = (
        max(np.max(block.design.error) + np.max(block.scale.error) for block in blocks) < _DEPENDENCE_TOLERANCE
    )
    return result.where(~is_dependent, np.nan).mark_unknown(is_dependent & ~is_accurate), bool(is_accurate)


def _compute_column_norms(array: Array) -> Array:
    max_magnitudes = get_largest_entries(array)
    scale = np.where(max_magnitudes > 0, max_magnitudes, 1)
    return np.asarray(np.sqrt(((array / scale) ** 2).sum(axis=-2, keepdims=True)) * scale)


def _get_columnwise_error(value: Estimate) -> float:
    if isinstance(value.error, float):
        return value.error
    radii = _compute_column_norms(value.mantissa * value.error)
    return float(np.where(radii == 0, 0.0, radii / _compute_column_norms(value.mantissa)).max(initial=0))


def _bound_solution_error(
    blocks: Sequence[LeastSquaresBlock],
    extra_term: Estimate | None,
    upper_factor: Array,
    column_norms: Array,
    solution: Array,
) -> Estimate:
    """Return `solution` with the first-order perturbation bound for errors that are relative to each column's norm.

    `upper_factor` is the triangular factor and `column_norms` are the norms of its columns.
    """
    operands = [value for block in blocks for value in block if value is not None]
    inverse = np.linalg.inv(upper_factor)
    if solution.shape[-2] ** 2 * sum(block.design.shape[-2] for block in blocks) > MAX_SMALL_OPERATION_COST:
        error = UNIT_ROUNDOFF * get_largest_entries(inverse * column_norms)
        result = accept_large_result(solution, error, *operands, *filter(None, [extra_term]))
    else:
        relative_error = 4 * UNIT_ROUNDOFF + np.max([_get_columnwise_error(value) for value in operands])
        # The norm of the targets bounds the norm of the residual.
        residual = sum(_compute_column_norms(b.mantissa) / np.sqrt(scale.mantissa) for scale, _, b in blocks if b)
        fitted_norm = (column_norms * np.abs(solution)).sum(axis=-2, keepdims=True)
        radius = relative_error * np.sqrt((inverse * inverse).sum(axis=-1, keepdims=True)) * (residual + fitted_norm)
        right_radius = relative_error * column_norms * residual
        if extra_term is not None:
            right_radius = right_radius + np.abs(extra_term.mantissa) * (extra_term.error + relative_error)
            right_radius += (
                relative_error * column_norms * _compute_column_norms(multiply_stacks(upper_factor, solution))
            )
        radius = radius + multiply_stacks(np.abs(inverse @ inverse.swapaxes(-2, -1)), right_radius)
        result = attach_radius(solution, radius, ())
    if not np.isfinite(solution).all() or np.abs(solution).min(initial=1) < 1 / _MAX_ENTRY_MAGNITUDE**2:
        right_sides = [value.mantissa for value in (extra_term, *(block.targets for block in blocks)) if value]
        max_magnitudes = sum(map(get_largest_entries, right_sides))
        is_out_of_range = ~np.isfinite(solution) | (get_largest_entries(solution) < 1 / _MAX_ENTRY_MAGNITUDE**2)
        has_unknown = not all(np.max(value.error) < np.inf for value in (*operands, extra_term) if value)
        result = result.mark_unknown(
            is_out_of_range & (((max_magnitudes > 0) & (max_magnitudes < np.inf)) | has_unknown)
        )
    return result


def _triangularize_block(block: LeastSquaresBlock) -> tuple[Array, Array | None]:
    """Return `R` and `Q^T b` for `A = Q R`: an equivalent block with a square design matrix."""
    design, targets = block.design.mantissa, None if block.targets is None else block.targets.mantissa
    row_count, unknown_count = design.shape[-2:]
    if row_count <= unknown_count or design.size != row_count * unknown_count or not unknown_count:
        return design, targets  # `solve_least_squares` factors a stack of designs itself.
    design_copy = make_contiguous_copy(design.reshape(row_count, unknown_count).T).T
    reflectors, factors, _ = lapack.dgeqrt(min(_QR_PANEL_WIDTH, unknown_count), design_copy, overwrite_a=True)

    def apply_reflectors(reflectors: Array, columns: Array) -> Array:
        return np.asarray(lapack.dgemqrt(reflectors, factors, columns, trans="T")[0][:unknown_count])

    return np.triu(reflectors[:unknown_count]), None if targets is None else apply_to_columns(
        apply_reflectors, reflectors, targets
    )


def _solve_lower_triangular(lower_factor: Array, right: Array) -> Array:
    """Solve `lower_factor x = right` by forward substitution, implemented as back substitution on the
    reversed system.
    """
    return np.linalg.solve(lower_factor[..., ::-1, ::-1], right[..., ::-1, :])[..., ::-1, :]
