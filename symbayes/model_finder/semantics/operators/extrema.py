"""Evaluators of maxima, minima and their arguments, over a finite set, an interval or several variables."""

from collections.abc import Sequence

from symbayes.expr import UNSPECIFIED_DOMAIN, Expr, Op, get_bound_variables, is_op, is_variable, make_conjunction
from symbayes.expr.views import as_binder
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.numerics.constrained_optima import (
    Residual,
    compute_constrained_maximum,
    compute_residuals,
    list_constraints,
)
from symbayes.model_finder.numerics.optima import (
    compute_interval_maximum,
    compute_unconstrained_maximum,
    find_supremum,
    select_maxima,
)
from symbayes.model_finder.sampling.domains import list_restrictions
from symbayes.model_finder.sampling.quantifiers import iter_instances
from symbayes.model_finder.semantics.matrices import transpose, unpack_arrays
from symbayes.model_finder.semantics.model import Model, register_evaluator
from symbayes.model_finder.semantics.operators.binders import find_region
from symbayes.model_finder.semantics.scalars import Value
from symbayes.model_finder.semantics.sets import (
    REAL_LINE,
    FiniteSet,
    IntegerRange,
    is_enumerable,
    list_members,
    make_finite_set,
)


@register_evaluator("max_over min_over argmax argmin")
def _evaluate_extremum(model: Model, node: Op) -> Value:
    """Return the optimum of `node` or, for `argmax` and `argmin`, the unique optimizer or the set of all optimizers."""
    sign = 1 if "max" in node.name else -1
    node = _merge_nested_extrema(model, node)
    region, constraints = find_region(model, node), list_constraints(model, node)
    if region is not None and is_enumerable(region):
        variable, body = as_binder(node).variable, model.build_function(*node.args[:2])
        is_feasible = model.bind_variable(variable, lambda: _are_constraints_satisfied(model, constraints))
        points, maximum = select_maxima(
            [(point, body(point) * sign) for point in list_members(region) if is_feasible(point)]
        )
    elif model.derivative_depth:
        raise UndecidedError("the derivative of a continuous maximum or minimum is not supported")
    else:
        points, maximum = _compute_continuous_optimum(model, node, region, constraints, sign)
    if not node.name.startswith("arg"):
        return maximum * sign
    optimizers = make_finite_set(points)
    return optimizers.items[0] if len(optimizers.items) == 1 else optimizers


def _merge_nested_extrema(model: Model, node: Op) -> Op:
    """Return `max_x max_y f` over real variables with unspecified domains as one maximum over `(x, y)`."""
    inner_node = as_binder(node).body
    if not isinstance(inner_node, Op) or inner_node.name != node.name or node.name.startswith("arg"):
        return node
    if any(
        as_binder(binder).domain != UNSPECIFIED_DOMAIN or type(find_region(model, binder)) in (FiniteSet, IntegerRange)
        for binder in (node, inner_node)
    ):
        return node
    variables = Op("tuple", (*get_bound_variables(node), *get_bound_variables(inner_node)))
    conditions = (*as_binder(node).conditions, *as_binder(inner_node).conditions)
    merged_conditions = (make_conjunction(*conditions),) if conditions else ()
    return _merge_nested_extrema(
        model, node.with_args((variables, as_binder(inner_node).body, UNSPECIFIED_DOMAIN, *merged_conditions))
    )


def _are_constraints_satisfied(model: Model, constraints: Sequence[Expr]) -> bool:
    return all(
        model.is_true(statement) for constraint in constraints for statement in iter_instances(model, constraint)
    )


def _compute_continuous_optimum(
    model: Model, node: Op, region: Value | None, constraints: Sequence[Expr], sign: int
) -> tuple[list[Value], Value]:
    binder, variables = as_binder(node), get_bound_variables(node)
    array_shapes = (
        [model.evaluate_shape(variable) for variable in variables] if all(map(is_variable, variables)) else []
    )
    bounds = [
        constraint
        for constraint in constraints
        if any(restriction.variable == variables[0] for restriction in list_restrictions(constraint))
    ]
    if array_shapes == [(1, 1)] and len(bounds) == len(constraints):
        interval = model.analysis.domains.restrict_interval(model, variables[0], region or REAL_LINE, constraints)
        body = model.build_function(binder.variable, binder.body)
        if node.spelling == "sup":
            return [], find_supremum(model, lambda point: body(point) * sign, interval)
        return compute_interval_maximum(
            model, lambda point: body(point) * sign, interval, needs_points=node.name.startswith("arg")
        )
    if not array_shapes or not (region is None or is_op(binder.domain, "reals")):
        raise UndecidedError(
            "the domain of an optimum over several variables must be written as equations and inequalities"
        )
    variable, dimension = (
        Op("tuple", variables),
        sum(row_count * column_count for row_count, column_count in array_shapes),
    )
    body = model.build_function(variable, binder.body)
    if constraints:

        def compute_all_residuals() -> list[Residual]:
            return compute_residuals(model, constraints)

        get_residuals = model.bind_variable(variable, compute_all_residuals)
        points, maximum = compute_constrained_maximum(model, lambda point: body(point) * sign, get_residuals, dimension)
    else:
        points, maximum = compute_unconstrained_maximum(model, lambda point: body(point) * sign, dimension)
    return [
        unpack_arrays(point, array_shapes)[0] if len(array_shapes) == 1 else transpose(point) for point in points
    ], maximum
