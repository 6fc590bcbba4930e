"""Maxima under constraints, by Newton's method on the Lagrangian for each set of active inequalities."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from flint import arb, fmpq

from symbayes.analysis import iter_statements
from symbayes.expr import (
    INTERVAL_OPS,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_bound_variables,
    get_free_symbols,
    get_operands,
    is_op,
)
from symbayes.expr.views import as_binary, as_binder, split_quantifier
from symbayes.model_finder.errors import ImpreciseError, UndecidedError, UndefinedError
from symbayes.model_finder.numerics.optima import (
    OPTIMUM_OPS,
    find_constant_hessian,
    find_constant_jacobian,
    limit_number_size,
    select_maxima,
)
from symbayes.model_finder.sampling.domains import list_restrictions
from symbayes.model_finder.sampling.quantifiers import iter_instances
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    add_error,
    get_entries,
    get_magnitude,
    get_rows,
    invert_matrix,
    is_definite,
    make_array,
    make_column,
    map_entries,
    transpose,
)
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.operators.statements import INEQUALITY_SIGNS
from symbayes.model_finder.semantics.scalars import Q_ZERO, Real, Scalar, Value, ValueFunction, get_midpoint, get_sign
from symbayes.model_finder.semantics.sets import make_finite_set

MAX_NEWTON_STEPS = 30
_PENALTY_WEIGHT = 2**20
"""The weight of the squared constraint Jacobian in the concavity test, which restricts the test to
the tangent space.
"""


class Residual(NamedTuple):
    """A number that must be 0 (`relation_op` "eq"), at least 0 ("ge") or positive ("gt")."""

    relation_op: str
    value: Scalar


def list_constraints(model: Model, optimum: Op) -> list[Expr]:
    """Return the conditions under `optimum`, and the assumptions that restrict its variables.

    Assumptions apply only if the domain is unspecified. A bound on a single scalar is omitted: it sets the domain.
    """
    analysis, variables = model.analysis, get_bound_variables(optimum)
    explicit_constraints = [
        statement
        for condition in as_binder(optimum).conditions
        for item in get_operands(condition, "and")
        for statement in iter_statements(item)
    ]
    if not is_op(as_binder(optimum).domain, "whole", "reals"):
        return explicit_constraints
    optimum_symbols = {symbol.unbolded for symbol in map(get_base_symbol, variables) if symbol}
    is_single_scalar = len(variables) == 1 and analysis.shapes.is_scalar(variables[0])

    def is_constraint(assumption: Expr) -> bool:
        statement = split_quantifier(assumption)[0]
        if not is_op(statement, "eq", "ne", "in", *INEQUALITY_SIGNS) or contains_op(
            assumption, "deriv", "prime", "reals", *OPTIMUM_OPS
        ):
            return False
        if (defined_variable := analysis.definition_targets.get(assumption)) is not None:
            # `y = 1 - x` constrains two variables of one optimum. Any other definition only introduces an abbreviation.
            return defined_variable in variables and any(
                symbol.unbolded in optimum_symbols for symbol in get_free_symbols(as_binary(statement).right)
            )
        if assumption in analysis.sign_assumptions or assumption in analysis.context.point_values:
            return False
        if is_single_scalar and any(
            restriction.variable == variables[0] for restriction in list_restrictions(assumption)
        ):
            return False
        return any(symbol.unbolded in optimum_symbols for symbol in _list_used_symbols(model, assumption))

    return explicit_constraints + list(filter(is_constraint, analysis.assumptions))


def _list_used_symbols(model: Model, assumption: Expr) -> list[Sym]:
    """Return the symbols in `assumption` and in the definitions of the variables that it uses."""
    definitions = (
        definition
        for symbol in get_free_symbols(assumption)
        for definition in model.analysis.variables.definitions.get(symbol, ())
    )
    bodies = (definition.body for definition in definitions if not is_op(definition.target, "call"))
    return get_free_symbols(Op("all", (assumption, *bodies)))


def compute_residuals(model: Model, constraints: Sequence[Expr]) -> list[Residual]:
    """Return the residuals of `constraints` at the values now bound in `model`."""
    return [
        residual
        for constraint in constraints
        for statement in iter_instances(model, constraint)
        for residual in _iter_residuals(model, statement)
    ]


def _iter_residuals(model: Model, statement: Expr) -> Iterator[Residual]:
    match statement:
        case Op("in", (member, Op(kind, bounds))) if kind in INTERVAL_OPS:
            for relation_op, bound in zip(INTERVAL_OPS[kind], bounds, strict=True):
                if not contains_op(bound, "infinity"):
                    yield from _iter_residuals(model, Op(relation_op, (member, bound)))
        case Op("eq" | "lt" | "le" | "gt" | "ge" as relation_op, sides):
            left, right = map(model.evaluate_expr, sides)
            if type(left) is type(right) is Matrix or relation_op == "eq":
                differences = get_entries(left - right)
            else:
                differences = [a - b for a in get_entries(left) for b in get_entries(right)]
            sign, kind = (
                (-1, {"lt": "gt", "le": "ge"}[relation_op]) if relation_op in ("lt", "le") else (1, relation_op)
            )
            yield from (Residual(kind, value * sign) for value in differences)
        case Op("ne"):
            return
        case _:
            raise UndecidedError(f"the constraint {statement} of an optimum is not an equation or an inequality")


def compute_constrained_maximum(
    model: Model, objective: ValueFunction, get_residuals: Callable[[Value], list[Residual]], dimension: int
) -> tuple[list[Value], Real]:
    """Return the best local maximisers of `objective` that are feasible for `get_residuals`, and the maximum."""
    model.is_estimated = True
    rng = model.make_rng("starts", model.uses_second_method)
    first_start, second_start = (
        make_column(fmpq(rng.randint(5, 12), 9 * dimension) for _ in range(dimension)) for _ in range(2)
    )
    relation_ops = [residual.relation_op for residual in get_residuals(first_start)]
    equality_indices = [index for index, relation_op in enumerate(relation_ops) if relation_op == "eq"]
    if len(equality_indices) >= dimension:
        raise UndecidedError("an optimum has at least as many equality constraints as variables")
    inequality_indices = [index for index, relation_op in enumerate(relation_ops) if relation_op == "ge"]

    def stack_residuals(point: Value) -> Value:
        return make_column(residual.value for residual in get_residuals(point))

    # Under linear constraints, a strict local maximum of a quadratic is global if the quadratic is concave or all
    # constraints are equalities.
    hessian = find_constant_hessian(model, objective, dimension)
    is_linear = find_constant_jacobian(model, stack_residuals, dimension) is not None
    is_global = (
        is_linear
        and hessian is not None
        and (len(equality_indices) == len(relation_ops) or is_definite(-hessian, is_strict=False))
    )
    model.has_local_optimum |= not is_global
    starts = (
        (first_start,) if is_global else (first_start, -first_start, second_start * 3, _alternate_signs(second_start))
    )
    candidates: list[tuple[Value, Real]] = []
    for active_count in range(dimension - len(equality_indices) + 1):
        for active_indices, start in (
            (indices, start_point)
            for indices in combinations(inequality_indices, active_count)
            for start_point in starts
        ):
            with suppress(UndefinedError, ImpreciseError):
                point = _solve_active_set(model, objective, get_residuals, [*equality_indices, *active_indices], start)
                candidates.append((point, objective(point)))
        if candidates and (is_global or active_count):
            break
    if not candidates:
        raise ImpreciseError("no optimum that satisfies the constraints was found")
    points, maximum = select_maxima(candidates)
    return list(make_finite_set(points).items), maximum


def _alternate_signs(point: Value) -> Value:
    return make_column(entry * (-1) ** index for index, entry in enumerate(get_entries(point)))


def _solve_active_set(
    model: Model,
    objective: ValueFunction,
    get_residuals: Callable[[Value], list[Residual]],
    active_indices: list[int],
    point: Value,
) -> Value:
    """Return a strict local maximum at which the residuals at `active_indices` are zero and all other
    constraints hold.
    """
    for _ in range(MAX_NEWTON_STEPS):
        step, multipliers, is_concave = _compute_newton_step(model, objective, get_residuals, active_indices, point)
        if get_magnitude(step) < arb(2) ** -70:
            point = point if get_magnitude(step) == 0 else add_error(point + step, get_magnitude(step))
            residuals = get_residuals(point)
            is_feasible = all(get_sign(value) >= (relation_op == "gt") for relation_op, value in residuals)
            inequality_multipliers = (
                weight for index, weight in zip(active_indices, multipliers, strict=True) if residuals[index][0] != "eq"
            )
            if is_concave and is_feasible and all(get_sign(weight) >= 0 for weight in inequality_multipliers):
                return point
            break
        point = _take_damped_step(objective, point, step)
    raise ImpreciseError("no strict local optimum was found")


def _compute_newton_step(
    model: Model,
    objective: ValueFunction,
    get_residuals: Callable[[Value], list[Residual]],
    active_indices: list[int],
    point: Value,
) -> tuple[Value, list[Real], bool]:
    """Return the Newton step, the multipliers, and whether the Lagrangian is concave along the active constraints."""

    def select_active_residuals(trial_point: Value) -> list[Scalar]:
        residuals = get_residuals(trial_point) if active_indices else []
        return [residuals[index].value for index in active_indices]

    gradient = differentiate_function(model, objective, point)
    normals = [
        differentiate_function(model, lambda trial_point, row=row: select_active_residuals(trial_point)[row], point)  # type: ignore[misc]
        for row in range(len(active_indices))
    ]
    jacobian = make_array([get_entries(normal) for normal in normals]) if active_indices else Q_ZERO
    multipliers = (
        get_entries(-invert_matrix(jacobian * transpose(jacobian)) * (jacobian * gradient)) if active_indices else []
    )

    def evaluate_lagrangian(trial_point: Value) -> Scalar:
        return sum(
            (value * weight for value, weight in zip(select_active_residuals(trial_point), multipliers, strict=True)),
            objective(trial_point),
        )

    curvature = -differentiate_function(
        model, lambda trial_point: differentiate_function(model, evaluate_lagrangian, trial_point), point
    )
    scale = get_midpoint(get_magnitude(curvature)) + 1
    penalty = transpose(jacobian) * jacobian * (_PENALTY_WEIGHT * scale) if active_indices else Q_ZERO
    is_concave = is_definite(curvature + penalty, is_strict=True)
    if not is_concave:
        curvature = curvature + ScaledIdentity(scale)
    padding = [Q_ZERO] * len(active_indices)
    rows = [
        [*row, *(get_entries(normal)[trial_point] for normal in normals)]
        for trial_point, row in enumerate(get_rows(curvature))
    ]
    system = make_array([*rows, *([*get_entries(normal), *padding] for normal in normals)])
    model.budget.consume_cost(100 + len(get_rows(system)) ** 3)
    solution = invert_matrix(system) * make_column(
        [*get_entries(gradient), *(-value for value in select_active_residuals(point))]
    )
    return make_column(get_entries(solution)[: len(rows)]), multipliers, is_concave


def _take_damped_step(objective: ValueFunction, point: Value, step: Value) -> Value:
    """Return `point + step / 2^k` for the least `k` at which `objective` is defined."""
    if get_magnitude(point) > 2**40:
        raise ImpreciseError("an objective function is unbounded")
    for halving_count in range(20):
        next_point = map_entries(limit_number_size, point + step * fmpq(1, 2**halving_count))
        with suppress(UndefinedError):
            objective(next_point)
            return next_point
    raise ImpreciseError("no strict local optimum was found")
