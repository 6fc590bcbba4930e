"""Evaluators of relations, connectives and sets in assumptions and conditions. Claims use `RelationEvaluator`."""

from collections.abc import Callable

from symbayes.expr import INTERVAL_OPS, Op, is_op
from symbayes.expr.views import get_operand
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.semantics import matrices
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    get_entries,
    get_rows,
    get_shape,
    is_definite,
    transpose,
)
from symbayes.model_finder.semantics.model import OP_EVALUATORS, Model, register_evaluator
from symbayes.model_finder.semantics.operators.arithmetic import iter_item_values
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_ONE,
    Q_ZERO,
    Value,
    compute_difference,
    get_sign,
    is_infinite,
    require_scalar,
    to_integer,
)
from symbayes.model_finder.semantics.sets import (
    REAL_LINE,
    SET_TYPES,
    FiniteSet,
    IntegerRange,
    Interval,
    PredicateSet,
    are_equal_values,
    coerce_empty_event,
    contains_member,
    is_enumerable,
    is_subset,
    join_intervals,
    list_members,
    make_finite_set,
)

INEQUALITY_SIGNS = {"lt": (-1,), "le": (-1, 0), "gt": (1,), "ge": (1, 0)}
"""The signs of `left - right` that each inequality allows."""
_SIGN_AND_STRICTNESS_BY_OP = {"succ": (1, True), "succeq": (1, False), "prec": (-1, True), "preceq": (-1, False)}


def is_relation_true(model: Model, relation_op: str, left: Value, right: Value) -> bool:
    """Return whether the values `left` and `right` satisfy `relation_op`."""
    if relation_op in INEQUALITY_SIGNS:
        if type(left) in (*SET_TYPES, bool) or type(right) in (*SET_TYPES, bool):
            raise UndecidedError("an inequality compares a set or a statement")
        if type(left) is Matrix and type(right) is Matrix:
            return all(
                get_sign(difference) in INEQUALITY_SIGNS[relation_op] for difference in get_entries(left - right)
            )
        differences = (compute_difference(a, b) for a in get_entries(left) for b in get_entries(right))
        return all(model.trace_sign(difference) in INEQUALITY_SIGNS[relation_op] for difference in differences)
    if relation_op in _SIGN_AND_STRICTNESS_BY_OP:
        sign, is_strict = _SIGN_AND_STRICTNESS_BY_OP[relation_op]
        return is_definite((left - right) * sign, is_strict)
    if relation_op in ("in", "not_in"):
        region = right if type(right) in SET_TYPES else FiniteSet((right,))
        return contains_member(region, left, model.trace_sign) == (relation_op == "in")
    if relation_op in ("subset", "subseteq", "supset", "supseteq"):
        return is_subset(left, right) if relation_op.startswith("sub") else is_subset(right, left)
    return are_equal_values(left, right) == (relation_op != "ne")


@register_evaluator("eq ne define lt le gt ge succ succeq prec preceq in not_in subset subseteq supset supseteq")
def _evaluate_relation(model: Model, node: Op) -> bool:
    left_expr, right_expr = node.args
    right = model.evaluate_expr(right_expr)
    # A unique optimiser denotes the singleton set that contains it.
    if node.name in ("in", "not_in") and type(right) not in SET_TYPES and not model.analysis.has_op("argmax", "argmin"):
        raise UndecidedError(f"the members of the set {right_expr} are not specified; define it in an assumption")
    if not is_op(left_expr, "seq"):
        return is_relation_true(model, node.name, model.evaluate_expr(left_expr), right)
    return all(is_relation_true(model, node.name, left, right) for left in iter_item_values(model, (left_expr,)))


@register_evaluator("chain all")
def _evaluate_conjunction(model: Model, node: Op) -> bool:
    return all(map(model.is_true, node.args))


@register_evaluator("implies")
def _evaluate_implication(model: Model, node: Op) -> bool:
    premise, conclusion = node.args
    return not model.is_true(premise) or model.is_true(conclusion)


@register_evaluator("iff")
def _evaluate_equivalence(model: Model, node: Op) -> bool:
    left, right = node.args
    return model.is_true(left) == model.is_true(right)


@register_evaluator("and or")
def _evaluate_connective(model: Model, node: Op) -> Value:
    items = []
    for item in iter_item_values(model, node.args):
        if item is (node.name == "or"):
            return item
        items.append(item)
    return combine_items(node.name, items)


