"""Evaluators of arithmetic operators and scalar functions."""

from collections.abc import Callable, Iterable, Iterator
from math import gcd, lcm

from flint import arb, fmpq

from symbayes.expr import ELEMENTWISE_OPS, EMPTY_CONJUNCTION, TWO, Expr, LimitError, Op, is_op
from symbayes.expr.views import as_binder, as_probability, get_operand
from symbayes.model_finder.errors import MissingOutcomeError, UndecidedError, UndefinedError
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.functions import ELEMENTWISE_FUNCTIONS
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    compute_square_root,
    get_entries,
    get_matrix_cost,
    get_shape,
    get_square_rows,
    invert_matrix,
    map_entries,
    multiply_factors,
    sum_squares,
)
from symbayes.model_finder.semantics.matrix_functions import compute_exponential, compute_logarithm
from symbayes.model_finder.semantics.model import OP_EVALUATORS, OUTCOME_KEY, Model, register_evaluator
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    DualNumber,
    Scalar,
    Value,
    compute_difference,
    divide,
    find_integer,
    get_bit_cost,
    is_infinite,
    is_zero,
    limit_bits,
    require_scalar,
    to_integer,
    to_real,
)
from symbayes.model_finder.semantics.sets import (
    SET_TYPES,
    FiniteSet,
    PredicateSet,
    are_equal_values,
    contains_member,
    list_members,
    require_bool,
)

_NUMERIC_TYPES = frozenset((fmpq, arb, int, DualNumber, Matrix, ScaledIdentity))
_EUCLIDEAN_NORM_ORDERS = ((), (TWO,), (Op("frobenius"),))
_NONSMOOTH_OPS = ("abs", "sign", "relu")
_OPS_SINGULAR_AT_ZERO = ("cosh", "tanh", "arctan", "sigmoid")
"""The operators that are steep or have a peak near 0 if their argument is scaled."""
_DENOMINATOR_FUNCTIONS = {"tan": functions.cos, "sec": functions.cos, "cot": functions.sin, "csc": functions.sin}
_EXPONENTIAL_OPS = ("exp", "sigmoid", "softplus")


def iter_item_values(model: Model, items: Iterable[Expr]) -> Iterator[Value]:
    """Yield the values of `items`, expanding each sequence `x_1, ..., x_n` into its members."""
    for item in items:
        if is_op(item, "seq"):
            yield from map(
                model.build_function(*item.args[:2]), list_members(model.evaluate_expr(as_binder(item).domain))
            )
        else:
            yield model.evaluate_expr(item)


def _require_numeric_value(value: Value) -> Value:
    if type(value) not in _NUMERIC_TYPES:
        raise UndecidedError("a set or a statement is used as a number")
    return value


@register_evaluator("add")
def _evaluate_add(model: Model, node: Op) -> Value:
    total = _require_numeric_value(model.evaluate_expr(node.args[0]))
    for term in node.args[1:]:
        total = total + _require_numeric_value(model.evaluate_expr(term))
    if type(total) is arb and total.is_nan():
        raise UndefinedError("infinity minus infinity is undefined")
    return total


@register_evaluator("mul")
def _evaluate_mul(model: Model, node: Op) -> Value:
    factors, deferred_error, has_arrays = [], None, False
    for factor in node.args:
        try:
            factors.append(value := model.evaluate_expr(factor))
            if type(value) is not fmpq:
                has_arrays |= type(_require_numeric_value(value)) is Matrix
        except UndefinedError as error:
            if not is_op(factor, "log", "log_base") and not _is_weighted_by_condition(factor, node):
                raise
            deferred_error = error
    if deferred_error:
        if any(map(is_zero, factors)) and not model.derivative_depth:
            return Q_ZERO  # By convention, 0 log 0 = 0, and P(A | B) P(B) = 0 if P(B) = 0.
        raise deferred_error
    if has_arrays:
        model.budget.consume_cost(sum(map(get_matrix_cost, factors)))
        return multiply_factors(factors)
    total = factors[0]
    for value in factors[1:]:
        total = total * value
    if type(total) is arb and total.is_nan():
        raise UndefinedError("zero times infinity is undefined")
    return limit_bits(total)


def _is_weighted_by_condition(factor: Expr, term: Op) -> bool:
    """Return whether `factor` is a conditional probability or mean, and `term` contains its condition's probability."""
    conditions = (
        factor.args[2 if is_op(factor, "prob") else -2] if is_op(factor, "prob", "expect") else EMPTY_CONJUNCTION
    )
    return any(
        is_op(cofactor, "prob") and as_probability(cofactor).sides == (conditions, EMPTY_CONJUNCTION)
        for cofactor in term.args
    )


