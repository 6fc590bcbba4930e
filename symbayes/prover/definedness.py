"""The conditions under which a tree has a value."""

from collections.abc import Iterator

from symbayes.expr import BINDER_OPS, EMPTY_CONJUNCTION, PROBABILISTIC_OPS, Expr, Op, get_rational, is_op, make_op


def iter_definedness_conditions(
    expr: Expr, enters_binders: bool = False, allows_log_zero: bool = False
) -> Iterator[Expr]:
    """Yield the conditions under which `expr` is defined.

    The argument of a logarithm in a product may be 0, as in `0 log 0`; `allows_log_zero` marks such a position.
    """
    match expr:
        case Op("div", (_, denominator)):
            yield make_op("ne", denominator, 0)
        case Op("pow", (base, exponent)) if (power := get_rational(exponent)) is not None and power < 0:
            yield make_op("ne", base, 0)
        case Op("log", (argument,)):
            yield make_op("ge" if allows_log_zero and not enters_binders else "gt", argument, 0)
        case Op("sqrt", (argument,)):
            yield make_op("ge", argument, 0)
        case Op("prob", (measure, _, conditions)) if conditions.args:
            yield make_op("gt", make_op("prob", measure, conditions, EMPTY_CONJUNCTION), 0)
    if is_op(expr, *BINDER_OPS) and not enters_binders:
        return
    if not is_op(expr, *PROBABILISTIC_OPS, "cases", "indicator", "or", "implies", "iff", "not"):
        is_product = is_op(expr, "mul") and sum(get_rational(factor) is None for factor in expr.args) > 1
        for arg in expr.args:
            yield from iter_definedness_conditions(arg, enters_binders, allows_log_zero or is_product)
