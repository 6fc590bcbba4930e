"""The operators that are one function of their arguments' values, composed of the primitives of an arithmetic."""

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from symbayes.expr import SymbayesError
from symbayes.numeric import logic
from symbayes.numeric.linear_algebra import MAX_NORMWISE_ERROR
from symbayes.numeric.values import (
    EQUAL,
    GREATER,
    LESS,
    UNDECIDED,
    Array,
    BoundedArray,
    call_on_floats,
)


def _classify_integers(x: BoundedArray) -> tuple[Array, Array]:
    """Return where `x` is certainly an integer, and where its error bound leaves that undecided."""
    floats, error = x.round_to_floats()
    is_integer = floats == np.rint(floats)
    if isinstance(error, float):
        is_near_integer = np.abs(floats - np.rint(floats)) <= 2 * error * np.abs(floats)
        return is_integer & (error == 0), is_near_integer & (error > 0)
    order = x.compare_entries((x + 0.5).drop_error().apply_primitive("floor"))
    return order == EQUAL, order == UNDECIDED


def _round_integers(value: BoundedArray, is_integer: Array) -> BoundedArray:
    """Remove the error of `value` where `is_integer` holds and the error interval contains only one integer."""
    if not is_integer.any():
        return value
    rounded_value = (value + 0.5).apply_primitive("floor")
    return rounded_value.where(is_integer & (rounded_value.compute_logs()[1] == -np.inf), value)


def _compute_factorial(n: BoundedArray) -> BoundedArray:
    return (n + 1).apply_primitive("gamma")


def _compute_binomial(n: BoundedArray, k: BoundedArray) -> BoundedArray:
    is_integer_k, is_undecided = _classify_integers(k)
    is_integer, is_negative = is_integer_k & _classify_integers(n)[0], n.compare_entries(n.coerce_operand(0)) == LESS
    is_reflected = is_integer & is_negative
    if is_reflected.any():
        n = (k - n - 1).where(is_reflected, n)
    value = _compute_factorial(n) / (_compute_factorial(k) * _compute_factorial(n - k))
    if is_reflected.any():
        signed_value = (value * n.coerce_operand(-1) ** k).where(k.compare_entries(k.coerce_operand(0)) != LESS, 0)
        value = signed_value.where(is_reflected, value)
    return _round_integers(value, is_integer).mark_unknown(is_undecided & is_negative)


def _compute_double_factorial(n: BoundedArray) -> BoundedArray:
    is_integer, is_undecided = _classify_integers(n)
    is_odd = is_integer & ~_classify_integers(n / 2)[0]
    value = (
        _compute_factorial(n / 2)
        * n.coerce_operand(2) ** (n / 2)
        * ((2 / n.arithmetic.get_pi()) ** 0.5).where(is_odd, 1)
    )
    value = _round_integers(value, is_integer & (n.compare_entries(n.coerce_operand(-1)) != LESS))
    return value.where(is_integer, np.nan).mark_unknown(is_undecided)


def _compute_sign(x: BoundedArray) -> BoundedArray:
    order = x.compare_entries(x.coerce_operand(0))
    return x.coerce_operand(np.array([-1, 0, 1, 1, np.nan]).take(order)).mark_unknown(order == UNDECIDED)


def _compute_root(x: BoundedArray, degree: BoundedArray) -> BoundedArray:
    is_odd, is_undecided = _classify_integers((degree + 1) / 2)
    order = x.compare_entries(x.coerce_operand(0))
    is_reflected = is_odd & (order == LESS)
    root = (-x).where(is_reflected, x) ** (1 / degree)
    return (-root).where(is_reflected, root).mark_unknown((order == UNDECIDED) | (is_undecided & (order != GREATER)))


def compute_sigmoid(x: BoundedArray) -> BoundedArray:
    return 1 / ((-x).apply_primitive("exp") + 1)


def compute_softplus(x: BoundedArray) -> BoundedArray:
    return x.apply_primitive("exp").apply_primitive("log1p")


def _reduce_entries(name: str, array: BoundedArray) -> BoundedArray:
    return array.reduce_axis(name, -1).reduce_axis(name, -2)


def _compute_maximum(*items: BoundedArray) -> BoundedArray:
    return _reduce_entries("max", reduce(lambda left, right: left.apply_primitive("max", right), items))


def _compute_softmax(array: BoundedArray) -> BoundedArray:
    weights = array.apply_primitive("exp")
    return weights / weights.reduce_axis("add", -1 if array.shape[-2] == 1 else -2)


def _get_diagonal(matrix: BoundedArray) -> BoundedArray:
    return matrix.rearrange_entries(lambda array: np.diagonal(array, axis1=-2, axis2=-1)[..., None])


def _apply_diag(array: BoundedArray) -> BoundedArray:
    if 1 not in array.shape[-2:]:
        return _get_diagonal(array)
    return array.where(np.eye(max(array.shape[-2:]), dtype=bool), 0)


def _compute_kronecker_product(left: BoundedArray, right: BoundedArray) -> BoundedArray:
    def expand_blocks(array: Array, index: tuple[slice | None, ...]) -> Array:
        blocks = (*array.shape[:-2], left.shape[-2], right.shape[-2], left.shape[-1], right.shape[-1])
        shape = (*array.shape[:-2], left.shape[-2] * right.shape[-2], left.shape[-1] * right.shape[-1])
        return np.broadcast_to(array[..., *index], blocks).reshape(shape)

    full_slice = slice(None)
    return left.rearrange_entries(
        partial(expand_blocks, index=(full_slice, None, full_slice, None))
    ) * right.rearrange_entries(partial(expand_blocks, index=(None, full_slice, None, full_slice)))


