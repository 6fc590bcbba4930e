"""Exact probabilities for variables whose probability table the assumptions list, as in `P(D = 1) = 1/6, ...`."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import product
from typing import Any, NamedTuple

from symbayes import prover
from symbayes.analysis import Context
from symbayes.analysis.assumptions import Independence
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    Expr,
    Op,
    Sym,
    add,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_number,
    make_op,
    mul,
    substitute,
)
from symbayes.expr.budget import Budget
from symbayes.expr.views import as_binary

MAX_VISITED_OPERANDS = 1_500_000
"""The maximum number of operands that one enumeration may visit."""
_BUDGET_MESSAGE = "there are too many outcomes to count, even one variable at a time: use fewer variables or values"
_MAX_ENUMERATED_VALUES = 1000
_MAX_POWER_BITS = 100_000

OutcomeValue = int | Fraction | str
"""A number, a label such as `head`, or a truth value."""


class ProbabilityTable(NamedTuple):
    """Every joint outcome of `variables`, with its probability as the assumptions state it."""

    variables: tuple[Expr, ...]
    rows: dict[tuple[OutcomeValue, ...], Expr]


@dataclass(eq=False, slots=True)
class _Residual:
    """A partially evaluated formula. Instances are interned, so identity is equality."""

    op_name: str
    operands: tuple[Any, ...]


class _NotEnumerableError(Exception):
    """The formula is not a function of the listed variables alone."""


def _evaluate_power(base: Fraction, exponent: Fraction) -> Fraction:
    if (
        exponent % 1
        or abs(exponent) * max(base.numerator.bit_length(), base.denominator.bit_length()) > _MAX_POWER_BITS
    ):
        raise _NotEnumerableError
    return Fraction(base) ** int(exponent)


_AC_OPERATIONS: dict[str, Callable[[Any, Any], OutcomeValue]] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": max,
    "min": min,
    "and": min,
    "or": max,
}
"""The associative and commutative operations, whose constant operands are folded into one value.