def combine_items(op_name: str, items: list[Value]) -> Value:
    """Return the conjunction or intersection of `items` if `op_name` is "and", else their disjunction or union."""
    combine_bools = all if op_name == "and" else any
    if all(type(coerce_empty_event(item)) is bool for item in items) and not (
        items and all(type(i) is FiniteSet for i in items)
    ):
        return combine_bools(map(coerce_empty_event, items))
    if not all(type(item) in SET_TYPES for item in items):
        raise UndecidedError("an operand of a union or an intersection is not known to be a set or an event")
    if all(type(item) is Interval for item in items) and (interval := join_intervals(items, op_name == "and")):
        return interval
    region = PredicateSet(lambda member: combine_bools(contains_member(item, member) for item in items))
    finite_sets = [item for item in items if is_enumerable(item)]
    if finite_sets and (op_name == "and" or len(finite_sets) == len(items)):
        return make_finite_set(
            filter(region.predicate, (member for item in finite_sets for member in list_members(item)))
        )
    return region


@register_evaluator("not")
def _evaluate_negation(model: Model, node: Op) -> Value:
    item = model.evaluate_expr(get_operand(node))
    sample_space = model.space.find_sample_space(model) if model.space and type(item) is not bool else None
    return (
        _complement_item(item) if sample_space is None else combine_items("and", [sample_space, _complement_item(item)])
    )


def _complement_item(item: Value) -> Value:
    return not item if type(item) is bool else PredicateSet(lambda member: not contains_member(item, member))


@register_evaluator("difference symmetric_difference")
def _evaluate_difference(model: Model, node: Op) -> Value:
    left, right = map(model.evaluate_expr, node.args)
    if bool in (type(left), type(right)):
        left, right = coerce_empty_event(left), coerce_empty_event(right)
    left_difference = combine_items("and", [left, _complement_item(right)])
    return (
        left_difference
        if node.name == "difference"
        else combine_items("or", [left_difference, combine_items("and", [right, _complement_item(left)])])
    )


@register_evaluator("product_set")
def _evaluate_product_set(model: Model, node: Op) -> Value:
    left, right = map(model.evaluate_expr, node.args)
    if is_enumerable(left) and is_enumerable(right):
        return FiniteSet(
            tuple(Matrix([get_entries(a) + get_entries(b)]) for a in list_members(left) for b in list_members(right))
        )
    return PredicateSet(
        lambda pair: (
            len(coordinates := get_entries(pair)) == 2
            and contains_member(left, coordinates[0])
            and contains_member(right, coordinates[1])
        )
    )


@register_evaluator("range")
def _evaluate_range(model: Model, node: Op) -> Value:
    bounds = list(map(model.evaluate_expr, node.args))
    return IntegerRange(*(bound if is_infinite(bound) else Q_ZERO + to_integer(bound) for bound in bounds))


@register_evaluator(" ".join(INTERVAL_OPS))
def _evaluate_interval(model: Model, node: Op) -> Value:
    lower, upper = (require_scalar(model.evaluate_expr(bound)) for bound in node.args)
    lower_op, upper_op = INTERVAL_OPS[node.name]
    return Interval(lower, upper, lower_op == "gt", upper_op == "lt")


@register_evaluator("reals")
def _evaluate_reals(model: Model, node: Op) -> Value:
    if not node.args:
        return REAL_LINE
    sizes = (*map(model.evaluate_integer, node.args), 1)[:2]
    return PredicateSet(lambda value: get_shape(value) == sizes)


def _is_diagonal(value: Value) -> bool:
    return not any(get_sign(entry) for i, row in enumerate(get_rows(value)) for j, entry in enumerate(row) if i != j)


def _make_constant_evaluator(value: Value) -> Callable[[Model, Op], Value]:
    return lambda model, node: value


def _make_predicate_evaluator(predicate: Callable[[Value], bool]) -> Callable[[Model, Op], bool]:
    return lambda model, node: all(map(predicate, iter_item_values(model, node.args)))


_CONSTANT_SETS = {
    "naturals": IntegerRange(Q_ZERO, INF),
    "integers": IntegerRange(-INF, INF),
    "positive_reals": Interval(Q_ZERO, INF, True, True),
    "nonnegative_reals": Interval(Q_ZERO, INF, False, True),
}
_MATRIX_PREDICATES: dict[str, Callable[[Value], bool]] = {
    "symmetric": lambda value: are_equal_values(value, transpose(value)),
    "invertible": lambda value: bool(get_sign(matrices.compute_determinant(value))),
    "orthogonal": lambda value: are_equal_values(transpose(value) * value, ScaledIdentity(Q_ONE)),
    "diagonal": _is_diagonal,
    "idempotent": lambda value: are_equal_values(value * value, value),
    "full_rank": lambda value: matrices.compute_rank(value) == min(get_shape(value)),
}
OP_EVALUATORS.update({name: _make_constant_evaluator(value) for name, value in _CONSTANT_SETS.items()})
OP_EVALUATORS.update({name: _make_predicate_evaluator(predicate) for name, predicate in _MATRIX_PREDICATES.items()})