def compute_norm(array: BoundedArray, order: float | None = None) -> BoundedArray:
    """Return the `order`-norm of a vector or the induced norm of a matrix; by default, the Frobenius norm."""
    is_vector = 1 in array.shape[-2:]
    if order is None or (is_vector and order == 2):
        return _reduce_entries("add", array * array) ** 0.5
    if not is_vector:
        if order not in (1, 2, np.inf):
            raise SymbayesError(f"the order of a matrix norm must be 1, 2 or infinity, not {order:g}")
        if order == 2:
            return call_on_floats(lambda matrix: np.linalg.norm(matrix, 2, (-2, -1), keepdims=True), array)
        return _reduce_entries("max", abs(array).reduce_axis("add", -2 if order == 1 else -1))
    if order == np.inf:
        return _reduce_entries("max", abs(array))
    if order == 0:
        return _reduce_entries("add", abs(_compute_sign(array)))
    return _reduce_entries("add", abs(array) ** order) ** (1 / array.coerce_operand(order))


def _compute_rank(matrix: Array) -> Array:
    """Return the numerical rank of `matrix`, equilibrated so that a small row or column is not treated as 0."""
    for axis in (-1, -2):
        matrix = np.ldexp(matrix, -np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1])
    return np.asarray(np.linalg.matrix_rank(matrix), dtype=float)[..., None, None]


def _compute_pseudoinverse(matrix: Array) -> Array:
    threshold = np.finfo(float).eps / MAX_NORMWISE_ERROR
    if (np.linalg.matrix_rank(matrix, rtol=threshold) != _compute_rank(matrix)[..., 0, 0]).any():
        raise SymbayesError(
            f"a pseudo-inverse is ill-conditioned: its matrix has a singular value below {threshold:.0e}"
        )
    return np.asarray(np.linalg.pinv(matrix, rtol=threshold))


def _wrap_primitive(name: str) -> Callable[..., BoundedArray]:
    return lambda first_operand, *others: first_operand.apply_primitive(name, *others)


def _get_size(size: BoundedArray) -> int:
    return int(size.round_to_floats()[0].flat[0])


_PRIMITIVE_NAMES = """neg abs div exp log floor sin cos tanh arcsin arccos arctan erf erfc normal_cdf gamma
    digamma trigamma
    gammainc gammaincc betainc""".split()

FUNCTION_BY_OP: dict[str, Callable[..., BoundedArray]] = {
    **{name: _wrap_primitive(name) for name in _PRIMITIVE_NAMES},
    "percent": lambda x: x / 100,
    "sqrt": lambda x: x**0.5,
    "root": _compute_root,
    "sign": _compute_sign,
    "ceil": lambda x: -(-x).apply_primitive("floor"),
    "mod": lambda x, modulus: x - modulus * (x / modulus).apply_primitive("floor"),
    "tan": lambda x: x.apply_primitive("sin") / x.apply_primitive("cos"),
    "cot": lambda x: x.apply_primitive("cos") / x.apply_primitive("sin"),
    "sec": lambda x: 1 / x.apply_primitive("cos"),
    "csc": lambda x: 1 / x.apply_primitive("sin"),
    "sinh": lambda x: (x.apply_primitive("expm1") - (-x).apply_primitive("expm1")) / 2,
    "cosh": lambda x: (x.apply_primitive("exp") + (-x).apply_primitive("exp")) / 2,
    "artanh": lambda x: (x.apply_primitive("log1p") - (-x).apply_primitive("log1p")) / 2,
    "sigmoid": compute_sigmoid,
    "softplus": compute_softplus,
    "logit": lambda p: (p / (1 - p)).apply_primitive("log"),
    "relu": lambda x: x.apply_primitive("max", x.coerce_operand(0)),
    "factorial": _compute_factorial,
    "double_factorial": _compute_double_factorial,
    "beta": lambda a, b: a.apply_primitive("gamma") * b.apply_primitive("gamma") / (a + b).apply_primitive("gamma"),
    "binom": _compute_binomial,
    "max": _compute_maximum,
    "min": lambda *items: -_compute_maximum(*(-item for item in items)),
    "delta": lambda i, j: logic.convert_truth(i.arithmetic, logic.TEST_BY_RELATION["eq"](i, j)),
    "transpose": BoundedArray.transpose,
    "trace": lambda matrix: _get_diagonal(matrix).reduce_axis("add", -2),
    "det": lambda matrix: matrix.compute_determinant(),
    "rank": partial(call_on_floats, _compute_rank),
    "pinv": partial(call_on_floats, _compute_pseudoinverse),
    "inner": lambda left, right: _reduce_entries("add", left * right),
    "hadamard": operator.mul,
    "kronecker": _compute_kronecker_product,
    "diag": _apply_diag,
    "vec": lambda matrix: matrix.transpose().rearrange_entries(lambda array: array.reshape((*array.shape[:-2], -1, 1))),
    "softmax": _compute_softmax,
    "identity": lambda size: size.coerce_operand(np.eye(_get_size(size))),
    "ones": lambda size: size.coerce_operand(np.ones((_get_size(size), 1))),
    "zeros": lambda size: size.coerce_operand(np.zeros((_get_size(size), 1))),
}
