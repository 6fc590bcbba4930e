"""The bounds of a sum or an integral, and the bounds that events put on a variable."""

from collections.abc import Sequence
from typing import NamedTuple

from symbayes import prover
from symbayes.expr import (
    CONVERSE_RELATIONS,
    INEQUALITY_OPS,
    INTERVAL_OPS,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    get_free_variables,
    get_rational,
    is_op,
    make_op,
    substitute,
)
from symbayes.expr.arithmetic import is_infinite
from symbayes.expr.views import as_binary, as_bounds
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.simplify.checked import combine_fractions_checked

_MAX_SCANNED_INTEGERS = 12


class BoundedBinder(NamedTuple):
    """The fields of a sum, an integral or an evaluation bar with explicit bounds."""

    variable: Expr
    body: Expr
    lower: Expr
    upper: Expr


def match_bounded_binder(expr: Expr, op_name: str, scope: LocalContext) -> BoundedBinder | None:
    """Return the fields of `expr`, or `None` unless it is a bounded `op_name` with a body explicit in its variable."""
    match expr:
        case Op(expr_op_name, (Sym() as variable, body, Op(domain, (lower, upper)))) if expr_op_name == op_name:
            if domain == ("range" if op_name == "sum" else "interval") and scope.is_explicit_in(body, variable):
                return BoundedBinder(variable, body, lower, upper)
    return None


class ValueRange(NamedTuple):
    """The values of a bound or random variable: the integers or the reals from `lower` to `upper`."""

    variable: Expr
    lower: Expr
    upper: Expr
    is_discrete: bool

    def contains_point(self, point: Expr, scope: LocalContext) -> bool:
        """Return whether the assumptions entail that `point` is one of the values."""
        is_between = scope.is_at_most(self.lower, point) and scope.is_at_most(point, self.upper)
        return is_between and (not self.is_discrete or scope.entails(make_op("in", point, make_op("integers"))))

    def find_counterexample(self, comparison: Expr, scope: LocalContext) -> Expr | None:
        """Return a value at which `comparison` is false, or `None`. Only the bounds, the root and sample points are
        tested.
        """
        root = find_root(as_binary(comparison).left - as_binary(comparison).right, self.variable, scope)
        points = (self.lower, self.upper, *(() if root is None else (root, root - ONE, root + ONE)))
        if not self.is_discrete and not any(map(is_infinite, points[:2])):
            points += tuple(self.lower + (self.upper - self.lower) * quarter / 4 for quarter in (1, 2, 3))
        if self.is_discrete and root is None and get_free_variables(comparison) == [self.variable]:
            points += tuple(self.lower + offset for offset in range(1, _MAX_SCANNED_INTEGERS))
        attained_points = (point for point in points if not is_infinite(point) and self.contains_point(point, scope))
        return next(
            (
                point
                for point in attained_points
                if scope.entails_negation(substitute(comparison, {self.variable: point}))
            ),
            None,
        )

    def assume_membership(self, scope: LocalContext) -> LocalContext:
        """Return `scope` with the assumption that `variable` is in this range, or in its interior if the range is
        continuous.
        """
        domain = make_op("range" if self.is_discrete else "open_interval", self.lower, self.upper)
        return scope.enter_operand(make_op("sum", self.variable, ZERO, domain), 1)


def find_binder_range(binder: Expr, scope: LocalContext) -> ValueRange | None:
    """Return the values of the variable of `binder`, or `None` if it has no bounds that are known to be in order."""
    variable, _, domain, *_ = binder.args
    if is_op(domain, "range"):
        return ValueRange(variable, as_bounds(domain).lower, as_bounds(domain).upper, is_discrete=True)
    for lower, upper in (domain.args, domain.args[::-1]) if is_op(domain, "interval") else ():
        if scope.is_at_most(lower, upper):
            return ValueRange(variable, lower, upper, is_discrete=False)
    return None


def find_root(expr: Expr, variable: Expr, scope: LocalContext) -> Expr | None:
    """Return the only value of `variable` at which `expr` is 0, if `expr` is linear with a nonzero coefficient."""
    intercept = substitute(expr, {variable: ZERO})
    coefficient = substitute(expr, {variable: ONE}) - intercept
    if not prover.are_equal(expr, coefficient * variable + intercept) or not scope.entails(
        make_op("ne", coefficient, ZERO)
    ):
        return None
    return combine_fractions_checked(-intercept / coefficient)


def count_integers(lower: Expr, upper: Expr) -> int | None:
    """Return the number of integers from `lower` to `upper`, or `None` unless both are integer literals."""
    lower_value, upper_value = get_rational(lower), get_rational(upper)
    return (
        None
        if lower_value is None or upper_value is None or lower_value % 1 or upper_value % 1
        else max(int(upper_value - lower_value) + 1, 0)
    )


def parse_bounds(events: Sequence[Expr], variable: Expr) -> list[tuple[str, Expr]] | None:
    """Return `events` as bounds on `variable`, such as `("le", 3)`, or `None` if one has another form."""
    comparisons: list[tuple[str, Expr]] = []
    for event in events:
        match event:
            case Op("in", (member, Op(kind, endpoints))) if member == variable and kind in INTERVAL_OPS:
                comparisons += [
                    pair for pair in zip(INTERVAL_OPS[kind], endpoints, strict=True) if not is_infinite(pair[1])
                ]
            case Op("lt" | "le" as relation, (Op("abs", (difference,)), radius)) if center := _find_center(
                difference, variable
            ):
                comparisons += [(CONVERSE_RELATIONS[relation], center - radius), (relation, center + radius)]
            case Op(relation, (left, right)) if relation in (*INEQUALITY_OPS, "eq") and variable in (left, right):
                comparisons.append((relation, right) if left == variable else (CONVERSE_RELATIONS[relation], left))
            case _:
                return None
    return None if any(variable in get_free_variables(bound) for _, bound in comparisons) else comparisons


def _find_center(difference: Expr, variable: Expr) -> Expr | None:
    match difference:
        case Op("add", (minuend, Op("neg", (center,)))) if minuend == variable:
            return center
    return ZERO if difference == variable else None
