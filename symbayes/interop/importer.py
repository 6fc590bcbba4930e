"""Convert a SymPy expression to a tree."""

from fractions import Fraction
from typing import Any

import sympy
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.matexpr import MatrixElement

from symbayes.analysis import add_integer
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    Sym,
    SymbayesError,
    add,
    is_op,
    make_entry,
    make_number,
    make_op,
    mul,
    to_expr,
)
from symbayes.interop.names import SYMPY_CONSTANTS, SYMPY_FUNCTIONS, SYMPY_STATEMENTS, parse_sympy_name
from symbayes.prover.denormalization import add_terms_positive_first

_OPERATOR_BY_TYPE = {kind: name for name, kind in (*SYMPY_FUNCTIONS.items(), *SYMPY_STATEMENTS.items())}
_BINDER_BY_TYPE = {
    sympy.Sum: ("sum", "range"),
    sympy.Product: ("prod", "range"),
    sympy.Integral: ("integral", "interval"),
}


def import_expr(value: Any) -> Expr:
    """Return the tree of `value`. Raise `SymbayesError` if `value` is not a SymPy expression or has no equivalent
    operator.
    """
    if isinstance(value, sympy.MatrixBase):
        return Op("matrix", tuple(Op("row", tuple(map(import_expr, row))) for row in value.tolist()))
    if not isinstance(value, sympy.Basic):
        raise SymbayesError(f"expected a SymPy expression, but got {value!r}")
    for convert in (_import_leaf, _import_arithmetic, _import_structure):
        if (expr := convert(value)) is not None:
            return expr
    if type(value) not in _OPERATOR_BY_TYPE:
        raise SymbayesError(f"cannot convert {value} from SymPy: its {type(value).__name__} is not supported")
    return Op(_OPERATOR_BY_TYPE[type(value)], tuple(map(import_expr, value.args)))


def _import_leaf(value: Any) -> Expr | None:
    match value:
        case sympy.Rational():
            return make_number(Fraction(value.p, value.q))
        case sympy.Float():
            return to_expr(float(value))
        case sympy.Symbol() | sympy.IndexedBase():
            return parse_sympy_name(value.name)
        case sympy.MatrixSymbol():
            return _make_bold_variable(
                parse_sympy_name(value.name), is_vector=1 in value.shape, is_row=value.shape[0] == 1
            )
        case sympy.Idx():
            return import_expr(value.label)
    if value is sympy.true:
        return EMPTY_CONJUNCTION
    if value is -sympy.oo:
        return -import_expr(-value)
    return next((Op(name) for name, constant in SYMPY_CONSTANTS.items() if value is constant), None)


def _make_bold_variable(variable: Expr, is_vector: bool, is_row: bool) -> Expr:
    """Return `variable` in bold. A bold capital denotes a matrix, and a bold lower-case letter a column."""
    symbol, *indices = variable.args or (variable,)
    if not isinstance(symbol, Sym) or symbol.is_capital == is_vector:
        raise SymbayesError(
            f"cannot convert {variable} from SymPy: use a capital for a matrix and lower case for a vector"
        )
    bold_variable = Op("index", (symbol.bold, *indices)) if indices else symbol.bold
    return bold_variable.T if is_row else bold_variable


def _import_arithmetic(value: Any) -> Expr | None:
    match value:
        case sympy.MatAdd():
            return add(*map(import_expr, value.args))
        case sympy.Add():
            return add_terms_positive_first([import_expr(term) for term in value.as_ordered_terms()])
        case sympy.MatMul():
            scalar, arrays = value.as_coeff_matrices()
            return _import_product(sympy.Mul.make_args(scalar), [import_expr(array) for array in arrays])
        case sympy.Mul():
            return _import_product(value.as_ordered_factors(), [])
        case sympy.MatPow():
            return import_expr(value.base) ** import_expr(value.exp)
        case sympy.Pow() if _is_reciprocal(value):
            return _import_product([value], [])
        case sympy.Pow():
            return _import_power(value.base, value.exp)
    return None


def _is_reciprocal(value: Any) -> bool:
    return bool(value.is_Pow and value.exp.is_Rational and value.exp < 0)


def _import_power(base: Any, exponent: Any) -> Expr:
    if exponent == sympy.S.Half:
        return make_op("sqrt", import_expr(base))
    return import_expr(base) if exponent == 1 else import_expr(base) ** import_expr(exponent)


def _import_product(factors: Any, arrays: list[Expr]) -> Expr:
    numerator: list[Expr] = []
    denominator: list[Expr] = []
    is_negative = False
    for factor in factors:
        if factor.is_Number and factor.is_negative:
            factor, is_negative = -factor, not is_negative
        if factor.is_Rational:
            numerator += [make_number(factor.p)] * (factor.p != 1)
            denominator += [make_number(factor.q)] * (factor.q != 1)
        elif _is_reciprocal(factor):
            denominator.append(_import_power(factor.base, -factor.exp))
        else:
            numerator.append(import_expr(factor))
    scalar = mul(*numerator) / mul(*denominator) if denominator else mul(*numerator)
    product = mul(*[scalar] * (scalar != ONE), *arrays)
    return -product if is_negative else product


def _import_structure(value: Any) -> Expr | None:
    match value:
        case sympy.Sum() | sympy.Product() | sympy.Integral():
            op_name, domain = _BINDER_BY_TYPE[type(value)]
            body = import_expr(value.function)
            for variable, *bounds in value.limits:
                if len(bounds) == 1:
                    raise SymbayesError(f"cannot convert {value} from SymPy: give both limits or neither")
                body = make_op(
                    op_name,
                    import_expr(variable),
                    body,
                    Op(domain, tuple(map(import_expr, bounds))) if bounds else UNSPECIFIED_DOMAIN,
                )
            return body
        case sympy.Derivative():
            body = import_expr(value.expr)
            for variable in value.variables:
                body = make_op("deriv", body, import_expr(variable))
            return body
        case sympy.Limit():
            body, variable, point = map(import_expr, value.args[:3])
            side = {"+": "above", "-": "below"}.get(str(value.args[3]))
            return make_op(
                "limit", variable, body, make_op(side, point) if side and not value.args[2].is_infinite else point
            )
        case sympy.Subs() if len(value.variables) == 1:
            return make_op("at", *map(import_expr, (value.variables[0], value.expr, value.point[0])))
        case sympy.Piecewise():
            return Op("cases", tuple(import_expr(operand) for pair in value.args for operand in pair.args))
        case sympy.Indexed():
            base = import_expr(value.base)
            return Op("index", (*(base.args if is_op(base, "index") else (base,)), *map(import_expr, value.indices)))
        case MatrixElement():
            indices = [
                add_integer(import_expr(index), 1)
                for index, size in zip(value.indices, value.parent.shape, strict=True)
                if size != 1
            ]
            return make_entry(import_expr(value.parent), *indices) if indices else import_expr(value.parent)
        case AppliedUndef():
            arguments = tuple(map(import_expr, value.args))
            operator = getattr(value, "operator", None)
            return Op(operator, arguments) if operator else parse_sympy_name(value.name)(*arguments)
        case sympy.Identity():
            return make_op("identity") if value.rows.is_Dummy else make_op("identity", import_expr(value.rows))
        case sympy.ZeroMatrix():
            return make_op("zeros")
        case sympy.log() if len(value.args) == 2:
            return make_op("log_base", *map(import_expr, value.args))
        case sympy.polygamma() if value.args[0] in (0, 1):
            return make_op(("digamma", "trigamma")[int(value.args[0])], import_expr(value.args[1]))
    return None
