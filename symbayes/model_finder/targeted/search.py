"""Run the strategies on each relation of a claim, each within its share of the budget."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from flint import ctx

from symbayes.expr import LimitError, Op, get_free_symbols
from symbayes.model_finder.errors import DivergenceError, NoValueError, TieError, UnconfirmedError, UndefinedError
from symbayes.model_finder.search.model_search import ModelSearch, RelationStats, has_extreme_hint
from symbayes.model_finder.search.relation_evaluator import RelationEvaluator
from symbayes.model_finder.search.validation import validate_counterexample
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.scalars import SCALAR_TYPES
from symbayes.model_finder.targeted import accuracy, coverage, lines, minimization, structures
from symbayes.model_finder.targeted.target import InconclusiveError, SearchTarget

SearchStrategy = Callable[[SearchTarget], Iterator[Model]]
_MAX_DIVERGING_VALUE = 32
"""The largest hint at which divergence is accepted. With a larger value, terms may increase beyond the sampled range
and still converge.
"""
_DISTRIBUTION_BUDGET_PERCENT = 35
"""The percentage of the budget for degenerate distributions, which come first."""
_STRATEGY_BUDGETS: tuple[tuple[SearchStrategy, int], ...] = (
    (structures.iter_small_sizes, 3),
    (lines.iter_special_values, 10),
    (accuracy.iter_precise_models, 2),
    (structures.iter_degenerate_arrays, 5),
    (structures.iter_irregular_functions, 3),
    (lines.iter_subterm_roots, 8),
    (lines.iter_grid_values, 5),
    (lines.iter_critical_points, 10),
    (minimization.iter_slack_minima, 10),
    (minimization.iter_opposite_branches, 5),
    (structures.iter_sizes_near_constants, 15),
    (structures.iter_large_sizes, 20),
    (accuracy.iter_accurate_models, 10),
    (coverage.iter_trend_values, 5),
    (coverage.check_integer_disequality, 2),
    (coverage.check_definedness, 3),
)
"""Each strategy with its limit, in percent of the budget. Few claims need more than a third of the strategies."""


def search_edge_cases(search: ModelSearch) -> None:
    """Continue `search`, in which no relation has failed, and update its statistics."""
    for stats in search.relation_stats:
        models = stats.passing_models or search.models
        _falsify_by_divergence(search, stats)
        search.analysis.budget.remaining_cost = search.analysis.initial_budget
        if probabilistic_analysis := search.analysis.probabilistic:
            start_model = models[0] if models else Model(search.analysis, search.seed, SamplingProfile())
            _run_strategy(
                search,
                stats,
                partial(probabilistic_analysis.iter_edge_cases, start_model),
                _DISTRIBUTION_BUDGET_PERCENT,
            )
        if not models and not stats.has_failed:
            _run_strategy(search, stats, partial(structures.iter_structured_models, search.analysis, search.seed), 20)
        search.analysis.budget.remaining_cost = search.analysis.initial_budget
        target = SearchTarget(stats.relation, models) if models else None
        for strategy, budget_percent in _STRATEGY_BUDGETS:
            if target and not stats.has_failed:
                _run_strategy(search, stats, partial(strategy, target), budget_percent)
        if stats.has_failed:
            return


def _run_strategy(
    search: ModelSearch, stats: RelationStats, iter_models: Callable[[], Iterator[Model]], budget_percent: int
) -> None:
    search.analysis.budget.remaining_cost = (
        search.analysis.initial_budget * budget_percent // 100 // len(search.relation_stats)
    )
    try:
        any(_test_model(search, stats, model) for model in iter_models())
    except InconclusiveError as error:
        stats.undecided_reason = stats.undecided_reason or str(error)
    except LimitError, NoValueError, RecursionError:
        return


def _test_model(search: ModelSearch, stats: RelationStats, model: Model) -> bool:
    """Evaluate the relation of `stats` in `model`, and return whether it failed."""
    try:
        with ctx.workprec(model.precision):
            failure = RelationEvaluator(model, search.variables).find_failure(stats.relation)
        stats.refutation = failure and validate_counterexample(failure, stats.relation, search.variables)
    except UnconfirmedError as error:
        stats.undecided_reason, stats.is_unconfirmed = str(error), True
    except DivergenceError:
        if all(abs(value) <= _MAX_DIVERGING_VALUE for value in model.hints.values() if type(value) in SCALAR_TYPES):
            stats.divergent_models.append(model)
            _falsify_by_divergence(search, stats)
    except TieError as error:
        stats.undecided_reason = stats.undecided_reason or ("" if has_extreme_hint(model) else str(error))
    except LimitError:
        return False  # The strategy reaches the limit itself, and may then raise `InconclusiveError`.
    except NoValueError as error:
        if isinstance(error, UndefinedError):
            stats.record_undefined_side(model, error)
    else:
        stats.edge_case_count += not stats.refutation
    return stats.has_failed


def _falsify_by_divergence(search: ModelSearch, stats: RelationStats) -> None:
    """Treat a relation with one finite and one divergent side as false, or as undecided if a domain is unspecified."""
    analysis = search.analysis
    if not stats.divergent_models or stats.has_failed or analysis.is_divergence_failure:
        return
    model, restricted_symbols = (
        stats.divergent_models[-1],
        {*get_free_symbols(Op("all", analysis.context.assumptions)), *analysis.domains.sizes},
    )
    stats.undecided_reason = (
        stats.undecided_reason
        or "the claim holds only where both sides converge; add an assumption that ensures convergence"
    )
    if all(key[0] in restricted_symbols for key in model.values) and not search.has_unspecified_bounds(stats.relation):
        analysis.is_divergence_failure, analysis.budget.remaining_cost = (
            True,
            max(analysis.budget.remaining_cost, analysis.initial_budget // 10),
        )
        with suppress(LimitError):
            _test_model(search, stats, model)
        analysis.is_divergence_failure = stats.has_failed
