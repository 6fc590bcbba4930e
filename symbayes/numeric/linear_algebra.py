"""Products, linear systems and determinants of stacks of float matrices, with error bounds.

A small operation bounds the error of each entry. For a large operation, those bounds would cost as much as the
operation, and higher precision is too slow. Its result is treated as exact if its operands are accurate relative to
their largest entries and its normwise error is at most `MAX_NORMWISE_ERROR`.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from symbayes.numeric.estimates import (
    MAX_EXACT_INTEGER,
    UNDERFLOW_THRESHOLD,
    UNIT_ROUNDOFF,
    Estimate,
    RelativeError,
    attach_radius,
    is_integer,
    may_be_exact,
)
from symbayes.numeric.values import Array, round_matrices

MAX_SMALL_OPERATION_COST = 2**14
"""The maximum number of multiplications in a matrix operation for which each entry has its own error bound."""
MAX_NORMWISE_ERROR = 1e-6
_MIN_SINGULAR_CONDITION = 1e14
"""The smallest condition number of a matrix that may result from rounding the entries of a singular matrix."""


def apply_to_columns(apply: Callable[[Array, Array], Array], matrix: Array, right: Array) -> Array:
    """Return `apply(matrix, right)`, in one call for a single `matrix` and a stack, so that it is factored once."""
    if right.ndim == 2 or matrix.size != matrix.shape[-2] * matrix.shape[-1] or not right.size:
        return apply(matrix, right)
    columns = np.moveaxis(right, -2, 0)
    result = apply(matrix.reshape(matrix.shape[-2:]), columns.reshape(len(columns), -1))
    return np.moveaxis(result.reshape(len(result), *columns.shape[1:]), 0, -2)


def multiply_stacks(left: Array, right: Array) -> Array:
    return apply_to_columns(np.matmul, left, right)


def solve_linear_system(matrix: Array, right: Array) -> Array:
    """Return `matrix^{-1} right`. Raise LinAlgError if `matrix` is singular."""
    return apply_to_columns(np.linalg.solve, matrix, right)


def get_largest_entries(array: Array) -> Array:
    return np.asarray(np.abs(array).max(axis=(-2, -1), keepdims=True, initial=0))


def accept_large_result(result: Array, error: Array | float, *operands: Estimate) -> Estimate:
    """Return `result` as exact where its normwise `error` is acceptable and the `operands` are accurate."""
    is_accepted = np.asarray(error <= MAX_NORMWISE_ERROR)
    for operand in operands:
        is_accepted = is_accepted & round_matrices(operand)[1]
    return Estimate(result).mark_unknown(~is_accepted)


def _get_smallest_magnitude(array: Array) -> float:
    """Return the smallest magnitude of a nonzero entry of `array`, or 1 if that is smaller."""
    magnitudes = np.abs(array)
    min_magnitude = magnitudes.min(initial=1)
    return float(min_magnitude if min_magnitude > 0 else np.where(magnitudes > 0, magnitudes, 1).min(initial=1))


def _mark_out_of_range_entries(result: Estimate, bound: Array, *operands: Estimate) -> Estimate:
    """Mark the entries of a product as unknown where its `bound` has overflowed, or may have underflowed."""
    if bound.size and bound.min() > UNDERFLOW_THRESHOLD and bound.max() < np.inf:
        return result
    magnitudes = [np.abs(operand.mantissa) for operand in operands]
    min_magnitude = math.prod(map(_get_smallest_magnitude, magnitudes))
    max_magnitude = math.prod(np.where(np.isfinite(entries), entries, 1).max(initial=1) for entries in magnitudes)
    return result.mark_unknown(
        ((bound <= UNDERFLOW_THRESHOLD) & (min_magnitude <= UNDERFLOW_THRESHOLD))
        | (~np.isfinite(bound) & (max_magnitude > 1e280))
    )


def multiply_estimates(left: Estimate, right: Estimate) -> Estimate:
    product = multiply_stacks(left.mantissa, right.mantissa)
    (row_count, inner_size), column_count = left.shape[-2:], right.shape[-1]
    if row_count * inner_size * column_count > MAX_SMALL_OPERATION_COST and row_count * column_count > 1:
        result = accept_large_result(product, 0.0, left, right)
        return _mark_out_of_range_entries(result, get_largest_entries(product), left, right)
    magnitudes = np.abs(left.mantissa), np.abs(right.mantissa)
    bound = multiply_stacks(*magnitudes)
    is_below_exact_limit = (
        left.is_exact and right.is_exact and may_be_exact(product) and bound.max() < MAX_EXACT_INTEGER
    )
    if is_below_exact_limit and is_integer(left.mantissa).all() and is_integer(right.mantissa).all():
        return Estimate(product)
    rounding = UNIT_ROUNDOFF * (1 + inner_size.bit_length())
    if isinstance(left.error, float) and isinstance(right.error, float):
        radius = bound * (rounding + left.error + right.error)
        operands: tuple[Estimate, ...] = ()
    else:
        radius = multiply_stacks(magnitudes[0] * (left.error + rounding), magnitudes[1] * (1 + right.error))
        radius += multiply_stacks(magnitudes[0], magnitudes[1] * right.error)
        operands = (Estimate(product, _sum_max_errors(left, right)),)
    return _mark_out_of_range_entries(attach_radius(product, radius, operands), bound, left, right)


def _sum_max_errors(*operands: Estimate) -> Array:
    errors = (np.broadcast_to(operand.error, operand.shape) for operand in operands)
    return np.asarray(sum(map(get_largest_entries, errors)))


def _replace_matrices_by_identity(matrix: Array, mask: Array) -> Array:
    return np.where(mask, np.eye(matrix.shape[-1]), matrix) if mask.any() else matrix


def _equilibrate_matrix(matrix: Array) -> tuple[Array, Array, Array]:
    """Scale the rows and then the columns of `matrix` by powers of 2. Return it with the two arrays of exponents."""
    row_exponents = np.frexp(np.abs(matrix).max(axis=-1, keepdims=True, initial=0))[1]
    scaled_matrix = np.ldexp(matrix, -row_exponents)
    magnitudes = np.abs(scaled_matrix)
    if magnitudes.min(initial=1) > UNDERFLOW_THRESHOLD or not matrix[magnitudes <= UNDERFLOW_THRESHOLD].any():
        column_exponents = np.frexp(magnitudes.max(axis=-2, keepdims=True, initial=0))[1]
        return np.ldexp(scaled_matrix, -column_exponents), row_exponents, column_exponents
    # The row scaling has underflowed, so apply both scalings at once.
    exponents = np.where(matrix == 0, -np.inf, np.frexp(matrix)[1] - row_exponents).max(axis=-2, keepdims=True)
    column_exponents = np.where(np.isfinite(exponents), exponents, 0).astype(row_exponents.dtype)
    return np.ldexp(matrix, -row_exponents - column_exponents), row_exponents, column_exponents


class LuFactorization:
    """A stack of square matrices, equilibrated, with their condition numbers.

    A matrix that is singular or has an entry that is not finite is replaced by the identity, so that LAPACK does not
    reject the whole stack.
    """

    def __init__(self, matrix: Estimate) -> None:
        self.original_matrix, order = matrix, matrix.shape[-1]
        self.is_finite = np.isfinite(get_largest_entries(matrix.mantissa))
        scaled_matrix, self.row_exponents, self.column_exponents = _equilibrate_matrix(
            _replace_matrices_by_identity(matrix.mantissa, ~self.is_finite)
        )
        self.is_small = order**3 <= MAX_SMALL_OPERATION_COST
        if self.is_small:
            self.sign, self.log_determinant = (part[..., None, None] for part in np.linalg.slogdet(scaled_matrix))
            self.has_underflow = np.asarray(False)
            if (is_flushed := (np.abs(scaled_matrix) < UNDERFLOW_THRESHOLD) & (matrix.mantissa != 0)).any():
                self.has_underflow = is_flushed.any(axis=(-2, -1), keepdims=True) & self.is_finite
            self.scaled_matrix = _replace_matrices_by_identity(scaled_matrix, self.sign == 0)
            self.inverse = np.linalg.inv(self.scaled_matrix)
            # The relative change of the determinant with the entries, which no scaling of rows or columns affects.
            sensitivity = np.abs(self.inverse.swapaxes(-2, -1) * self.scaled_matrix)
            self.condition = np.where(self.sign == 0, np.inf, sensitivity.sum(axis=(-2, -1), keepdims=True))
        else:
            self._factor_large_matrices(scaled_matrix)

    def _factor_large_matrices(self, scaled_matrix: Array) -> None:
        self.factors = {}
        self.sign, self.log_determinant, self.condition = np.empty((3, *scaled_matrix.shape[:-2], 1, 1))
        for index in np.ndindex(scaled_matrix.shape[:-2]):
            factors, pivots, _ = lapack.dgetrf(scaled_matrix[index])
            self.factors[index] = factors, pivots
            diagonal, swap_count = factors.diagonal(), (pivots != np.arange(len(pivots))).sum()
            self.sign[index] = np.sign(diagonal).prod() * (-1) ** swap_count
            self.log_determinant[index] = np.log(np.abs(diagonal)).sum()
            self.condition[index] = np.divide(1, lapack.dgecon(factors, np.linalg.norm(scaled_matrix[index], 1))[0])

    def solve_scaled_system(self, right: Array) -> Array:
        """Return the solutions of the equilibrated systems for the right side `right`."""
        if self.is_small:
            return solve_linear_system(self.scaled_matrix, right)
        if len(self.factors) == 1:
            [(factors, pivots)] = self.factors.values()
            return apply_to_columns(lambda _, columns: lapack.dgetrs(factors, pivots, columns)[0], factors, right)
        stack_shape = self.sign.shape[:-2]
        leading_shape = np.broadcast_shapes(stack_shape, right.shape[:-2])
        right = np.broadcast_to(right, (*leading_shape, *right.shape[-2:]))
        solution = np.empty(right.shape)
        for index in np.ndindex(leading_shape):
            stack_index = tuple(np.minimum(index[len(leading_shape) - len(stack_shape) :], np.subtract(stack_shape, 1)))
            solution[index] = lapack.dgetrs(*self.factors[stack_index], right[index])[0]
        return solution

    def estimate_error(self) -> Array:
        """Return the normwise relative error of a solution or a determinant."""
        return np.asarray(self.condition * (2 * UNIT_ROUNDOFF + _sum_max_errors(self.original_matrix)))


def solve_estimates(matrix: Estimate, right: Estimate) -> tuple[Estimate, bool]:
    factorization = LuFactorization(matrix)
    is_accurate = round_matrices(matrix)[1]
    is_singular = ~(factorization.condition < _MIN_SINGULAR_CONDITION) & (_sum_max_errors(matrix) < 1e-14)
    targets = np.ldexp(right.mantissa, -factorization.row_exponents)
    solution = factorization.solve_scaled_system(targets)
    if factorization.is_small:
        result = _bound_solution_error(factorization, targets, right, solution).mark_unknown(
            factorization.has_underflow
        )
        is_singular &= ~factorization.has_underflow
    else:
        result = accept_large_result(solution, factorization.condition * UNIT_ROUNDOFF, matrix, right)
    exponent = -factorization.column_exponents.swapaxes(-2, -1).astype(float)
    result = Estimate(result.mantissa, result.error, exponent).remove_exponent()
    is_out_of_range = (np.abs(targets) < UNDERFLOW_THRESHOLD) != (right.mantissa == 0)
    is_out_of_range = is_out_of_range | (np.isinf(targets) & np.isfinite(right.mantissa))
    if is_out_of_range.any() or not np.isfinite(solution).all():
        has_overflow = ~np.isfinite(solution) & np.isfinite(right.mantissa).all(axis=-2, keepdims=True)
        result = result.mark_unknown(is_out_of_range.any(axis=-2, keepdims=True) | has_overflow)
    if (is_undefined := is_singular | ~factorization.is_finite).any():
        result = result.where(~is_undefined, np.nan).mark_unknown(~is_accurate)
    return result, bool(is_singular.any())


def _bound_solution_error(factorization: LuFactorization, targets: Array, right: Estimate, solution: Array) -> Estimate:
    """Bound the error of each entry of `solution` by the inverse times the residual and the operands' errors."""
    matrix, error = factorization.scaled_matrix, factorization.original_matrix.error
    rounding = UNIT_ROUNDOFF * (1 + matrix.shape[-1].bit_length())
    residual = np.abs(targets - multiply_stacks(matrix, solution)) + np.abs(targets) * (right.error + rounding)
    residual += multiply_stacks(np.abs(matrix) * (error + rounding), np.abs(solution))
    inverse = np.abs(factorization.inverse)
    sensitivity = inverse.swapaxes(-2, -1) * np.abs(matrix) * (error + rounding)
    is_linear = (sensitivity.sum(axis=(-2, -1), keepdims=True) < 0.1) & (factorization.sign != 0)
    operands = () if isinstance(right.error, float) else (Estimate(solution, _sum_max_errors(right)),)
    radius = multiply_stacks(inverse, residual) * 1.2
    if (
        math.prod(map(_get_smallest_magnitude, (matrix, inverse, solution, targets))) * UNIT_ROUNDOFF
        < UNDERFLOW_THRESHOLD
    ):
        # A product in the residual or in the radius may have underflowed.
        radius += UNDERFLOW_THRESHOLD * (1 + get_largest_entries(inverse)) * (1 + get_largest_entries(solution))
    return attach_radius(solution, radius, operands).mark_unknown(~is_linear)


def estimate_determinant(matrix: Estimate) -> Estimate:
    factorization = LuFactorization(matrix)
    error: RelativeError = factorization.estimate_error()
    if factorization.is_small:
        # Elimination perturbs entries that are 0 too, so the bound is normwise.
        error = error + UNIT_ROUNDOFF * matrix.shape[-1] * np.abs(factorization.inverse).sum(
            axis=(-2, -1), keepdims=True
        )
    else:
        error = accept_large_result(factorization.sign, factorization.condition * UNIT_ROUNDOFF, matrix).error
    exponent = sum(
        exponents.sum(axis=(-2, -1), keepdims=True, dtype=float)
        for exponents in (factorization.row_exponents, factorization.column_exponents)
    )
    sign = Estimate(factorization.sign, np.where(error < 0.1, error, np.inf), np.asarray(exponent))
    determinant = sign * Estimate(factorization.log_determinant, 4 * UNIT_ROUNDOFF).apply_primitive("exp")
    return determinant.where(factorization.is_finite, np.nan).mark_unknown(~round_matrices(matrix)[1])
