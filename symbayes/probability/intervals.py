"""Conversion of an event about one variable to disjoint intervals of its values."""

from typing import NamedTuple

from symbayes.expr import (
    CONVERSE_RELATIONS,
    INFINITY,
    NEGATED_RELATIONS,
    ONE,
    Expr,
    Op,
    SymbayesError,
    add,
    get_free_variables,
    make_conjunction,
    make_op,
    mul,
)
from symbayes.numeric.rewrites import expand_membership
from symbayes.probability.conversion import decide_statement, simplify_exact_expr


class Interval(NamedTuple):
    """A closed interval. The bounds are integers for a discrete variable, and otherwise have probability 0."""

    lower: Expr = -INFINITY
    upper: Expr = INFINITY


class IntervalSolver:
    """Solves events for `variable`."""

    def __init__(self, variable: Expr, is_discrete: bool) -> None:
        self.variable, self.is_discrete = variable, is_discrete
        self._integrality = variable.equals(make_op("floor", variable))

    def solve_event(self, event: Expr) -> list[Interval]:
        """Return the disjoint intervals on which `event` holds. Raise an error if it is not a combination of bounds."""
        match event:
            case Op("and" | "chain" | "all", parts):
                intervals = [Interval()]
                for part in map(self.solve_event, parts):
                    intervals = [
                        overlap
                        for interval in intervals
                        for constraint in part
                        for overlap in intersect_intervals(interval, constraint)
                    ]
                return intervals
            case Op("or", ()):
                return []
            case Op("or", (first_operand, *other_operands)):
                return self.solve_event(first_operand) + self.solve_event(
                    make_conjunction(~first_operand, make_op("or", *other_operands))
                )
            case Op("not", (operand,)):
                return self.solve_event(self._negate_event(operand))
            case Op("in" | "not_in" as name, (member, domain)):
                comparisons = self._expand_membership(member, domain)
                return self.solve_event(comparisons if name == "in" else ~comparisons)
            case Op("eq" | "ne" as name, sides) if self.is_discrete and sides == self._integrality.args:
                return [Interval()] if name == "eq" else []
            case Op("ne", (left, right)):
                return self.solve_event(make_op("lt", left, right)) + self.solve_event(make_op("gt", left, right))
            case Op(name, (left, right)) if name in NEGATED_RELATIONS and self._contains_variable(
                left
            ) != self._contains_variable(right):
                return self._isolate_variable(
                    *((left, name, right) if self._contains_variable(left) else (right, CONVERSE_RELATIONS[name], left))
                )
        raise self._build_error(event)

    def _contains_variable(self, expr: Expr) -> bool:
        return self.variable in get_free_variables(expr)

    def _build_error(self, event: Expr) -> SymbayesError:
        return SymbayesError(f"{event} is not a combination of bounds on {self.variable}, such as a < {self.variable}")

    def _negate_event(self, event: Expr) -> Expr:
        match event:
            case Op("not", (operand,)):
                return operand
            case Op("and" | "chain" | "all" | "or" as name, parts):
                return make_op("and" if name == "or" else "or", *(~part for part in parts))
            case Op("in" | "not_in" as name, sides):
                return ~self._expand_membership(*sides) if name == "in" else self._expand_membership(*sides)
            case Op(name, sides) if name in NEGATED_RELATIONS:
                return make_op(NEGATED_RELATIONS[name], *sides)
        raise self._build_error(event)

    def _expand_membership(self, member: Expr, domain: Expr) -> Expr:
        if (comparisons := expand_membership(member, domain)) is None:
            raise self._build_error(make_op("in", member, domain))
        return comparisons

    def _isolate_variable(self, side: Expr, relation: str, bound: Expr) -> list[Interval]:
        """Solve `side relation bound` by inverting the operations on the variable, outermost first."""
        varying_operands = [part for part in side.args if self._contains_variable(part)]
        constants = [part for part in side.args if not self._contains_variable(part)]
        match side:
            case _ if side == self.variable:
                return self._solve_bound(relation, bound)
            case Op("add") if len(varying_operands) == 1:
                return self._isolate_variable(varying_operands[0], relation, bound - add(*constants))
            case Op("neg", (operand,)):
                return self._isolate_variable(operand, CONVERSE_RELATIONS[relation], -bound)
            case Op("mul" | "div" as name, (first_operand, *_)) if len(varying_operands) == 1 and (
                name == "mul" or varying_operands == [first_operand]
            ):
                scale = mul(*constants)
                if (is_positive := decide_statement(make_op("gt", scale, 0))) or decide_statement(
                    make_op("lt", scale, 0)
                ):
                    bound = bound / scale if name == "mul" else bound * scale
                    return self._isolate_variable(
                        varying_operands[0], relation if is_positive else CONVERSE_RELATIONS[relation], bound
                    )
            case Op("abs", (operand,)):
                sides = (make_op(relation, operand, bound), make_op(relation, -operand, bound))
                if relation == "eq":
                    return self.solve_event(
                        make_op(
                            "or",
                            make_conjunction(make_op("ge", operand, 0), sides[0]),
                            make_conjunction(make_op("lt", operand, 0), sides[1]),
                        )
                    )
                return self.solve_event(make_op("and" if relation in ("lt", "le") else "or", *sides))
        raise self._build_error(make_op(relation, side, bound))

    def _solve_bound(self, relation: str, bound: Expr) -> list[Interval]:
        if bound in (INFINITY, -INFINITY):
            return [Interval()] if relation in (("lt", "le") if bound == INFINITY else ("gt", "ge")) else []
        if relation == "eq":
            return self.solve_event(
                make_conjunction(make_op("ge", self.variable, bound), make_op("le", self.variable, bound))
            )
        if self.is_discrete:
            rounded_bound = make_op("floor" if relation in ("le", "gt") else "ceil", bound)
            bound = {"lt": rounded_bound - ONE, "gt": rounded_bound + ONE}.get(relation, rounded_bound)
        return [
            Interval(upper=simplify_exact_expr(bound))
            if relation in ("lt", "le")
            else Interval(simplify_exact_expr(bound))
        ]


def intersect_intervals(left: Interval, right: Interval) -> list[Interval]:
    """Return a list with the intersection of `left` and `right`, or an empty list if that is provably empty.

    With symbolic bounds, the returned interval may still be empty.
    """
    overlap = Interval(
        _select_extremum("max", left.lower, right.lower), _select_extremum("min", left.upper, right.upper)
    )
    is_bounded = overlap.lower != -INFINITY and overlap.upper != INFINITY
    return [] if is_bounded and decide_statement(make_op("le", *overlap)) is False else [overlap]


def _select_extremum(name: str, left: Expr, right: Expr) -> Expr:
    if (infinite_bound := -INFINITY if name == "max" else INFINITY) in (left, right):
        return right if left == infinite_bound else left
    relation = "ge" if name == "max" else "le"
    if decide_statement(make_op(relation, left, right)):
        return left
    return right if decide_statement(make_op(relation, right, left)) else make_op(name, left, right)
