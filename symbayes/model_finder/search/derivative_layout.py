"""Convert derivatives by arrays from the transposed layout. The default has column gradients and Jacobians."""

from collections.abc import Collection

from symbayes.analysis import Context, ShapeInference
from symbayes.analysis.ranks import infer_array_ranks
from symbayes.expr import Expr, Op, ShapeError, get_base_symbol, is_op, walk
from symbayes.expr.views import as_derivative


def convert_transposed_layout(formula: Expr, context: Context) -> Expr:
    """Return `formula` in the default layout, given that its derivatives by arrays are transposed.

    No convention transposes both gradients and Jacobians, so if both occur the shapes select which.
    """
    ranks = infer_array_ranks((*context.assumptions, formula))

    def is_derivative_by_array(node: Expr) -> bool:
        variable = as_derivative(node).variable
        return variable in ranks or bool((symbol := get_base_symbol(variable)) and symbol.is_bold)

    derivatives = {node for node in walk(formula) if is_op(node, "deriv") and is_derivative_by_array(node)}
    gradients = {node for node in derivatives if len(derivatives) > 1 and _is_scalar(as_derivative(node).body, context)}
    derivative_groups = (gradients, derivatives - gradients) if gradients and gradients != derivatives else ()
    interpretations = (_transpose_derivatives(formula, derivative_group) for derivative_group in derivative_groups)
    return next(
        (candidate for candidate in interpretations if _has_consistent_shapes(candidate, context)),
        _transpose_derivatives(formula, derivatives),
    )


def _transpose_derivatives(formula: Expr, derivatives: Collection[Expr]) -> Expr:
    def visit_node(node: Expr) -> Expr:
        rebuilt_node = node.with_args(tuple(map(visit_node, node.args))) if isinstance(node, Op) else node
        return rebuilt_node.T if node in derivatives else rebuilt_node

    return visit_node(formula)


def _is_scalar(expr: Expr, context: Context) -> bool:
    try:
        return ShapeInference(context, expr).is_scalar(expr)
    except ShapeError:
        return False


def _has_consistent_shapes(formula: Expr, context: Context) -> bool:
    try:
        return not ShapeInference(context, formula).size_constraints
    except ShapeError:
        return False
