"""Detect objectives with no optimum, and the boundary points that a stationarity condition does not cover."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from symbayes import prover
from symbayes.expr import (
    INFINITY,
    INTERVAL_OPS,
    ZERO,
    Expr,
    Op,
    Sym,
    get_operands,
    get_rational,
    is_op,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import is_infinite
from symbayes.expr.views import as_binary, as_binder, as_power, get_operand
from symbayes.proof.conditions.convexity import find_interior, iter_domain_constraints
from symbayes.proof.conditions.ranges import find_root
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.rules.optimality import get_constraints
from symbayes.prover import LimitPoint
from symbayes.simplify.checked import combine_fractions_checked, find_limit, find_poles

_MAX_DIAGONAL_VARIABLES = 4
_CURVE_PARAMETER = Sym("t", mark="#")
"""The symbol that replaces the varying variable, so that no assumption about that variable applies along the curve."""
_SIGNS_BY_RELATION = {"lt": (-1,), "gt": (1,), "ne": (-1, 1), "eq": (0,)}


def find_unattained_limit(optimum: Op, scope: LocalContext, original_scope: LocalContext) -> Expr | None:
    """Return a limit such as `x → ∞` in which the objective of `optimum` is better than at any point, or `None`.

    The domain in `scope` is open. The domain in `original_scope` includes the boundary, where the limit may be
    attained.
    """
    binder, expand_definitions = as_binder(optimum), scope.context.expand_definitions
    unknowns = get_operands(binder.variable, "tuple")
    objective = expand_definitions(binder.body if optimum.name == "argmax" else -binder.body)
    constraints = list(map(expand_definitions, get_constraints(optimum)))
    inequalities = (
        inequality
        for expr in iter_domain_constraints(binder.variable, scope)
        for inequality in find_interior(expr) or [expr]
    )
    restrictions = [*map(expand_definitions, inequalities), *constraints]
    variables = [expr for expr in unknowns if isinstance(expr, Sym) and scope.is_scalar(expr)]
    full_domain_scope = original_scope if any(iter_boundary_equations(optimum, original_scope)) else scope
    for variable, curve in _iter_curves(variables, constraints, scope):
        values = {
            curve_variable: substitute(expr, {variable: _CURVE_PARAMETER})
            for curve_variable, expr in {variable: variable, **curve}.items()
        }
        affected_restrictions = (
            expr for expr in restrictions if any(scope.varies_with(expr, curve_variable) for curve_variable in values)
        )
        body, *bounds = (substitute(expr, values) for expr in (objective, *affected_restrictions))
        if any(scope.varies_with(expr, curve_variable) for expr in (body, *bounds) for curve_variable in values):
            continue  # The dependence is implicit, so the substitution missed it.
        for limit_point in _iter_limit_points(body, bounds, scope):
            if not all(_holds_in_limit(expr, limit_point, scope) for expr in bounds):
                continue
            limit = find_limit(body, limit_point, scope.facts)
            if limit == INFINITY or (limit and _is_strict_bound(limit, objective, full_domain_scope)):
                limit_statement = make_op("tends", variable, limit_point.point)
                return (
                    Op(
                        "all",
                        (limit_statement, *(curve_variable.equals(expr) for curve_variable, expr in curve.items())),
                    )
                    if curve
                    else limit_statement
                )
    return None


def _iter_curves(
    variables: Sequence[Expr], constraints: Sequence[Expr], scope: LocalContext
) -> Iterator[tuple[Expr, Mapping[Expr, Expr]]]:
    """Yield a varying variable, with the values of the dependent variables that keep `constraints` true.

    The variables that `constraints` leave free stay fixed, or all vary along a diagonal such as `y = -x`.
    """
    if (solutions := _solve_constraints(variables, constraints, scope)) is None:
        return
    unconstrained_variables = [expr for expr in variables if expr not in solutions]
    yield from ((variable, solutions) for variable in unconstrained_variables)
    if 1 < len(unconstrained_variables) <= _MAX_DIAGONAL_VARIABLES:
        first_variable, *other_variables = unconstrained_variables
        for values in product((first_variable, -first_variable), repeat=len(other_variables)):
            diagonal = dict(zip(other_variables, values, strict=True))
            yield (
                first_variable,
                diagonal
                | {
                    solved_variable: combine_fractions_checked(substitute(expr, diagonal))
                    for solved_variable, expr in solutions.items()
                },
            )


def _solve_constraints(
    variables: Sequence[Expr], constraints: Sequence[Expr], scope: LocalContext
) -> dict[Expr, Expr] | None:
    """Solve each of `constraints` for the last of `variables` in which it is linear, or return `None`."""
    solutions: dict[Expr, Expr] = {}
    for constraint in constraints:
        difference = substitute(as_binary(constraint).left - as_binary(constraint).right, solutions)
        # The roots are only candidates: the caller checks `constraints` along each curve.
        nonzero_scope = scope.add_assumptions(*(make_op("ne", variable, ZERO) for variable in variables))
        roots = (
            {variable: root}
            for variable in reversed(variables)
            if (root := find_root(difference, variable, nonzero_scope))
        )
        if (solution := next(roots, None)) is None:
            return None
        solutions = {
            solved_variable: substitute(value, solution) for solved_variable, value in solutions.items()
        } | solution
    return solutions


def _iter_limit_points(body: Expr, bounds: Sequence[Expr], scope: LocalContext) -> Iterator[LimitPoint]:
    """Yield the infinities, and both sides of each pole of `body` and of each end point that `bounds` give."""
    yield from (LimitPoint(_CURVE_PARAMETER, INFINITY, -1), LimitPoint(_CURVE_PARAMETER, -INFINITY, 1))
    reciprocals = (
        1 / (as_binary(expr).left - as_binary(expr).right) for expr in bounds if is_op(expr, "lt", "gt", "ne")
    )
    roots = (root for expr in (body, *reciprocals) for root in find_poles(expr, _CURVE_PARAMETER, scope.facts))
    yield from (LimitPoint(_CURVE_PARAMETER, root, side) for root in dict.fromkeys(roots) for side in (1, -1))


def _holds_in_limit(restriction: Expr, limit_point: LimitPoint, scope: LocalContext) -> bool:
    match restriction:
        case Op(op_name, (left, right)) if op_name in _SIGNS_BY_RELATION:
            return prover.find_eventual_sign(left - right, limit_point, scope.facts) in _SIGNS_BY_RELATION[op_name]
    return False


def _is_strict_bound(limit: Expr, objective: Expr, scope: LocalContext) -> bool:
    """Return whether `objective` is below `limit` throughout the domain, and so at each stationary point."""
    return not is_infinite(limit) and prover.prove_claim(make_op("lt", objective, limit), scope.facts)


def iter_boundary_equations(optimum: Op, scope: LocalContext) -> Iterator[Expr]:
    """Yield an equation for each part of the boundary that belongs to the domain of `optimum`."""
    variable, objective, *_ = optimum.args
    for restriction in iter_domain_constraints(variable, scope):
        match restriction:
            case Op("le" | "ge", sides):
                yield Op("eq", sides)
            case Op("in", (member, Op("nonnegative_reals"))):
                yield member.equals(ZERO)
            case Op("in", (member, Op(kind, bounds))) if kind in INTERVAL_OPS:
                pairs = zip(INTERVAL_OPS[kind], bounds, strict=True)
                yield from (
                    member.equals(bound)
                    for relation, bound in pairs
                    if relation in ("le", "ge") and not is_infinite(bound)
                )
            case Op("succeq", (matrix, _)):
                yield make_op("det", matrix).equals(ZERO)
    for node in walk(scope.context.expand_definitions(objective)):
        power = get_rational(as_power(node).exponent) if is_op(node, "pow") else None
        is_root = is_op(node, "sqrt") or (power is not None and power > 0 and power % 1)
        if is_root and scope.varies_with(node, variable) and not scope.entails(make_op("gt", get_operand(node), ZERO)):
            yield get_operand(node).equals(ZERO)
