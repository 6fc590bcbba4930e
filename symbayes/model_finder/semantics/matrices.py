"""Vectors and matrices of scalars. A vector is a column, and a 1 by 1 array is always a scalar."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from operator import add, mul, neg

from flint import arb, fmpq, fmpq_mat

from symbayes.model_finder.errors import ShapeMismatchError, UndecidedError, UndefinedError
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    DualNumber,
    Real,
    Scalar,
    Value,
    divide,
    get_sign,
    is_zero,
    to_float,
)

MatrixRows = list[list[Scalar]]


class Matrix:
    """An array, built by `make_array`. `*` is the matrix product, and a scalar zero may be added to any shape."""

    __slots__ = ("cache_key", "rows")

    def __init__(self, rows: MatrixRows) -> None:
        self.rows = rows
        self.cache_key: Hashable = None
        """A hashable key for the entries, set on first use."""

    def __add__(self, other: Value) -> Value:
        if type(other) is ScaledIdentity:
            return self if is_zero(other.scale) else self + other.to_matrix(len(self.rows))
        if type(other) is not Matrix and is_zero(other):
            return self
        if get_shape(self) != get_shape(other):
            raise _make_mismatch_error(self, other)
        return Matrix([list(map(add, *pair, strict=True)) for pair in zip(self.rows, other.rows, strict=True)])

    def __mul__(self, other: Value) -> Value:
        if type(other) is not Matrix:
            return self.__rmul__(other)
        if len(self.rows[0]) != len(other.rows):
            raise _make_mismatch_error(self, other)
        if (
            len(self.rows) * len(other.rows) * len(other.rows[0]) > 24
            and has_exact_entries(self)
            and has_exact_entries(other)
        ):
            return make_array((fmpq_mat(self.rows) * fmpq_mat(other.rows)).tolist())
        columns = list(zip(*other.rows, strict=True))
        return make_array(
            [[reduce(add, map(mul, row, column, strict=True)) for column in columns] for row in self.rows]
        )

    def __rmul__(self, other: Value) -> Value:
        if type(other) is ScaledIdentity:
            return other * self
        return Matrix([[entry * other for entry in row] for row in self.rows])

    __radd__ = __add__

    def __neg__(self) -> Value:
        return Matrix([list(map(neg, row)) for row in self.rows])

    def __sub__(self, other: Value) -> Value:
        return self + -other

    def __rsub__(self, other: Value) -> Value:
        return -self + other


class ScaledIdentity:
    """A multiple of the identity that takes the size of the other operand. If `scale` is zero, it takes any shape."""

    __slots__ = ("scale",)

    def __init__(self, scale: Scalar) -> None:
        self.scale = scale

    def to_matrix(self, size: int) -> Value:
        return make_diagonal([self.scale] * size)

    def __add__(self, other: Value) -> Value:
        if type(other) is ScaledIdentity:
            return ScaledIdentity(self.scale + other.scale)
        return other + (self if type(other) is Matrix else self.scale) if not is_zero(other) else self

    def __mul__(self, other: Value) -> Value:
        if type(other) is Matrix:
            return self if is_zero(self.scale) else other * self.scale
        return ScaledIdentity(self.scale * (other.scale if type(other) is ScaledIdentity else other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return ScaledIdentity(-self.scale)

    def __sub__(self, other: Value) -> Value:
        return self + -other

    def __rsub__(self, other: Value) -> Value:
        return -self + other


def _make_mismatch_error(left: Value, right: Value) -> ShapeMismatchError:
    return ShapeMismatchError(
        "the shapes {} by {} and {} by {} are incompatible".format(*get_shape(left), *get_shape(right))
    )


def make_array(rows: MatrixRows) -> Value:
    if not rows or not rows[0]:
        raise UndefinedError("an array has no entries")
    return Matrix(rows) if len(rows) > 1 or len(rows[0]) > 1 else rows[0][0]


def make_column(items: Iterable[Scalar]) -> Value:
    return make_array([[item] for item in items])


def make_diagonal(items: Sequence[Scalar]) -> Value:
    return make_array([[item if i == j else Q_ZERO for j in range(len(items))] for i, item in enumerate(items)])


def get_rows(value: Value) -> MatrixRows:
    if type(value) is Matrix:
        return value.rows
    if type(value) not in SCALAR_TYPES:
        raise UndecidedError("a scalar or an array of known shape is required; declare the shapes")
    return [[value]]


def get_shape(value: Value) -> tuple[int, int]:
    rows = get_rows(value)
    return len(rows), len(rows[0])


def get_entries(value: Value) -> list[Scalar]:
    """Return the entries of `value` in row-major order."""
    return [value.scale] if type(value) is ScaledIdentity else [entry for row in get_rows(value) for entry in row]


def unpack_arrays(value: Value, array_shapes: Sequence[tuple[int, int]]) -> list[Value]:
    """Split the entries of `value` into arrays of the shapes `array_shapes`."""
    if len(get_entries(value)) != sum(row_count * column_count for row_count, column_count in array_shapes):
        raise ShapeMismatchError("a point has the wrong number of entries")
    items = iter(get_entries(value))
    return [
        make_array([[next(items) for _ in range(column_count)] for _ in range(row_count)])
        for row_count, column_count in array_shapes
    ]


def map_entries(function: Callable[[Scalar], Scalar], value: Value) -> Value:
    if type(value) is Matrix:
        return Matrix([[function(entry) for entry in row] for row in value.rows])
    return ScaledIdentity(function(value.scale)) if type(value) is ScaledIdentity else function(value)


def has_exact_entries(value: Value) -> bool:
    return all(type(entry) is fmpq for entry in get_entries(value))


def get_matrix_cost(value: Value) -> int:
    """Return the cost of multiplying by `value` or of factoring it, in budget units."""
    if type(value) is not Matrix:
        return 0
    row_count, column_count = get_shape(value)
    operation_count = row_count * column_count * min(row_count, column_count)
    return operation_count // 4 if has_exact_entries(value) else operation_count


def get_magnitude(value: Value) -> Real:
    """Return an upper bound on every entry of `value` and on every derivative that it carries."""
    if type(value) is DualNumber:
        return get_magnitude(value.value) + get_magnitude(value.derivative)
    if type(value) in SCALAR_TYPES:
        return arb(value).abs_upper()
    return sum(map(get_magnitude, get_entries(value)), arb(0))


def add_error(value: Value, error: Real) -> Value:
    """Return `value` with `error` added to the radius of every entry and derivative."""
    if type(value) is DualNumber:
        return DualNumber(value.tag, add_error(value.value, error), add_error(value.derivative, error))
    if type(value) in SCALAR_TYPES:
        return value + arb(0, arb(error).abs_upper())
    return map_entries(lambda entry: add_error(entry, error), value)


def sum_squares(value: Value) -> Scalar:
    return sum((entry * entry for row in get_rows(value) for entry in row), Q_ZERO)


def transpose(value: Value) -> Value:
    return Matrix([list(column) for column in zip(*value.rows, strict=True)]) if type(value) is Matrix else value


def multiply_factors(factors: Iterable[Value]) -> Value:
    """Return the product of `factors`. A 1 by 1 subproduct such as `x^T y` is a scalar and commutes with the rest."""
    scale: Value = Q_ONE
    partial_products: list[Matrix] = []
    for factor in factors:
        if (
            type(factor) is Matrix
            and partial_products
            and (len(factor.rows) > 1 or len(partial_products[-1].rows[0]) == 1)
        ):
            factor = partial_products.pop() * factor
        if type(factor) is Matrix:
            partial_products.append(factor)
        else:
            scale = scale * factor
    for partial_product in partial_products:
        scale = partial_product if scale is Q_ONE else scale * partial_product
    return scale


def get_square_rows(value: Value) -> MatrixRows:
    rows = get_rows(value)
    if len(rows) != len(rows[0]):
        raise ShapeMismatchError(f"a {len(rows)} by {len(rows[0])} matrix is not square")
    return rows


def compute_trace(value: Value) -> Scalar:
    return sum((row[index] for index, row in enumerate(get_square_rows(value))), Q_ZERO)


def reduce_rows(rows: MatrixRows, column_count: int) -> tuple[MatrixRows, list[int], Scalar]:
    """Apply Gauss-Jordan elimination to the first `column_count` columns of `rows`.

    Return the reduced rows, the pivot columns and the signed product of the pivots.
    """
    rows, pivot_product = list(rows), Q_ONE
    pivots: list[int] = []
    for column in range(column_count):
        rank = len(pivots)
        nonzero_rows = [i for i in range(rank, len(rows)) if get_sign(rows[i][column])]
        if not nonzero_rows:
            continue
        pivot_index = max(nonzero_rows, key=lambda i: abs(to_float(rows[i][column])))
        rows[rank], rows[pivot_index] = rows[pivot_index], rows[rank]
        pivot_product = pivot_product * rows[rank][column] * (1 if pivot_index == rank else -1)
        scale = divide(Q_ONE, rows[rank][column])
        pivot_row = rows[rank] = [entry * scale for entry in rows[rank]]
        for i, row in enumerate(rows):
            if i != rank and not is_zero(row[column]):
                rows[i] = [a - row[column] * b for a, b in zip(row, pivot_row, strict=True)]
        pivots.append(column)
    return rows, pivots, pivot_product


def compute_determinant(value: Value) -> Scalar:
    rows = get_square_rows(value)
    if has_exact_entries(value):
        return fmpq_mat(rows).det()
    _, pivots, pivot_product = reduce_rows(rows, len(rows))
    if len(pivots) == len(rows):
        return pivot_product
    # Expansion by minors preserves the derivatives and the radii of a singular matrix.
    if len(rows) > 5:
        raise UndefinedError("the determinant of an inexact singular matrix is computed only up to 5 by 5")
    minors = (make_array([row[:j] + row[j + 1 :] for row in rows[1:]]) for j in range(len(rows)))
    return (
        rows[0][0]
        if len(rows) == 1
        else sum(rows[0][j] * compute_determinant(minor) * (-1) ** j for j, minor in enumerate(minors))
    )


def invert_matrix(value: Value) -> Value:
    if type(value) is not Matrix:
        return map_entries(lambda entry: divide(Q_ONE, entry), value)
    rows = get_square_rows(value)
    if has_exact_entries(value):
        if (matrix := fmpq_mat(rows)).det() != 0:
            return Matrix(matrix.inv().tolist())
    else:
        row_pairs = zip(rows, make_diagonal([Q_ONE] * len(rows)).rows, strict=True)
        reduced_rows, pivots, _ = reduce_rows([row + unit for row, unit in row_pairs], len(rows))
        if len(pivots) == len(rows):
            return Matrix([row[len(rows) :] for row in reduced_rows])
    raise UndefinedError("a singular matrix has no inverse")


def compute_rank(value: Value) -> int:
    return len(reduce_rows(get_rows(value), get_shape(value)[1])[1])


def compute_pseudo_inverse(value: Value) -> Value:
    """Return the Moore-Penrose inverse of `value`, from its rank factorisation `A = C F`."""
    rows = get_rows(value)
    echelon_rows, pivots, _ = reduce_rows(rows, len(rows[0]))
    if not pivots:
        return transpose(value)
    left, right = (
        transpose(make_array([[row[j] for j in pivots] for row in rows])),
        transpose(make_array(echelon_rows[: len(pivots)])),
    )
    return right * invert_matrix(left * value * right) * left


def compute_square_root(value: Value) -> Value:
    """Return the positive definite square root of `value`, by the Denman-Beavers iteration."""
    if any(type(entry) is DualNumber for entry in get_entries(value)):
        raise UndecidedError("the derivative of a matrix square root is not supported")
    if not is_definite(value, is_strict=True):
        raise UndefinedError("a matrix square root requires a positive definite matrix")
    input_error = sum((arb(entry).rad() for entry in get_entries(value)), arb(0))
    root, inverse_root = (
        map_entries(lambda entry: arb(entry).mid(), value),
        ScaledIdentity(Q_ONE).to_matrix(get_shape(value)[0]),
    )
    for _ in range(40):
        pair = (root + invert_matrix(inverse_root), inverse_root + invert_matrix(root))
        previous_root, (root, inverse_root) = (
            root,
            (map_entries(lambda entry: arb(entry / 2).mid(), iterate) for iterate in pair),
        )
        if (step := get_magnitude(root - previous_root)) < get_magnitude(root) / 2**100:
            break
    return add_error(root, step + get_magnitude(root) / 2**200 + input_error * get_magnitude(inverse_root))


def is_definite(value: Value, is_strict: bool) -> bool:
    """Return whether `value` is symmetric and positive definite, or semidefinite unless `is_strict`."""
    rows = [get_entries(value)] if type(value) is ScaledIdentity else get_square_rows(value)
    if any(get_sign(rows[i][j] - rows[j][i]) for i in range(len(rows)) for j in range(i)):
        return False
    while rows:
        (pivot, *row_tail), submatrix = rows[0], [row[1:] for row in rows[1:]]
        sign = get_sign(pivot)
        if sign < 0 or (sign == 0 and (is_strict or any(map(get_sign, row_tail)))):
            return False
        scale = divide(Q_ONE, pivot) if sign else Q_ZERO
        rows = [
            [x - a * b * scale for x, b in zip(row, row_tail, strict=True)]
            for row, a in zip(submatrix, row_tail, strict=True)
        ]
    return True
