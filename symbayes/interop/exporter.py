"""Convert a tree to a SymPy expression."""

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

import sympy

from symbayes.analysis import SCALAR_SHAPE, Context, ShapeInference, is_anonymous_size
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    OPERATORS,
    Expr,
    LimitError,
    Num,
    Op,
    Sym,
    SymbayesError,
    contains_op,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_indexed, get_operand
from symbayes.interop.names import SYMPY_CONSTANTS, SYMPY_FUNCTIONS, SYMPY_STATEMENTS, format_sympy_name

MAX_NUMBER_BIT_LENGTH = 1_000_000
"""SymPy evaluates powers and factorials of numbers eagerly, so larger results are rejected."""

_DERIVED_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "neg": lambda x: -x,
    "div": lambda numerator, denominator: numerator / denominator,
    "percent": lambda x: x / 100,
    "sqrt": sympy.sqrt,
    "root": sympy.real_root,
    "log_base": sympy.log,
    "digamma": lambda x: sympy.polygamma(0, x),
    "trigamma": lambda x: sympy.polygamma(1, x),
    "sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "logit": lambda x: sympy.log(x / (1 - x)),
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "relu": lambda x: sympy.Max(x, 0),
    "normal_cdf": lambda x: (1 + sympy.erf(x / sympy.sqrt(2))) / 2,
    "gammainc": lambda a, x: sympy.lowergamma(a, x) / sympy.gamma(a),
    "gammaincc": lambda a, x: sympy.uppergamma(a, x) / sympy.gamma(a),
    "betainc": lambda a, b, x: sympy.betainc_regularized(a, b, 0, x),
}
_FAST_GROWING_OPS = ("factorial", "double_factorial", "gamma", "binom", "beta", "digamma", "trigamma")
_MATRIX_OPS = ("transpose", "trace", "det")


