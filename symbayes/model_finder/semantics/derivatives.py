"""Forward-mode automatic differentiation of any order, which is exact wherever the function is."""

from itertools import islice, product, starmap

from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_shape, make_array, map_entries
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    DualNumber,
    Scalar,
    Value,
    ValueFunction,
    require_scalar,
    split_dual,
)
from symbayes.model_finder.semantics.variables import replace_entry


def compute_value_and_derivative(model: Model, function: ValueFunction, point: Scalar) -> tuple[Value, Value]:
    """Return the value and the derivative of `function` at the scalar `point`."""
    model.budget.consume_cost(
        3**model.derivative_depth
    )  # The cost of one product of dual numbers at this nesting depth.
    model.derivative_depth += 1
    tag = model.derivative_depth
    try:
        dual_result = function(DualNumber(tag, point, Q_ONE))
    finally:
        model.derivative_depth -= 1
    return map_entries(lambda x: split_dual(x, tag)[0], dual_result), map_entries(
        lambda x: split_dual(x, tag)[1], dual_result
    )


def differentiate_function(model: Model, function: ValueFunction, point: Value) -> Value:
    """Return the derivative of `function` at `point`.

    By an array, the derivative of a scalar has the shape of that array, and that of a vector is the Jacobian.
    """
    if type(point) is not Matrix:
        return compute_value_and_derivative(model, function, require_scalar(point))[1]

    def compute_partial_derivative(row: int, column: int) -> Value:
        return differentiate_function(
            model, lambda x: function(replace_entry(point, row, column, x)), point.rows[row][column]
        )

    row_count, column_count = get_shape(point)
    partial_derivatives = model.budget.iter_within_budget(
        starmap(compute_partial_derivative, product(range(row_count), range(column_count))), row_count * column_count
    )
    partial_rows = [list(islice(partial_derivatives, column_count)) for _ in range(row_count)]
    if type(partial_rows[0][0]) is not Matrix:
        return Matrix(partial_rows)
    if 1 not in (row_count, column_count) or 1 not in get_shape(partial_rows[0][0]):
        raise UndecidedError(
            "the derivative of an array by a matrix, or of a matrix by an array, has no standard layout"
        )
    return make_array(
        [
            list(row)
            for row in zip(
                *(
                    get_entries(partial_derivative)
                    for partial_row in partial_rows
                    for partial_derivative in partial_row
                ),
                strict=True,
            )
        ]
    )
