"""Operations on the trees of sets, events and index ranges."""

from collections.abc import Iterable

from symbayes.expr import (
    CONVERSE_RELATIONS,
    EMPTY_CONJUNCTION,
    INFINITY,
    INTERVAL_OPS,
    Expr,
    Op,
    get_operands,
    get_rational,
    is_op,
    make_conjunction,
)
from symbayes.expr.views import as_binder
from symbayes.prover.dependence import iter_value_variables


def is_unbounded_index(variable: Expr, binder: Op) -> bool:
    """Return whether `binder` is an infinite series over `variable`, such as the sum over `k >= 1`."""
    match as_binder(binder).conditions:
        case (Op("ge" | "gt", (index, lower)),) if index == variable:
            return get_rational(lower) is not None or variable in iter_value_variables(as_binder(binder).body)
    return False


def iter_flat_operands(expr: Expr) -> Iterable[Expr]:
    """Yield the operands of the nested conjunction or disjunction `expr`."""
    op_name = "or" if is_op(expr, "or") else "and"
    for operand in get_operands(expr, op_name):
        yield from iter_flat_operands(operand) if is_op(operand, op_name) else (operand,)


def expand_membership(member: Expr, domain: Expr) -> Expr | None:
    """Return `member in domain` as comparisons, or `None` unless `domain` is an interval or an enumerated set."""
    if is_op(domain, "set") and not any(is_op(item, "seq") for item in domain.args):
        return Op("or", tuple(member.equals(item) for item in domain.args))
    if not isinstance(domain, Op) or domain.name not in INTERVAL_OPS:
        return None
    lower_bound, upper_bound = domain.args
    lower_relation, upper_relation = INTERVAL_OPS[domain.name]
    lower_comparison, upper_comparison = (
        Op(CONVERSE_RELATIONS[lower_relation], (lower_bound, member)),
        Op(upper_relation, (member, upper_bound)),
    )
    return make_conjunction(
        EMPTY_CONJUNCTION if lower_bound == -INFINITY else lower_comparison,
        EMPTY_CONJUNCTION if upper_bound == INFINITY else upper_comparison,
    )
