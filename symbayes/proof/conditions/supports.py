"""The support of the variable of a posterior density. A formula for the density holds only on it."""

from collections.abc import Iterator

from symbayes.analysis import Context, is_probabilistic
from symbayes.analysis.assumptions import DistributedAs
from symbayes.distributions import find_distribution
from symbayes.expr import (
    CONVERSE_RELATIONS,
    INEQUALITY_OPS,
    INTERVAL_OPS,
    Expr,
    Op,
    Sym,
    is_op,
    make_op,
    rewrite_bottom_up,
    substitute,
)
from symbayes.expr.arithmetic import is_infinite
from symbayes.expr.views import as_binary
from symbayes.proof.conditions.distributions import find_scalar_distribution, iter_assumed_distributions
from symbayes.proof.conditions.ranges import ValueRange
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.simplify.checked import simplify_expr_checked

_RESTRICTION_OPS = (*INEQUALITY_OPS, "in", "not_in", "or", "and", "not")
_CLOSURE_OP_TABLE = {
    "lt": "le",
    "gt": "ge",
    "positive_reals": "nonnegative_reals",
    **dict.fromkeys(INTERVAL_OPS, "interval"),
}


def iter_assumed_bounds(variable: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield the assumptions that restrict `variable` beyond the closure of the support that its distribution has."""
    # `p(x | ...)` may be the density of `X`.
    aliases = (
        (variable, variable.with_base_name(variable.base_name.upper())) if isinstance(variable, Sym) else (variable,)
    )
    aliases = aliases[:1] if any(iter_assumed_distributions(variable, scope)) else aliases
    comparisons = (
        assumption
        for assumption in scope.context.get_assumptions_by_op(*_RESTRICTION_OPS)
        if not is_probabilistic(assumption)
    )
    bounds = [
        assumption
        for assumption in comparisons
        if scope.depends_on(assumption, Op("tuple", aliases)) and not is_op(assumption.args[-1], "reals")
    ]
    unbounded_scope = LocalContext(
        Context(assumption for assumption in scope.context.assumptions if assumption not in bounds), *scope.formulas
    )
    for bound in bounds:
        closure = bound if is_op(bound, "not_in", "not") else rewrite_bottom_up(bound, _build_closure)
        if not any(unbounded_scope.entails(substitute(closure, {variable: alias})) for alias in aliases):
            yield substitute(bound, dict.fromkeys(aliases[1:], variable))


def check_parameter_ranges(scope: LocalContext) -> None:
    """Raise `InvalidStepError` if a random parameter takes a value for which an assumed distribution is undefined."""
    for assumption in scope.context.select_assumptions(DistributedAs):
        distribution = assumption.distribution
        parametric = find_distribution(distribution, scope.shapes)
        for requirement in parametric.requirements if parametric else ():
            parents = scope.get_random_variables(requirement)
            if len(parents) != 1 or not (prior := find_scalar_distribution(parents[0], scope)):
                continue
            parent = parents[0]
            if not is_op(requirement, *INEQUALITY_OPS):
                if is_op(requirement, "in") and as_binary(requirement).left == parent and not prior.is_discrete:
                    raise InvalidStepError("{} needs {}, but {} is continuous", distribution, requirement, parent)
                continue
            value_range = ValueRange(parent, prior.lower, prior.upper, prior.is_discrete)
            point = value_range.find_counterexample(_build_closure(requirement), scope)
            if point is not None and not any(iter_assumed_bounds(parent, scope)):
                message = "{} needs {}, but the distribution of {} allows {}"
                raise InvalidStepError(message, distribution, requirement, parent, simplify_expr_checked(point))


def _build_closure(node: Expr) -> Expr:
    return (
        Op(_CLOSURE_OP_TABLE[node.name], node.args) if isinstance(node, Op) and node.name in _CLOSURE_OP_TABLE else node
    )


def iter_support_bounds(density: Expr, variable: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield the inequalities on `variable` outside which the named `density` is 0."""
    point, distribution_expr = density.args
    parametric = find_distribution(distribution_expr, scope.shapes)
    if parametric is None or not isinstance(support := parametric.support, Op) or not support.args:
        return
    (lower_relation, upper_relation), (lower, upper) = (
        INTERVAL_OPS.get(support.name, INTERVAL_OPS["interval"]),
        support.args,
    )
    for inequality in (
        make_op(CONVERSE_RELATIONS[lower_relation], lower, point),
        make_op(upper_relation, point, upper),
    ):
        if not any(map(is_infinite, inequality.args)) and scope.depends_on(inequality, variable):
            yield inequality
