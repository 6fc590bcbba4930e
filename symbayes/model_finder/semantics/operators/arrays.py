"""Evaluators of array constructors and matrix functions."""

from collections.abc import Callable
from functools import reduce

from flint import fmpq, fmpq_mat

from symbayes.expr import ONE, Expr, Op, is_op
from symbayes.model_finder.errors import ShapeMismatchError, UndecidedError
from symbayes.model_finder.semantics import matrices
from symbayes.model_finder.semantics.functions import absolute_value, exp, power
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    get_entries,
    get_rows,
    get_shape,
    make_array,
    make_column,
    make_diagonal,
    map_entries,
    transpose,
)
from symbayes.model_finder.semantics.model import OP_EVALUATORS, Model, register_evaluator
from symbayes.model_finder.semantics.operators.arithmetic import iter_item_values
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    compute_real_roots,
    divide,
    get_sign,
    is_infinite,
    is_zero,
    require_scalar,
)
from symbayes.model_finder.semantics.variables import get_entry

MAX_ARRAY_ENTRY_COUNT = 250_000


def _evaluate_size(model: Model, size: Expr, dimension_count: int) -> int:
    count = model.evaluate_integer(size)
    if count**dimension_count > MAX_ARRAY_ENTRY_COUNT:
        raise UndecidedError(f"an array has more than {MAX_ARRAY_ENTRY_COUNT:,} entries")
    model.budget.consume_cost(count**dimension_count // 8)
    return count


@register_evaluator("identity")
def _evaluate_identity(model: Model, node: Op) -> Value:
    return (
        ScaledIdentity(Q_ONE).to_matrix(_evaluate_size(model, node.args[0], 2)) if node.args else ScaledIdentity(Q_ONE)
    )


@register_evaluator("zeros")
def _evaluate_zeros(model: Model, node: Op) -> Value:
    return ScaledIdentity(Q_ZERO)


@register_evaluator("ones")
def _evaluate_ones(model: Model, node: Op) -> Value:
    sizes = node.args or model.analysis.domains.sizes
    if len(sizes) != 1:
        raise UndecidedError("the length of a vector of ones is unknown; write it as a subscript")
    return make_column([Q_ONE] * _evaluate_size(model, sizes[0], 1))


@register_evaluator("matrix tuple")
def _evaluate_block_matrix(model: Model, node: Op) -> Value:
    """Assemble a block matrix. A zero or an identity without a size takes it from the blocks in its row and column."""
    rows = [list(iter_item_values(model, row.args)) for row in (node.args if node.name == "matrix" else (node,))]
    if len(rows) == 1 == len(node.args[0].args) and node.name == "matrix" and is_op(node.args[0].args[0], "seq"):
        rows = [[item] for item in rows[0]]
    if any(len(row) != len(rows[0]) for row in rows):
        raise ShapeMismatchError("the rows of a matrix differ in length")
    if not any(type(item) in (Matrix, ScaledIdentity) for row in rows for item in row):
        return make_array(rows)
    heights = [_get_block_extent(row, 0) for row in rows]
    widths = [_get_block_extent(list(vector), 1) for vector in zip(*rows, strict=True)]
    for i, row_expr in enumerate(node.args if node.name == "matrix" and len(node.args) == len(rows) else ()):
        zero_block_sizes = (item.args[0] for item in row_expr.args if is_op(item, "zeros") and item.args)
        heights[i] = heights[i] or next(map(model.evaluate_integer, zero_block_sizes), 0)
    for i, j in ((i, j) for i, row in enumerate(rows) for j, item in enumerate(row) if type(item) is ScaledIdentity):
        if not is_zero(rows[i][j].scale):
            heights[i], widths[j] = heights[i] or widths[j], widths[j] or heights[i]
    result_rows = []
    for row, height in zip(rows, heights, strict=True):
        blocks = [_expand_block(item, height, width) for item, width in zip(row, widths, strict=True)]
        result_rows += [[entry for block in blocks for entry in block[index]] for index in range(height)]
    return make_array(result_rows)


def _get_block_extent(blocks: list[Value], axis: int) -> int:
    sized_blocks = [item for item in blocks if type(item) is not ScaledIdentity and not is_zero(item)]
    return (
        get_shape(sized_blocks[0])[axis]
        if sized_blocks
        else int(not any(type(item) is ScaledIdentity for item in blocks))
    )


def _expand_block(item: Value, height: int, width: int) -> matrices.MatrixRows:
    if not height or not width:
        raise UndecidedError("the size of a zero or identity block is unknown; write it as a subscript")
    if is_zero(item.scale if type(item) is ScaledIdentity else item):
        return [[Q_ZERO] * width] * height
    item = item.to_matrix(height) if type(item) is ScaledIdentity else item
    if get_shape(item) != (height, width):
        raise ShapeMismatchError("the blocks of a matrix have incompatible shapes")
    return get_rows(item)


@register_evaluator("diag")
def _evaluate_diag(model: Model, node: Op) -> Value:
    match node.args:
        case [Op("pow", (base, exponent))] if 1 in get_shape(vector := model.evaluate_expr(base)):
            return make_diagonal(
                [power(entry, require_scalar(model.evaluate_expr(exponent))) for entry in get_entries(vector)]
            )
    items = list(iter_item_values(model, node.args))
    if len(items) > 1:
        if any(type(item) in (Matrix, ScaledIdentity) for item in items):
            raise UndecidedError("diag of vectors or matrices is not supported; write the block matrix")
        return make_diagonal(items)
    if 1 in get_shape(items[0]):
        return make_diagonal(get_entries(items[0]))
    return make_column(row[index] for index, row in enumerate(matrices.get_square_rows(items[0])))


@register_evaluator("entry")
def _evaluate_entry(model: Model, node: Op) -> Scalar:
    array_expr, *indices = node.args
    value, shapes = model.evaluate_expr(array_expr), model.analysis.shapes
    axes = (1,) if len(indices) == 1 and shapes.get_shape(array_expr)[0] == ONE else range(len(indices))
    position = [
        model.evaluate_integer(index) - shapes.get_first_index(array_expr, axis)
        for index, axis in zip(indices, axes, strict=True)
    ]
    if type(value) is ScaledIdentity:
        return value.scale if position[0] == position[-1] else Q_ZERO
    if len(position) > 2 or (len(position) == 1 and 1 not in get_shape(value)):
        raise UndecidedError(f"{node} has the wrong number of indices")
    return get_entry(value, position[0], position[1] if len(position) == 2 else 0)


@register_evaluator("norm")
def _evaluate_norm(model: Model, node: Op) -> Scalar:
    operand, *order_exprs = node.args
    value = model.evaluate_expr(operand)
    items = [entry for row in get_rows(value) for entry in row]
    if not order_exprs or is_op(order_exprs[0], "frobenius"):
        return power(matrices.sum_squares(value), Q_HALF)
    order = model.evaluate_expr(order_exprs[0])
    if 1 not in get_shape(value):
        model.analysis.unmodeled_reason = "the norm of a matrix may be an entrywise norm or an operator norm"
        return _compute_operator_norm(value, order)
    if is_infinite(order):
        return reduce(_select_larger_value, map(absolute_value, items))
    if order == 0:
        return fmpq(sum(map(bool, map(get_sign, items))))
    powers = (item * item if order == 2 else power(absolute_value(item), order) for item in items)
    return power(sum(powers, Q_ZERO), divide(Q_ONE, order))


def _compute_operator_norm(value: Value, order: Scalar) -> Scalar:
    if order == 1 or is_infinite(order):
        result_rows = get_rows(transpose(value) if order == 1 else value)
        return reduce(_select_larger_value, (sum(map(absolute_value, vector), Q_ZERO) for vector in result_rows))
    if order != 2 or not matrices.has_exact_entries(value):
        raise UndecidedError("operator norms are supported only for the orders 1 and ∞, and 2 for a rational matrix")
    return power(
        reduce(_select_larger_value, compute_real_roots(fmpq_mat(get_rows(transpose(value) * value)).charpoly())),
        Q_HALF,
    )


def _select_larger_value(a: Scalar, b: Scalar) -> Scalar:
    return b if get_sign(b - a) > 0 else a


def _compute_hadamard_product(left: Value, right: Value) -> Value:
    if type(left) is ScaledIdentity or type(right) is ScaledIdentity:
        unit, operand = (left, right) if type(left) is ScaledIdentity else (right, left)
        left, right = unit.to_matrix(get_shape(operand)[0]), operand
    if get_shape(left) != get_shape(right):
        raise ShapeMismatchError("an elementwise or inner product requires arrays of the same shape")
    pairs = zip(get_rows(left), get_rows(right), strict=True)
    return make_array([[a * b for a, b in zip(*pair, strict=True)] for pair in pairs])


def _compute_kronecker_product(left: Value, right: Value) -> Value:
    if len(get_entries(left)) * len(get_entries(right)) > MAX_ARRAY_ENTRY_COUNT:
        raise UndecidedError(f"an array has more than {MAX_ARRAY_ENTRY_COUNT:,} entries")
    return make_array(
        [[a * b for a in left_row for b in right_row] for left_row in get_rows(left) for right_row in get_rows(right)]
    )


def _compute_softmax(value: Value) -> Value:
    if 1 not in get_shape(value):
        raise UndecidedError("the softmax of a matrix may apply to its rows or to its columns")
    weights = map_entries(exp, value)
    return divide(weights, sum(get_entries(weights), Q_ZERO))


def _make_array_evaluator(function: Callable[..., Value]) -> Callable[[Model, Op], Value]:
    def evaluate_node(model: Model, node: Op) -> Value:
        arguments = list(map(model.evaluate_expr, node.args))
        model.budget.consume_cost(
            0 if node.name in ("transpose", "trace") else sum(map(matrices.get_matrix_cost, arguments))
        )
        return function(*arguments)

    return evaluate_node


_ARRAY_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "transpose": transpose,
    "pinv": matrices.compute_pseudo_inverse,
    "det": matrices.compute_determinant,
    "rank": lambda value: fmpq(matrices.compute_rank(value)),
    "trace": matrices.compute_trace,
    "vec": lambda value: make_column(entry for row in get_rows(transpose(value)) for entry in row),
    "inner": lambda left, right: sum(get_entries(_compute_hadamard_product(left, right)), Q_ZERO),
    "hadamard": _compute_hadamard_product,
    "kronecker": _compute_kronecker_product,
    "softmax": _compute_softmax,
}
OP_EVALUATORS.update({name: _make_array_evaluator(function) for name, function in _ARRAY_FUNCTIONS.items()})
