"""Decide whether a failure at a local optimum would remain one at a better optimum."""

from symbayes.expr import Expr, Op, contains_op, is_op
from symbayes.model_finder.errors import UndefinedError
from symbayes.model_finder.numerics.constrained_optima import list_constraints
from symbayes.model_finder.numerics.optima import OPTIMUM_OPS
from symbayes.model_finder.numerics.optimum_bounds import OPTIMUM_MARGIN
from symbayes.model_finder.search.relation_evaluator import Failure
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.semantics.matrices import get_magnitude
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import SCALAR_TYPES, Value, compute_difference, get_sign
from symbayes.model_finder.semantics.sets import FiniteSet


def is_false_at_any_optimum(failure: Failure, relation: Relation) -> bool:
    """Return whether `relation` is certainly false although the optima in `failure` are only bounds."""
    model = failure.model
    left, right = (model.analysis.context.expand_definitions(side) for side in (relation.left, relation.right))
    for optimum, other_side, computed_value, claimed_value in (
        (left, right, failure.left, failure.right),
        (right, left, failure.right, failure.left),
    ):
        if is_op(optimum, "argmax", "argmin") and relation.op in ("eq", "in") and not _has_optimum(model, other_side):
            return isinstance(optimum, Op) and _is_suboptimal_point(model, optimum, claimed_value, computed_value)
    direction = _find_error_direction(model, left - right)
    if (
        direction is None
        or relation.is_up_to_constant
        or type(failure.left) not in SCALAR_TYPES
        or type(failure.right) not in SCALAR_TYPES
    ):
        return False
    return direction == 0 or get_sign(compute_difference(failure.left, failure.right)) == direction


def is_within_margin(failure: Failure) -> bool:
    """Return whether the sides in `failure` differ by less than the peak height that bisection can detect."""
    if type(failure.left) not in SCALAR_TYPES or type(failure.right) not in SCALAR_TYPES:
        return False
    magnitude = 1 + min(get_magnitude(failure.left), get_magnitude(failure.right))
    return bool(get_magnitude(compute_difference(failure.left, failure.right)) < 16 * OPTIMUM_MARGIN * magnitude)


def _has_optimum(model: Model, expr: Expr) -> bool:
    return any(
        contains_op(formula, *OPTIMUM_OPS) for formula in model.analysis.variables.list_expr_and_definitions(expr)
    )


def _is_suboptimal_point(model: Model, optimum: Op, claimed_value: Value, computed_value: Value) -> bool:
    """Return whether `claimed_value` is infeasible for `optimum`, or has a strictly worse objective value than
    `computed_value`.
    """
    variable, body, *_ = optimum.args
    if type(claimed_value) is FiniteSet or _has_optimum(model, body):
        return False
    objective = model.build_function(variable, body)
    best_point = computed_value.items[0] if type(computed_value) is FiniteSet else computed_value
    try:
        conditions = (condition for condition in list_constraints(model, optimum) if not is_op(condition, "for"))
        if not all(model.build_function(variable, condition)(claimed_value) for condition in conditions):
            return True
        return get_sign(objective(best_point) - objective(claimed_value)) == (1 if optimum.name == "argmax" else -1)
    except UndefinedError:
        return True


def _find_error_direction(model: Model, expr: Expr) -> int | None:
    """Return 1 if `expr` is at least its computed value, -1 if at most, 0 if it is exact, and `None` if unknown."""
    if not _has_optimum(model, expr):
        return 0
    match expr:
        case Op("max_over" | "min_over" as op_name, (_, body, *_)) if not _has_optimum(model, body):
            return 1 if op_name == "max_over" else -1
        case Op("max_over" | "min_over" as op_name, (_, body, *_)) if is_op(body, op_name):
            return _find_error_direction(model, body)
        case Op("neg", (operand,)):
            direction = _find_error_direction(model, operand)
            return direction and -direction
        case Op("add" | "log" | "exp" | "sqrt", terms):
            directions = {_find_error_direction(model, term) for term in terms} - {0}
            return directions.pop() if len(directions) == 1 else None
        case Op("mul", factors):
            inexact_factors = [factor for factor in factors if _has_optimum(model, factor)]
            scale = (
                model.evaluate_expr(Op("mul", tuple(factor for factor in factors if factor not in inexact_factors)))
                if len(inexact_factors) == 1
                else None
            )
            direction = _find_error_direction(model, inexact_factors[0]) if type(scale) in SCALAR_TYPES else None
            return direction and direction * get_sign(scale)
    return None