class SympyExporter:
    def __init__(self, expr: Expr, context: Context) -> None:
        self.shapes = ShapeInference(context, expr)
        self._original_objects = {variable: origin.symbol for variable, origin in context.origins.items()}
        self._anonymous_sizes: dict[Expr, Any] = {}
        indexed_nodes = (node for node in walk(expr) if is_op(node, "index"))
        self.families = {
            as_indexed(indexed_node).base
            for indexed_node in indexed_nodes
            if not all(isinstance(index, Num) for index in as_indexed(indexed_node).indices)
        }

    def export_expr(self, expr: Expr) -> Any:
        try:
            return self._export_node(self.shapes.fill_sizes(expr) if self.shapes.has_arrays else expr)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise SymbayesError(f"cannot convert {expr} to SymPy: {error}") from error

    def _export_size(self, size: Expr) -> Any:
        return (
            self._anonymous_sizes.setdefault(size, sympy.Dummy("n"))
            if is_anonymous_size(size)
            else self._export_node(size)
        )

    def _export_variable(self, variable: Expr) -> Any:
        if array_entry := self.shapes.find_entry(variable):
            array, indices = array_entry
            axes = [axis for axis, size in enumerate(self.shapes.get_shape(array)) if size != ONE]
            offsets = {
                axis_index: self._export_node(index_expr) - self.shapes.get_first_index(array, axis_index)
                for axis_index, index_expr in zip(axes, indices, strict=True)
            }
            return self._export_node(array)[offsets.get(0, 0), offsets.get(1, 0)]
        is_member = bool(variable.args) and as_indexed(variable).base in self.families
        if (shape := self.shapes.get_shape(variable)) != SCALAR_SHAPE:
            if is_member:
                raise SymbayesError(
                    f"cannot convert {variable} to SymPy, which has no indexed vectors or matrices; use numeric indices"
                )
            matrix = self._find_original_object(variable, sympy.MatrixSymbol)
            if matrix is None:
                return sympy.MatrixSymbol(format_sympy_name(variable), *map(self._export_size, shape))
            return matrix.T if matrix.rows == 1 != matrix.cols else matrix
        if (symbol := self._find_original_object(variable, sympy.Symbol)) is not None:
            return symbol
        family = self._find_original_object(as_indexed(variable).base, sympy.IndexedBase) if variable.args else None
        if family is None and is_member:
            family = sympy.IndexedBase(format_sympy_name(as_indexed(variable).base))
        return (
            sympy.Symbol(format_sympy_name(variable))
            if family is None
            else family[tuple(map(self._export_node, as_indexed(variable).indices))]
        )

    def _find_original_object(self, variable: Expr, sympy_type: type) -> Any:
        """Return the caller's SymPy object of type `sympy_type` for `variable`, or `None`."""
        original_object = self._original_objects.get(variable)
        return original_object if isinstance(original_object, sympy_type) else None

    def _export_node(self, expr: Expr) -> Any:
        if isinstance(expr, Num):
            return sympy.Rational(expr.value.numerator, expr.value.denominator)
        if not isinstance(expr, Op) or is_variable(expr) or is_op(expr, "entry"):
            return self._export_variable(expr)
        result = self._export_structure(expr)
        if result is None:
            result = self._export_function(expr)
        if isinstance(result, sympy.MatrixExpr | sympy.MatrixBase) and self.shapes.is_scalar(expr):
            return result[0, 0] if isinstance(result, sympy.MatrixBase) else sympy.Trace(result)
        return result

    def _export_structure(self, expr: Op) -> Any:
        match expr.name, expr.args:
            case "call", (function, *arguments) if isinstance(function, Sym) and self.shapes.is_scalar(expr):
                original_function = self._find_original_object(function, sympy.FunctionClass)
                return (original_function or sympy.Function(format_sympy_name(function)))(
                    *map(self._export_node, arguments)
                )
            case "sum" | "prod" as op_name, (index, body, Op("range", bounds)):
                return (sympy.Sum if op_name == "sum" else sympy.Product)(
                    self._export_node(body), self._export_limits(index, *bounds)
                )
            case "integral", (variable, body, Op("interval" | "whole", bounds)):
                return sympy.Integral(self._export_node(body), self._export_limits(variable, *bounds))
            case "limit", (variable, body, point):
                side = {"above": "+", "below": "-"}.get(point.name if isinstance(point, Op) else "")
                value = self._export_node(get_operand(point) if side else point)
                return sympy.Limit(self._export_node(body), self._export_node(variable), value, side or "+-")
            case "deriv", (body, variable):
                return sympy.Derivative(self._export_node(body), self._export_node(variable))
            case "at", (variable, body, value):
                return sympy.Subs(*map(self._export_node, (body, variable, value)))
            case "cases", operands if all(map(_is_condition, operands[1::2])):
                return sympy.Piecewise(
                    *zip(map(self._export_node, operands[::2]), map(self._export_node, operands[1::2]), strict=True)
                )
            case "indicator", (event,) if _is_condition(event):
                return sympy.Piecewise((1, self._export_node(event)), (0, True))
            case "matrix", rows if not contains_op(expr, "seq"):
                grid = [[self._export_node(item) for item in row.args] for row in rows]
                has_scalar_entries = all(self.shapes.is_scalar(item) for row in rows for item in row.args)
                return sympy.ImmutableMatrix(grid) if has_scalar_entries else sympy.BlockMatrix(grid)
            case "tuple", items if not any(is_op(item, "seq") for item in items):
                return self._export_node(Op("matrix", (Op("row", items),)))
            case "identity", (size,):
                return sympy.Identity(self._export_size(size))
            case "ones", (size,):
                return sympy.OneMatrix(self._export_size(size), 1)
            case "inner", (left, right):
                return self._export_node(Op("trace", (left.T * right,)))
            case "norm", (array, *order) if not order or (order == [Num(2)] and ONE in self.shapes.get_shape(array)):
                return sympy.sqrt(self._export_node(Op("inner", (array, array))))
            case "chain" | "all", operands:
                return sympy.And(*map(self._export_node, operands))
        return None

    def _export_limits(self, variable: Expr, *bounds: Expr) -> tuple[Any, ...]:
        return tuple(map(self._export_node, (variable, *bounds)))

    def _export_function(self, expr: Op) -> Any:
        op_name = expr.name
        if op_name in SYMPY_STATEMENTS and _is_condition(expr):
            options = {"evaluate": False} if OPERATORS[op_name].arguments == "left right" else {}
            return SYMPY_STATEMENTS[op_name](*map(self._export_node, expr.args), **options)
        is_supported = op_name in ("add", "mul", "pow", *SYMPY_FUNCTIONS, *_DERIVED_FUNCTIONS, *SYMPY_CONSTANTS)
        if not is_supported or any(is_op(arg, "seq") for arg in expr.args):
            return self._export_opaque_op(expr)
        args = [self._export_node(arg) for arg in expr.args]
        if op_name in ("add", "mul"):
            return reduce(add if op_name == "add" else mul, args)
        if op_name == "pow":
            base, exponent = args
            numbers = () if base.is_Add else base.atoms(sympy.Rational)
            bit_length = sum(abs(number.p * number.q).bit_length() - 1 for number in numbers)
            if exponent.is_Rational and abs(exponent) * bit_length > MAX_NUMBER_BIT_LENGTH:
                raise _build_size_error(expr)
            return base**exponent
        if op_name in _MATRIX_OPS and not args[0].is_Matrix:
            return args[0]
        if op_name == "transpose":
            return args[0].T
        if op_name in _FAST_GROWING_OPS and all(
            arg.is_Rational and abs(arg) > MAX_NUMBER_BIT_LENGTH / 100 for arg in args
        ):
            raise _build_size_error(expr)
        return (
            SYMPY_CONSTANTS[op_name]
            if op_name in SYMPY_CONSTANTS
            else {**SYMPY_FUNCTIONS, **_DERIVED_FUNCTIONS}[op_name](*args)
        )

    def _export_opaque_op(self, expr: Op) -> Any:
        """Return `expr` as an undefined function that records its operator, so that it can be imported again."""
        if not self.shapes.is_scalar(expr):
            raise SymbayesError(f"cannot convert {expr} to SymPy, which has no such vector or matrix operation")
        operands = (
            self._export_opaque_op(arg) if isinstance(arg, Op) and _is_condition(arg) else self._export_node(arg)
            for arg in expr.args
        )
        return sympy.Function(expr.name, operator=expr.name)(*operands)


def _build_size_error(expr: Expr) -> LimitError:
    return LimitError(f"cannot convert {expr} to SymPy, which would compute all its digits; use a symbol for it")


def _is_condition(expr: Expr) -> bool:
    """Return whether `expr` is a Boolean combination of comparisons, which SymPy can represent."""
    if is_op(expr, "and", "or", "not", "implies", "iff", "chain", "all"):
        return expr == EMPTY_CONJUNCTION or all(map(_is_condition, expr.args))
    return is_op(expr, *SYMPY_STATEMENTS)
