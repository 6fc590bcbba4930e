"""Shrink a counterexample to small sizes and simple values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from flint import ctx, fmpq

from symbayes.expr import (
    Expr,
    LimitError,
)
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.protocols import ProbabilitySpace
from symbayes.model_finder.sampling.solving import solve_model
from symbayes.model_finder.search.counterexample import Counterexample, build_counterexample
from symbayes.model_finder.search.relation_evaluator import Failure, RelationEvaluator
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.search.validation import Refutation, validate_counterexample
from symbayes.model_finder.semantics.model import Model, SamplingProfile, VariableKey
from symbayes.model_finder.semantics.scalars import Q_HALF, SCALAR_TYPES, Real, Value, get_midpoint

SHRINKING_BUDGET = 120_000
_SIMPLEST_VALUES = tuple(
    fmpq(*pair) for pair in ((0, 1), (1, 1), (2, 1), (-1, 1), (3, 1), (1, 2), (-2, 1), (1, 4), (3, 4))
)


def shrink_counterexample(refutation: Refutation, relation: Relation, variables: Sequence[Expr]) -> Counterexample:
    """Shrink `refutation` and return it as a `Counterexample`. The result has passed the validator."""
    failure = refutation.failure
    budget = failure.model.analysis.budget
    if failure.model.values or failure.model.space:
        budget.remaining_cost = SHRINKING_BUDGET
        shrinker = _Shrinker(failure, relation, variables)
        with suppress(LimitError):
            shrinker.shrink_failure()
        with suppress(NoValueError):
            failure = (validate_counterexample(shrinker.best_failure, relation, variables) or refutation).failure
    budget.remaining_cost = 5 * SHRINKING_BUDGET
    with ctx.workprec(failure.model.precision):
        return build_counterexample(failure, relation.note)


class _Shrinker:
    """A greedy shrinker. Every candidate is a new model that satisfies all the assumptions."""

    def __init__(self, failure: Failure, relation: Relation, variables: Sequence[Expr]) -> None:
        self.best_failure, self.relation, self.variables = failure, relation, variables
        self.frozen_keys: set[VariableKey] = set()

    def shrink_failure(self) -> None:
        analysis, seed = self.best_failure.model.analysis, self.best_failure.model.seed
        for attempt in range(6):
            if self._try_model(
                Model(analysis, f"{seed}:{attempt}", SamplingProfile((2,) if attempt < 3 else (2, 3), "simple"))
            ):
                break
        self._shrink_sizes()
        for key in list(self.best_failure.model.values):
            value = self.best_failure.model.values.get(key)
            if type(value) in SCALAR_TYPES and key[0] not in analysis.domains.sizes:
                self.frozen_keys.add(key)
                if (
                    not any(self._try_changes({key: simpler_value}) for simpler_value in _iter_simpler_values(value))
                    and value not in _SIMPLEST_VALUES
                ):
                    self.frozen_keys.discard(key)
        self._shrink_sizes()
        while (space := self.best_failure.model.space) and any(
            self._try_changes({}, simpler_space) for simpler_space in space.iter_simpler_spaces(self.best_failure.model)
        ):
            pass

    def _shrink_sizes(self) -> None:
        """Reduce each size, but keep array dimensions above 1, so that a matrix stays distinct from a vector."""
        analysis = self.best_failure.model.analysis
        dimensions = {size for variable in analysis.shapes.ranks for size in analysis.shapes.get_shape(variable)}
        for size in analysis.domains.sizes:
            smaller_sizes = range(1 + (size in dimensions), int(self.best_failure.model.values.get((size,), 0)))
            any(self._try_changes({(size,): fmpq(count)}) for count in smaller_sizes[:6])
        self._try_changes({})

    def _try_changes(self, changes: Mapping[VariableKey, Value], space: ProbabilitySpace | None = None) -> bool:
        current_model = self.best_failure.model
        model = Model(
            current_model.analysis, current_model.seed, current_model.profile, hints={**current_model.values, **changes}
        )
        model.space, model.precision = space, current_model.precision
        if any(
            not current_model.analysis.domains.get_domain(current_model, key).contains_value(value)
            for key, value in changes.items()
            if len(key) > 1
        ):
            return False
        return self._try_model(model, changes)

    def _try_model(self, model: Model, changes: Mapping[VariableKey, Value] | None = None) -> bool:
        model.budget.consume_cost(len(model.hints) // 4)
        # Building a probability space consumes no budget elsewhere.
        model.budget.consume_cost(600 if model.analysis.probabilistic else 20)
        try:
            with ctx.workprec(model.precision):
                solve_model(model, self.frozen_keys)
                failure = RelationEvaluator(model, self.variables).find_failure(self.relation)
            if failure is None or any(model.values.get(key) != value for key, value in (changes or {}).items()):
                return False
            # A second numerical method is too costly for every step, so only the final validation uses it.
            if not model.is_estimated and not validate_counterexample(failure, self.relation, self.variables):
                return False
        except NoValueError:
            return False
        self.best_failure = failure
        return True


def _iter_simpler_values(value: Real) -> Iterator[Real]:
    for candidate in _SIMPLEST_VALUES:
        if candidate == value:
            return
        yield candidate
    if not fmpq(1, 10**100) < abs(value) < 10**100:
        return
    center = get_midpoint(value)
    rounded_values = (fmpq((center * scale + Q_HALF).floor(), scale) for scale in (1, 2, 10, 100, 1000))
    yield from (
        candidate for candidate in dict.fromkeys(rounded_values) if candidate.height_bits() < center.height_bits()
    )
