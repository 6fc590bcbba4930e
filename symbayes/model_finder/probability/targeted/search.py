"""The order in which degenerate distributions are tried, and a local search from the lowest-scoring models."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, product
from math import inf

from symbayes.expr import INEQUALITY_OPS, Expr, Op, get_operands, is_op
from symbayes.model_finder.errors import NoValueError, UndecidedError
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.construction.sampled_space import SampledSpace
from symbayes.model_finder.probability.grounding.factorization import Factorization
from symbayes.model_finder.probability.grounding.instantiation import MAX_MEMBER_COUNT
from symbayes.model_finder.probability.targeted import supports
from symbayes.model_finder.probability.targeted.couplings import build_coupled_space
from symbayes.model_finder.probability.targeted.parametric import ProblemSpecializer, iter_parametric_models
from symbayes.model_finder.probability.targeted.tables import DegenerateSpace
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.semantics.matrices import get_magnitude
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, SCALAR_TYPES, is_zero, to_float

type SpaceBuilder = Callable[[Model, Callable[[Model], Factorization]], SampledSpace]

_TABLE_PROFILES: dict[str, SpaceBuilder] = {
    "symmetric support": partial(DegenerateSpace, supports.generate_symmetric_supports),
    "solved support": partial(DegenerateSpace, supports.generate_solved_supports),
    "extreme support": partial(DegenerateSpace, supports.generate_extreme_supports),
    "small support": partial(DegenerateSpace, supports.generate_small_supports),
    "interleaved support": partial(DegenerateSpace, supports.generate_interleaved_supports),
}
_COUPLING_PROFILES: dict[str, SpaceBuilder] = {
    "comonotone": partial(build_coupled_space, Q_ONE, MAX_MEMBER_COUNT),
    "comonotone pair": partial(build_coupled_space, Q_ONE, 2),
    "countermonotone": partial(build_coupled_space, -Q_ONE, 2),
    "random sign": partial(build_coupled_space, Q_ZERO, 4),
    "biased sign": partial(build_coupled_space, None, 2),
}
TARGETED_PROFILES = _TABLE_PROFILES | _COUPLING_PROFILES
"""The space builder for each sampling profile that this package defines."""
_TABLE_PROFILE_ORDER = (*_TABLE_PROFILES, *list(_TABLE_PROFILES)[:3])
TABLE_COUNT_BY_HAS_INEQUALITY = {False: 80, True: 240}
"""The number of degenerate tables that are sampled, by whether the problem has an inequality."""
COUPLING_FAMILY_SIZES = (3, 2, 6, 3)
"""The size of families in each round of the coupling profiles."""
LOCAL_SEARCH_START_COUNT = 4
LOCAL_SEARCH_STEP_COUNT = 60


def iter_targeted_models(
    initial_model: Model, rv_table: RandomVariableTable, specialize_problem: ProblemSpecializer
) -> Iterator[Model]:
    """Yield models of the assumptions of `initial_model` with degenerate distributions, in order of increasing cost."""
    has_tables = any(map(rv_table.is_tabular, rv_table.variable_by_family.values()))
    if len(rv_table.declared_families) > 1 or any(index_count for _, index_count in rv_table.declared_families):
        yield from _limit_budget(initial_model, _iter_couplings(initial_model), 3 if has_tables else 1)
    if has_tables and initial_model.space:
        yield from _limit_budget(
            initial_model,
            filter(_try_satisfy_assumptions, iter_parametric_models(initial_model, specialize_problem)),
            2,
        )
    if has_tables:
        yield from _iter_degenerate_tables(initial_model, rv_table)


def _limit_budget(initial_model: Model, models: Iterator[Model], divisor: int) -> Iterator[Model]:
    """Yield from `models` until 1/`divisor` of the remaining budget is consumed, including by the caller."""
    reserved_budget = initial_model.budget.remaining_cost - initial_model.budget.remaining_cost // divisor
    for model in models:
        yield model
        if initial_model.budget.remaining_cost < reserved_budget:
            return


def _iter_couplings(initial_model: Model) -> Iterator[Model]:
    for index, (size, profile) in enumerate(product(COUPLING_FAMILY_SIZES, _COUPLING_PROFILES)):
        model = Model(
            initial_model.analysis, f"{initial_model.seed}/coupling {index}", SamplingProfile((size,), profile)
        )
        if _try_satisfy_assumptions(model):
            yield model


def _iter_degenerate_tables(initial_model: Model, rv_table: RandomVariableTable) -> Iterator[Model]:
    inequalities = [
        relation
        for claim in rv_table.symbol_table.claims
        for relation in get_operands(claim, "chain")
        if is_op(relation, *INEQUALITY_OPS)
    ]
    has_inequality = rv_table.features.has_inequality or any(
        is_op(assumption, *INEQUALITY_OPS) for assumption in rv_table.symbol_table.context.assumptions
    )
    scored_models: list[tuple[float, Model]] = []
    reserved_budget = initial_model.budget.remaining_cost // 3 if inequalities else 0
    for index, profile in zip(
        range(TABLE_COUNT_BY_HAS_INEQUALITY[has_inequality]), cycle(_TABLE_PROFILE_ORDER), strict=False
    ):
        if initial_model.budget.remaining_cost < reserved_budget:
            break
        model = Model(
            initial_model.analysis,
            f"{initial_model.seed}/table {index}",
            SamplingProfile((2,) if index % 3 else (3, 2), profile),
        )
        if _try_satisfy_assumptions(model):
            yield model
        if inequalities and model.space:
            scored_models.append((_compute_violation(model, inequalities), model))
    # A tie does not indicate a nearby counterexample, since true inequalities have ties too.
    scored_models = sorted(
        ((score, model) for score, model in scored_models if 0 < score < inf), key=lambda pair: pair[0]
    )
    for score, model in scored_models[:LOCAL_SEARCH_START_COUNT]:
        yield from _run_local_search(model, score, inequalities)


def _try_satisfy_assumptions(model: Model) -> bool:
    """Solve `model` for the assumptions, and return whether that succeeded. A failure may leave `model.space` set."""
    model.budget.consume_cost(40)
    try:
        solve_model(model)
    except NoValueError:
        return False
    return True


def _run_local_search(model: Model, score: float, inequalities: list[Expr]) -> Iterator[Model]:
    """Perturb one weight or value at a time to reduce `score`, and yield each model that may be a counterexample."""
    for step in range(LOCAL_SEARCH_STEP_COUNT):
        assert model.space is not None
        if (space := model.space.find_neighbor(model, step)) is None:
            continue
        neighbor = Model(model.analysis, model.seed, model.profile, model.values)
        neighbor.space = space
        is_valid_model = _try_satisfy_assumptions(neighbor)
        if (neighbor_score := _compute_violation(neighbor, inequalities)) <= score:
            model, score = neighbor, neighbor_score
            if is_valid_model and score <= 0:
                yield model


def _compute_violation(model: Model, inequalities: list[Expr]) -> float:
    """Return the distance of `model` from satisfying the assumed inequalities and falsifying one of `inequalities`."""
    assert isinstance(model.space, SampledSpace)
    assumed_inequalities = (check for check in model.space.factorization.checks if is_op(check, *INEQUALITY_OPS))
    try:
        claim_slack = min(_compute_slack(model, inequality) for inequality in inequalities)
        return max([claim_slack, *(-_compute_slack(model, check) for check in assumed_inequalities)])
    except NoValueError:
        return inf


def _compute_slack(model: Model, inequality: Expr) -> float:
    """Return a number in [-1, 1] that is positive where `inequality` holds strictly."""
    assert isinstance(inequality, Op)
    left, right = map(model.evaluate_expr, inequality.args)
    if type(left) not in SCALAR_TYPES or type(right) not in SCALAR_TYPES:
        raise UndecidedError("an inequality between arrays has no slack")
    scale = get_magnitude(left) + get_magnitude(right) + int(is_zero(left) or is_zero(right))
    return to_float((left - right) / scale) * (1 if inequality.name in ("gt", "ge") else -1)
