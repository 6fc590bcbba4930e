"""The entry point of the simplifier."""

from collections.abc import Callable, Sequence

from symbayes.analysis import SCALAR_SHAPE, Context, ShapeInference
from symbayes.expr import Expr, ShapeError
from symbayes.prover.api import EMPTY_CONTEXT
from symbayes.prover.assumptions import find_symmetric_matrix
from symbayes.simplify.cost import DEFAULT_WEIGHTS, CostWeights, select_cheapest_expr
from symbayes.simplify.local import Simplifier

type Rewrite = Callable[[Expr, Context], Expr]
"""A function that returns another form of an expression, such as `expand_expr`, `factor_expr` or
`combine_fractions`.
"""


def simplify_expr(
    expr: Expr,
    context: Context = EMPTY_CONTEXT,
    *,
    rewrites: Sequence[Rewrite] = (),
    weights: CostWeights = DEFAULT_WEIGHTS,
) -> Expr:
    """Return `expr` without `1 x`, `+ 0`, `x^1` and the like, and with numbers, like terms and powers collected.

    The order and the parentheses of `expr` are preserved, unless one of `rewrites` gives a form that is cheaper under
    `weights`. `context` supplies shapes and symmetry.
    """
    simplified_expr = _apply_local_simplifications(expr, context)
    if not rewrites:
        return simplified_expr
    candidates = (_apply_local_simplifications(rewrite(simplified_expr, context), context) for rewrite in rewrites)
    return select_cheapest_expr(simplified_expr, *candidates, weights=weights)


def _apply_local_simplifications(expr: Expr, context: Context) -> Expr:
    try:
        shapes = ShapeInference(context, expr)
    except ShapeError:
        return expr
    symmetric_matrices = {
        matrix for assumption in context.assumptions if (matrix := find_symmetric_matrix(assumption)) is not None
    }
    return Simplifier(
        shapes.get_shape if shapes.has_arrays else lambda _: SCALAR_SHAPE, symmetric_matrices
    ).simplify_tree(expr)
