"""Find the discontinuities of a function. A derivative commutes with a mean or an integral only if there are none."""

from collections.abc import Iterator

from symbayes.expr import INEQUALITY_OPS, ZERO, Expr, Op, get_operands, is_op, make_op, walk
from symbayes.expr.views import as_density
from symbayes.proof.kernel.local_context import LocalContext

_DISCONTINUOUS_OPS = ("sign", "indicator", "cases", "floor", "ceil", "mod", "delta", "argmax", "argmin", "rank")
_NON_SMOOTH_OPS = ("abs", "relu", "max", "min", "max_over", "min_over", "norm", "sqrt")


def iter_discontinuous_subterms(expr: Expr, variable: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield the subterms of `expr` that may be discontinuous in `variable`, such as the derivative of `|x|`."""
    for node in walk(scope.context.expand_definitions(expr)):
        is_non_smooth_derivative = is_op(node, "deriv", "hessian") and any(
            is_op(subterm, *_NON_SMOOTH_OPS) for subterm in walk(node)
        )
        if (is_op(node, *_DISCONTINUOUS_OPS) or is_non_smooth_derivative) and scope.varies_with(node, variable):
            yield node
        elif (
            is_op(node, "pdf")
            and not is_op(as_density(node).distribution, "normal")
            and scope.varies_with(node, variable)
        ):
            yield node  # A density may be discontinuous at the bounds of its support.


def find_continuity_conditions(expr: Expr, variable: Expr, scope: LocalContext) -> list[Expr] | None:
    """Return conditions on `variable` under which `expr` is continuous in it, or `None` if none are known."""
    conditions: list[Expr] = []
    for node in iter_discontinuous_subterms(expr, variable, scope):
        match node:
            case Op("sign", (argument,)):
                conditions.append(make_op("ne", argument, ZERO))
            case Op("floor" | "ceil", (argument,)):
                conditions.append(make_op("not_in", argument, make_op("integers")))
            case Op("indicator", (event,)) if all(
                is_op(comparison, *INEQUALITY_OPS) for comparison in get_operands(event, "and")
            ):
                conditions += [make_op("ne", *comparison.args) for comparison in get_operands(event, "and")]
            case _:
                return None
    return conditions