@register_evaluator("neg")
def _evaluate_neg(model: Model, node: Op) -> Value:
    return -_require_numeric_value(model.evaluate_expr(node.args[0]))


@register_evaluator("pm")
def _evaluate_plus_minus(model: Model, node: Op) -> Value:
    """Return the operand of `node` with a random sign. Only assumptions need this, since a claim is evaluated once for
    each sign.
    """
    return model.evaluate_expr(get_operand(node)) * model.make_rng("sign").choice((1, -1))


@register_evaluator("div")
def _evaluate_div(model: Model, node: Op) -> Value:
    numerator_expr, denominator_expr = node.args
    numerator, denominator = model.evaluate_expr(numerator_expr), model.evaluate_expr(denominator_expr)
    if is_infinite(denominator):
        raise UndefinedError("a denominator is infinite")
    model.trace_singularity(denominator)
    return divide(_require_numeric_value(numerator), denominator)


@register_evaluator("pow")
def _evaluate_pow(model: Model, node: Op) -> Value:
    base_expr, exponent_expr = node.args
    if is_op(base_expr, "e"):
        return _apply_function(model, "exp", model.evaluate_expr(exponent_expr), node)
    if is_op(base_expr, "norm") and exponent_expr == TWO and (order := base_expr.args[1:]) in _EUCLIDEAN_NORM_ORDERS:
        # Without the square root, the result is exact and differentiable at zero.
        value = model.evaluate_expr(base_expr.args[0])
        if order != (TWO,) or 1 in get_shape(value):
            return sum_squares(value)
    base, exponent = model.evaluate_expr(base_expr), model.evaluate_expr(exponent_expr)
    if type(base) in SET_TYPES:
        return PredicateSet(
            lambda item: get_shape(item) == (exponent, 1) and all(contains_member(base, x) for x in get_entries(item))
        )
    if type(base) is Matrix:
        return _compute_matrix_power(model, base, exponent)
    if type(base) in SCALAR_TYPES:
        model.trace_singularity(base)
        model.budget.remaining_cost -= get_bit_cost(result := functions.power(base, exponent))
        return result
    return map_entries(lambda number: functions.power(number, exponent), base)


