"""Detection of non-bold capitals that receive 2-D arrays, where matrix and entrywise interpretations differ."""

from collections.abc import Mapping
from itertools import pairwise

from symbayes.expr import (
    INEQUALITY_OPS,
    Expr,
    Op,
    ShapeError,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binder
from symbayes.numeric.signature import Parameter, Signature
from symbayes.printing import format_latex

MATRIX_FUNCTION_OPS = ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh")
"""The operators that also denote a matrix function, which is not entrywise, if their operand is a square matrix."""
_SCALAR_OPERAND_OPS = (*INEQUALITY_OPS, "in", "factorial", "gamma", "binom", "range", "floor", "ceil")

type _ShapeByParameter = Mapping[Parameter, tuple[int, ...]]


def check_entrywise_interpretation(signature: Signature, batch_shapes: _ShapeByParameter) -> None:
    """Raise ShapeError if a parameter that was compiled as a scalar could be a matrix, with another result."""
    capital_parameters = [p for p, shape in batch_shapes.items() if len(shape) > 1 and _may_be_matrix(signature, p)]
    for parameter in capital_parameters:
        for node in walk(signature.body):
            if _has_matrix_interpretation(signature, node, parameter, batch_shapes):
                row_count, column_count = batch_shapes[parameter][-2:]
                label_tex, shape_tex = (
                    format_latex(parameter.label),
                    r"n \times n" if row_count == column_count else r"m \times n",
                )
                raise ShapeError(
                    f"{parameter.label} has shape {batch_shapes[parameter]},"
                    f" so {signature.format_expr(node)} may be a matrix"
                    f" operation or an entrywise one: add the assumption"
                    f" {label_tex} \\in \\mathbb{{R}}^{{{shape_tex}}} for a matrix,"
                    f" or {label_tex} \\in \\mathbb{{R}} for entrywise"
                )


def _may_be_matrix(signature: Signature, parameter: Parameter) -> bool:
    symbol = get_base_symbol(parameter.label) if is_variable(parameter.label) else None
    if parameter.rank or symbol is None or not symbol.is_capital or symbol in signature.shapes.sizes:
        return False
    formulas = (*signature.user_assumptions, signature.body)
    scalars = (subterm for formula in formulas for node in walk(formula) for subterm in _get_scalar_operands(node))
    return not any(
        is_variable(subterm) and get_base_symbol(subterm) in (symbol, parameter.key[0]) for subterm in scalars
    )


def _get_scalar_operands(node: Expr) -> tuple[Expr, ...]:
    operands = node.args if is_op(node, *_SCALAR_OPERAND_OPS) else ()
    return tuple(as_binder(operand).body if is_op(operand, "seq") else operand for operand in operands)


def _has_matrix_interpretation(
    signature: Signature, node: Expr, capital_parameter: Parameter, shapes: _ShapeByParameter
) -> bool:
    def get_array_parameters(subterm: Expr) -> list[Parameter]:
        keys = {signature.get_key(variable) for variable in get_free_variables(subterm) if is_variable(variable)}
        return [parameter for parameter, shape in shapes.items() if shape and parameter.key in keys]

    if not isinstance(node, Op) or capital_parameter not in get_array_parameters(node):
        return False
    if is_op(node, "pow", "abs", "prod", *MATRIX_FUNCTION_OPS):
        return shapes[capital_parameter][-1] == shapes[capital_parameter][-2] > 1
    factors = list(filter(None, map(get_array_parameters, node.args))) if is_op(node, "mul") else []
    return any(
        capital_parameter in (left, right) and shapes[left][-1] == shapes[right][-2:][0] > 1
        for left_parameters, right_parameters in pairwise(factors)
        for left in left_parameters
        for right in right_parameters
    )
