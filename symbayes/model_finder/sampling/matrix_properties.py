"""Construct symmetric, definite, orthogonal and other structured matrices, which random entries never give."""

import random
from collections.abc import Sequence

from flint import fmpq

from symbayes.analysis.assumptions import MatrixOrder, classify_assumption
from symbayes.expr import CONVERSE_RELATIONS, ONE, TWO, ZERO, Expr, Op, Sym, is_op, is_variable
from symbayes.expr.views import split_quantifier
from symbayes.model_finder.semantics.matrices import get_rows, invert_matrix, make_array, make_diagonal, transpose
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, Value
lazy from symbayes.model_finder.semantics.model import Model, VariableKey
lazy from symbayes.model_finder.semantics.variables import ArrayVariable

_DEFINITENESS_BY_OP = {"succ": "positive", "succeq": "nonnegative", "prec": "negative", "preceq": "nonpositive"}


class MatrixProperties:
    """The assumed properties of each array variable. The assumptions are still checked in every model."""

    def __init__(self, assumptions: Sequence[Expr]) -> None:
        self.assumed_properties = [
            pair for assumption in assumptions for pair in _list_properties(assumption) if is_variable(pair[0])
        ]
        self._lower_bounds = {
            order.left: order.right
            for order in map(classify_assumption, assumptions)
            if isinstance(order, MatrixOrder) and not order.quantifier
        }
        self._cache: dict[VariableKey, frozenset[str]] = {}

    def __bool__(self) -> bool:
        return bool(self.assumed_properties)

    @property
    def has_definite_matrix(self) -> bool:
        return any(property_name in _DEFINITENESS_BY_OP.values() for _, property_name in self.assumed_properties)

    @staticmethod
    def is_satisfied_by_construction(model: Model, assumption: Expr) -> bool:
        """Return whether the equation `assumption` holds by construction, or else cannot hold at these sizes."""
        variable_table = model.analysis.variables
        constructed_variables = [
            variable
            for variable, property_name in _list_properties(assumption)
            if property_name != "symmetric" and is_variable(variable)
        ]
        return any(
            model.analysis.shapes.get_rank(variable)
            and variable_table.get_storage_form(variable)[0] not in variable_table.definitions
            for variable in constructed_variables
        )

    def get_offset(self, model: Model, key: VariableKey) -> Value:
        """Return the matrix `B` of an assumption `A ≻ B` about `key`, or zero."""
        return (
            model.evaluate_expr(self._lower_bounds[key[0]])
            if len(key) == 1 and key[0] in self._lower_bounds
            else Q_ZERO
        )

    def get_properties(self, model: Model, parent_array: ArrayVariable) -> frozenset[str]:
        if parent_array.key not in self._cache:
            variable_table = model.analysis.variables
            self._cache[parent_array.key] = frozenset(
                property_name
                for variable, property_name in self.assumed_properties
                if variable_table.get_storage_form(variable)[0] == parent_array.key[0]
                and variable_table.match_pattern(model, variable, parent_array.key) is not None
            )
        return self._cache[parent_array.key]


def _list_properties(assumption: Expr) -> list[tuple[Expr, str]]:
    match split_quantifier(assumption)[0]:
        case Op("symmetric" | "diagonal" | "idempotent" | "orthogonal" as property_name, (variable,)):
            return [(variable, property_name)]
        case Op(relation_op, (left, right)) if relation_op in _DEFINITENESS_BY_OP:
            if _is_zero_expr(left):
                return _list_properties(Op(CONVERSE_RELATIONS[relation_op], (right, left)))
            return [(left, "symmetric"), (right, "symmetric"), (left, _DEFINITENESS_BY_OP[relation_op])]
        case Op("eq", (left, right)):
            return _match_property_equation(left, right) or _match_property_equation(right, left)
    return []


def _is_zero_expr(expr: Expr) -> bool:
    return expr == ZERO or is_op(expr, "zeros")


