"""Evaluate one relation in one model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from flint import arb, fmpq

from symbayes.analysis import make_sign_variants
from symbayes.expr import (
    DISTRIBUTION_OPS,
    Expr,
    Sym,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    substitute,
)
from symbayes.expr.views import as_binder, as_indexed
from symbayes.model_finder.errors import (
    DivergenceError,
    ImpreciseError,
    MissingOutcomeError,
    NoValueError,
    TieError,
    UndecidedError,
    UndefinedError,
)
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.search.relations import Relation, is_infinity
from symbayes.model_finder.search.rounding import is_rounded_to_numeral, list_rounding_units
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_magnitude
from symbayes.model_finder.semantics.model import OUTCOME_KEY, Model, VariableKey
from symbayes.model_finder.semantics.operators.statements import is_relation_true
from symbayes.model_finder.semantics.scalars import (
    SCALAR_TYPES,
    Value,
    compute_difference,
    get_sign,
    is_infinite,
    is_zero,
    to_real,
)
from symbayes.model_finder.semantics.sets import SET_TYPES, are_equal_values

_UNSUPPORTED_OP_REASONS = {
    "assign": "an assignment has no truth value; write an equation with =",
    "much_less": "`≪` has no formal definition; write an inequality or a limit",
    "much_greater": "`≫` has no formal definition; write an inequality or a limit",
    "tends": "the arrow has no limit variable; write the limit with lim",
    "unclear": "`const` must be a term or a factor of an equation",
}
NO_VALUE = Sym("undefined", "text")
"""The value shown for a sum, an integral, a limit or a mean that does not exist."""
_MAX_EQUALITY_RADIUS = arb(2) ** -35
"""Overlapping balls count as equal only below this radius, relative to 1 plus their magnitude."""


class Failure(NamedTuple):
    """The two sides in a model in which a relation is false. For `propto` and `const`, also at a second point."""

    model: Model
    left: Value = None
    right: Value = None
    second_point: Failure | None = None
    unequal_sizes: tuple[Expr, Expr] | None = None


class RelationEvaluator:
    """Evaluates relations in `model`. `variables` are those of `propto` and `const`."""

    def __init__(self, model: Model, variables: Sequence[Expr] = ()) -> None:
        self.model, self.variables = model, variables
        self._errors: dict[Expr, NoValueError] = {}
        self._second_evaluators: list[RelationEvaluator] | None = None

    def evaluate_cached_expr(self, expr: Expr) -> Value:
        """Return the value of `expr`. Errors are cached, so an operand shared by two relations is evaluated once."""
        if expr in self._errors:
            raise copy(self._errors[expr])
        try:
            return self.model.evaluate_expr(expr)
        except NoValueError as error:
            self._errors[expr] = copy(error)
            raise

    def find_failure(self, relation: Relation) -> Failure | None:
        """Return the failure of `relation`, or `None` if it holds. Raise `NoValueError` if it has no truth value in
        this model.
        """
        for pair in relation.required_equal_sizes:
            if self.model.evaluate_integer(pair[0]) != self.model.evaluate_integer(pair[1]):
                return Failure(self.model, unequal_sizes=pair)
        if relation.op in _UNSUPPORTED_OP_REASONS:
            raise UndecidedError(_UNSUPPORTED_OP_REASONS[relation.op])
        if self.model.analysis.has_plus_minus:
            sides = dict.fromkeys(
                zip(make_sign_variants(relation.left), make_sign_variants(relation.right), strict=True)
            )
            failures = [self._find_unsigned_failure(relation._replace(left=left, right=right)) for left, right in sides]
            return failures[0] if all(failures) else None
        try:
            return self._find_unsigned_failure(relation)
        except MissingOutcomeError:
            if not (sample_space := self.model.space and self.model.space.find_sample_space(self.model)):
                raise
        models = (self.model.with_values({**self.model.values, OUTCOME_KEY: outcome}) for outcome in sample_space.items)
        return next(
            filter(None, (RelationEvaluator(model, self.variables).find_failure(relation) for model in models)), None
        )

    def _find_unsigned_failure(self, relation: Relation) -> Failure | None:
        if relation.op == "holds":
            return None if self.model.is_true(relation.left) else Failure(self.model)
        if relation.is_up_to_constant:
            return self._find_proportionality_failure(relation)
        left, right = (self._evaluate_side(side) for side in (relation.left, relation.right))
        if left is NO_VALUE or right is NO_VALUE:
            other_value = right if left is NO_VALUE else left
            is_divergent = other_value is NO_VALUE or (is_infinite(other_value) and not _has_infinite_side(relation))
            if is_divergent or relation.op == "ne":
                raise UndefinedError("a side does not converge")
            if not self.model.analysis.is_divergence_failure:
                raise DivergenceError("one side does not converge")
            return Failure(self.model, left, right)
        return None if self._is_relation_satisfied(relation, left, right) else Failure(self.model, left, right)

    def _evaluate_side(self, side: Expr) -> Value:
        """Return the value of `side`, or `NO_VALUE` if it certainly does not converge."""
        try:
            return self.evaluate_cached_expr(side)
        except DivergenceError:
            return NO_VALUE

    def _is_relation_satisfied(self, relation: Relation, left: Value, right: Value) -> bool:
        relation_op = relation.op
        if relation_op in ("lt", "gt", "ne") and type(left) in SCALAR_TYPES and type(right) in SCALAR_TYPES:
            residual = compute_difference(left, right)
            if not is_zero(residual) and not get_sign(residual) and not _can_resolve_tie(self.model):
                raise TieError("the two sides agree to all the digits computed, but may still differ")
        if is_infinite(left) and is_infinite(right) and not _has_infinite_side(relation):
            raise UndefinedError("both sides diverge")
        if relation_op in ("eq", "approx"):
            is_satisfied = self._is_equal_up_to_rounding(relation, left, right)
        else:
            is_satisfied = is_relation_true(self.model, relation_op, left, right)
        has_divergent_side = is_infinite(left) != is_infinite(right) and not _has_infinite_side(relation)
        if has_divergent_side and not is_satisfied and not self.model.analysis.is_divergence_failure:
            raise DivergenceError("one side diverges")
        return is_satisfied

    def _is_equal_up_to_rounding(self, relation: Relation, left: Value, right: Value) -> bool:
        """Return whether the sides are equal. A decimal or percentage equals any value that rounds to it."""
        is_approximate = relation.op == "approx"
        for numeral, numeral_value, other_value in ((relation.right, right, left), (relation.left, left, right)):
            units = list_rounding_units(numeral, is_approximate)
            if (
                units
                and type(numeral_value) is type(other_value) is Matrix
                and len(units) == len(get_entries(other_value))
            ):
                return all(
                    map(
                        is_rounded_to_numeral, get_entries(other_value), get_entries(numeral_value), units, strict=False
                    )
                )
            if units and type(other_value) in SCALAR_TYPES:
                if is_rounded_to_numeral(other_value, numeral_value, units[0]):
                    return True
                if is_approximate and self.model.values and not list_rounding_units(numeral, False):
                    raise UndecidedError("`≈` can be checked only between a number and its rounded value")
                return False
        if _are_sides_equal(left, right):
            return True
        if is_approximate:
            raise UndecidedError("`≈` can be checked only against a rounded numeral; state an error bound instead")
        return False

    def _find_proportionality_failure(self, relation: Relation) -> Failure | None:
        first_point = Failure(
            self.model, self.evaluate_cached_expr(relation.left), self.evaluate_cached_expr(relation.right)
        )
        if not self.variables and type(first_point.left) is Matrix and relation.op == "propto":
            return None if _are_equal_up_to_constant("propto", first_point, first_point) else first_point
        point_count = 0
        for second_point in self._iter_second_points(relation):
            point_count += 1
            if not _are_equal_up_to_constant(relation.op, first_point, second_point):
                return first_point._replace(second_point=second_point)
        if not point_count:
            raise UndefinedError(f"the assumptions allow only one value of {', '.join(map(str, self.variables))}")
        return None

    def _iter_second_points(self, relation: Relation) -> Iterator[Failure]:
        """Yield the two sides in models that differ only in the proportionality variables."""
        keys = [key for variable in self.variables for key in self._list_keys(variable)]
        event = self.variables[0] if self.model.space and len(self.variables) == 1 else None
        is_event = event is not None and is_variable(event) and self.model.get_key(event) not in self.model.values
        if not keys and not is_event:
            raise UndecidedError("the variable of `∝` or `const` cannot be determined")
        points = []
        for evaluator in self._resample_keys(keys) if keys else ():
            # A probability space may contain only the event in the source, and no other of its family.
            with suppress(NoValueError if is_event else UndefinedError):
                points.append(
                    Failure(
                        evaluator.model,
                        evaluator.evaluate_cached_expr(relation.left),
                        evaluator.evaluate_cached_expr(relation.right),
                    )
                )
        yield from points
        if not points and event is not None and is_event:
            sides = (substitute(side, {event: ~event}) for side in (relation.left, relation.right))
            yield Failure(self.model, *map(self.evaluate_cached_expr, sides))

    def _list_keys(self, variable: Expr) -> list[VariableKey]:
        """Return the keys of the sampled values of `variable`: its entries, its members, or else its indices."""
        model, variable_table = self.model, self.model.analysis.variables
        if is_op(variable, "seq"):
            variable = get_base_symbol(as_binder(variable).body) or variable
        if not is_variable(variable):
            return [key for free_variable in get_free_variables(variable) for key in self._list_keys(free_variable)]
        key = model.get_key(variable)
        prefix = (
            array_variable.entry_prefix
            if (array_variable := variable_table.find_array(key))
            else (key[0].unbolded, *key[1:])
        )
        if key in model.values:
            return [key]
        keys = [
            sampled_key
            for sampled_key in model.values
            if sampled_key[: len(prefix)] == prefix or sampled_key[: len(key)] == key
        ]
        return keys or [key for index in as_indexed(variable).indices for key in self._list_keys(index)]

    def _resample_keys(self, keys: Sequence[VariableKey]) -> list[RelationEvaluator]:
        model = self.model
        fixed_values = {key: value for key, value in model.values.items() if key not in keys}
        if self._second_evaluators is None or any(
            fixed_values.keys() - resampled_model.model.values.keys() for resampled_model in self._second_evaluators
        ):
            self._second_evaluators = []
            for attempt in range(8):
                resampled_model = model.with_values(fixed_values, f"{model.seed}/{attempt}")
                resampled_model.profile = model.profile._replace(value_kind="generic", index_position="any")
                try:
                    solve_model(
                        resampled_model,
                        frozen_keys=fixed_values,
                        is_space_valid=all(key[0] in model.analysis.domains.indices for key in keys),
                    )
                    points = [resampled_model.analysis.variables.get_value(resampled_model, key) for key in keys]
                except UndefinedError, ImpreciseError:
                    continue
                resampled_model.seed = model.seed
                if not all(are_equal_values(point, model.values[key]) for point, key in zip(points, keys, strict=True)):
                    self._second_evaluators.append(RelationEvaluator(resampled_model))
                if len(self._second_evaluators) == 2:
                    break
        return self._second_evaluators


def _can_resolve_tie(model: Model) -> bool:
    """Return whether the validator can distinguish a tie from a small difference by raising the precision."""
    return not model.is_estimated and not model.analysis.has_op(*DISTRIBUTION_OPS)


def _has_infinite_side(relation: Relation) -> bool:
    return is_infinity(relation.left) or is_infinity(relation.right)


def _are_sides_equal(left: Value, right: Value) -> bool:
    if type(left) in (*SET_TYPES, bool) or type(right) in (*SET_TYPES, bool):
        return are_equal_values(left, right)
    if type(left) is type(right) is fmpq:
        return bool(left == right)
    if is_infinite(left) or is_infinite(right):
        return type(left) is type(right) and is_zero(compute_difference(left, right))
    residuals = [to_real(residual) for residual in get_entries(left - right)]
    if any(residual > 0 or residual < 0 for residual in residuals):
        return False
    radii = [residual.rad() for residual in residuals if type(residual) is arb]
    if radii and not (
        get_magnitude(left).is_finite() and sum(radii) < _MAX_EQUALITY_RADIUS * (1 + get_magnitude(left))
    ):
        raise ImpreciseError("the sides could not be computed with enough precision")
    return True


def _are_equal_up_to_constant(relation_op: str, first_point: Failure, second_point: Failure) -> bool:
    if relation_op == "const":
        return _are_sides_equal(first_point.left + second_point.right, second_point.left + first_point.right)
    left, right = (
        get_entries(first_point.left) + get_entries(second_point.left),
        get_entries(first_point.right) + get_entries(second_point.right),
    )
    if len(left) != len(right):
        raise UndecidedError("the sides of `∝` have different shapes")
    pivot = next((index for index, entry in enumerate(right) if get_sign(entry)), None)
    if pivot is None or not any(map(get_sign, left)):
        raise UndefinedError("a side of `∝` is zero")
    return all(_are_sides_equal(a * right[pivot], b * left[pivot]) for a, b in zip(left, right, strict=True))
