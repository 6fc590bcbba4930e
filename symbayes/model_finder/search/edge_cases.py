"""Models targeted at the points where inequalities and piecewise formulas fail, which random sampling
seldom produces.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle, product

from flint import fmpq

from symbayes.expr import ZERO, Num, Op, Sym, walk
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.protocols import ProbabilitySpace
from symbayes.model_finder.sampling.solving import solve_equation, solve_model
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.semantics.matrices import get_magnitude
from symbayes.model_finder.semantics.model import Model, SamplingProfile, VariableKey
from symbayes.model_finder.semantics.operators.statements import INEQUALITY_SIGNS
from symbayes.model_finder.semantics.scalars import Q_ZERO, SCALAR_TYPES, Real, is_infinite, to_fmpq, to_real

_TIE_VALUES = (fmpq(1), fmpq(0), fmpq(2), fmpq(1, 2))
_LARGE_VALUES = (fmpq(100), fmpq(10**6))
_LONG_SUM_LENGTHS = (fmpq(1000), fmpq(15_000))
_DEGENERATE_VALUES = (fmpq(-2), fmpq(2), fmpq(1, 2))
_EXTREME_TABLE_PROFILES = tuple(SamplingProfile((2,), kind) for kind in ("diagonal", "skewed", "skewed"))
_NEAR_SINGULAR_PROFILES = (SamplingProfile((2,), "thin"), SamplingProfile((3,), "thin")) * 12
_MAX_DEGENERATE_VARIABLES = 4
_DESCENT_STEP_COUNT = 50
_TIE_TOLERANCE = 1e-12


def build_modified_model(
    model: Model, changes: Mapping[VariableKey, Real], space: ProbabilitySpace | None = None
) -> Model | None:
    """Return a solved copy of `model` with `changes`, or `None` if they violate an assumption.

    The probability space is rebuilt unless `space` is passed.
    """
    model.budget.consume_cost(len(model.values))
    try:
        if not all(
            model.analysis.domains.get_domain(model, key).contains_value(value) for key, value in changes.items()
        ):
            return None
        candidate = Model(model.analysis, model.seed, model.profile, {**model.values, **changes})
        candidate.space = space
        solve_model(candidate, frozen_keys=changes)
    except NoValueError:
        return None
    return candidate


def _group_rational_keys(model: Model) -> dict[Sym, list[VariableKey]]:
    """Return the keys of the sampled rationals, by symbol."""
    keys_by_symbol: dict[Sym, list[VariableKey]] = {}
    for key, value in model.values.items():
        if type(value) is fmpq:
            keys_by_symbol.setdefault(key[0], []).append(key)
    return keys_by_symbol


def iter_boundary_values(model: Model) -> Iterator[Model]:
    """Yield models with one symbol at zero, at and beyond the problem's numerals, near its bounds, or very large."""
    analysis = model.analysis
    numerals = sorted({node.value for node in analysis.nodes if isinstance(node, Num) and node.value not in (0, 2)})
    numeral_points = [sign * to_fmpq(value) * scale for value in numerals[-3:] for scale in (1, 2) for sign in (1, -1)]
    for symbol, keys in _group_rational_keys(model).items():
        if symbol in analysis.domains.sizes:
            continue
        points = [fmpq(0), *numeral_points, *_LARGE_VALUES, -_LARGE_VALUES[0]]
        domain = analysis.domains.get_assumed_domain(model, keys[0])
        bounds = ((bound, sign) for bound, sign in ((domain.lower, 1), (domain.upper, -1)) if not is_infinite(bound))
        points += [bound + sign * fmpq(1, 10**6) for bound, sign in bounds if type(bound) is fmpq]
        yield from filter(
            None, (build_modified_model(model, dict.fromkeys(keys, point)) for point in dict.fromkeys(points))
        )
    nilpotent_values = {
        key: fmpq(int(key[-2:] == (1, 2)))
        for key in model.values
        if len(key) > 2 and analysis.variables.find_parent_array(key)
    }
    yield from filter(None, [build_modified_model(model, nilpotent_values)] if nilpotent_values else [])
    if not analysis.shapes.has_arrays and not analysis.probabilistic:
        yield from filter(
            None, (build_modified_model(model, {(size,): _LARGE_VALUES[0]}) for size in analysis.domains.sizes)
        )


def iter_degenerate_values(model: Model) -> Iterator[Model]:
    """Yield models at a few special values, where a side may be defined although it is not at generic ones.

    For example, a negative base has integer powers.
    """
    keys = [keys[0] for symbol, keys in _group_rational_keys(model).items() if keys == [(symbol,)]]
    keys = [key for key in keys if key[0] not in model.analysis.domains.sizes][:_MAX_DEGENERATE_VARIABLES]
    changes = (dict(zip(keys, values, strict=True)) for values in product(_DEGENERATE_VALUES, repeat=len(keys)))
    return filter(None, (build_modified_model(model, change) for change in changes if change))


def iter_empty_ranges(model: Model) -> Iterator[Model]:
    """Yield models with a size of zero, where an assumption explicitly allows it."""
    analysis = model.analysis
    for size in analysis.domains.sizes if not analysis.shapes.has_arrays and not analysis.probabilistic else ():
        allows_zero = any(
            restriction.region.args[:1] == (ZERO,) for restriction in analysis.domains.restrictions.get(size, ())
        )
        if allows_zero and analysis.domains.get_assumed_domain(model, (size,)).contains_value(Q_ZERO):
            candidate = Model(analysis, model.seed, model.profile)
            candidate.values[size,] = Q_ZERO
            with suppress(NoValueError):
                solve_model(candidate, frozen_keys=[(size,)])
                yield candidate


