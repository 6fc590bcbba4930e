"""Conversion of Python values to exact expressions, and simplification of those expressions."""

import math
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np

from symbayes import model_finder, prover
from symbayes.analysis import Context, ShapeInference
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    NEGATED_RELATIONS,
    ONE,
    OPERATORS,
    Expr,
    Num,
    Op,
    SymbayesError,
    add,
    count_nodes,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    make_number,
    make_op,
    to_expr,
    walk,
)
from symbayes.expr.views import as_binder, as_indexed, as_power, get_operand
from symbayes.numeric import lambdify
from symbayes.numeric.arguments import reject_masked_entries
from symbayes.probability.symbolic import convert_to_formula
from symbayes.simplify import expand_expr, find_closed_form, simplify_expr
from symbayes.simplify.cost import NODE_COUNT_WEIGHTS

_EMPTY_CONTEXT = Context()


def convert_to_exact_expr(value: object) -> Expr:
    """Convert a number, a LaTeX string, a list (a vector) or a list of rows (a matrix) to an exact expression."""
    reject_masked_entries("an array", value)
    value = np.asarray(value) if hasattr(value, "__array__") and not hasattr(value, "_formula_") else value
    if isinstance(value, list | tuple | range | np.ndarray) and np.ndim(np.asarray(value, dtype=object)):
        items: list[Any] = list(value)
        if not items:
            raise SymbayesError("a vector must have at least one entry, but the list is empty")
        if not isinstance(items[0], list | tuple | np.ndarray):
            return make_op("tuple", *map(convert_to_exact_expr, items)).T
        if len({np.size(np.asarray(row, dtype=object)) for row in items}) > 1:
            raise SymbayesError("the rows of a matrix must have the same length")
        return make_op("matrix", *(make_op("row", *map(convert_to_exact_expr, row)) for row in items))
    if isinstance(value, np.ndarray):
        # A float32 prints as a shorter decimal than the float64 that it widens to.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    if isinstance(value, Real) and not isinstance(value, Rational) and math.isfinite(value):
        # Interpret `1 / 3` as the fraction, not as its sixteen-digit decimal representation.
        simple_fraction, decimal = Fraction(float(value)).limit_denominator(10_000), to_expr(float(value))
        is_simple = float(simple_fraction) == value and (
            simple_fraction != get_rational(decimal) or simple_fraction.denominator == 1
        )
        return make_number(simple_fraction) if is_simple else decimal
    return convert_to_formula(value)


def is_scalar(expr: Expr) -> bool:
    return ShapeInference(_EMPTY_CONTEXT, expr).is_scalar(expr)


def compute_float_value(expr: Expr) -> Any:
    """Evaluate the closed expression `expr` to a float or an array of floats, or to a boolean if it is a statement."""
    return lambdify([], expr)()


def find_exact_value(expr: Expr) -> Expr | None:
    """Return the value of `expr` as a rational number or an array of them, or `None` if it has no such value."""
    if get_free_variables(expr) or has_limit_process(expr):
        return None
    try:
        result = model_finder.evaluate_exact(expr, _EMPTY_CONTEXT, {})
    except SymbayesError:
        return None
    if isinstance(result, Fraction):
        return make_number(result)
    return convert_to_exact_expr([row[0] for row in result] if len(result[0]) == 1 else result)


def has_limit_process(expr: Expr) -> bool:
    """Return whether `expr` has an integral or an infinite range."""
    return any(is_op(node, "integral") or _is_series(node) for node in walk(expr))


def _is_series(node: Expr) -> bool:
    return is_op(node, "sum", "prod", "argmax") and INFINITY in as_binder(node).domain.args


def decide_statement(statement: Expr, context: Context = _EMPTY_CONTEXT) -> bool | None:
    """Return whether `statement` is true in `context`, or `None` if that depends on its variables."""
    variables = get_free_variables(statement)
    if variables and all(_is_entry_index(variable, statement) for variable in variables):
        return bool(np.all(compute_float_value(statement)))
    if variables:
        return (
            True
            if prover.entails_condition(context, statement)
            else False
            if prover.entails_condition(context, ~statement)
            else None
        )
    result = find_exact_value(statement)
    return bool(compute_float_value(statement)) if result is None else get_rational(result) == 1


def _is_entry_index(variable: Expr, statement: Expr) -> bool:
    """Return whether `variable` indexes the entries of a vector in `statement`, as in a positivity constraint."""
    return any(is_op(node, "entry") and variable in as_indexed(node).indices for node in walk(statement))