Folding limits the number of states for a formula such as the sum of 20 dice.
"""
_GENERIC_OPERATIONS: dict[str, Callable[..., OutcomeValue]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "in": lambda member, *items: member in items,
}
_NUMERIC_OPERATIONS: dict[str, Callable[..., OutcomeValue]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "neg", "abs", "mod")},
    "not": operator.not_,
    "indicator": int,
    "div": Fraction,
    "pow": _evaluate_power,
    "floor": math.floor,
    "ceil": math.ceil,
}
_UNROLLED_OP_TABLE = {"sum": "add", "prod": "mul", "max_over": "max", "min_over": "min", "union_over": "or"}
_UNROLLED_OP_TABLE["intersection_over"] = "and"


def parse_literal(expr: Expr) -> OutcomeValue | None:
    """Return the number or text label that `expr` denotes, or `None`."""
    if isinstance(expr, Sym) and expr.font == "text":
        return expr.base_name
    value = get_rational(expr)
    return value if value is None or value.denominator != 1 else int(value)


def make_literal(value: OutcomeValue) -> Expr:
    return (
        Sym(value, "text")
        if isinstance(value, str)
        else make_number(value if isinstance(value, Fraction) else int(value))
    )


def _unroll_range(variable: Expr, body: Expr, values: Expr) -> list[Expr] | None:
    """Return `body` at each value of `variable`, or `None` unless `values` is a short range with integer bounds."""
    lower, upper = map(parse_literal, values.args) if is_op(values, "range") else (None, None)
    if not (isinstance(lower, int) and isinstance(upper, int) and 0 <= upper - lower < _MAX_ENUMERATED_VALUES):
        return None
    return [substitute(body, {variable: make_number(index)}) for index in range(lower, upper + 1)]


def _expand_sequences(items: Sequence[Expr]) -> list[Expr]:
    return [
        element for item in items for element in (_unroll_range(*item.args) if is_op(item, "seq") else None) or [item]
    ]


def _iter_assumed_rows(assumption: Expr) -> Iterator[tuple[dict[Expr, OutcomeValue], Expr]]:
    match assumption:
        case Op("for", (statement, Op("in", (index, values)), *other_conditions)):
            for instance in (
                _unroll_range(
                    index, make_op("for", statement, *other_conditions) if other_conditions else statement, values
                )
                or ()
            ):
                yield from _iter_assumed_rows(instance)
        case Op("eq", (Op("prob", (Sym("P"), Op(_, items), conditions)), weight)) if conditions == EMPTY_CONJUNCTION:
            pairs = [
                (as_binary(item).left, parse_literal(as_binary(item).right)) for item in items if is_op(item, "eq")
            ]
            outcome = {variable: value for variable, value in pairs if is_variable(variable) and value is not None}
            if outcome and len(outcome) == len(items):
                yield outcome, weight


@lru_cache(maxsize=32)
def collect_tables(context: Context) -> dict[Expr, ProbabilityTable]:
    """Return, for each variable, the normalized table that contains it and has the most variables."""
    tables: dict[frozenset[Expr], ProbabilityTable] = {}
    for outcome, weight in (row for assumption in context.assumptions for row in _iter_assumed_rows(assumption)):
        variables, rows = tables.setdefault(frozenset(outcome), ProbabilityTable(tuple(outcome), {}))
        rows.setdefault(tuple(outcome[variable] for variable in variables), weight)
    normalized_tables = [table for table in tables.values() if is_normalized(list(table.rows.values()))]
    return {
        table_variable: table
        for table in sorted(normalized_tables, key=lambda candidate: len(candidate.variables))
        for table_variable in table.variables
    }


def is_normalized(weights: Sequence[Expr]) -> bool:
    """Return whether `weights` sum to 1 and no numeric weight is negative."""
    numbers = [_parse_weight(weight) for weight in weights]
    if any(value is not None and value < 0 for value in numbers):
        return False
    return prover.are_equal(add(*weights), ONE) if None in numbers else sum(filter(None, numbers)) == 1


def _parse_weight(weight: Expr) -> Fraction | None:
    factors = [get_rational(factor) for factor in weight.args] if is_op(weight, "mul") else [get_rational(weight)]
    return None if None in factors else math.prod((factor or Fraction(0) for factor in factors), start=Fraction(1))


class FiniteEnumerator:
    """Evaluates a number or an event over the outcomes of independent probability tables."""

    def __init__(self, formula: Expr, context: Context) -> None:
        self._tables_by_variable = collect_tables(context)
        self._budget = Budget(MAX_VISITED_OPERANDS, _BUDGET_MESSAGE)
        self._residuals: dict[tuple[str, tuple[Any, ...]], _Residual] = {}
        self.tables: list[ProbabilityTable] = []
        self.variables: list[Expr] = []
        self._formula = self._compile_node(context.expand_definitions(formula))
        if not self.tables or not _are_independent(self.tables, context):
            raise _NotEnumerableError

    @classmethod
    def from_expr(cls, formula: Expr, context: Context) -> FiniteEnumerator | None:
        """Return an enumerator for `formula`, or `None` unless the tables of `context` determine its distribution."""
        try:
            return cls(formula, context) if collect_tables(context) else None
        except _NotEnumerableError:
            return None

    def compute_distribution(self) -> dict[OutcomeValue, Expr] | None:
        """Return the probability of each value, or `None` if an outcome leaves the formula undefined."""
        symbolic_indices: dict[Expr, int] = {}
        states: dict[tuple[Any, tuple[int, ...]], Fraction] = {(self._formula, ()): Fraction(1)}
        try:
            for table in self.tables:
                previous_states, states = states, defaultdict(Fraction)
                for outcome, weight in table.rows.items():
                    values, numeric_weight = self._map_values_by_index(table.variables, outcome), _parse_weight(weight)
                    cache: dict[_Residual, Any] = {}
                    weight_indices = (
                        ()
                        if numeric_weight is not None
                        else (symbolic_indices.setdefault(weight, len(symbolic_indices)),)
                    )
                    for (residual, factors), mass in previous_states.items() if numeric_weight != 0 else ():
                        states[
                            self._substitute_values(residual, values, cache), tuple(sorted(factors + weight_indices))
                        ] += mass * (numeric_weight or 1)
        except _NotEnumerableError:
            return None
        terms: dict[OutcomeValue, list[Expr]] = defaultdict(list)
        for (value, factors), mass in sorted(states.items(), key=lambda state: state[0][1]):
            weight_exponents = (
                (weight, factors.count(weight_index))
                for weight, weight_index in symbolic_indices.items()
                if weight_index in factors
            )
            powers = [weight if exponent == 1 else weight**exponent for weight, exponent in weight_exponents]
            terms[value].append(mul(*([] if mass == 1 else [make_number(mass)]), *powers))
        return {value: add(*summands) for value, summands in terms.items()}

    def list_outcomes(self, max_count: int) -> list[Expr] | None:
        """Return the outcomes in the event, or `None` if the tables are large or there are over `max_count`."""
        if math.prod(len(table.rows) for table in self.tables) > _MAX_ENUMERATED_VALUES:
            return None
        variables = [table_variable for table in self.tables for table_variable in table.variables]
        events: list[Expr] = []
        for rows in product(*(table.rows for table in self.tables)):
            outcome = [value for row in rows for value in row]
            try:
                if self._substitute_values(self._formula, self._map_values_by_index(variables, outcome), {}):
                    events.append(
                        make_conjunction(
                            *(
                                variable.equals(make_literal(outcome_value))
                                for variable, outcome_value in zip(variables, outcome, strict=True)
                            )
                        )
                    )
            except _NotEnumerableError:
                return None
        return events if len(events) <= max_count else None

    def _map_values_by_index(
        self, variables: Sequence[Expr], outcome: Sequence[OutcomeValue]
    ) -> dict[int, OutcomeValue]:
        pairs = zip(variables, outcome, strict=True)
        return {self.variables.index(variable): value for variable, value in pairs if variable in self.variables}

    def _compile_node(self, node: Expr) -> Any:
        if table := self._tables_by_variable.get(node):
            if node not in self.variables:
                self.variables.append(node)
            if not any(table is registered_table for registered_table in self.tables):
                if any(
                    name in registered_table.variables for registered_table in self.tables for name in table.variables
                ):
                    raise _NotEnumerableError
                self.tables.append(table)
            return self._intern_residual("variable", self.variables.index(node))
        if (value := parse_literal(node)) is not None:
            return value
        match node:
            case Op("in", (member, Op("set", items))):
                return self._apply_operator(
                    "in", [self._compile_node(item) for item in (member, *_expand_sequences(items))]
                )
            case Op("in", (member, Op("range", (lower, upper)))):
                return self._compile_node(
                    make_conjunction(lower <= member, member <= upper, member.equals(make_op("floor", member)))
                )
            case Op("not_in", args):
                return self._compile_node(~Op("in", args))
            case Op(name, (variable, body, values)) if name in _UNROLLED_OP_TABLE:
                return self._compile_node(
                    Op(_UNROLLED_OP_TABLE[name], tuple(_unroll_range(variable, body, values) or ()))
                )
            case Op("and" | "or" | "not", items) if any(map(is_variable, items)):
                # In a probability, a variable by itself denotes its value, which is not an event.
                raise _NotEnumerableError
            case Op(name, args) if (
                args and name != "in" and name in (*_AC_OPERATIONS, *_GENERIC_OPERATIONS, *_NUMERIC_OPERATIONS)
            ):
                return self._apply_operator(name, [self._compile_node(arg) for arg in _expand_sequences(args)])
        raise _NotEnumerableError

    def _substitute_values(self, residual: Any, values: Mapping[int, OutcomeValue], cache: dict[_Residual, Any]) -> Any:
        """Return `residual` with `values` substituted by variable index. `cache` holds earlier results for `values`."""
        if type(residual) is not _Residual:
            return residual
        if residual.op_name == "variable":
            return values.get(residual.operands[0], residual)
        if residual not in cache:
            self._budget.consume_cost(len(residual.operands))
            cache[residual] = self._apply_operator(
                residual.op_name, [self._substitute_values(operand, values, cache) for operand in residual.operands]
            )
        return cache[residual]

    def _apply_operator(self, op_name: str, args: Sequence[Any]) -> Any:
        if op_name in _AC_OPERATIONS:
            args = [
                element
                for operand in args
                for element in (operand.operands if _is_partially_folded(operand, op_name) else (operand,))
            ]
        constants = [operand for operand in args if type(operand) is not _Residual]
        if op_name not in _GENERIC_OPERATIONS and any(type(operand) is str for operand in constants):
            raise _NotEnumerableError
        if op_name in _AC_OPERATIONS and constants:
            value, residuals = (
                reduce(_AC_OPERATIONS[op_name], constants),
                [operand for operand in args if type(operand) is _Residual],
            )
            if not residuals or (op_name, value) in (("and", False), ("or", True)):
                return value
            # Keep the residual operands in one node, so that all partial sums share it.
            return self._intern_residual(
                op_name, value, self._intern_residual(op_name, *residuals) if residuals[1:] else residuals[0]
            )
        if len(constants) < len(args):
            return self._intern_residual(op_name, *args)
        try:
            return (_GENERIC_OPERATIONS.get(op_name) or _NUMERIC_OPERATIONS[op_name])(*args)
        except ZeroDivisionError:
            raise _NotEnumerableError from None

    def _intern_residual(self, op_name: str, *operands: Any) -> _Residual:
        if (residual := self._residuals.get((op_name, operands))) is None:
            residual = self._residuals[op_name, operands] = _Residual(op_name, operands)
        return residual


def _is_partially_folded(operand: Any, op_name: str) -> bool:
    return type(operand) is _Residual and operand.op_name == op_name and type(operand.operands[0]) is not _Residual


def _are_independent(tables: Sequence[ProbabilityTable], context: Context) -> bool:
    """Return whether the assumed independences recursively split `tables` into single tables."""
    splits = []
    for independence in context.select_assumptions(Independence, includes_quantified=False):
        if independence.op_name != "pairwise_independent" and not independence.is_conditional:
            sides = [set(_expand_sequences(side.args)) for side in independence.sides]
            splits.append(sides if independence.op_name == "perp" else [{item} for item in sides[0]])

    def are_separated(groups: list[set[Expr]]) -> bool:
        for sides in splits if len(groups) > 1 else ():
            subgroups = [[group for group in groups if group <= side] for side in sides]
            if sum(map(len, subgroups)) == len(groups) > max(map(len, subgroups)):
                return all(map(are_separated, subgroups))
        return len(groups) < 2

    return are_separated([set(table.variables) for table in tables])
