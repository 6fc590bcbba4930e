"""Decide whether a variable is marginalized by a sum or by an integral."""

from symbayes.analysis.assumptions import Membership
from symbayes.analysis.conventions import PARAMETER_BASE_NAMES
from symbayes.distributions import find_distribution
from symbayes.expr import INTERVAL_OPS, UNSPECIFIED_DOMAIN, Expr, Op, Sym, get_base_symbol, is_op
from symbayes.expr.views import as_binder, as_indexed
from symbayes.proof.conditions.distributions import iter_assumed_distributions
from symbayes.proof.kernel.local_context import LocalContext

_OPERATOR_BY_DOMAIN = {
    **dict.fromkeys(("reals", "positive_reals", "nonnegative_reals", *INTERVAL_OPS), "integral"),
    **dict.fromkeys(("naturals", "integers", "range", "set"), "sum"),
}


def find_declared_operator(variable: Expr, scope: LocalContext) -> str | None:
    """Return "sum" or "integral" if the assumptions declare `variable` discrete or continuous, and else `None`.

    `x` counts as a value of `X`. A distribution takes precedence over a set, and a discrete set over a real one.
    """
    variable = scope.strip_primes(variable)
    aliases = [variable]
    if isinstance(symbol := get_base_symbol(variable), Sym):
        capital_symbol = symbol.with_base_name(symbol.base_name.upper())
        aliases.append(
            variable.with_args((capital_symbol, *as_indexed(variable).indices))
            if isinstance(variable, Op)
            else capital_symbol
        )
    for alias in aliases:
        for distribution_expr, _ in iter_assumed_distributions(alias, scope):
            if parametric := find_distribution(distribution_expr, scope.shapes):
                return "sum" if parametric.is_discrete else "integral"
    memberships = scope.root.context.select_assumptions(Membership)
    domains = (membership.domain for membership in memberships if get_base_symbol(membership.member) == symbol)
    declared_op_names = {_OPERATOR_BY_DOMAIN.get(domain.name) for domain in domains if isinstance(domain, Op)}
    return next((op_name for op_name in ("sum", "integral") if op_name in declared_op_names), None)


def is_operator_consistent(op_name: str, variable: Expr, scope: LocalContext) -> bool:
    """Return whether the big operator `op_name` may range over all values of `variable`."""
    return find_declared_operator(variable, scope) in (None, op_name)


def choose_operator(variable: Expr, scope: LocalContext) -> str:
    """Return the big operator for `variable`: as declared, else as the problem uses it, else by convention."""
    if declared_op_name := find_declared_operator(variable, scope):
        return declared_op_name
    base_name = (get_base_symbol(variable) or Sym("")).base_name
    binders = [node for op_name in ("sum", "integral") for node in scope.nodes_by_op.get(op_name, ())]
    for binder in binders:
        if (symbol := get_base_symbol(as_binder(binder).variable)) and symbol.base_name == base_name:
            return "integral" if is_op(binder, "integral") else "sum"
    return "integral" if base_name in PARAMETER_BASE_NAMES else "sum"


def build_average(variables: list[Expr], body: Expr, scope: LocalContext) -> Expr:
    """Return `body` summed or integrated over all values of each of `variables`.

    An undeclared variable is integrated if the problem has an integral or an `h(X)`, and no sum over all values.
    """
    has_sums = any(as_binder(node).domain == UNSPECIFIED_DOMAIN for node in scope.nodes_by_op.get("sum", ()))
    is_differential = any(isinstance(node, Op) and node.variant for node in scope.nodes_by_op.get("entropy", ()))
    default_op_name = "integral" if ("integral" in scope.nodes_by_op or is_differential) and not has_sums else "sum"
    for variable in reversed(variables):
        body = Op(find_declared_operator(variable, scope) or default_op_name, (variable, body, UNSPECIFIED_DOMAIN))
    return body