def simplify_exact_expr(expr: Expr, context: Context = _EMPTY_CONTEXT) -> Expr:
    """Return `expr` with rational subterms evaluated, cases resolved, and sums and integrals in closed form."""
    folded_expr = _fold_constants(expr, context)
    if _is_literal(folded_expr):
        return folded_expr
    simplified_expr = simplify_expr(folded_expr, context)
    # Expansion may cancel terms, as in a variance. Limit it to small expressions, since it can grow exponentially.
    is_small = (
        is_op(simplified_expr, "add")
        and count_nodes(simplified_expr) < 60
        and all(n.value < 5 for n in _collect_exponents(simplified_expr))
    )
    return (
        simplify_expr(simplified_expr, context, rewrites=[expand_expr], weights=NODE_COUNT_WEIGHTS)
        if is_small
        else simplified_expr
    )


def _collect_exponents(expr: Expr) -> list[Num]:
    return [
        exponent for node in walk(expr) if is_op(node, "pow") and isinstance(exponent := as_power(node).exponent, Num)
    ]


def _is_literal(expr: Expr) -> bool:
    """Return whether `expr` is a decimal, a fraction in lowest terms, or an array of them."""
    if is_op(expr, "transpose", "tuple", "matrix", "row"):
        return all(map(_is_literal, expr.args))
    is_decimal = isinstance(get_operand(expr) if is_op(expr, "neg") else expr, Num)
    return is_decimal or ((value := get_rational(expr)) is not None and expr == make_number(value))


def _fold_constants(expr: Expr, context: Context) -> Expr:
    if not isinstance(expr, Op) or not expr.args or is_op(expr, "index") or _is_literal(expr):
        return expr
    if expr.name == "cases":
        return _resolve_cases(expr, context)
    match expr:
        case Op("binom", (total, Num(0 | 1) as selection_count)):
            return _fold_constants(total, context) if selection_count.value else ONE
        case Op("sqrt", (Op("pow", (base, Num(2))),)) if decide_statement(make_op("gt", base, 0), context):
            return _fold_constants(base, context)
    if (elementary_form := _find_elementary_form(expr)) is not None:
        return _fold_constants(elementary_form, context)
    is_quantity = OPERATORS[expr.name].sort in ("scalar", "value", "array") and expr.name != "tuple"
    if is_quantity and (result := find_exact_value(expr)):
        return result
    expr = expr.with_args(tuple(_fold_constants(operand, context) for operand in expr.args))
    closed_form = find_closed_form(expr, context) if is_op(expr, "sum", "integral") else None
    return expr if closed_form is None else closed_form


def _resolve_cases(cases: Op, context: Context) -> Expr:
    case_args: list[Expr] = []
    for value, condition in zip(cases.args[::2], cases.args[1::2], strict=True):
        truth = True if condition == EMPTY_CONJUNCTION else decide_statement(condition, context)
        if truth is not False:
            branch_context = context if truth else context.with_assumptions(*get_operands(condition, "and"))
            case_args += [
                _fold_constants(value, branch_context),
                EMPTY_CONJUNCTION if truth else _fold_constants(condition, context),
            ]
        if truth:
            break
        if truth is None and isinstance(condition, Op) and condition.name in NEGATED_RELATIONS:
            context = context.with_assumptions(Op(NEGATED_RELATIONS[condition.name], condition.args))
    return case_args[0] if case_args[1:] == [EMPTY_CONJUNCTION] else cases.with_args(tuple(case_args))


def _find_elementary_form(expr: Op) -> Expr | None:
    """Return an incomplete beta or gamma function with small integer parameters as a finite sum, or `None`."""
    if expr.name not in ("betainc", "gammainc", "gammaincc"):
        return None
    *parameters, x = map(simplify_exact_expr, expr.args)
    counts = [int(value) for value in map(get_rational, parameters) if value is not None and value.denominator == 1]
    # Only a numeric `betainc` sums to one fraction.
    max_term_count = 200 if expr.name == "betainc" and not get_free_variables(x) else 12
    if len(counts) < len(parameters) or min(counts) < 1 or sum(counts) > max_term_count:
        return None
    if expr.name == "betainc":
        n = sum(counts) - 1
        return add(*(math.comb(n, k) * x**k * (1 - x) ** (n - k) for k in range(counts[0], n + 1)))
    upper_gamma = add(*(x**k / math.factorial(k) for k in range(counts[0]))) * make_op("exp", -x)
    return upper_gamma if expr.name == "gammaincc" else 1 - upper_gamma
