"""Minimise the slack of an inequality over several variables at once, by the Nelder-Mead method."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from math import inf, isfinite

from symbayes.expr import is_op
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.semantics.functions import STEP_OPS
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import INF, Real, to_float, to_fmpq
from symbayes.model_finder.targeted.target import InconclusiveError, SearchTarget

MAX_VARIABLE_COUNT = 12
_START_MODEL_COUNT = 4
_STEPS_PER_VARIABLE = 60
_CONVERGED_WIDTH = 1e-7
_TIE_TOLERANCE = 1e-11
_BRANCHING_OPS = (*STEP_OPS, "sqrt", "root", "norm", "arcsin", "arccos", "arctan")
Point = list[float]


def iter_slack_minima(target: SearchTarget) -> Iterator[Model]:
    """Yield models at and near local minima of the slack, absolute and relative to the sides.

    Raise `InconclusiveError` if a strict inequality seems to be tight at a point that could not be identified.
    """
    if not (target.is_inequality or target.is_strict):
        return
    starts = [(model, keys) for model in target.models if len(keys := _list_real_keys(target, model)) > 1]
    starts = [(model, keys) for model, keys in starts if target.compute_slack(model)]
    starts.sort(key=lambda start: max(len(start[1]), 4))
    for index, (model, keys) in enumerate(starts[:_START_MODEL_COUNT]):
        yield from _iter_slack_minimum(target, model, keys[:MAX_VARIABLE_COUNT], is_relative=bool(index % 2))


def iter_opposite_branches(target: SearchTarget) -> Iterator[Model]:
    """Yield models in which a sum of several variables, on whose sign a branch may depend, has the other sign."""
    start_model = target.models[0]
    keys = _list_real_keys(target, start_model)
    for subterm, value in target.subterms.items() if target.analysis.has_op(*_BRANCHING_OPS) else ():
        subterm_keys = [key for key in keys if key[0] in target.analysis.variables.get_dependencies(subterm)][
            :MAX_VARIABLE_COUNT
        ]
        if is_op(subterm, "add") and len(subterm_keys) > 1:
            signed_subterm = subterm if value > 0 else -subterm
            objective = _build_objective(start_model, subterm_keys, partial(Model.evaluate_expr, expr=signed_subterm))
            best_point, minimum, _ = _run_nelder_mead(
                objective, [to_float(start_model.values[key]) for key in subterm_keys]
            )
            yield from filter(
                None,
                (
                    _build_model(start_model, subterm_keys, best_point, max_denominator)
                    for max_denominator in (1000, None)
                    if minimum <= _TIE_TOLERANCE
                ),
            )


def _list_real_keys(target: SearchTarget, model: Model) -> list[VariableKey]:
    keys = (key for group in target.group_keys(model).values() for key in group)
    domains = ((key, target.analysis.domains.get_domain(model, key)) for key in keys)
    return [key for key, domain in domains if not domain.is_integer and domain.choices is None]


def _build_model(
    start_model: Model, keys: Sequence[VariableKey], point: Point, max_denominator: int | None = None
) -> Model | None:
    """Return a model with `keys` near `point`, or `None`. Assumed equations may change the values, and other
    assumptions may reject them.
    """
    start_model.budget.consume_cost(10 + len(start_model.values))
    if not all(abs(coordinate) < 1e9 for coordinate in point):
        return None
    fractions = (Fraction(x).limit_denominator(max_denominator) if max_denominator else Fraction(x) for x in point)
    changes = dict(zip(keys, map(to_fmpq, fractions), strict=True))
    model = Model(start_model.analysis, start_model.seed, start_model.profile, {**start_model.values, **changes})
    with suppress(NoValueError):
        solve_model(model)
        if all(
            start_model.analysis.domains.get_domain(model, key).contains_value(value) for key, value in changes.items()
        ):
            return model
    return None


def _build_objective(
    start_model: Model, keys: Sequence[VariableKey], compute_measure: Callable[[Model], Real]
) -> Callable[[Point], float]:
    """Return `compute_measure` as a function of the values of `keys`, which is infinite wherever the measure has no
    value.
    """

    def evaluate_objective(point: Point) -> float:
        with suppress(NoValueError):
            if (model := _build_model(start_model, keys, point)) and isfinite(
                value := to_float(compute_measure(model))
            ):
                return value
        return inf

    return evaluate_objective


def _iter_slack_minimum(
    target: SearchTarget, start_model: Model, keys: Sequence[VariableKey], *, is_relative: bool
) -> Iterator[Model]:
    def measure_slack(model: Model) -> Real:
        slack, magnitude = target.compute_slack(model) or (INF, 0)
        return slack / magnitude if is_relative and magnitude > 0 else slack

    objective = _build_objective(start_model, keys, measure_slack)
    best_point, value, width = _run_nelder_mead(objective, [to_float(start_model.values[key]) for key in keys])
    yield from filter(
        None,
        (
            _build_model(start_model, keys, best_point, max_denominator)
            for max_denominator in (1, 12, 1000, 10**6, None)
        ),
    )
    if target.is_strict and value < _TIE_TOLERANCE and width < _CONVERGED_WIDTH:
        # An infimum on the boundary, as that of `a + b` over positive numbers, is not attained.
        neighbors = (
            [x + step * (index == axis) for index, x in enumerate(best_point)]
            for axis in range(len(best_point))
            for step in (1e-3, -1e-3)
        )
        is_excluded = objective([round(x, 4) for x in best_point]) == inf
        if not is_excluded and all(_TIE_TOLERANCE * 100 < objective(neighbor) < inf for neighbor in neighbors):
            raise InconclusiveError("the two sides seem to be equal at a point that could not be computed exactly")


def _run_nelder_mead(objective: Callable[[Point], float], start_point: Point) -> tuple[Point, float, float]:
    """Return the best point, its value and the final width of the simplex. Stop at a negative value."""
    vertices = [
        start_point,
        *(
            [x + (0.1 + abs(x) / 4) * (index == axis) for index, x in enumerate(start_point)]
            for axis in range(len(start_point))
        ),
    ]
    simplex = [(objective(vertex), vertex) for vertex in vertices]
    width = inf
    for _ in range(_STEPS_PER_VARIABLE * len(start_point)):
        simplex.sort()
        (best_value, best_point), (worst_value, worst_point) = simplex[0], simplex[-1]
        width = max(abs(x - y) for _, vertex in simplex for x, y in zip(vertex, best_point, strict=True))
        if best_value < -_TIE_TOLERANCE or width < _CONVERGED_WIDTH:
            break
        centroid = [
            sum(column) / len(start_point) for column in zip(*(vertex for _, vertex in simplex[:-1]), strict=True)
        ]
        reflected_vertex = _evaluate_affine_combination(objective, centroid, worst_point, -1)
        if reflected_vertex[0] < best_value:
            simplex[-1] = min(reflected_vertex, _evaluate_affine_combination(objective, centroid, worst_point, -2))
        elif reflected_vertex[0] < simplex[-2][0]:
            simplex[-1] = reflected_vertex
        elif (contracted_vertex := _evaluate_affine_combination(objective, centroid, worst_point, 0.5))[
            0
        ] < worst_value:
            simplex[-1] = contracted_vertex
        else:
            simplex[1:] = [
                _evaluate_affine_combination(objective, best_point, vertex, 0.5) for _, vertex in simplex[1:]
            ]
    best_value, best_point = min(simplex)
    return best_point, best_value, width


def _evaluate_affine_combination(
    objective: Callable[[Point], float], origin: Point, end: Point, fraction: float
) -> tuple[float, Point]:
    point = [x + fraction * (y - x) for x, y in zip(origin, end, strict=True)]
    return objective(point), point