def iter_long_ranges(model: Model) -> Iterator[Model]:
    """Yield models with a very large size, if no other variable is free. A sum may exceed a bound logarithmically."""
    keys = [(size,) for size in model.analysis.domains.sizes[:1]]
    is_only_variable = list(model.values) == keys and not model.space
    return filter(
        None,
        (
            build_modified_model(model, {key: length})
            for key in keys
            if is_only_variable
            for length in _LONG_SUM_LENGTHS
        ),
    )


def iter_extreme_tables(model: Model) -> Iterator[Model]:
    """Yield models with many values or very unequal weights, which make entropies and divergences large."""
    return iter_profile_models(model, _EXTREME_TABLE_PROFILES if model.space else ())


def iter_near_singular_matrices(model: Model) -> Iterator[Model]:
    """Yield models with nearly singular definite matrices. Well-conditioned matrices often satisfy false claims that
    hold for positive scalars.
    """
    return iter_profile_models(
        model, _NEAR_SINGULAR_PROFILES if model.analysis.matrix_properties.has_definite_matrix else ()
    )


def list_sizes_beyond_numerals(relation: Relation) -> list[int]:
    """Return array sizes above the largest numeral in `relation` and above its square, which may exceed that bound."""
    numerals = (node.value for side in (relation.left, relation.right) for node in walk(side) if isinstance(node, Num))
    largest_numeral = int(max((max(value, 1 / value) for value in numerals if value), default=0))
    return [largest_numeral + 1, 2 * largest_numeral + 2, 2 * largest_numeral**2] if largest_numeral > 2 else []


def iter_profile_models(model: Model, profiles: Sequence[SamplingProfile]) -> Iterator[Model]:
    """Yield a new solved model for each of `profiles`, skipping those that are rejected."""
    for attempt, profile in enumerate(profiles):
        candidate = Model(model.analysis, f"{model.seed}{attempt}", profile)
        with suppress(NoValueError):
            solve_model(candidate)
            yield candidate


def iter_ties(models: Sequence[Model], relation: Relation) -> Iterator[Model]:
    """Yield models in which the sides of a strict `relation` may be equal: with equal values, or by solving."""
    first_model = models[0]
    keys = [
        key
        for symbol, keys in _group_rational_keys(first_model).items()
        if symbol not in first_model.analysis.domains.sizes
        for key in keys
    ]
    for shared_value in _TIE_VALUES:
        model = Model(first_model.analysis, first_model.seed, first_model.profile, dict.fromkeys(keys, shared_value))
        with suppress(NoValueError):
            solve_model(model)
            yield model
    for start_model in models[:3]:
        model = start_model.with_values(start_model.values)
        model.is_solved = False
        with suppress(NoValueError):
            solve_equation(model, [], Op("eq", (relation.left, relation.right)), ())
            solve_model(model)
            yield model


def list_descents(models: Sequence[Model], relation: Relation) -> list[Iterator[Model]]:
    """Return descents from the models with the least positive slack, and from ties.

    Descents from ties do not suffice, since true inequalities also have ties.
    """
    scored_models = [(slack, model) for model in models if (slack := _compute_slack(model, relation)) is not None]
    scored_models.sort(key=lambda pair: pair[0])
    tied_models = [pair for pair in scored_models if pair[0] <= _TIE_TOLERANCE]
    starts = [*scored_models[len(tied_models) :][:3], *tied_models[-2:]]
    return [_iter_descent(slack, model, relation) for slack, model in starts]


def _iter_descent(slack: float, model: Model, relation: Relation) -> Iterator[Model]:
    """Reduce the slack of `relation` by coordinate descent on values and weights, and yield models that violate it."""
    analysis = model.analysis
    keys = [key for keys in _group_rational_keys(model).values() for key in keys]
    keys = [
        key
        for key in keys
        if key[0] not in analysis.domains.sizes or not (analysis.shapes.has_arrays or analysis.probabilistic)
    ]
    steps = dict.fromkeys(keys, fmpq(1))
    coordinates: list[VariableKey | None] = [*keys, *[None] * (2 * len(keys) + 1 if model.space else 0)]
    for step_index, key in zip(
        range(_DESCENT_STEP_COUNT * (2 if model.space else 1)), cycle(coordinates), strict=False
    ):
        if key is None:
            space = model.space and model.space.find_neighbor(model, step_index)
            candidate = build_modified_model(model, {}, space) if space else None
        else:
            candidate = (
                build_modified_model(model, {key: model.values[key] + steps[key]}, model.space)
                if key in model.values
                else None
            )
        candidate_slack = _compute_slack(candidate, relation) if candidate else None
        is_better = candidate_slack is not None and candidate_slack < slack
        if key is not None:
            steps[key] = _compute_next_step(steps[key], is_better, analysis.domains.get_domain(model, key).is_integer)
        if candidate and candidate_slack is not None and is_better:
            slack, model = candidate_slack, candidate
            if slack < 0 or (slack == 0 and relation.op in ("lt", "gt")):
                yield model


def _compute_next_step(step: Real, has_improved: bool, is_integer: bool) -> Real:
    """Double `step` after an improvement. Otherwise reverse it, and halve it once both directions have failed."""
    if has_improved:
        return 2 * step
    return -step if step > 0 or (is_integer and step == -1) else -step / 2


def _compute_slack(model: Model, relation: Relation) -> float | None:
    """Return the slack of the inequality `relation` relative to the magnitude of its sides, or `None`."""
    try:
        left, right = model.evaluate_expr(relation.left), model.evaluate_expr(relation.right)
    except NoValueError:
        return None
    if type(left) not in SCALAR_TYPES or type(right) not in SCALAR_TYPES:
        return None
    return float(
        to_real(left - right) * INEQUALITY_SIGNS[relation.op][0] / (get_magnitude(left) + get_magnitude(right) + 1e-30)
    )
