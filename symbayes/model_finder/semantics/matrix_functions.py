"""The exponential and the logarithm of a square matrix, by power series."""

from flint import arb, ctx, fmpq

from symbayes.model_finder.errors import ImpreciseError, UndecidedError
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    add_error,
    compute_square_root,
    get_magnitude,
    get_matrix_cost,
    invert_matrix,
    is_definite,
)
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Q_HALF, Q_ONE, Value

_MAX_SQUARING_COUNT = 24
_MAX_SQUARE_ROOT_COUNT = 12
_EXTRA_SQUARING_COUNT = 12
"""The number of additional squarings. Each term of the series is this many bits smaller than the previous term."""


def compute_exponential(model: Model, matrix: Matrix) -> Value:
    """Return `e^matrix`, by scaling and squaring."""
    squaring_count = next((count for count in range(_MAX_SQUARING_COUNT) if get_magnitude(matrix) < 2**count), None)
    if squaring_count is None:
        raise ImpreciseError("a matrix is too large for its exponential to be computed")
    squaring_count += _EXTRA_SQUARING_COUNT
    term_count = ctx.prec // _EXTRA_SQUARING_COUNT
    term = scaled_matrix = matrix * arb(2) ** -squaring_count
    model.budget.consume_cost((term_count + squaring_count) * get_matrix_cost(scaled_matrix) // 2)
    result = term + ScaledIdentity(Q_ONE)
    for order in range(2, term_count):
        term = term * scaled_matrix * fmpq(1, order)
        result = result + term
    result = add_error(result, get_magnitude(term))
    for _ in range(squaring_count):
        result = result * result
    return result


def compute_logarithm(model: Model, matrix: Matrix) -> Value:
    """Return the symmetric logarithm of the positive definite `matrix`, by square roots and the series of artanh."""
    if not is_definite(matrix, is_strict=True):
        raise UndecidedError("`log` of a matrix that is not positive definite may be elementwise or a matrix function")
    identity_matrix, root_count = ScaledIdentity(Q_ONE), 0
    while not get_magnitude(matrix - identity_matrix) < Q_HALF:
        if root_count == _MAX_SQUARE_ROOT_COUNT:
            raise ImpreciseError("a matrix is too large for its logarithm to be computed")
        model.budget.consume_cost(20 * get_matrix_cost(matrix))
        matrix, root_count = compute_square_root(matrix), root_count + 1
    result = power = (matrix - identity_matrix) * invert_matrix(matrix + identity_matrix)
    square = power * power
    for order in range(3, 100, 2):
        power = power * square
        result = result + power * fmpq(1, order)
    model.budget.consume_cost(25 * get_matrix_cost(square))
    return add_error(result, get_magnitude(power)) * 2 ** (root_count + 1)
