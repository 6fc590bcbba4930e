"""Sample models until a relation of a chain is false in one model, or until enough models have passed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

from flint import arb, ctx, fmpq

from symbayes.expr import UNSPECIFIED_DOMAIN, ZERO, Expr, LimitError, Num, get_free_variables, is_op, is_variable, walk
from symbayes.expr.views import as_binary, as_binder, as_probability
from symbayes.model_finder.errors import (
    DivergenceError,
    ImpreciseError,
    NoValueError,
    OutOfRangeError,
    TieError,
    UnconfirmedError,
    UndecidedError,
    UndefinedError,
    ViolatedAssumptionError,
)
from symbayes.model_finder.numerics.optima import OPTIMUM_OPS
from symbayes.model_finder.sampling.problem_analysis import ProblemAnalysis
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.search import edge_cases
from symbayes.model_finder.search.relation_evaluator import RelationEvaluator
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.search.schedule import MODELS_PER_ROUND, SamplingSchedule
from symbayes.model_finder.search.validation import Refutation, validate_counterexample
from symbayes.model_finder.semantics.model import Model, SamplingProfile
from symbayes.model_finder.semantics.operators.statements import INEQUALITY_SIGNS
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS, is_zero

_SPECIAL_VALUE_KINDS = ("simple", "edge")
_ATTEMPTS_PER_MODEL = 24
_MIN_DIVERGENT_MODELS = 16
_LARGE_BOUND_THRESHOLD = 6
_COST_PER_ATTEMPT = 60
_MIN_ATTEMPT_COUNT = 5
_HIGH_ROUND_COST = 12_000
"""The cost per round of profiles above which a few models suffice."""


class SearchLimits(NamedTuple):
    """The budget and the stopping conditions of a search. See `find_counterexample`."""

    budget: int
    is_fast: bool = False
    should_stop: Callable[[tuple[Expr, ...]], bool] | None = None
    is_proved: Callable[[tuple[Expr, ...]], bool] | None = None
    is_screening: bool = False


@dataclass
class RelationStats:
    """The results of one relation in the models sampled so far."""

    relation: Relation
    pass_count: int = 0
    has_generic_pass: bool = False
    """Whether the relation passed in a model without special values or sizes."""
    imprecise_count: int = 0
    undefined_count: int = 0
    """The number of generic models in which a side was undefined."""
    divergent_models: list[Model] = field(default_factory=list)
    undecided_reason: str = ""
    skip_reasons: Counter[str] = field(default_factory=Counter)
    refutation: Refutation | None = None
    passing_models: list[Model] = field(default_factory=list)
    """The sampled models in which the relation passed. Models without special values come first."""
    edge_case_count: int = 0
    """The number of models of the targeted search in which the relation passed."""
    undefined_example: tuple[Model, str] | None = None
    """The first model in which a side was undefined, with the cause."""
    is_unconfirmed: bool = False
    """Whether the relation was false in a model, but the validator cannot confirm any counterexample to it."""

    @property
    def has_failed(self) -> bool:
        return self.refutation is not None or self.is_unconfirmed

    def record_undefined_side(self, model: Model, error: UndefinedError) -> None:
        if self.undefined_example is None and not isinstance(error, ViolatedAssumptionError | OutOfRangeError):
            self.undefined_example = model, str(error)

    def get_undecided_reason(self, min_pass_count: int) -> str:
        """Return why the relation has not passed in `min_pass_count` models, or the empty string."""
        if self.undecided_reason:
            return self.undecided_reason
        if self.pass_count >= min_pass_count and self.has_generic_pass and self.pass_count > self.imprecise_count:
            return ""
        cause = (
            self.skip_reasons.most_common(1)[0][0]
            if self.skip_reasons
            else "too few sampled values satisfied the assumptions"
        )
        return f"the sides could be evaluated in {'too few models' if self.pass_count else 'no model'}: {cause}"


class ModelSearch:
    """The generic search over the models of one problem."""

    def __init__(
        self,
        analysis: ProblemAnalysis,
        relations: Sequence[Relation],
        variables: tuple[Expr, ...],
        seed: str,
        limits: SearchLimits,
    ) -> None:
        self._should_stop, self._is_screening = limits.should_stop, limits.is_screening
        self.analysis, self.variables, self.seed = analysis, variables, seed
        self.relation_stats = [RelationStats(relation) for relation in relations]
        self.models: list[Model] = []
        """The sampled models that satisfy the assumptions."""
        self.rejections: Counter[str] = Counter()
        self._typical_counts: Counter[Relation] = Counter()
        self.is_ground = False
        """Whether there is only one model, because no variable is free."""
        self.is_exhausted = False
        self.is_stopped_early = False
        """Whether `should_stop` returned true, so that two models suffice."""
        self._uses_small_sizes, self._is_fast = False, limits.is_fast
        self._schedule = SamplingSchedule(analysis, relations, is_fast=limits.is_fast)
        self._may_be_vacuous = bool(analysis.probabilistic) and any(map(_is_at_computed_value, analysis.nodes))

    @property
    def unfalsified_stats(self) -> list[RelationStats]:
        """The statistics of the relations before the first falsified one."""
        failed_index = next(
            (index for index, stats in enumerate(self.relation_stats) if stats.has_failed), len(self.relation_stats)
        )
        return self.relation_stats[:failed_index]

    @property
    def min_pass_count(self) -> int:
        return 1 if self.is_ground else 2 if self.is_exhausted or self.is_stopped_early else 3

    def run_search(self) -> None:
        try:
            self._sample_models()
            for stats in () if self.is_stopped_early else self.unfalsified_stats:
                if stats.divergent_models and not stats.pass_count:
                    self._falsify_by_divergence(stats)
                elif self.is_ground and stats.pass_count:
                    self._recheck_relation_at_higher_precision(stats)
                elif stats.pass_count and not stats.undecided_reason:
                    self._try_edge_cases(stats)
                    if not stats.has_failed and not stats.relation.is_up_to_constant and self._has_large_bounds:
                        self._recheck_relation_at_higher_precision(stats)
                is_typical = any(
                    model.profile.value_kind not in (*_SPECIAL_VALUE_KINDS, "tiny", "huge")
                    for model in stats.divergent_models
                )
                if (
                    is_typical
                    and stats.pass_count
                    and (self.analysis.domains.restrictions or self.analysis.constraints)
                ):
                    stats.undecided_reason = (
                        "the claim holds only where both sides converge; add an assumption that ensures convergence"
                    )
        except LimitError as error:
            self.is_exhausted = True
            for stats in self.unfalsified_stats:
                stats.skip_reasons[str(error)] += _ATTEMPTS_PER_MODEL * self._schedule.target_model_count
        self.release_caches()

    def release_caches(self) -> None:
        for model in self.models:
            # Cached distributions refer to the model, and only the garbage collector would free that reference cycle.
            model.cache.clear()

    def _iter_profiles(self) -> Iterator[SamplingProfile]:
        """Yield the profile of each attempt, repeating each a few times because most models may be rejected."""
        for profile_index in count():
            model_count = len(self.models)
            profile = self._schedule.profiles[profile_index % len(self._schedule.profiles)]
            for _ in range(6):
                yield profile._replace(sizes=(max(profile.sizes),)) if self.analysis.has_implied_sizes else profile
                if len(self.models) > model_count:
                    break
                profile = profile._replace(index_position="any")  # Two indices that must differ cannot both be first.

    def _sample_models(self) -> None:
        budget, rejection_count = self.analysis.budget, 0
        initial_budget = budget.remaining_cost
        for attempt, profile in zip(
            range(_ATTEMPTS_PER_MODEL * self._schedule.target_model_count), self._iter_profiles(), strict=False
        ):
            self.analysis.allows_zero_solution = attempt >= 40 and (
                self.analysis.allows_zero_solution or not self.models
            )
            if self._uses_small_sizes:
                profile = profile._replace(sizes=tuple(min(size, 2) for size in profile.sizes))
            model = Model(self.analysis, f"{self.seed}{attempt}", profile)
            budget.consume_cost(_COST_PER_ATTEMPT)
            rejection_count = 0 if self._try_model(model) else rejection_count + 1
            has_too_many_rejections = rejection_count > self._schedule.max_rejection_count and len(
                self.models
            ) not in range(1, self.min_pass_count)
            if has_too_many_rejections or (attempt >= _MIN_ATTEMPT_COUNT and self._is_stalled):
                return
            if rejection_count:
                continue
            is_fixed = not model.space or model.space.is_fixed
            self.is_ground = is_fixed and not model.values and not self.analysis.has_plus_minus
            if self.is_ground or self._has_enough_models(initial_budget - budget.remaining_cost):
                return

    @property
    def _is_stalled(self) -> bool:
        """Whether a third of the budget has produced no value, in which case the remaining budget
        seldom produces one.
        """
        has_value = any(stats.pass_count or stats.has_failed or stats.divergent_models for stats in self.relation_stats)
        return not has_value and self.analysis.budget.remaining_cost < self.analysis.initial_budget * 2 // 3

    def _try_model(self, model: Model) -> bool:
        """Solve and test `model`, and return whether it was accepted.

        If `model` needs more than a third of the budget, reject it and sample smaller sizes in all later models.
        """
        budget = self.analysis.budget
        can_shrink = not self._uses_small_sizes and self.analysis.domains.sizes
        try:
            with budget.limit_cost(budget.remaining_cost // 3 if can_shrink else budget.remaining_cost):
                solve_model(model)
                self.models.append(model)
                evaluator = RelationEvaluator(model, self.variables)
                any(self._test_relation(evaluator, stats) for stats in self.unfalsified_stats)
        except (UndefinedError, ImpreciseError) as error:
            self.rejections[str(error)] += 1
            return False
        except LimitError:
            if not can_shrink:
                raise
            self._uses_small_sizes = True
            return False
        return True

    def _has_enough_models(self, consumed_budget: float) -> bool:
        pending_stats = [
            stats
            for stats in self.unfalsified_stats
            if not stats.undecided_reason or len(self.models) < 3 - 2 * self._is_fast
        ]
        min_pass_count = min((stats.pass_count for stats in pending_stats), default=self._schedule.target_model_count)
        if self._should_stop and all(
            entry.pass_count >= 2 and entry.has_generic_pass and not entry.has_failed for entry in self.relation_stats
        ):
            self.is_stopped_early, self._should_stop = self._should_stop(self.variables), None
            if self.is_stopped_early:
                return True
        is_costly = consumed_budget > _HIGH_ROUND_COST * self._schedule.target_model_count // MODELS_PER_ROUND
        if min_pass_count >= self._schedule.target_model_count or (
            min_pass_count >= 4 and is_costly and all(stats.has_generic_pass for stats in pending_stats)
        ):
            return True
        if any(
            not stats.pass_count and len(stats.divergent_models) >= 2 * _MIN_DIVERGENT_MODELS for stats in pending_stats
        ):
            return True
        if self._is_fast and not min_pass_count:
            return len(self.models) >= (3 if self.analysis.probabilistic else 12)
        return len(self.models) >= (6 if min_pass_count else 4) * max(
            self._schedule.target_model_count, MODELS_PER_ROUND
        )

    def _test_relation(self, evaluator: RelationEvaluator, stats: RelationStats, is_edge_case: bool = False) -> bool:
        """Evaluate the relation of `stats`, update `stats`, and return whether the relation has failed."""
        profile = evaluator.model.profile
        is_generic = profile.value_kind not in _SPECIAL_VALUE_KINDS and 1 not in profile.sizes and not is_edge_case
        is_extreme = profile.value_kind in ("tiny", "huge", "skewed") or has_extreme_hint(evaluator.model)
        try:
            stats.refutation = self._find_refutation(evaluator, stats.relation)
        except UnconfirmedError as error:
            stats.undecided_reason, stats.is_unconfirmed = str(error), True
        except NoValueError as error:
            stats.skip_reasons[str(error)] += 1
            is_invalid = isinstance(error, ViolatedAssumptionError)
            stats.undefined_count += isinstance(error, UndefinedError) and is_generic and not is_invalid
            if isinstance(error, UndefinedError):
                stats.record_undefined_side(evaluator.model, error)
            stats.divergent_models += (
                [evaluator.model] if isinstance(error, DivergenceError) and not is_edge_case else []
            )
            stats.imprecise_count += (isinstance(error, ImpreciseError) or is_invalid) and not (
                is_extreme or is_edge_case
            )
            # Passes in special models do not compensate for a generic model that cannot be evaluated.
            if (isinstance(error, UndecidedError) and is_generic) or (isinstance(error, TieError) and not is_extreme):
                stats.undecided_reason = str(error)
        else:
            if not stats.refutation and self._may_be_vacuous and _is_vacuous(evaluator, stats.relation):
                stats.skip_reasons[
                    "both sides are 0, since the value in a probability is outside the variable's support"
                ] += 1
                return False
            stats.pass_count += stats.refutation is None
            stats.has_generic_pass |= is_generic
            if not stats.refutation and not is_edge_case:
                is_typical = is_generic and not is_extreme
                stats.passing_models.insert(
                    self._typical_counts[stats.relation] if is_typical else stats.pass_count, evaluator.model
                )
                self._typical_counts[stats.relation] += is_typical
        return stats.has_failed

    def _find_refutation(self, evaluator: RelationEvaluator, relation: Relation) -> Refutation | None:
        failure = evaluator.find_failure(relation)
        if failure and self._is_screening and failure.model.is_estimated and not self.analysis.has_op(*OPTIMUM_OPS):
            raise UnconfirmedError("the claim is false by one numerical method, and was not checked by a second")
        return failure and validate_counterexample(failure, relation, evaluator.variables)

    def _falsify_by_divergence(self, stats: RelationStats) -> None:
        """Falsify a relation that diverges in every model, unless unspecified bounds may be the cause."""
        if (self.is_ground or len(stats.divergent_models) >= _MIN_DIVERGENT_MODELS) and not self.has_unspecified_bounds(
            stats.relation
        ):
            self.analysis.is_divergence_failure = True
            any(
                self._test_relation(RelationEvaluator(model, self.variables), stats)
                for model in stats.divergent_models[:3]
            )

    @staticmethod
    def has_unspecified_bounds(relation: Relation) -> bool:
        """Return whether `relation` has a sum or an integral without explicit bounds."""
        nodes = (node for side in (relation.left, relation.right) for node in walk(side))
        return any(is_op(node, "sum", "integral") and as_binder(node).domain == UNSPECIFIED_DOMAIN for node in nodes)

    def _recheck_relation_at_higher_precision(self, stats: RelationStats) -> None:
        """Evaluate the relation of `stats` with more digits, for a claim without free variables or with a large bound
        that may truncate a negligible tail.
        """
        first_model = self.models[0]
        for bits in (70, 110, 200) if first_model.is_estimated and self._has_large_bounds else (110,):
            model = first_model.with_values(first_model.values)
            model.tolerance = arb(2) ** -bits
            model.precision = DEFAULT_PRECISION_BITS if first_model.is_estimated else 8 * DEFAULT_PRECISION_BITS
            with (
                suppress(NoValueError, LimitError),
                self.analysis.budget.limit_cost(4 * _HIGH_ROUND_COST),
                ctx.workprec(model.precision),
            ):
                if (
                    not stats.undecided_reason
                    and not stats.has_failed
                    and (failure := RelationEvaluator(model).find_failure(stats.relation))
                ):
                    stats.undecided_reason = (
                        "the sides seem to differ, but by less than a second numerical method can confirm"
                    )
                    stats.refutation = validate_counterexample(failure, stats.relation)
                    stats.undecided_reason = ""

    @cached_property
    def _has_large_bounds(self) -> bool:
        bound_nodes = (node for node in self.analysis.nodes if is_op(node, "interval", "range", *INEQUALITY_SIGNS))
        return any(
            isinstance(subterm, Num) and subterm.value > _LARGE_BOUND_THRESHOLD
            for node in bound_nodes
            for subterm in walk(node)
        )

    def _try_edge_cases(self, stats: RelationStats) -> None:
        relation, first_model, default_limit = (
            stats.relation,
            self.models[0],
            min(_HIGH_ROUND_COST, self.analysis.initial_budget // 10),
        )
        is_inequality = relation.op in INEQUALITY_SIGNS
        groups = [edge_cases.iter_ties(self.models, relation)] if relation.op in ("lt", "gt", "ne") else []
        groups += [edge_cases.iter_empty_ranges(first_model)]
        groups += (
            [edge_cases.iter_degenerate_values(first_model)]
            if stats.undefined_count and not self.analysis.probabilistic
            else []
        )
        groups += (
            [edge_cases.iter_boundary_values(first_model), edge_cases.iter_near_singular_matrices(first_model)]
            if self._schedule.is_irregular
            else []
        )
        groups += (
            edge_cases.list_descents(self.models, relation)[: 1 if self._is_fast else None] if is_inequality else []
        )
        limited_groups = [(group, default_limit) for group in groups]
        if is_inequality and not self._is_fast:
            limited_groups += [
                (edge_cases.iter_extreme_tables(first_model), default_limit),
                (edge_cases.iter_long_ranges(first_model), 10 * default_limit),
            ]
        for group, budget_limit in limited_groups:
            self._try_models(stats, group, budget_limit)
        if (
            self._schedule.is_irregular
            and self.analysis.shapes.has_arrays
            and self.analysis.domains.sizes
            and not self.analysis.probabilistic
        ):
            for index, size in enumerate(edge_cases.list_sizes_beyond_numerals(relation)):
                profiles = [SamplingProfile((size,), values) for values in ("unit", "positive", "generic")]
                if not self._try_models(
                    stats, edge_cases.iter_profile_models(first_model, profiles), 4 * default_limit
                ):
                    stats.undecided_reason = (
                        stats.undecided_reason
                        if index
                        else f"arrays of size {size} may falsify the claim, but exceed the evaluation budget"
                    )
                    break

    def _try_models(self, stats: RelationStats, models: Iterator[Model], budget_limit: int) -> bool:
        """Test `models` unless the relation has failed already. Return false if `budget_limit` was exceeded."""
        try:
            with self.analysis.budget.limit_cost(budget_limit):
                if not stats.has_failed:
                    any(
                        self._test_relation(RelationEvaluator(model, self.variables), stats, is_edge_case=True)
                        for model in models
                    )
        except LimitError:
            return False
        return True


def _is_at_computed_value(node: Expr) -> bool:
    """Return whether `node` is a probability at a computed value, as in `p(X = g(y))`, which is seldom in the support
    of a table.
    """
    items = as_probability(node).targets.args if is_op(node, "prob") else ()
    values = (as_binary(item).right for item in items if is_op(item, "eq"))
    return any(not is_variable(value) and get_free_variables(value) for value in values)


def _is_vacuous(evaluator: RelationEvaluator, relation: Relation) -> bool:
    sides = (relation.left, relation.right)
    return (
        relation.op == "eq"
        and ZERO not in sides
        and all(is_zero(evaluator.evaluate_cached_expr(side)) for side in sides)
    )


def has_extreme_hint(model: Model) -> bool:
    """Return whether a hint of `model` is so large or small that a tie may be an artefact of the precision."""
    values = (value for value in model.hints.values() if type(value) in (fmpq, arb))
    return any(value.height_bits() > 5 if type(value) is fmpq else value.is_exact() for value in values)