def _match_property_equation(left: Expr, right: Expr) -> list[tuple[Expr, str]]:
    is_unit = right == ONE or is_op(right, "identity")
    match left:
        case Op("transpose", (variable,)) if right == variable:
            return [(variable, "symmetric")]
        case Op("transpose", (variable,)) if right == variable**-ONE:
            return [(variable, "orthogonal")]
        case Op("mul", (Op("transpose", (variable,)), other_factor) | (other_factor, Op("transpose", (variable,)))) if (
            variable == other_factor
        ):
            return [(variable, "orthogonal")] if is_unit else []
        case Op("norm", (variable, *order)) | Op("pow", (Op("norm", (variable, *order)), _)) if order in ([], [TWO]):
            return (
                [(variable, "orthogonal")]
                if is_unit and not (isinstance(variable, Sym) and variable.is_capital)
                else []
            )
    return [(right, "idempotent")] if left in (right**2, Op("mul", (right, right))) else []


def sample_structured_matrix(
    model: Model, key: VariableKey, properties: frozenset[str], row_count: int, column_count: int
) -> Value | None:
    """Return a generic matrix with `properties`, or `None` if its entries can be sampled independently."""
    rng = model.make_rng(key)
    if row_count != column_count and properties != {"orthogonal"}:
        return None
    model.budget.consume_cost(max(row_count, column_count) ** 3)
    is_degenerate = model.profile.value_kind in ("simple", "edge")
    sign = -1 if properties & {"negative", "nonpositive"} else 1
    if "orthogonal" in properties:
        rotation = _sample_orthogonal_matrix(rng, max(row_count, column_count))
        if properties & {"symmetric", "diagonal"}:
            sign_matrix = make_diagonal([fmpq(rng.choice((1, -1))) for _ in range(row_count)])
            return sign_matrix if "diagonal" in properties else rotation * sign_matrix * transpose(rotation)
        return make_array([row[:column_count] for row in get_rows(rotation)[:row_count]])
    if "idempotent" in properties:
        projection = make_diagonal(
            [Q_ONE if i < rng.randint(1, row_count) else Q_ZERO for i in range(row_count - 1)] + [Q_ZERO]
        )
        basis = (
            _sample_orthogonal_matrix(rng, row_count)
            if "symmetric" in properties
            else _sample_dense_matrix(rng, row_count, row_count)
        )
        return projection if "diagonal" in properties else basis * projection * invert_matrix(basis)
    if properties & set(_DEFINITENESS_BY_OP.values()):
        is_strict = bool(properties & {"positive", "negative"})
        is_near_rank_one = model.profile.value_kind == "thin"
        width = 1 if is_near_rank_one else row_count if is_strict or not is_degenerate else max(row_count - 1, 1)
        factor = _sample_dense_matrix(rng, row_count, width, is_degenerate)
        scale = {"tiny": fmpq(1, 50), "huge": fmpq(20)}.get(model.profile.value_kind, Q_ONE)
        margin = make_diagonal(
            [fmpq(int(is_strict), 1 if is_degenerate else 100 if is_near_rank_one else 3)] * row_count
        )
        return (factor * transpose(factor) + margin) * (scale * sign) + model.analysis.matrix_properties.get_offset(
            model, key
        )
    return None


def _sample_dense_matrix(rng: random.Random, row_count: int, column_count: int, is_simple: bool = False) -> Value:
    radius, denominator = (1, 1) if is_simple else (9, 5)
    return make_array(
        [[fmpq(rng.randint(-radius, radius), denominator) for _ in range(column_count)] for _ in range(row_count)]
    )


def _sample_orthogonal_matrix(rng: random.Random, size: int) -> Value:
    """Return a rational rotation by the Cayley transform, times a reflection with probability 1/2."""
    dense_matrix = _sample_dense_matrix(rng, size, size)
    skew_matrix, identity_matrix = dense_matrix - transpose(dense_matrix), make_diagonal([Q_ONE] * size)
    return (
        (identity_matrix - skew_matrix)
        * invert_matrix(identity_matrix + skew_matrix)
        * make_diagonal([fmpq(rng.choice((1, -1))), *[Q_ONE] * (size - 1)])
    )