def _compute_matrix_power(model: Model, base: Matrix, exponent: Scalar) -> Value:
    size = len(get_square_rows(base))
    count = find_integer(to_real(exponent) * 2)
    if count is None or type(exponent) is DualNumber:
        raise UndecidedError("the exponent of a matrix must be a multiple of 1/2")
    if abs(count) > 2000:
        raise LimitError("the magnitude of a matrix exponent exceeds 1,000")
    # The entries also grow with the exponent.
    model.budget.consume_cost((2 + abs(count)) * (1 + abs(count) // 50) * get_matrix_cost(base) // 2)
    factor, count = (compute_square_root(base), count) if count % 2 else (base, count // 2)
    factor = invert_matrix(factor) if count < 0 else factor
    return multiply_factors([factor] * abs(count)) if count else ScaledIdentity(Q_ONE).to_matrix(size)


@register_evaluator(" ".join(ELEMENTWISE_OPS))
def _evaluate_elementwise(model: Model, node: Op) -> Value:
    argument = model.evaluate_expr(node.args[0])
    if node.name == "log" and (base := model.analysis.options.log_base) and node.spelling != "ln":
        return map_entries(lambda number: functions.log_base(number, fmpq(base)), argument)
    return _apply_function(model, node.name, argument, node)


def _apply_matrix_function(model: Model, op_name: str, matrix: Matrix, node: Op) -> Value:
    """Return the matrix exponential or logarithm of `matrix`. Only `e^A` without entrywise notation is unambiguous."""
    if (node.name != "pow" and node.spelling != "e") or model.analysis.has_op(
        "hadamard", "entry", "index", "ones", "softmax"
    ):
        model.analysis.unmodeled_reason = f"`{op_name}` of a matrix may be elementwise or a matrix function"
    return (compute_exponential if op_name == "exp" else compute_logarithm)(model, matrix)


def _apply_function(model: Model, op_name: str, argument: Value, node: Op) -> Value:
    if (
        type(argument) is Matrix
        and op_name in ("exp", "log")
        and len(set(model.analysis.shapes.get_shape(node.args[-1]))) == 1
    ):
        return _apply_matrix_function(model, op_name, argument, node)
    if type(argument) is Matrix or type(argument) is ScaledIdentity:
        if type(argument) is ScaledIdentity or (
            1 not in get_shape(argument) and op_name in ("exp", "log", "sqrt", "abs")
        ):
            raise UndecidedError(f"`{op_name}` of a matrix may be elementwise or a matrix function")
        return map_entries(ELEMENTWISE_FUNCTIONS[op_name], argument)
    if op_name == "abs" and type(argument) in SET_TYPES:
        return fmpq(len(list(list_members(argument))))
    require_scalar(argument)
    if model.trace is not None and op_name in (*_NONSMOOTH_OPS, *_EXPONENTIAL_OPS):
        model.trace.append((op_name in _NONSMOOTH_OPS, argument))
    if op_name in _OPS_SINGULAR_AT_ZERO:
        model.trace_singularity(argument)
    elif op_name in _DENOMINATOR_FUNCTIONS and model.should_trace_singularities:
        model.trace_singularity(_DENOMINATOR_FUNCTIONS[op_name](argument))
    return ELEMENTWISE_FUNCTIONS[op_name](argument)


def _make_scalar_evaluator(function: Callable[..., Scalar]) -> Callable[[Model, Op], Scalar]:
    def evaluate_node(model: Model, node: Op) -> Scalar:
        return function(*(require_scalar(model.evaluate_expr(argument)) for argument in node.args))

    return evaluate_node


_SCALAR_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "pi": arb.pi,
    "e": arb.const_e,
    "infinity": lambda: INF,
    "const": lambda: Q_ZERO,
    "percent": lambda x: x / 100,
    "root": functions.root,
    "log_base": functions.log_base,
    "beta": functions.beta,
    "mod": lambda a, b: a - b * functions.floor(divide(a, b)),
    "delta": lambda i, j: Q_ONE if are_equal_values(i, j) else Q_ZERO,
    "gammainc": functions.lower_gamma,
    "gammaincc": functions.upper_gamma,
    "betainc": functions.incomplete_beta,
}
OP_EVALUATORS.update({name: _make_scalar_evaluator(function) for name, function in _SCALAR_FUNCTIONS.items()})


@register_evaluator("binom")
def _evaluate_binomial(model: Model, node: Op) -> Scalar:
    n, k = map(model.evaluate_expr, node.args)
    n_expr, _ = node.args
    leading_term = n_expr.args[0] if is_op(n_expr, "add") else n_expr
    if (find_integer(to_real(n)) or 0) < 0 and not is_op(leading_term, "neg"):
        raise UndefinedError("the upper argument of a binomial coefficient is negative")
    step_count = min(abs(find_integer(to_real(k)) or 0), functions.MAX_EXACT_FACTORIAL_ARGUMENT)
    model.budget.consume_cost(step_count if find_integer(n) is None else step_count // 256)
    return functions.binomial(n, k)


@register_evaluator("gcd lcm")
def _evaluate_divisibility(model: Model, node: Op) -> Scalar:
    return fmpq((gcd if node.name == "gcd" else lcm)(*map(to_integer, iter_item_values(model, node.args))))


@register_evaluator("max min")
def _evaluate_max_min(model: Model, node: Op) -> Scalar:
    items = list(iter_item_values(model, node.args))
    if len(items) == 1:
        items = list(list_members(items[0])) if type(items[0]) in SET_TYPES else get_entries(items[0])
    if not items:
        raise UndefinedError("an empty set has no largest or smallest member")
    extreme_value = items[0]
    for item in items[1:]:
        extreme_value = (
            item
            if model.trace_sign(compute_difference(item, extreme_value)) == (1 if node.name == "max" else -1)
            else extreme_value
        )
    return extreme_value


@register_evaluator("indicator")
def _evaluate_indicator(model: Model, node: Op) -> Scalar:
    event = model.evaluate_expr(get_operand(node))
    if type(event) is FiniteSet and event.items:
        if OUTCOME_KEY not in model.values:
            raise MissingOutcomeError("the indicator of a set has no argument")
        return Q_ONE if contains_member(event, model.values[OUTCOME_KEY]) else Q_ZERO
    return Q_ONE if require_bool(event) else Q_ZERO


@register_evaluator("cases")
def _evaluate_cases(model: Model, node: Op) -> Value:
    for value, condition in zip(node.args[::2], node.args[1::2], strict=True):
        if condition == EMPTY_CONJUNCTION or model.is_true(condition):
            return model.evaluate_expr(value)
    raise UndefinedError("no case applies")
